//! Unpacking one group of 1,024 values.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use pennon_encoding::{Word, unpack, unpack_portable};
use pennon_testkit::Rng;

pub(crate) fn bench(criterion: &mut Criterion) {
    width::<u8>(criterion, 3);
    width::<u16>(criterion, 11);
    width::<u32>(criterion, 14);
    width::<u64>(criterion, 22);
}

#[repr(align(64))]
struct Aligned<T>([T; 1024]);

fn width<T: Word>(criterion: &mut Criterion, bits: usize) {
    let mut packed = vec![0; 128 * bits];
    Rng::with_seed(0).fill(&mut packed);
    let mut out = Aligned([T::default(); 1024]);
    let mut group = criterion.benchmark_group(format!("unpack/{bits}_of_{}", 8 * size_of::<T>()));
    group.throughput(Throughput::Elements(1024));
    group.bench_function("detected", |b| {
        b.iter(|| unpack(black_box(&packed), black_box(&mut out.0)))
    });
    group.bench_function("portable", |b| {
        b.iter(|| unpack_portable(black_box(&packed), black_box(&mut out.0)));
    });
}
