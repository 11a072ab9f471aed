//! Decoding the reuse history from messages that are put together by hand.

use bytes::Bytes;
use pennon_format::{Error, RowAddress};
use prost::encoding::{WireType, encode_key, encode_varint};
use rstest::rstest;

use crate::indexes::with_indices;
use crate::*;

const URL: &str = "/lance.table.FragmentReuseIndexDetails";
const MAP: &str = "0e8f7c1a-5b1d-4f6e-9a44-2f1d3c5b7a90";

/// An id, physical rows and deleted rows.
type Digest = [u64; 3];

fn field(number: u32, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut out);
    encode_varint(bytes.len() as u64, &mut out);
    [&out, bytes].concat()
}

fn number(number: u32, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    encode_key(number, WireType::Varint, &mut out);
    encode_varint(value, &mut out);
    out
}

fn digests(tag: u32, all: &[Digest]) -> Vec<u8> {
    let one =
        |d: &Digest| field(tag, &[number(1, d[0]), number(2, d[1]), number(3, d[2])].concat());
    all.iter().flat_map(one).collect()
}

fn survivors(addresses: &[(u32, u32)]) -> Vec<u8> {
    let addresses = addresses.iter().map(|&(id, offset)| RowAddress::new(FragmentId(id), offset).0);
    let mut stored = Vec::new();
    roaring::RoaringTreemap::from_iter(addresses).serialize_into(&mut stored).unwrap();
    stored
}

fn ordered(survivors: &[u8]) -> Vec<u8> {
    field(3, &field(1, survivors))
}

fn labelled(id: &str, size: u64, extra: &[u8]) -> Vec<u8> {
    field(4, &[&field(1, id.as_bytes()), &number(2, size), extra].concat())
}

fn transition(sources: &[Digest], destinations: &[Digest], mapping: &[u8]) -> Vec<u8> {
    field(2, &[&digests(1, sources), &digests(2, destinations), mapping].concat())
}

fn partition(sources: &[Digest], destinations: &[Digest]) -> Vec<u8> {
    transition(sources, destinations, &labelled(MAP, 9, &[]))
}

/// A partition of one fragment of two rows.
fn step(from: u64, to: u64) -> Vec<u8> {
    partition(&[[from, 2, 0]], &[[to, 2, 0]])
}

/// Fragment 0, of which one row in three is deleted, becomes fragment 2.
fn compaction(survivors: &[u8]) -> Vec<u8> {
    transition(&[[0, 3, 1]], &[[2, 2, 0]], &ordered(survivors))
}

fn legacy(survivors: &[u8]) -> Vec<u8> {
    let group = [field(1, survivors), digests(2, &[[0, 3, 1]]), digests(3, &[[2, 2, 0]])];
    field(1, &[number(1, 7), field(3, &group.concat())].concat())
}

fn entry(url: &str, envelope: &[u8], version: i32) -> IndexEntry {
    IndexEntry::new(Uuid::new_v4(), "__lance_frag_reuse", FieldId(0), 1)
        .with_details(url, envelope, version)
}

fn decode(content: &[u8]) -> Result<FragReuseLedger> {
    FragReuseLedger::decode(&entry(URL, &field(1, content), 1), None)
}

/// The fixture with an index on fragments 0 and 1 and the live fragment 2, under other histories.
fn with_histories(entries: &[IndexEntry]) -> Manifest {
    with_indices("reused", |indices| {
        indices.retain(|index| !index.fields.is_empty());
        indices.extend(entries.iter().map(|e| pb::IndexMetadata::decode(e.to_bytes()).unwrap()));
    })
}

#[track_caller]
fn assert_corrupt<T>(outcome: Result<T>, expected: &str) {
    match outcome.err() {
        Some(Error::Corrupt { message }) => assert!(message.contains(expected), "{message}"),
        other => panic!("{other:?}"),
    }
}

#[rstest]
#[case("no source", partition(&[], &[]))]
#[case("0 mappings", transition(&[[0, 2, 0]], &[[1, 2, 0]], &[]))]
#[case("2 mappings", transition(&[[0, 2, 0]], &[[1, 2, 0]], &labelled(MAP, 9, &[]).repeat(2)))]
#[case("turns 2 rows into 3", partition(&[[0, 3, 1]], &[[1, 3, 0]]))]
#[case("is no fragment id", step(0, 0xffff_ffff))]
#[case("too large", step(1 << 32, 1))]
#[case("too large", partition(&[[0, 1 << 32, 0]], &[[1, 1 << 32, 0]]))]
#[case("3 of the 2 rows", partition(&[[0, 2, 3]], &[]))]
#[case("lists fragment 0 twice", partition(&[[0, 1, 0], [0, 1, 0]], &[[1, 2, 0]]))]
#[case("lists fragment 1 twice", partition(&[[0, 2, 0]], &[[1, 1, 0], [1, 1, 0]]))]
#[case("destination 1 has deleted", partition(&[[0, 2, 0]], &[[1, 3, 1]]))]
#[case("cut short", compaction(&[1, 0]))]
#[case("cut short", compaction(&u64::MAX.to_le_bytes()))]
#[case("the survivors", compaction(&survivors(&[(0, 0), (0, 2)])[..20]))]
#[case("1 bytes follow", compaction(&[survivors(&[(0, 0), (0, 2)]), vec![0]].concat()))]
#[case("out of order", compaction(&{
    let bucket = &survivors(&[(0, 0), (0, 2)])[8..];
    [&2u64.to_le_bytes(), bucket, bucket].concat()
}))]
#[case("2 live rows and 1 survivors", compaction(&survivors(&[(0, 0)])))]
#[case("2 live rows and 1 survivors", legacy(&survivors(&[(0, 0)])))]
#[case("past fragment 0", compaction(&survivors(&[(0, 0), (0, 3)])))]
#[case("5 is not a source", compaction(&survivors(&[(0, 0), (0, 1), (5, 0)])))]
#[case("has no UUID", transition(&[[0, 2, 0]], &[[1, 2, 0]], &labelled("../x", 9, &[])))]
#[case("has no size", transition(&[[0, 2, 0]], &[[1, 2, 0]], &labelled(MAP, 0, &[])))]
#[case("65536 destinations", partition(&[[0, 0, 0]], &Vec::from_iter((1..=65_536).map(|id| [id, 0, 0]))))]
#[case("produced twice", [step(0, 2), step(1, 2)].concat())]
#[case("consumed twice", [step(0, 1), step(0, 2)].concat())]
#[case("cycle", step(1, 1))]
#[case("cycle", [step(0, 1), step(2, 3), step(3, 2)].concat())]
#[case("consumed with 3", [step(0, 1), partition(&[[1, 3, 0]], &[[2, 3, 0]])].concat())]
#[case("malformed", number(2, 1))]
#[case("malformed", step(0, 1)[..9].to_vec())]
fn malformed_content(#[case] expected: &str, #[case] content: Vec<u8>) {
    assert_corrupt(decode(&content), expected);
}

fn external(path: &str, offset: u64, size: u64) -> Vec<u8> {
    field(2, &[field(1, path.as_bytes()), number(2, offset), number(3, size)].concat())
}

#[rstest]
#[case("has the type", entry("/lance.table.fragmentReuseIndexDetails", &field(1, &[]), 1))]
#[case("no content", entry(URL, &[], 1))]
#[case("more than one", entry(URL, &[field(1, &[]), external("a", 0, 0)].concat(), 1))]
#[case("malformed", entry(URL, &number(1, 0), 1))]
#[case("overflows", entry(URL, &external("a", 1, u64::MAX), 1))]
#[case("has 4 bytes, not 5", entry(URL, &external("a", 2, 3), 1))]
#[case("version 0 and has a transition", entry(URL, &field(1, &step(0, 1)), 0))]
fn malformed_envelopes(#[case] expected: &str, #[case] entry: IndexEntry) {
    assert_corrupt(FragReuseLedger::decode(&entry, Some(&Bytes::from(vec![0; 4]))), expected);
}

#[test]
fn a_history_must_fit_its_manifest() {
    let based = transition(&[[0, 2, 0]], &[[1, 2, 0]], &labelled(MAP, 9, &number(3, 0)));
    let [based, empty] = [based, Vec::new()].map(|content| entry(URL, &field(1, &content), 1));
    let of = |entries: &[IndexEntry]| FragReuseLedger::of(&with_histories(entries), None);
    assert_corrupt(of(&[based]), "base path 0");
    assert_corrupt(of(&[empty.clone(), empty]), "two fragment reuse histories");
    let escaping = with_histories(&[entry(URL, &external("../../x", 0, 0), 1)]);
    assert_corrupt(FragReuseLedger::external_file(&escaping), "outside the table");
    let newer = of(&[entry(URL, &field(1, &[]), 2)]).unwrap_err();
    assert!(matches!(newer, Error::Unsupported { message } if message.contains("upgrade")));
}

#[test]
fn external_content_is_a_part_of_a_file_in_the_entrys_folder() {
    let content = step(0, 1);
    let stored = entry(&format!("host{URL}"), &external("d.binpb", 3, content.len() as u64), 1);
    let manifest = with_histories(std::slice::from_ref(&stored));
    let path = FragReuseLedger::external_file(&manifest).unwrap().unwrap().path;
    assert_eq!(path, format!("_indices/{}/d.binpb", stored.uuid()));
    let file = [b"abc", &content[..], b"z"].concat().into();
    assert_eq!(FragReuseLedger::of(&manifest, Some(&file)).unwrap().transitions().len(), 1);
    assert!(matches!(FragReuseLedger::of(&manifest, None), Err(Error::Unsupported { .. })));
}

#[test]
fn transitions_come_after_their_producers_and_otherwise_as_stored() {
    let ledger = decode(&[step(2, 3), step(7, 8), step(1, 2), step(0, 1)].concat()).unwrap();
    let sources = ledger.transitions().iter().map(|each| each.sources()[0].id.0);
    assert_eq!(Vec::from_iter(sources), [7, 0, 1, 2]);
    let around = |id| (ledger.producer(FragmentId(id)), ledger.consumer(FragmentId(id)));
    assert_eq!([0, 2, 3].map(around), [(None, Some(1)), (Some(2), Some(3)), (Some(3), None)]);
}

#[test]
fn a_fingerprint_depends_on_digests_and_mapping_alone() {
    let of = |content: Vec<u8>| decode(&content).unwrap().transitions()[0].fingerprint();
    let (first, last) = (survivors(&[(0, 0), (0, 1)]), survivors(&[(0, 1), (0, 2)]));
    assert_eq!(of(legacy(&first)), of(compaction(&first)));
    assert_ne!(of(compaction(&first)), of(compaction(&last)));
    let (a, b) = ([1, 1, 0], [2, 1, 0]);
    assert_ne!(of(partition(&[[0, 2, 0]], &[a, b])), of(partition(&[[0, 2, 0]], &[b, a])));
}

#[rstest]
#[case::known(&[], &[], 1)]
#[case::in_a_transition(&number(5, 1), &[], 0)]
#[case::in_the_content(&[], &number(3, 1), 0)]
fn unknown_content_is_scanned_and_kept(
    #[case] inner: &[u8],
    #[case] outer: &[u8],
    #[case] covered: u64,
) {
    let mapping = [&labelled(MAP, 9, &number(9, 1)), inner].concat();
    let content = [&transition(&[[0, 5, 0], [1, 5, 0]], &[[2, 10, 0]], &mapping), outer].concat();
    let base = with_histories(&[entry(URL, &field(1, &content), 1)]);
    let (ledger, is_known) = (FragReuseLedger::of(&base, None).unwrap(), covered > 0);
    assert_eq!(ledger.is_complete(), is_known);
    let coverage = ledger.coverage(&base, &base.indices().unwrap()[..1]).unwrap();
    assert_eq!(coverage[0].fragments.len(), covered);

    let appended = commit(&base, Operation::append(vec![fragment(1)])).unwrap();
    assert_eq!(appended.indices(), base.indices());
    let patch = patching(&base.fragments()[0], 0, &[1]);
    for operation in [patch, rewriting(base.fragments(), fragment(10)), Operation::trim_history()] {
        let outcome = commit(&base, operation);
        assert_eq!(matches!(outcome, Err(Error::Unsupported { .. })), !is_known);
    }
}

#[test]
fn damage_never_panics() {
    let kept = survivors(&[(0, 0), (0, 2)]);
    let mut decoded = 0;
    for content in [[legacy(&kept), step(2, 3)].concat(), compaction(&kept)] {
        for ledger in damaged(&content).filter_map(|content| decode(&content).ok()) {
            for transition in ledger.transitions() {
                let Mapping::OrderedCompaction(remap) = transition.mapping() else { continue };
                decoded += usize::from(remap.map_all(&mut [0, 1, 2]).is_ok());
            }
        }
    }
    assert!(decoded > 0);
}

#[test]
fn pylances_compaction_is_read() {
    let ledger = FragReuseLedger::of(&open("reused"), None).unwrap();
    let [only] = ledger.transitions() else { panic!("expected one transition") };
    let Mapping::OrderedCompaction(remap) = only.mapping() else { panic!("expected a compaction") };
    let moved = remap.map(RowAddress::new(FragmentId(1), 3)).unwrap();
    assert_eq!((moved, only.dataset_version()), (Some(RowAddress::new(FragmentId(2), 8)), Some(3)));
}

#[test]
fn a_remap_agrees_with_counting() {
    let mut random = fastrand::Rng::with_seed(5);
    let digest = |id, physical_rows, deleted_rows| FragmentDigest {
        id: FragmentId(id),
        physical_rows,
        deleted_rows,
    };
    let (mut sources, mut deleted, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for (id, count, share) in [(7, 70_000, 0.3), (2, 64, 0.0), (4, 10, 1.0), (3, 129, 0.9)] {
        let gone: RoaringBitmap = (0..count).filter(|_| random.f64() < share).collect();
        rows.extend((0..count).map(|at| (RowAddress::new(FragmentId(id), at), !gone.contains(at))));
        sources.push(digest(id, count, gone.len() as u32));
        deleted.push(gone);
    }
    let live: u32 = sources.iter().map(FragmentDigest::live_rows).sum();
    let made = vec![digest(12, 1000, 0), digest(9, 0, 0), digest(10, live - 1000, 0)];
    let places = made.iter().flat_map(|d| (0..d.physical_rows).map(|at| RowAddress::new(d.id, at)));
    let mut places = Vec::from_iter(places).into_iter();
    let mut moves: Vec<_> =
        rows.iter().map(|&(at, kept)| (at, kept.then(|| places.next().unwrap()))).collect();
    random.shuffle(&mut moves);

    let transition = Transition::compaction(sources, made, &deleted).unwrap();
    let Mapping::OrderedCompaction(remap) = transition.mapping() else { unreachable!() };
    for batch in [&moves[..50], &moves[..]] {
        let mut addresses: Vec<_> = batch.iter().map(|(old, _)| old.0).collect();
        remap.map_all(&mut addresses).unwrap();
        let expected = batch.iter().map(|(_, new)| new.map_or(RowAddrRemap::DROPPED, |new| new.0));
        assert!(addresses.into_iter().eq(expected));
    }
    moves[..500].iter().for_each(|&(old, new)| assert_eq!(remap.map(old), Ok(new)));
    for (id, offset) in [(2, 64), (5, 0)] {
        let outcome = remap.map(RowAddress::new(FragmentId(id), offset));
        assert!(matches!(outcome, Err(Error::InvalidInput { .. })));
    }
}
