//! Holds the outcome of a schedule against a serial run of its commits.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use pennon::{Dataset, Error, Store};

use super::Record;
use crate::model::{Model, assert_whole, numbers};
use crate::{Operation, Start};

pub(super) async fn all(
    start: &Start,
    records: &[Record],
    commits: &[(u64, usize)],
    store: &Store,
    archive: &Store,
) {
    let mut models = start.models.clone();
    let first = Dataset::open(archive).version(start.version()).await.unwrap();
    let mut row_ids = row_ids_of(&first).await;
    for (&(version, number), expected) in commits.iter().zip(start.version() + 1..) {
        assert_eq!(version, expected, "a number was skipped or given out twice");
        let operation = records[number].operation.as_ref().expect("a reader has committed");
        let model = operation.apply(models[&(version - 1)].clone(), |old| models[&old].clone());
        let table = first.checkout(version).await.unwrap();
        assert_eq!(Model::read(&table).await.unwrap(), model, "version {version}");
        models.insert(version, model);

        let before = std::mem::replace(&mut row_ids, row_ids_of(&table).await);
        if !matches!(operation, Operation::Overwrite(_) | Operation::Restore(_)) {
            let kept = |(key, id): (&i64, &u64)| row_ids.get(key).is_none_or(|now| now == id);
            assert!(before.iter().all(kept), "a row has another id in version {version}");
        }
    }
    let latest = Dataset::open(store).await.unwrap();
    assert_eq!(Some(&latest.version()), models.keys().last());
    assert_whole(&latest).await;

    let cleans = |record: &Record| matches!(record.operation, Some(Operation::Cleanup { .. }));
    let has_cleanup = records.iter().any(cleans);
    for record in records {
        let own = commits.iter().filter(|commit| commit.1 == record.number);
        one(record, &Vec::from_iter(own.map(|commit| commit.0)), &models, has_cleanup);
        if let (Some(Operation::Tag(version)), Ok(_)) = (&record.operation, &record.outcome) {
            let tagged = latest.checkout_tag(&format!("v{version}")).await.unwrap();
            assert_eq!(Model::read(&tagged).await.unwrap(), models[version]);
        }
    }
}

/// Checks that an operation, which has made the versions `own`, has told the truth.
fn one(record: &Record, own: &[u64], models: &BTreeMap<u64, Model>, has_cleanup: bool) {
    use Operation::*;
    let Record { number, operation, between: (first, last), outcome, seen, has_faults } = record;
    let has_steps = operation.as_ref().is_some_and(Operation::has_steps);
    assert!(own.len() <= 1 || has_steps, "operation {number} has committed twice");
    let error = match (outcome, operation) {
        (Err(error), _) => error,
        (Ok(version), None) => {
            assert!(version >= first, "reader {number} has missed a commit");
            return assert_eq!(seen.as_ref(), models.get(version), "reader {number}");
        }
        (Ok(version), Some(operation)) if own.is_empty() || has_steps => {
            let model = &models[version];
            assert!(version >= first, "operation {number} has missed a commit");
            let after = operation.apply(model.clone(), |old| models[&old].clone());
            return assert_eq!(&after, model, "operation {number} is lost");
        }
        (Ok(version), Some(_)) => return assert_eq!(own, [*version], "operation {number}"),
    };
    let is_due = match (error, operation) {
        (Error::CommitUnknown { .. }, _) => return assert!(has_faults, "operation {number}"),
        (Error::Io { .. }, _) => *has_faults,
        (Error::Conflict { .. }, _) => has_cleanup || last - first > own.len() as u64,
        (Error::NotFound { .. }, None | Some(Restore(_) | Tag(_))) => has_cleanup,
        (Error::AlreadyExists { .. }, Some(Tag(_))) => true,
        // The column or the index is there already, or is not there.
        (Error::InvalidInput { .. }, Some(AddColumn | DropColumn)) => true,
        (Error::NotFound { .. }, Some(DropIndex)) => true,
        _ => false,
    };
    assert!(is_due, "operation {number} had no reason to fail");
    assert!(own.is_empty() || has_steps, "operation {number} has failed, and yet committed");
}

/// The stable id of each key, if the table has such ids.
async fn row_ids_of(table: &Dataset) -> BTreeMap<i64, u64> {
    let mut ids = BTreeMap::new();
    if table.has_stable_row_ids() {
        for batch in table.scan().columns(["id", "_rowid"]).batches().await.unwrap() {
            let own = batch["_rowid"].as_primitive::<UInt64Type>().values().to_vec();
            ids.extend(numbers(&batch, "id").into_iter().zip(own));
        }
    }
    ids
}
