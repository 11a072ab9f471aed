//! Short runs of what `cargo xtask stress` runs long.

use pennon_stress::failures::{self, Fault, Place};
use pennon_stress::races::{self, Tally};
use pennon_stress::{Operation, Start, hostile, power};
use rstest::rstest;

/// Each kind of operation once, on the tables in turn.
fn each_operation(mut check: impl FnMut(&Start, &Operation) -> usize) -> usize {
    let ((nothing, create), starts) = (Start::nothing(), Start::all());
    let (mut count, mut done) = (check(&nothing, &create), Vec::new());
    for start in starts.iter().cycle().take(40) {
        let is_new = |it: &Operation| !done.contains(&std::mem::discriminant(it));
        if let Some(operation) = start.operations(1).into_iter().find(is_new) {
            done.push(std::mem::discriminant(&operation));
            count += check(start, &operation);
        }
    }
    assert_eq!(done.len(), 20);
    count
}

#[rstest]
#[case(Place::ObjectStore, Fault::Failure)]
#[case(Place::ObjectStore, Fault::LostReply)]
#[case(Place::Disk, Fault::Failure)]
#[case(Place::Disk, Fault::Full)]
fn a_fault_at_any_call_leaves_the_old_table_or_the_new(#[case] place: Place, #[case] fault: Fault) {
    let trials = each_operation(|start, it| failures::at_every_call(start, it, place, fault));
    assert!(trials > 100, "{trials}");
}

#[test]
fn a_power_cut_loses_no_acknowledged_commit() {
    let cuts = each_operation(power::at_every_step);
    assert!(cuts > 100, "{cuts}");
}

#[test]
fn racing_writers_equal_a_serial_run() {
    let mut tally = Tally::default();
    (0..120).for_each(|seed| tally += races::run(seed).0);
    assert!(tally.commits > 200 && tally.conflicts > 0 && tally.faults > 0, "{tally:?}");
}

#[test]
fn a_seed_replays_its_schedule() {
    (1000..1012).for_each(|seed| assert_eq!(races::run(seed), races::run(seed), "seed {seed}"));
}

#[rstest]
fn no_stored_name_leads_out_of_the_table(
    #[values("../../../", "/tmp/", "x/../../../")] way_out: &str,
) {
    let kinds = hostile::with_each_name(&Start::all()[1], way_out);
    assert_eq!(kinds, ["_fri", "_indices", "_transactions", "data"]);
}

#[test]
fn no_tag_or_branch_leads_out_of_the_table() {
    hostile::with_refs(&Start::all()[0]);
}
