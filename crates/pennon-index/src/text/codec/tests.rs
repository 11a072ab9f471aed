use fastrand::Rng;

use super::bits::{Cursor, pack};
use super::*;

const LAYOUTS: [Layout; 3] = [
    Layout { block: 128, tail: Tail::Fixed, positions: None },
    Layout { block: 128, tail: Tail::Varint, positions: None },
    Layout { block: 256, tail: Tail::Varint, positions: None },
];

fn ascending(rng: &mut Rng, count: usize) -> Vec<u32> {
    let (most, mut value) = (1 << rng.u32(0..20), 0);
    let step = |_| {
        value += rng.u32(1..=most);
        value - 1
    };
    (0..count).map(step).collect()
}

#[test]
fn packing_puts_every_bit_where_the_format_says() {
    let mut rng = Rng::with_seed(1);
    for (lanes, width) in [4, 8].into_iter().flat_map(|l| (0..=32).map(move |w| (l, w))) {
        let values: Vec<u32> =
            (0..32 * lanes).map(|_| rng.u32(..).unbounded_shr(32 - width as u32)).collect();
        let mut expected = vec![0u8; 4 * lanes * width];
        for (index, value) in values.iter().enumerate() {
            for bit in 0..width {
                let at = index / lanes * width + bit;
                let byte = 4 * (at / 32 * lanes + index % lanes) + at % 32 / 8;
                expected[byte] |= ((value >> bit & 1) as u8) << (at % 8);
            }
        }
        let (mut packed, mut unpacked) = (Vec::new(), vec![7; values.len()]);
        pack(&values, width as u8, &mut packed);
        assert_eq!(packed, expected, "{lanes} lanes of {width} bits");
        Cursor(&packed).unpack(width as u8, &mut unpacked).unwrap();
        assert_eq!(unpacked, values, "{lanes} lanes of {width} bits");
    }
}

#[test]
fn lists_come_back() {
    let mut rng = Rng::with_seed(2);
    for layout in LAYOUTS {
        for length in [1, 2, 127, 128, 129, 255, 256, 257, 700] {
            let docs = ascending(&mut rng, length);
            let frequencies = (0..length).map(|_| 1 << rng.u32(0..12)).collect();
            let list = Postings { docs, frequencies, positions: Vec::new() };
            let mut blocks = Vec::new();
            for (docs, counts) in
                list.docs.chunks(layout.block).zip(list.frequencies.chunks(layout.block))
            {
                let mut block = Vec::new();
                layout.encode_block(1.5, docs, counts, &mut block);
                blocks.push(block);
            }
            let mut out = Postings::default();
            let items = || blocks.iter().map(Vec::as_slice);
            layout.decode_list(items(), length, usize::MAX, &mut out).unwrap();
            assert_eq!(out, list);
            let too_few = list.docs[length - 1] as usize;
            assert!(layout.decode_list(items(), length, too_few, &mut out).is_err());
        }
    }
}

#[test]
fn positions_come_back() {
    let mut rng = Rng::with_seed(3);
    for frequencies in [&[1][..], &[128], &[3, 300, 1, 127], &[2; 128]] {
        let lists: Vec<_> = frequencies.iter().map(|&n| ascending(&mut rng, n as usize)).collect();
        for packed in [false, true] {
            let (mut chunk, mut out) = (Vec::new(), Vec::new());
            encode_chunk(frequencies, &mut lists.concat(), packed, &mut chunk);
            decode_chunk(&chunk, frequencies, packed, &mut out).unwrap();
            assert_eq!(out, lists.concat());
        }
        for list in lists {
            let (mut bytes, mut ends, mut out) = (Vec::new(), vec![0], Vec::new());
            encode_document(&list, &mut bytes, |end| ends.push(end));
            let items = ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]]);
            decode_document(items, list.len() as u32, &mut out).unwrap();
            assert_eq!(out, list);
        }
    }
}

#[test]
fn length_codes_round_down_to_four_bits() {
    for (length, code, least) in
        [(0, 0, 0), (7, 7, 7), (15, 15, 15), (17, 16, 16), (100, 36, 96), (!0, 239, 15 << 28)]
    {
        assert_eq!((length_code(length), length_of(code)), (code, least));
    }
}

#[test]
fn impacts_keep_the_pairs_that_no_other_beats() {
    let (mut encoder, mut item, mut pairs) = (ImpactEncoder::default(), Vec::new(), Vec::new());
    encoder.extend([(1, 2), (1, 3)]);
    encoder.finish(1, &mut item);
    assert_eq!(item, [1, 1, 1, 2], "as pylance writes it");

    item.clear();
    encoder.extend([(2, 9), (1, 4), (!0, 200), (2, 5), (1, 7), (9, 200)]);
    encoder.finish(300, &mut item);
    assert_eq!(decode_impact(&item, |f, code| pairs.push((f, code))).unwrap(), 300);
    assert_eq!(pairs, [(1, 4), (2, 5), (!0, 200)]);
}

#[test]
fn random_bytes_never_panic() {
    let (mut rng, mut refused) = (Rng::with_seed(4), 0);
    for _ in 0..3000 {
        let most = [3, 33, 255][rng.usize(..3)];
        let bytes: Vec<u8> = (0..rng.usize(..600)).map(|_| rng.u8(..=most)).collect();
        let layout = LAYOUTS[rng.usize(..3)];
        let length = if rng.bool() { layout.block } else { rng.usize(1..layout.block) };
        let frequency = rng.u32(..) >> rng.u32(..32);
        let failures = [
            layout.decode_list([&*bytes].into_iter(), length, 999, &mut <_>::default()).is_err(),
            decode_impact(&bytes, |_, code| _ = length_of(code)).is_err(),
            decode_chunk(&bytes, &[frequency, 1], rng.bool(), &mut Vec::new()).is_err(),
            decode_document(bytes.chunks(40), frequency, &mut Vec::new()).is_err(),
        ];
        refused += failures.iter().filter(|&&failed| failed).count();
    }
    assert!(refused > 6000, "{refused}");
}
