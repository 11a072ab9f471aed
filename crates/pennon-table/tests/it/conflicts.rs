use pb::transaction::{self as op, Operation as Theirs};
use pennon_format::pb::file;
use rstest::rstest;

use crate::*;

/// `Conflict::retryable`, or `None` for no conflict.
type Outcome = Option<bool>;
const PASS: Outcome = None;
const RETRY: Outcome = Some(true);
const FAIL: Outcome = Some(false);

fn committed(operation: Option<Theirs>) -> Committed {
    let message = pb::Transaction { uuid: "theirs".into(), operation, ..Default::default() };
    Committed::decode(&message.encode_to_vec()).unwrap()
}

fn outcome(ours: Operation, history: &[Option<Theirs>]) -> Outcome {
    let ours = Transaction::new(1, ours);
    let mut check = ConflictCheck::new(&ours);
    let examine = |(version, theirs): (u64, &Option<Theirs>)| {
        check.examine(version, Some(&committed(theirs.clone())))
    };
    (2..).zip(history).try_for_each(examine).err().map(|conflict| conflict.retryable)
}

fn fields(ids: &[i32]) -> Vec<file::Field> {
    ids.iter().map(|&id| file::Field { id, ..Default::default() }).collect()
}

fn project(ids: &[i32], preserves_nullability: bool) -> Option<Theirs> {
    Some(Theirs::Project(op::Project { schema: fields(ids), preserves_nullability }))
}

fn merge(ids: &[i32], preserves_nullability: bool) -> Option<Theirs> {
    let schema = fields(ids);
    Some(Theirs::Merge(op::Merge { schema, preserves_nullability, ..Default::default() }))
}

fn set_config(key: &str) -> Option<Theirs> {
    let update_entries = vec![op::UpdateMapEntry { key: key.into(), value: None }];
    let config_updates = Some(op::UpdateMap { update_entries, replace: false });
    Some(Theirs::UpdateConfig(op::UpdateConfig { config_updates, ..Default::default() }))
}

macro_rules! plain {
    ($name:ident) => {
        Some(Theirs::$name(Default::default()))
    };
}

#[rstest]
#[case(&[plain!(Append), plain!(Delete), plain!(Update), plain!(Rewrite)], PASS, PASS)]
#[case(&[plain!(CreateIndex), plain!(DataReplacement), plain!(DataOverlay)], PASS, PASS)]
#[case(&[plain!(ReserveFragments), plain!(Clone), plain!(UpdateBases)], PASS, PASS)]
#[case(&[plain!(Overwrite)], FAIL, RETRY)]
#[case(&[plain!(Restore)], FAIL, PASS)]
#[case(&[plain!(UpdateMemWalState)], FAIL, FAIL)]
#[case(&[plain!(Composite)], RETRY, RETRY)]
#[case(&[None], FAIL, FAIL)]
#[case(&[set_config("other")], PASS, PASS)]
#[case(&[set_config("owner")], PASS, FAIL)]
#[case::column_added(&[merge(&[0, 1], true)], PASS, PASS)]
#[case::required_column_added(&[merge(&[0, 1], false)], RETRY, PASS)]
#[case::column_made_required(&[project(&[0], false)], RETRY, PASS)]
#[case::column_cast(&[merge(&[1], true)], RETRY, PASS)]
#[case::column_dropped(&[project(&[1], true), merge(&[1, 2], true)], PASS, PASS)]
#[case::id_reused(&[project(&[1], true), merge(&[1, 0], true)], RETRY, PASS)]
fn matrix(#[case] history: &[Option<Theirs>], #[case] append: Outcome, #[case] replace: Outcome) {
    assert_eq!(outcome(Operation::append(vec![fragment(1)]), history), append);
    let mut overwrite = Operation::overwrite(schema(), vec![fragment(1)]);
    if let Operation::Overwrite { config, .. } = &mut overwrite {
        config.insert("owner".into(), "us".into());
    }
    assert_eq!(outcome(overwrite, history), replace);
}

#[test]
fn a_gap_or_a_missing_transaction_is_retryable() {
    let ours = Transaction::new(1, Operation::append(Vec::new()));
    let (mut check, append) = (ConflictCheck::new(&ours), committed(plain!(Append)));
    assert_eq!(
        check.examine(3, Some(&append)).unwrap_err().to_string(),
        "this Append conflicts with version 2, which has been cleaned up; it can be retried on \
         the latest version"
    );
    assert!(check.examine(2, None).unwrap_err().retryable);
    assert_eq!(check.examine(2, Some(&append)).and(check.examine(2, None)), Ok(()));
    assert_eq!(check.examined(), 2);
}
