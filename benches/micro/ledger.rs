//! Decoding a fragment reuse history of 10,000 transitions.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use pennon_format::FieldId;
use pennon_table::{FragReuseLedger, IndexEntry, Uuid};
use prost::encoding::{bytes, uint64};
use roaring::RoaringTreemap;

const TRANSITIONS: u64 = 10_000;
const ROWS: u64 = 100_000;

pub(crate) fn bench(criterion: &mut Criterion) {
    let content = (0..TRANSITIONS).rev().flat_map(|step| message(2, transition(step)));
    let details = message(1, content.collect());
    let entry = IndexEntry::new(Uuid::nil(), "__lance_frag_reuse", FieldId(0), 1);
    let entry = entry.with_details("/lance.table.FragmentReuseIndexDetails", &details, 1);

    let mut group = criterion.benchmark_group("ledger");
    group.throughput(Throughput::Elements(TRANSITIONS));
    group.bench_function("decode_10000", |b| {
        b.iter(|| FragReuseLedger::decode(black_box(&entry), None).unwrap());
    });
}

/// Turns the four fragments of the step before into four more. Compactions and partitions take
/// turns.
fn transition(step: u64) -> Vec<u8> {
    let (sources, destinations) = (4 * step..4 * step + 4, 4 * step + 4..4 * step + 8);
    let digest = |list, id| message(list, [number(1, id), number(2, ROWS)].concat());
    let mapping = if step.is_multiple_of(2) {
        let (mut survivors, mut stored) = (RoaringTreemap::new(), Vec::new());
        sources.clone().for_each(|id| _ = survivors.insert_range(id << 32..(id << 32) + ROWS));
        survivors.serialize_into(&mut stored).unwrap();
        message(3, message(1, stored))
    } else {
        let id = Uuid::from_u128(step.into()).to_string();
        message(4, [message(1, id.into()), number(2, ROWS)].concat())
    };
    let digests = sources.map(|id| digest(1, id)).chain(destinations.map(|id| digest(2, id)));
    digests.chain([mapping]).flatten().collect()
}

fn message(field: u32, content: Vec<u8>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(field, &content, &mut encoded);
    encoded
}

fn number(field: u32, value: u64) -> Vec<u8> {
    let mut encoded = Vec::new();
    uint64::encode(field, &value, &mut encoded);
    encoded
}
