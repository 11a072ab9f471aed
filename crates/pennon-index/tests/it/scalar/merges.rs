//! Merged and remapped segments agree with the model.

use arrow_schema::DataType;
use pennon_index::IndexKind::{self, *};
use pennon_index::scalar::Lookup;
use pennon_index::{DROPPED, Params, merge};
use pennon_testkit::Rng;
use rstest::rstest;

use super::builds::columns;
use super::model::Model;
use super::{Place, budget, found, input, ints, params};

/// Drops fragment 100 and every fifth row.
fn thin(id: u64) -> u64 {
    if id >> 32 == 100 || (id as u32).is_multiple_of(5) { DROPPED } else { id }
}

/// Like [`thin`], and deals the rest out to three fragments, in reverse.
fn scatter(id: u64) -> u64 {
    match thin(id) {
        DROPPED => DROPPED,
        _ => (id % 3) << 32 | u64::from(!((id >> 32 << 16 | id) as u32)),
    }
}

#[rstest]
#[tokio::test]
async fn merges_agree_with_the_model(
    #[values(BTree, Bitmap, LabelList, ZoneMap)] kind: IndexKind,
    #[values(2_000, 1 << 30)] memory: usize,
) {
    let (place, mut rng) = (Place::new(), Rng::with_seed(memory as u64));
    let map = if kind == ZoneMap { thin } else { scatter };
    let names = ["bool", "int16", "float64", "string", "decimal256", "dict_int8_string", "struct"];
    let columns = columns(kind).into_iter().filter(|(name, _)| names.contains(name));
    for ((name, column), lens) in columns.zip([&[400, 0, 150][..], &[500]].into_iter().cycle()) {
        let (mut models, mut inputs) = (Vec::new(), Vec::new());
        for (n, len) in (0..).zip(lens) {
            let model = Model::random(&mut rng, &column, *len, 50 * n);
            let params = params(kind, rng.u32(1..40));
            let folder = place.build(&format!("{name}{n}"), &params, &model, &budget(1 << 20));
            inputs.push(input(&folder, map));
            models.push(model);
        }
        let (folder, params) = (place.folder(name), params(kind, 16));
        let files = merge(&params, &column, inputs, folder.clone(), &budget(memory)).await.unwrap();
        Model::merged(&models, map).check(&mut rng, kind, &folder.with_files(files), name).await;
    }
}

#[tokio::test]
async fn a_zone_map_loses_its_dead_zones_and_cannot_be_remapped() {
    let (place, options, params) = (Place::new(), budget(1 << 20), params(ZoneMap, 2));
    let model = Model { values: ints([7; 4]), ids: vec![0, 1, 2, 3] };
    let (old, new) = (place.build("old", &params, &model, &options), place.folder("new"));

    let moved = vec![input(&old, |id| id + 1)];
    let error = merge(&params, &DataType::Int32, moved, new.clone(), &options).await.unwrap_err();
    assert!(error.to_string().contains("rows have moved; rebuild the index"), "{error}");

    let thinned = vec![input(&old, |id| if id < 3 { DROPPED } else { id })];
    merge(&params, &DataType::Int32, thinned, new.clone(), &options).await.unwrap();
    assert_eq!(found(ZoneMap, &new, Lookup::In(ints([7]))).await, [2, 3]);
}

#[rstest]
#[tokio::test]
async fn a_segment_of_another_type_is_not_merged(
    #[values(BTree, Bitmap, ZoneMap)] kind: IndexKind,
) {
    let (place, options, params) = (Place::new(), budget(1 << 20), Params::new(kind));
    let old = place.build("old", &params, &Model { values: ints([7]), ids: vec![0] }, &options);
    let merged =
        merge(&params, &DataType::Utf8, vec![input(&old, thin)], place.folder("new"), &options);
    let message = merged.await.unwrap_err().to_string();
    assert!(message.ends_with("it has keys of type Int32, not Utf8"), "{message}");
}
