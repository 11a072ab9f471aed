//! Operations that would leave a table unreadable or wrong.

use pennon_format::Error;
use rstest::rstest;

use crate::*;

fn altered(ids: &[i32], edit: fn(&mut pennon_format::Field)) -> Schema {
    let mut schema = columns(ids);
    edit(schema.fields.last_mut().unwrap());
    schema
}

fn appending(files: Vec<DataFile>) -> Operation {
    Operation::append(vec![Fragment::new(files, 1).unwrap()])
}

fn merging(schema: Schema, fragments: &[Fragment]) -> Operation {
    Operation::merge(schema, fragments.into(), false)
}

/// `f` are the fragments of [`three_columns`], the second less its row 0.
#[rstest]
#[case("which the table lacks", |_: &[Fragment]| appending(vec![file("x", &[0, 9])]))]
#[case("same field", |_: &[Fragment]| appending(vec![file("x", &[0]), file("y", &[0])]))]
#[case("twice", |_: &[Fragment]| appending(vec![file("x", &[0, 0])]))]
#[case("no fragment 5", |_: &[Fragment]| Operation::delete(vec![], vec![FragmentId(5)], ""))]
#[case("come back", |_: &[Fragment]| Operation::delete(vec![fragment(10).with_id(FragmentId(1))], vec![], ""))]
#[case("10 rows, not 11", |_: &[Fragment]| Operation::delete(vec![deleting(&fragment(11), &[10])], vec![], ""))]
#[case("listed twice", |f: &[Fragment]| Operation::delete(vec![f[0].clone(); 2], vec![], ""))]
#[case("2 row ids and deletes 1", |f: &[Fragment]| moving(&f[0], &[1], carrying(2, &[1, 2])))]
#[case("two new rows", |f: &[Fragment]| moving(&f[0], &[1, 2], carrying(2, &[1, 1])))]
#[case("1 rows and 2 row ids", |f: &[Fragment]| moving(&f[0], &[1, 2], carrying(1, &[1, 2])))]
#[case("no row ever", |f: &[Fragment]| moving(&f[0], &[1], carrying(1, &[20])))]
#[case("none of its files", |f: &[Fragment]| {
    moving(&f[0], &[1], fragment(1).with_lineage(LineageColumn::RowId, Placement::Spilled))
})]
#[case("0 values of _row_created", |f: &[Fragment]| {
    moving(&f[0], &[1], fragment(1).with_spilled(file("x", &[-3]), &[LineageColumn::RowId]))
})]
#[case("not in fields_modified", |f: &[Fragment]| {
    update(|update| update.updated_fragments = vec![f[0].with_file(file("x", &[1]))])
})]
#[case("is not updated", |_: &[Fragment]| update(|u| u.patched_offsets = [(FragmentId(0), [1].into())].into()))]
#[case("offset 10", |f: &[Fragment]| patching(&f[0], 1, &[10]))]
#[case("reaches past", |_: &[Fragment]| overlaying(0, 1, &[10]))]
#[case("holds no field", |_: &[Fragment]| replacing(0, -3))]
#[case("10 rows into 9", |f: &[Fragment]| rewriting(&f[..1], compacted(0..9)))]
#[case("has changed since", |f: &[Fragment]| rewriting(&[deleting(&f[0], &[0])], compacted(1..10)))]
#[case("0 values of _rowid", |f: &[Fragment]| rewriting(&f[..1], fragment(10)))]
#[case("not reserved", |f: &[Fragment]| rewriting(&f[..1], compacted(0..10).with_id(FragmentId(2))))]
#[case("lacks 1", |f: &[Fragment]| merging(columns(&[0, 1, 2, 3]), &f[..1]))]
#[case("cannot change the rows", |f: &[Fragment]| merging(columns(&[0]), &[deleting(&f[0], &[0]), f[1].clone()]))]
#[case("keeps its old file", |f: &[Fragment]| merging(altered(&[0], |a| a.logical_type = "double".into()), f))]
#[case("has no file for it", |f: &[Fragment]| merging(altered(&[0, 3], |d| d.nullable = false), f))]
#[case("must be false", |_: &[Fragment]| Operation::project(altered(&[0], |a| a.nullable = false), true))]
#[case("takes a Merge", |_: &[Fragment]| Operation::project(columns(&[0, 3]), true))]
#[case("two columns", |_: &[Fragment]| Operation::project(altered(&[0, 1], |b| b.name = "a".into()), true))]
#[case("at least one", |_: &[Fragment]| Operation::project(columns(&[]), true))]
#[case("not loaded", |_: &[Fragment]| Operation::restore(1))]
#[case("no field 9", |_: &[Fragment]| editing(|e| e.field_metadata = [(FieldId(9), setting("a", "b"))].into()))]
#[case("how column", |_: &[Fragment]| {
    editing(|e| e.field_metadata = [(FieldId(0), setting("lance-encoding:blob", "true"))].into())
})]
fn a_bad_operation_is_refused(
    #[case] named: &str,
    #[case] operation: fn(&[Fragment]) -> Operation,
) {
    let base = three_columns();
    let delete = Operation::delete(vec![deleting(&base.fragments()[1], &[0])], Vec::new(), "");
    let base = commit(&base, delete).unwrap();
    let error = commit(&base, operation(base.fragments())).unwrap_err();
    assert!(
        matches!(&error, Error::InvalidInput { message } if message.contains(named)),
        "{error}"
    );
}

#[test]
fn a_new_column_cannot_take_the_id_of_values_that_are_still_there() {
    let base = commit(&three_columns(), Operation::project(columns(&[0]), true)).unwrap();
    let error = commit(&base, merging(columns(&[0, 2]), base.fragments())).unwrap_err();
    assert!(error.to_string().contains("new ids start at 3"), "{error}");
}

#[test]
fn rows_with_blobs_stay_where_they_are() {
    let blob = |m: &mut pb::Manifest| {
        m.fields[0].metadata = [("lance-encoding:blob".into(), b"true".into())].into()
    };
    let base = edited("indexed", &[], blob).unwrap();
    let first = &base.fragments()[0];
    for operation in
        [rewriting(&base.fragments()[..1], compacted(0..5)), moving(first, &[1], carrying(1, &[1]))]
    {
        assert!(matches!(commit(&base, operation), Err(Error::Unsupported { .. })));
    }
    commit(&base, Operation::delete(vec![deleting(first, &[1])], Vec::new(), "")).unwrap();
}

#[test]
fn a_clustering_keeps_its_columns() {
    let clustering = pb::Clustering { id: 1, columns: vec![1], ..Default::default() };
    let base = edited("indexed", &[], |message| message.clustering = vec![clustering]).unwrap();
    let error = commit(&base, Operation::project(columns(&[0]), true)).unwrap_err();
    assert!(matches!(error, Error::Unsupported { message } if message.contains("clustering")));
}
