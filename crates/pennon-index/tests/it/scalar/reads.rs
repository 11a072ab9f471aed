//! What a lookup reads.

use pennon_index::IndexKind::{self, *};
use pennon_index::Params;
use pennon_index::scalar::{self, Lookup};
use rstest::rstest;

use super::model::Model;
use super::{Place, budget, found, ints};

#[rstest]
#[case::a_page_of_each_column(BTree, 2, 20_000)]
#[case::one_set(Bitmap, 1, 5_000)]
#[tokio::test]
async fn a_point_lookup_reads_little_and_then_nothing(
    #[case] kind: IndexKind,
    #[case] reads: u64,
    #[case] most_bytes: u64,
) {
    let values = ints((0..200_000).map(|row| row * 7 % 500));
    let (place, model) = (Place::new(), Model { values, ids: (0..200_000).collect() });
    let folder = place.build("index", &Params::new(kind), &model, &budget(1 << 30));
    let cost = async |key: i32| {
        let before = place.store.stats();
        assert_eq!(found(kind, &folder, Lookup::In(ints([key]))).await.len(), 400);
        place.store.stats().since(before)
    };
    cost(1).await;

    let before = place.store.stats();
    let most = scalar::estimate(kind, &folder, &Lookup::In(ints([250]))).await.unwrap();
    assert_eq!(most, (kind == BTree).then_some(4096));
    assert!(found(kind, &folder, Lookup::In(ints([500]))).await.is_empty());
    assert!(found(kind, &folder, Lookup::IsNull).await.is_empty());
    assert_eq!(place.store.stats().since(before).reads, 0);

    let first = cost(250).await;
    assert!((1..=reads).contains(&first.reads) && first.bytes_read < most_bytes, "{first:?}");
    assert_eq!(cost(250).await.reads, 0);
}
