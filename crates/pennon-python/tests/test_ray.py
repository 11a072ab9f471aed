"""`pennon.ray` on a local cluster that listens on loopback and calls no other host."""

import os
import secrets
import signal
import tempfile

import lance
import pyarrow as pa
import pytest

# Ray reads some of these when it is imported, and its processes inherit them.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_DATA_USAGE_DISABLED="1",
    RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED="1",
    RAY_enable_metrics_collection="0",
    # On any system, this makes loopback the node's address, without a look for a route out.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    # With a token given, Ray keeps none in the home folder.
    RAY_AUTH_MODE="token",
    RAY_AUTH_TOKEN=secrets.token_hex(),
    RAY_DATA_DISABLE_PROGRESS_BARS="1",
)

import ray
from ray.data.expressions import col

import pennon
import pennon.ray
from kit.cluster import EngineTests, numbers, stored
from kit.indexed import coverage

pytestmark = pytest.mark.pennon_only


@pytest.fixture(scope="module", autouse=True)
def cluster():
    # The folder's path must be short, because it holds sockets.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # Even with the dashboard and usage statistics off, the API server asks the clouds' metadata
        # addresses where it runs. So does the search for accelerators, if it finds a TPU.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        patch.setattr("ray._private.accelerators.get_all_accelerator_resource_names", set)
        with ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            object_store_memory=100 << 20,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        ):
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield


def die_once(marker):
    """A progress callback by which the first worker that has read rows kills itself."""

    def callback(progress):
        if progress.event != "start":
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    return callback


class TestRay(EngineTests):
    module, title = pennon.ray, "Ray"

    def frame(self, rows):
        return ray.data.from_arrow([rows.slice(at, 200) for at in range(0, len(rows) or 1, 200)])

    def rows(self, frame):
        return sorted(frame.take_all(), key=lambda row: row["id"])

    def names(self, frame):
        return frame.schema().names

    def test_a_worker_killed_in_a_build_is_replaced(self, table, uri, tmp_path):
        options = {"fragment_group_size": 2, "progress_callback": die_once(tmp_path / "killed")}
        pennon.ray.create_scalar_index(uri, column="id", index_type="BTREE", **options)
        assert (tmp_path / "killed").exists()
        latest = lance.dataset(uri)
        assert (latest.version, coverage(latest, "id_idx")) == (2, [[0, 1], [2, 3], [4, 5]])
        assert latest.to_table(filter="id >= 0") == numbers(0, 600)

    def test_a_worker_killed_in_a_recluster_is_replaced(self, table, uri, tmp_path):
        options = {"num_tasks": 2, "progress_callback": die_once(tmp_path / "killed")}
        result = pennon.ray.recluster(uri, by="zone", target_rows_per_fragment=200, **options)
        assert (tmp_path / "killed").exists()
        assert (result.rows_rewritten, stored(uri)) == (600, numbers(0, 600))

    def test_a_worker_killed_for_good_commits_nothing(self, table, uri, tmp_path):
        with pytest.raises(ray.exceptions.WorkerCrashedError):
            pennon.ray.create_scalar_index(
                uri,
                column="name",
                fragment_group_size=2,
                progress_callback=die_once(tmp_path / "killed"),
                ray_remote_args={"max_retries": 0},
            )
        assert table.latest_version == 1

    @pytest.fixture
    def planned(self, monkeypatch):
        """The reads of the tasks that were planned last."""
        reads, plan = [], pennon.ray._Source.get_read_tasks

        def watched(*args, **options):
            tasks = plan(*args, **options)
            reads[:] = [task.read_fn.args[0] for task in tasks]
            return tasks

        monkeypatch.setattr(pennon.ray._Source, "get_read_tasks", watched)
        return reads

    def test_columns_and_filters_are_pushed_down(self, table, uri, planned):
        frame = pennon.ray.read_lance(uri).filter(expr=(col("zone") == 3) & (col("id") < 11))
        found = frame.select_columns(["name", "id"]).take_all()
        assert [list(row.values()) for row in found] == [["n3", 3], ["n10", 10]]
        batches = [batch for read in planned for batch in read.batches()]
        assert [(sorted(batch.schema.names), len(batch)) for batch in batches] == [
            (["id", "name"], 2)
        ]
        assert frame.count() == 2

    def test_limits_are_pushed_down(self, table, uri, planned):
        first = pennon.ray.read_lance(uri, limit=3)
        assert self.rows(first) == numbers(0, 3).to_pylist()
        assert [(read.fragment_ids, read.limit) for read in planned] == [([0], 3)]
        assert self.rows(first.filter(expr=col("id") > 1)) == numbers(2, 3).to_pylist()
        assert pennon.ray.read_lance(uri, filter="zone = 3", limit=20).count() == 20
        assert len(pennon.ray.read_lance(uri).map(lambda row: row).limit(2).take_all()) == 2
        assert [(read.fragment_ids, read.limit) for read in planned] == [([0], 2)]

    def test_ray_applies_the_filters_that_a_scan_cannot(self, table, uri):
        frame = pennon.ray.read_lance(uri, filter="id < 20").filter(expr=col("zone") == 3)
        assert [row["id"] for row in self.rows(frame)] == [3, 10, 17]
        frame = pennon.ray.read_lance(uri).filter(expr=col("name").str.reverse() == "21n")
        assert [row["id"] for row in self.rows(frame)] == [12]

    def test_a_filter_gives_what_ray_alone_gives(self, uri, planned):
        small = pa.array([0, 2, 200], pa.uint8())
        rows = pa.table({"id": range(3), "n": small, "s": ["ß", "a", "É"]})
        pennon.write_dataset(rows, uri)
        n, s = col("n"), col("s")
        pushed = [n.is_in([2, 3]) | s.is_null(), ~s.str.starts_with("a")]
        kept = [n - 1 > 100, s.str.upper() == "SS", s.str.match_regex(r"^\w$")]
        for at, test in enumerate(pushed + kept):
            expected = self.rows(self.frame(rows).filter(expr=test))
            assert self.rows(pennon.ray.read_lance(uri).filter(expr=test)) == expected
            assert (planned[0].filter is not None) == (at < len(pushed))

    def test_a_write_fused_with_its_read_and_a_map(self, table, uri, tmp_path):
        frame = pennon.ray.read_lance(uri).map_batches(
            lambda rows: {"id": rows["id"], "twice": rows["id"] * 2}
        )
        copy = pennon.ray.write_lance(frame, tmp_path / "copy")
        assert copy.schema.names == ["id", "twice"]
        assert copy.count_rows("twice = id * 2") == 600

    def test_blocks_of_different_types_need_a_schema(self, uri):
        blocks = [pa.table({"id": [0], "name": [None]}), pa.table({"id": [1], "name": ["a"]})]
        with pytest.raises(ValueError, match="give a schema"):
            pennon.ray.write_lance(ray.data.from_arrow(blocks), uri)
        pennon.ray.write_lance(ray.data.from_arrow(blocks), uri, schema=blocks[1].schema)
        assert stored(uri).to_pydict() == {"id": [0, 1], "name": [None, "a"]}

    def test_small_blocks_are_gathered(self, uri):
        made = pennon.ray.write_lance(self.frame(numbers(0, 800)), uri, min_rows_per_file=400)
        assert [each.count_rows() for each in made.get_fragments()] == [400, 400]
