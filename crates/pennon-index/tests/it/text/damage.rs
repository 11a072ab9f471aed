//! Posting lists and dictionaries that are wrong under right checksums. A search or a merge may
//! fail on them, naming the segment, but never panics.

use arrow_array::{Array, RecordBatch, RecordBatchOptions, make_array};
use arrow_schema::Schema;
use fastrand::Rng;
use pennon_format::Error as Fault;
use pennon_index::Error;
use pennon_index::text::{MatchQuery, PhraseQuery, Search, SegmentReader, TextQuery};
use rstest::rstest;

use super::*;

const DOCUMENTS: u64 = 300;
const LAYOUT: [&str; 5] = [
    "format_version",
    "posting_block_size",
    "posting_tail_codec",
    "positions_layout",
    "positions_codec",
];

/// The checksum that ends an automaton of the `fst` crate: a masked CRC-32C.
fn checksum(bytes: &[u8]) -> u32 {
    let bit = |sum: u32, _| (sum >> 1) ^ ((sum & 1) * 0x82f6_3b78);
    let sum = !bytes.iter().fold(!0, |sum, byte| (0..8).fold(sum ^ u32::from(*byte), bit));
    sum.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// The same array with `change` applied to the bytes of its innermost values.
fn changed(array: &dyn Array, change: impl FnOnce(&mut [u8])) -> ArrayRef {
    let data = array.to_data();
    let builder = data.clone().into_builder();
    let builder = match data.child_data() {
        [child] => builder.child_data(vec![changed(&make_array(child.clone()), change).to_data()]),
        _ => {
            let mut buffers = data.buffers().to_vec();
            let values = buffers.last_mut().unwrap();
            let mut bytes = values.to_vec();
            change(&mut bytes);
            *values = bytes.as_slice().into();
            builder.buffers(buffers)
        }
    };
    make_array(builder.build().unwrap())
}

async fn search(root: &TempDir, query: &TextQuery) -> Result<usize> {
    let segment = SegmentReader::open(folder(root)).await?;
    let ranking = Search::new(query, Some(&segment))?.rank(from_ref(&segment), Vec::new()).await?;
    ranking.top(3)?;
    Ok(ranking.top(usize::MAX)?.len())
}

#[rstest]
#[case(r#""block_size": 128"#, "tokens", &["_token_fst_bytes"])]
#[case(r#""block_size": 128"#, "invert", &["_posting", "_length", "_impacts"])]
#[case(r#""block_size": 256"#, "invert", &["_posting", "_impacts"])]
#[case(r#""block_size": 128"#, "invert", &["_compressed_position", "_position_block_offset"])]
#[case(r#""format_version": 1"#, "invert", &["_posting", "_position"])]
#[tokio::test(flavor = "multi_thread")]
async fn it_fails_as_corrupt_if_at_all(
    #[case] setting: &str,
    #[case] file: &str,
    #[case] targets: &[&str],
) {
    let mut rng = Rng::with_seed(7);
    let params = params(&format!(r#"{{"with_position": true, {setting}}}"#));
    let text = |id| (id, Some(format!("w0 w{} w{}", rng.u8(..4), rng.u8(..4))));
    let rows: Rows = (0..DOCUMENTS).map(text).collect();
    let root = build(&params, &rows, &Vec::from_iter(0..DOCUMENTS), &roomy());
    let queries: [TextQuery; 3] = [
        MatchQuery::new("w0 w1 w2 w3").into(),
        MatchQuery::new("w9").fuzziness(1).into(),
        PhraseQuery::new("w0 w1 w2").slop(1).into(),
    ];
    assert_eq!(search(&root, &queries[1]).await.unwrap(), rows.len());

    let name = format!("part_0_{file}.lance");
    let sound = folder(&root).open(&name).await.unwrap();
    let mut columns = Vec::new();
    for field in sound.schema().fields() {
        columns.push((field.name(), column(&root, file, field.name()).await));
    }
    let mut failures = 0;
    for round in 0..36 {
        let (mut columns, target) = (columns.clone(), targets[round % targets.len()]);
        let (_, array) = columns.iter_mut().find(|(name, _)| *name == target).unwrap();
        *array = changed(array, |bytes| {
            for _ in 0..rng.usize(1..4) {
                bytes[rng.usize(..bytes.len())] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            }
            if file == "tokens" {
                let (body, sum) = bytes.split_last_chunk_mut().unwrap();
                *sum = checksum(body).to_le_bytes();
            }
        });
        std::fs::remove_file(root.path().join(&name)).unwrap();
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        tokio::task::block_in_place(|| {
            let options = roomy().write_options();
            let mut out = folder(&root).create(&name, &batch.schema(), &options).unwrap();
            out.write(&batch).unwrap();
            let layout = LAYOUT.iter().filter_map(|key| Some((key, sound.metadata(key)?)));
            layout.for_each(|(key, value)| out.set_metadata(key, value));
            out.finish().unwrap();
        });

        let mut errors = Vec::new();
        for query in &queries {
            errors.extend(search(&root, query).await.err());
        }
        failures += usize::from(!errors.is_empty());
        errors.extend(merge(&params, &[root.path()], |id| id, &roomy()).await.err());
        for error in errors {
            let Error::Format { source: Fault::Corrupt { message } } = error else {
                panic!("round {round}: {error:?}");
            };
            assert!(message.contains(root.path().to_str().unwrap()), "{message}");
        }
    }
    assert!((1..36).contains(&failures), "{failures} of 36 rounds failed");
}

#[rstest]
#[tokio::test]
async fn a_short_file_cannot_claim_a_billion_rows(#[values("tokens", "docs")] file: &str) {
    let (params, name) = (params("{}"), format!("part_0_{file}.lance"));
    let root = build(&params, &Rows::from([(0, Some("w0".into()))]), &[0], &roomy());
    let (schema, rows) = (Arc::new(Schema::empty()), Some(1 << 30));
    let claim = RecordBatchOptions::new().with_row_count(rows);
    let batch = RecordBatch::try_new_with_options(schema.clone(), Vec::new(), &claim).unwrap();
    std::fs::remove_file(root.path().join(&name)).unwrap();
    let mut out = folder(&root).create(&name, &schema, &roomy().write_options()).unwrap();
    out.write(&batch).unwrap();
    out.finish().unwrap();

    let searched = search(&root, &"w0".into()).await.unwrap_err();
    let merged = merge(&params, &[root.path()], |id| id, &roomy()).await.unwrap_err();
    for error in [searched, merged] {
        assert!(error.to_string().contains(&format!("{name}: it is too short")), "{error}");
    }
}
