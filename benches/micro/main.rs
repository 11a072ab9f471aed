//! The inner loops of a read: `cargo bench -p pennon-benches`.

mod chunk_lookup;
mod ledger;
mod take;
mod translate;
mod unpack;

use criterion::Criterion;

/// The allocator of the program and of the Python module.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    unpack::bench(&mut criterion);
    chunk_lookup::bench(&mut criterion);
    take::bench(&mut criterion);
    translate::bench(&mut criterion);
    ledger::bench(&mut criterion);
    criterion.final_summary();
}
