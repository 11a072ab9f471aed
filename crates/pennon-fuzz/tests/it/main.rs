//! Each target on its seeds, on the inputs that once broke it, and on a few seeded changes.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use pennon_fuzz::{Mutator, Target};
use rstest::rstest;

#[rstest]
fn no_input_breaks_a_parser(
    #[values("file", "manifest", "lineage", "ledger", "row_map", "index", "filter")] name: &str,
) {
    let target = Target::named(name).unwrap();
    let seeds = (target.seeds)();
    for (number, seed) in seeds.iter().enumerate() {
        assert!(
            target.run(seed),
            "seed {number} is refused: {}",
            seed[..seed.len().min(99)].escape_ascii()
        );
    }
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions").join(name);
    for entry in fs::read_dir(kept).into_iter().flatten().map(Result::unwrap) {
        println!("{:?}", entry.file_name());
        target.run(&fs::read(entry.path()).unwrap());
    }

    let flip = |bytes: &mut Vec<u8>, _| bytes.iter_mut().take(1).for_each(|byte| *byte = !*byte);
    let (mut mutator, mut refused) = (Mutator { rng: Rng::with_seed(1), edit: &flip }, 0);
    for mut input in seeds.into_iter().cycle().take(150) {
        (target.mutate)(&mut mutator, &mut input);
        refused += usize::from(!target.run(&input));
    }
    assert!((1..150).contains(&refused), "{refused} of 150 changed inputs were refused");
}
