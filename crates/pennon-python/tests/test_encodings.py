"""Each encoding that the writer picks by itself, at each nesting, against pylance."""

import decimal
import importlib
import random

import lance
import pyarrow as pa
import pytest

import pennon.file
from kit.checks import rejected

ROWS = 6000
each_version = pytest.mark.parametrize("version", ["2.1", "2.2"])


def column(kind, value, rows=ROWS):
    def make():
        rng = random.Random(1)
        return pa.array([value(rng, row) for row in range(rows)], kind)

    return make


def categories(key, values):
    keys = column(key, lambda rng, _: rng.randrange(len(values)))
    return lambda: pa.DictionaryArray.from_arrays(keys(), values)


def cents(rng, _):
    return decimal.Decimal(rng.randrange(10**7)) / 100


def vector(size):
    return lambda rng, _: [rng.random() for _ in range(size)]


LEAVES = {
    "packed_bits": column(pa.uint32(), lambda _, row: row),
    "runs": column(pa.int16(), lambda _, row: -(row // 700)),
    "split": column(pa.timestamp("us"), lambda _, row: (1 << 50) + 1000 * row),
    "split_32": column(pa.int32(), lambda _, row: -row),
    "lz4_128": column(pa.decimal128(12, 2), cents),
    "lz4_256": column(pa.decimal256(50, 2), cents),
    "lz4_bytes": column(pa.binary(11), lambda _, row: b"%11d" % row),
    "indexed_8": column(pa.float32(), lambda rng, _: rng.randrange(50) / 7),
    "indexed_16": column(pa.int64(), lambda rng, _: -rng.randrange(400)),
    "indexed_short": column(pa.int16(), lambda rng, _: -rng.randrange(4)),
    "indexed_byte": column(pa.int8(), lambda rng, _: -rng.randrange(4)),
    "indexed_decimal": column(pa.decimal256(50, 0), lambda rng, _: rng.randrange(9)),
    "indexed_bytes": column(pa.binary(3), lambda rng, _: b"%3d" % rng.randrange(9)),
    "indexed_text": column(pa.large_string(), lambda rng, _: "gate" * rng.randrange(9)),
    "indexed_runs": column(pa.string(), lambda _, row: f"day {row // 900}"),
    "fsst": column(pa.large_binary(), lambda rng, _: b"https://a.org/%d" % rng.getrandbits(30)),
    "zipped_fsst": column(pa.string(), lambda rng, _: str(rng.random()) * 150, 60),
    "zipped_lz4": column(pa.large_string(), lambda rng, _: str(rng.random()) * 4000, 24),
    "zipped_bytes": column(pa.binary(300), lambda rng, _: rng.randbytes(300), 60),
    "one_long": column(pa.string(), lambda _, row: "x" * (40_000 if row == 8 else row), 60),
    "vector": column(pa.list_(pa.float32(), 3), vector(3)),
    "zipped_vector": column(pa.list_(pa.float64(), 40), vector(40), 60),
    "bit_vector": column(pa.list_(pa.bool_(), 3), lambda rng, _: [rng.random() < 0.5] * 3),
    "same_bool": column(pa.bool_(), lambda *_: True),
    "same_int": column(pa.int8(), lambda *_: -3),
    "same_decimal": column(pa.decimal256(50, 0), lambda *_: 7),
    "same_bytes": column(pa.binary(33), lambda *_: b"a" * 33),
    "same_empty": column(pa.string(), lambda *_: ""),
    "same_text": column(pa.large_string(), lambda *_: "é" * 40_000, 12),
    "no_text": column(pa.string(), lambda *_: None),
    "no_vector": column(pa.list_(pa.float32(), 3), lambda *_: None),
    "null": column(pa.null(), lambda *_: None),
    "categories": categories(pa.int8(), pa.array(["a", "", "c"])),
    "categories_null": categories(pa.uint64(), pa.array([5, None, 7])),
    "categories_bool": categories(pa.int16(), pa.array([True, False])),
    "no_category": column(pa.dictionary(pa.int8(), pa.string()), lambda *_: None),
}


def every(step, rows):
    return pa.array([row % step == 1 for row in range(rows)])


def with_nulls(values):
    return values.take(pa.array(range(len(values)), mask=every(7, len(values)).to_numpy(False)))


def in_struct(values, nulls=True, nullable=True):
    field = pa.field("x", values.type, nullable=nullable or values.null_count > 0)
    mask = every(5, len(values)) if nulls else None
    return pa.StructArray.from_arrays([values], fields=[field], mask=mask)


def in_lists(values, sizes=(3, 0, 0, 1, 9)):
    offsets = [0]
    while offsets[-1] < len(values):
        offsets.append(min(len(values), offsets[-1] + sizes[(len(offsets) - 1) % len(sizes)]))
    mask = every(5, len(offsets) - 1) if 0 in sizes else None
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values, mask=mask)


def in_pairs(structs):
    rows = len(structs) // 2
    return pa.FixedSizeListArray.from_arrays(structs.slice(0, 2 * rows), 2, mask=every(3, rows))


NESTINGS = {
    "plain": lambda values: values,
    "nulls": with_nulls,
    "struct": lambda values: in_struct(values, nulls=False),
    "null_struct": lambda values: in_struct(in_struct(values, False), nullable=False),
    "full_lists": lambda values: in_lists(values, (4,)),
    "lists": lambda values: in_lists(with_nulls(values)),
    "sparse_lists": lambda values: in_lists(values.slice(0, 600), (1,) + (0,) * 19),
    "deep": lambda values: in_lists(in_struct(in_lists(with_nulls(values), (2,)))),
}


def check(reader, path, array):
    source = importlib.import_module(f"{reader.__name__}.file").LanceFileReader(path)
    rows = sorted(random.Random(2).sample(range(len(array)), min(len(array), 9)))
    for got, wanted in [(source.read_all(), array), (source.take_rows(rows), array.take(rows))]:
        got = got.to_table()["c"]
        got.validate(full=True)
        assert got.type == wanted.type
        same = got.equals(pa.chunked_array([wanted])) or got.to_pylist() == wanted.to_pylist()
        assert same


def write(writer, path, array, version, metadata=None):
    schema = pa.schema([pa.field("c", array.type, metadata=metadata)])
    module = importlib.import_module(f"{writer.__name__}.file")
    with module.LanceFileWriter(path, version=version) as sink:
        sink.write_batch(pa.table([array], schema=schema))


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "rows.lance")


@each_version
@pytest.mark.parametrize("leaf", LEAVES)
def test_every_leaf_at_every_nesting(writer, reader, path, version, leaf):
    values = LEAVES[leaf]()
    for nest in NESTINGS.values():
        array = nest(values)
        write(writer, path, array, version)
        check(reader, path, array)


@pytest.mark.parametrize("leaf", ["packed_bits", "same_int", "no_text", "zipped_fsst"])
def test_fixed_size_lists_of_structs(writer, reader, path, leaf):
    values = LEAVES[leaf]()
    pairs = in_pairs(in_struct(values))
    holding_lists = in_pairs(in_struct(in_lists(values)))
    for array in [pairs, in_lists(pairs), holding_lists, in_pairs(in_struct(pairs))]:
        write(writer, path, array, "2.2")
        check(reader, path, array)


def around_memberless(mask):
    empty, numbers = pa.array([{}] * 50, pa.struct([])), pa.array(range(50))
    for members in [[empty], [empty, numbers], [numbers, empty], [in_struct(empty, False)]]:
        yield pa.StructArray.from_arrays(members, list("ab")[: len(members)], mask=mask)


@each_version
def test_a_struct_without_members_inside_a_struct(writer, reader, path, version):
    for array in around_memberless(None):
        write(writer, path, array, version)
        check(reader, path, array)


@each_version
@pytest.mark.parametrize("library", [pennon, lance])
def test_a_struct_without_members_inside_a_null_struct(library, path, version):
    for array in around_memberless(every(5, 50)):
        write(pennon, path, array, version)
        check(library, path, array)


REQUIRED = pa.field("x", pa.int32(), nullable=False)
HOLES = pa.array([1, None, 3, 4], pa.int32())


def required_items(offsets, mask=None):
    return pa.ListArray.from_arrays(offsets, HOLES, pa.list_(REQUIRED), mask=mask)


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_nulls_in_nested_fields_that_are_not_nullable(path, version):
    members = pa.StructArray.from_arrays([HOLES], fields=[REQUIRED])
    for array in [members, required_items([0, 1, 4]), in_lists(members, (2,))]:
        with rejected() as refusal:
            write(pennon, path, array, version)
        refusal.match('column "c".*column "x" is not nullable')
    hidden = [required_items([0, 1, 2, 4], every(5, 3)), required_items([0, 2, 4]).slice(1)]
    for array in hidden:
        write(pennon, path, array, version)
        source = pennon.file.LanceFileReader(path)
        assert source.read_all().to_table()["c"].to_pylist() == array.to_pylist()


@each_version
def test_pages_of_nulls_add_no_categories(writer, path, version):
    write(writer, path, LEAVES["no_category"]().slice(0, 5), version)
    got = pennon.file.LanceFileReader(path).read_all().to_table()["c"].chunk(0)
    assert (got.null_count, got.dictionary.to_pylist()) == (5, [])


@each_version
def test_a_row_with_more_empty_lists_than_a_chunk_counts(path, version):
    array = pa.array([[["a"], *[[]] * 70_000, ["b"], ["a"]]])
    write(pennon, path, array, version)
    check(lance, path, array)
    coded = array.cast(pa.list_(pa.list_(pa.dictionary(pa.int8(), pa.string()))))
    with rejected() as refusal:
        write(pennon, path, coded, version)
    refusal.match("cast the dictionary to its values")


@each_version
@pytest.mark.parametrize("mode", ["reencode", "force_binary_copy"])
def test_pylance_compacts_every_encoding(uri, version, mode):
    leaves = {name: make() for name, make in LEAVES.items()}
    table = pa.table({name: leaf for name, leaf in leaves.items() if len(leaf) == ROWS})
    pennon.write_dataset(table, uri, data_storage_version=version, max_rows_per_file=ROWS // 2)
    lance.dataset(uri).optimize.compact_files(compaction_mode=mode)
    assert len(lance.dataset(uri).get_fragments()) == 1
    for library in [pennon, lance]:
        assert library.dataset(uri).to_table().to_pydict() == table.to_pydict()
