"""`pennon.file` and `lance.file` read each other's files."""

import importlib

import pyarrow as pa
import pytest

import pennon.file
from kit.checks import assert_same, rejected
from test_files import each_version, mixed_table


def files(library):
    return importlib.import_module(f"{library.__name__}.file")


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "rows.lance")


@each_version
def test_every_way_to_read(writer, reader, path, version):
    table = mixed_table(3000).replace_schema_metadata({"owner": "me"})
    with files(writer).LanceFileWriter(path, version=version) as sink:
        sink.write_batch(table.slice(0, 1000))
        sink.write_batch(table.take(list(range(1000, 3000))).to_batches()[0])
    source = files(reader).LanceFileReader(path)
    assert source.num_rows() == 3000
    assert_same(source.read_all().to_table(), table)
    assert_same(source.read_range(990, 20).to_table(), table.slice(990, 20))
    assert_same(source.take_rows([0, 7, 8, 2999]).to_table(), table.take([0, 7, 8, 2999]))
    assert max(len(batch) for batch in source.read_all(batch_size=70).to_batches()) == 70
    chosen = files(reader).LanceFileReader(path, columns=["text", "id"])
    assert_same(chosen.read_all().to_table(), table.select(["text", "id"]))
    metadata = source.metadata()
    assert metadata.schema.equals(table.schema, check_metadata=True)
    assert metadata.num_rows == 3000


@each_version
def test_describes_a_file_as_pylance_does(writer, path, version):
    with files(writer).LanceFileWriter(path, version=version) as sink:
        sink.write_batch(mixed_table(500))

    def described(module):
        reader = importlib.import_module(module).LanceFileReader(path)
        metadata = reader.metadata()
        pages = [page for column in metadata.columns for page in column.pages]
        return (
            (metadata.major_version, metadata.minor_version),
            [[(buffer.position, buffer.size) for buffer in page.buffers] for page in pages],
            [(column.num_pages, column.size_bytes) for column in reader.file_statistics().columns],
        )

    assert described("pennon.file") == described("lance.file")


def test_file_without_rows(writer, reader, path):
    schema = pa.schema([("a", pa.int8())])
    assert files(writer).LanceFileWriter(path, schema).close() == 0
    assert_same(files(reader).LanceFileReader(path).read_all().to_table(), schema.empty_table())


def test_bad_reads_are_refused(subject, path):
    with rejected():
        files(subject).LanceFileReader(path)
    with files(subject).LanceFileWriter(path) as sink:
        sink.write_batch(pa.table({"a": [1, 2, 3]}))
    source = files(subject).LanceFileReader(path)
    for read in (
        lambda: source.read_range(2, 5),
        lambda: source.take_rows([2, 0]),
        lambda: source.take_rows([3]),
        lambda: files(subject).LanceFileReader(path, columns=["b"]).read_all(),
    ):
        with rejected():
            read().to_table()


def test_failed_write_keeps_the_old_file(path, tmp_path):
    table = pa.table({"a": [1, 2, 3]})
    with pennon.file.LanceFileWriter(path) as sink:
        sink.write_batch(table)
    assert sink.size_bytes == (tmp_path / "rows.lance").stat().st_size
    with rejected():
        sink.write_batch(table)
    with pytest.raises(ValueError, match="other"), pennon.file.LanceFileWriter(path) as sink:
        sink.write_batch(table.slice(1))
        sink.write_batch(pa.table({"other": [4]}))
    assert_same(pennon.file.LanceFileReader(path).read_all().to_table(), table)
    assert [each.name for each in tmp_path.iterdir()] == ["rows.lance"]
