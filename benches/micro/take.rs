//! Taking random rows from a warm local table, with checksums on.

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use criterion::Criterion;
use pennon::Dataset;
use pennon_testkit::{Nulls, Rng, Shape, random_array};

const ROWS: usize = 500_000;
const COLUMNS: [(&str, &str, Nulls, Shape); 6] = [
    ("packed", "Int64", Nulls::None, Shape::SmallRange),
    ("nullable", "Int32", Nulls::Some, Shape::SmallRange),
    ("dictionary", "Utf8", Nulls::None, Shape::FewDistinct),
    ("text", "Utf8", Nulls::None, Shape::Random),
    ("list", "List(Int32)", Nulls::Some, Shape::SmallRange),
    ("vector", "FixedSizeList(64 x Float32)", Nulls::None, Shape::Random),
];

pub(crate) fn bench(criterion: &mut Criterion) {
    let mut rng = Rng::with_seed(0);
    let columns = COLUMNS.map(|(name, data_type, nulls, shape)| {
        let data_type: DataType = data_type.parse().expect("a type");
        (name, random_array(&mut rng, &data_type, ROWS, nulls, shape))
    });
    let batch = RecordBatch::try_from_iter(columns).expect("columns of one length");
    let folder = tempfile::tempdir().expect("a temporary folder");
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let table =
        runtime.block_on(Dataset::write(folder.path(), batch).into_future()).expect("a table");

    let names = COLUMNS.map(|(name, ..)| name);
    for count in [1, 1000] {
        let mut group = criterion.benchmark_group(format!("take/{count}"));
        for (name, columns) in names.chunks(1).map(|one| (one[0], one)).chain([("all", &names[..])])
        {
            group.bench_function(name, |b| {
                b.iter(|| {
                    let rows: Vec<u64> = (0..count).map(|_| rng.u64(..ROWS as u64)).collect();
                    let take = table.take(rows).columns(columns.iter().copied());
                    runtime.block_on(take.into_future()).expect("the rows")
                });
            });
        }
    }
}
