"""What `pennon.daft` and `pennon.ray` must both do. An engine's tests inherit it."""

import inspect
import re
from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon
from kit.indexed import IndexedTable, coverage
from pennon._cluster.writing import Write

MANUAL = Path(__file__).parents[4] / "docs" / "clusters.md"


def numbers(start, stop):
    ids = range(start, stop)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "zone": pa.array([n % 7 for n in ids], pa.int32()),
            "name": pa.array([f"n{n}" for n in ids], pa.string()),
        }
    )


def stored(uri):
    """The rows as pylance reads them, in the order of their ids."""
    return lance.dataset(uri).to_table().sort_by("id")


def run_job(module, job, uri):
    """Each of these has three tasks on `table`."""
    if job == "index":
        module.create_scalar_index(uri, column="id", index_type="BTREE", fragment_group_size=2)
    elif job == "compact":
        module.compact_files(uri, compaction_options={"target_rows_per_fragment": 200})
    else:
        module.recluster(uri, by="id", target_rows_per_fragment=200, num_tasks=3, full=True)


each_job = pytest.mark.parametrize("job", ["index", "compact", "recluster"])


class EngineTests:
    """A subclass gives `module`, `title`, and the functions `frame`, `rows` and `names`."""

    @pytest.fixture
    def table(self, uri):
        return pennon.write_dataset(numbers(0, 600), uri, max_rows_per_file=100)

    def change_results(self, monkeypatch, change):
        """Has the engine answer with `change(run)`, where `run()` does all of a job's tasks."""
        engine = type(self.module.recluster.__self__)
        run = engine.run
        monkeypatch.setattr(engine, "run", lambda *args: change(lambda: list(run(*args))))

    def test_the_manual(self, tmp_path, monkeypatch):
        example = re.search(rf"## {self.title}\n.*?```python\n(.*?)```", MANUAL.read_text(), re.S)
        monkeypatch.chdir(tmp_path)
        exec(example[1], {})
        assert lance.dataset(tmp_path / "trips.lance").count_rows("zone = 3") == 143

    # Jobs

    def test_signature(self):
        parameters = list(inspect.signature(self.module.create_scalar_index).parameters.values())
        assert [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD] == [
            "uri",
            "io_config",
        ]
        defaults = {p.name: p.default for p in parameters if p.default not in (None, p.empty)}
        assert defaults == {"index_type": "INVERTED", "replace": True}

    @pytest.mark.parametrize("kind", ["BTREE", "INVERTED"])
    def test_partial_build_then_backfill(self, uri, kind):
        table = IndexedTable(lance, uri)
        name = table.index_name(kind)
        options = {"column": name.removesuffix("_idx"), "index_type": kind}
        self.module.create_scalar_index(uri, fragment_ids=[1, 2], **options)
        options.update(fragment_ids=range(6), fragment_group_size=1)
        self.module.create_scalar_index(uri, num_partitions=3, max_concurrency=2, **options)
        self.module.create_scalar_index(uri, **options)
        assert lance.dataset(uri).version == 3
        assert coverage(lance.dataset(uri), name) == [[0], [1, 2], [3], [4], [5]]
        table.check(lance, kind)

    @pytest.mark.parametrize(
        ("kind", "settings"),
        [("INVERTED", {"with_position": True, "stem": False}), ("BTREE", {"addresses": True})],
    )
    def test_a_backfill_inherits_settings_and_a_rebuild_does_not(self, uri, kind, settings):
        def made(name):
            (index,) = (i for i in pennon.dataset(uri).describe_indices() if i.name == name)
            return index.details, {segment.index_version for segment in index.segments}

        table = pennon.write_dataset(
            numbers(0, 200), uri, max_rows_per_file=100, enable_stable_row_ids=True
        )
        table.build_index("name", kind, name="plain")
        table.build_index("name", kind, name="special", **settings)
        assert made("plain") != made("special")
        options = {"column": "name", "index_type": kind}
        self.module.create_scalar_index(uri, fragment_ids=[0], **options, **settings)
        self.module.create_scalar_index(uri, fragment_ids=[1], **options)
        assert made("name_idx") == made("special")
        self.module.create_scalar_index(uri, **options)
        assert made("name_idx") == made("plain")

    def test_rewrites_keep_rows_and_indexes(self, table, uri):
        table.create_scalar_index("name", "BTREE")
        table.delete("id >= 590")
        options = {"target_rows_per_fragment": 190}
        metrics = self.module.compact_files(uri, compaction_options=options)
        assert (metrics.fragments_removed, metrics.fragments_added) == (6, 3)
        assert self.module.compact_files(uri, compaction_options=options).fragments_added == 0
        result = self.module.recluster(uri, by="zone", target_rows_per_fragment=200, num_tasks=2)
        assert result.rows_rewritten == 590
        latest = pennon.dataset(uri)
        zones = [set(each.to_table()["zone"].to_pylist()) for each in latest.get_fragments()]
        assert len(zones) > 1 and sum(map(len, zones)) == 7
        assert stored(uri) == numbers(0, 590)
        assert latest.to_table(filter="name = 'n321'") == numbers(321, 322)
        assert latest.describe_indices()[0].unindexed_fragment_ids == set()

    @each_job
    def test_tasks_that_run_twice_are_harmless(self, table, uri, monkeypatch, job):
        self.change_results(monkeypatch, lambda run: run() + run()[::-1])
        run_job(self.module, job, uri)
        assert stored(uri) == numbers(0, 600)
        latest = lance.dataset(uri)
        parts = coverage(latest, "id_idx") if job == "index" else latest.get_fragments()
        assert len(parts) == 3

    @each_job
    def test_a_lost_result_commits_nothing(self, table, uri, monkeypatch, job):
        self.change_results(monkeypatch, lambda run: run()[1:])
        with pytest.raises(ValueError):
            run_job(self.module, job, uri)
        assert table.latest_version == 1

    def test_an_error_on_a_worker_keeps_its_class(self, table, uri):
        with pytest.raises(ValueError, match="memory_limit"):
            self.module.create_scalar_index(uri, column="id", index_type="BTREE", memory_limit=0)
        assert table.latest_version == 1

    def test_refused_arguments(self, table, uri):
        build = self.module.create_scalar_index
        with pytest.raises(NotImplementedError, match="table_id"):
            build(table_id=["a"], column="name")
        with pytest.raises(ValueError, match="uri"):
            build(column="name")
        with pytest.raises(ValueError, match="max_concurrency"):
            build(uri, column="name", max_concurrency=0)
        with pytest.raises(ValueError, match="group size"):
            build(uri, column="name", fragment_group_size=0)
        with pytest.raises(ValueError, match="in memory"):
            self.module.write_lance(self.frame(numbers(0, 1)), "memory://t")
        with pytest.raises(ValueError, match="absent"):
            self.module.read_lance(uri, columns=["absent"])
        assert table.latest_version == 1

    # Reads

    def test_a_read_keeps_its_version(self, table, uri):
        table.delete("id >= 550")
        frame = self.module.read_lance(uri)
        table.insert(numbers(0, 1), mode="overwrite")
        assert self.rows(frame) == numbers(0, 550).to_pylist()
        first = self.module.read_lance(uri, version=1, columns=["id"], filter="name LIKE 'n59_'")
        assert self.rows(first) == [{"id": n} for n in range(590, 600)]

    def test_a_read_of_no_rows_has_its_columns(self, uri):
        pennon.write_dataset(numbers(0, 0), uri)
        frame = self.module.read_lance(uri)
        assert self.rows(frame) == []
        assert self.names(frame) == ["id", "zone", "name"]

    # Writes

    def test_each_write_is_one_version(self, uri):
        write, schema = self.module.write_lance, numbers(0, 0).schema
        options = {"max_rows_per_file": 100, "enable_stable_row_ids": True}
        made = write(self.frame(numbers(0, 400)), uri, schema=schema, **options)
        assert (made.version, made.has_stable_row_ids) == (1, True)
        assert [each.count_rows() for each in made.get_fragments()] == [100] * 4

        wider = numbers(400, 500).select(["name", "id", "zone"])
        wider = wider.set_column(2, "zone", wider["zone"].cast(pa.int64()))
        assert write(self.frame(wider), uri, mode="append").version == 2
        assert stored(uri) == numbers(0, 500)
        row_ids = lance.dataset(uri).to_table(with_row_id=True)["_rowid"]
        assert len(row_ids.unique()) == 500

        only_ids = numbers(7, 9).select(["id"])
        assert write(self.frame(only_ids), uri, mode="overwrite").version == 3
        assert stored(uri) == only_ids

    @pytest.mark.parametrize("count", [0, 5])
    def test_a_write_records_its_properties_and_message(self, uri, count):
        rows, notes = numbers(0, count), {"transaction_properties": {"job": "7"}}
        self.module.write_lance(
            self.frame(rows), uri, schema=rows.schema, commit_message="m", **notes
        )
        recorded = lance.dataset(uri).read_transaction(1).transaction_properties
        assert recorded == {"job": "7", "__lance_commit_message": "m"}

    def test_a_write_whose_results_arrive_twice(self, uri, monkeypatch):
        commit = Write.commit
        monkeypatch.setattr(Write, "commit", lambda write, results: commit(write, [*results] * 2))
        rows = numbers(0, 50)
        self.module.write_lance(self.frame(rows), uri, schema=rows.schema, max_rows_per_file=20)
        assert stored(uri) == rows

    def test_a_write_of_no_rows(self, uri):
        empty = numbers(0, 0)
        self.module.write_lance(self.frame(empty), uri, schema=empty.schema)
        self.module.write_lance(self.frame(empty), uri, mode="append")
        assert stored(uri) == empty

    def test_a_refused_write_commits_nothing(self, table, uri):
        with pytest.raises(FileExistsError):
            self.module.write_lance(self.frame(numbers(0, 10)), uri)
        rows = numbers(0, 10).set_column(1, "zone", pa.array([0] * 9 + [2**40]))
        with pytest.raises(Exception, match="not in range"):
            self.module.write_lance(self.frame(rows), uri, mode="append")
        assert table.latest_version == 1

    @pytest.mark.parametrize("mode", ["create", "append"])
    def test_a_table_made_meanwhile_is_not_overwritten(self, uri, monkeypatch, mode):
        commit = pennon.LanceDataset.commit

        def race(*args, **options):
            pennon.write_dataset(numbers(0, 5), uri)
            return commit(*args, **options)

        monkeypatch.setattr(pennon.LanceDataset, "commit", race)
        with pytest.raises(OSError):
            self.module.write_lance(self.frame(numbers(5, 10)), uri, mode=mode)
        assert stored(uri) == numbers(0, 5)
