//! Runs the target that `PENNON_FUZZ_TARGET` names under libFuzzer, after writing its seeds into
//! the folder that `PENNON_FUZZ_SEEDS` names, if that is set.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use pennon_fuzz::{Mutator, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("PENNON_FUZZ_TARGET").unwrap_or_default();
    Target::named(&name).expect("PENNON_FUZZ_TARGET names a target")
});

fn write_seeds() {
    let Some(folder) = env::var_os("PENNON_FUZZ_SEEDS") else { return };
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(std::path::Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
    }
}

fn edit(bytes: &mut Vec<u8>, most: usize) {
    let len = bytes.len();
    bytes.resize(most, 0);
    let len = fuzzer_mutate(bytes, len, most);
    bytes.truncate(len);
}

fuzz_target!(init: write_seeds(), |input: &[u8]| {
    TARGET.run(input);
});

fuzz_mutator!(|room: &mut [u8], len: usize, most: usize, seed: u32| {
    let mut mutator = Mutator { rng: fastrand::Rng::with_seed(seed.into()), edit: &edit };
    let mut input = room[..len].to_vec();
    for _ in 0..mutator.rng.choice([1, 1, 1, 2, 3]).unwrap() {
        (TARGET.mutate)(&mut mutator, &mut input);
    }
    input.truncate(most);
    room[..input.len()].copy_from_slice(&input);
    input.len()
});
