"""The program on a terminal."""

import os
import re
import signal
import subprocess

import pytest

termios = pytest.importorskip("termios")
pytestmark = pytest.mark.skipif(
    "PENNON_PROGRAM" not in os.environ, reason="PENNON_PROGRAM is not set"
)

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has a table `t` of 500 rows."""
    folder = tmp_path_factory.mktemp("terminal")
    rows = "".join(f"{row},\x1b[2J{'long ' * 30}\n" for row in range(500))
    (folder / "rows.csv").write_text(f"id,text\n{rows}")
    words = [os.environ["PENNON_PROGRAM"], "import", "t", "rows.csv", "--stable-row-ids"]
    subprocess.run(words, cwd=folder, check=True)
    return folder


class Terminal:
    """The program with a terminal of 24 lines and 60 columns for its output."""

    def __init__(self, folder, line, **environment):
        self.screen, other_end = os.openpty()
        termios.tcsetwinsize(other_end, (24, 60))
        self.shown = b""
        self.process = subprocess.Popen(
            [os.environ["PENNON_PROGRAM"], *line.split()],
            cwd=folder,
            env={"TERM": "xterm", **environment},
            stdin=subprocess.PIPE,
            stdout=other_end,
            stderr=other_end,
        )
        os.close(other_end)

    def read(self):
        """Whether there was more."""
        try:
            more = os.read(self.screen, 1 << 16)
        except OSError:
            more = b""
        self.shown += more
        return bool(more)

    def end(self, status=0):
        """The lines that are left on the screen."""
        while self.read():
            pass
        os.close(self.screen)
        assert self.process.wait() == status, self.shown
        self.process.stdin.close()
        lines = COLOUR.sub("", self.shown.decode()).split("\r\n")
        return [line.rpartition("\r\x1b[K")[2] for line in lines][:-1]


def test_a_scan_fills_one_screen(folder):
    *table, note = Terminal(folder, "scan t").end()
    assert note == "note: the first 16 of 500 rows; --all prints them all"
    assert len(table) == 3 + 16 and max(map(len, table)) == 60
    assert not any("\x1b" in line for line in table)


@pytest.mark.parametrize(
    ("line", "lines", "is_capped"),
    [
        ("scan t --all", 3 + 500, False),
        ("scan t --limit 100", 3 + 100, False),
        ("scan t --where id<16", 3 + 16, False),
        ("scan t --where id<17", 3 + 16, True),
        ("scan t --format csv", 1 + 16, True),
        ("changes t --from 0 --format jsonl", 16, True),
        ("changes t --from 0 --format jsonl --all", 500, False),
        ("export t -", 1 + 500, False),
    ],
)
def test_more_rows_are_for_the_asking(folder, line, lines, is_capped):
    shown = Terminal(folder, line).end()
    assert (len(shown), "--all" in shown[-1]) == (lines + is_capped, is_capped)
    assert not any("\x1b" in each for each in shown)


@pytest.mark.parametrize(
    ("flag", "environment", "is_coloured"),
    [
        ("", {}, True),
        ("", {"NO_COLOR": "1"}, False),
        ("", {"TERM": "dumb"}, False),
        ("--color never", {}, False),
        ("--color always", {"NO_COLOR": "1"}, True),
    ],
)
@pytest.mark.parametrize(("line", "status"), [("take t 1", 0), ("count u", 1), ("--help", 0)])
def test_colour(folder, line, status, flag, environment, is_coloured):
    terminal = Terminal(folder, f"{flag} {line}", **environment)
    terminal.end(status)
    assert bool(COLOUR.search(terminal.shown.decode())) == is_coloured


def test_binary_output_is_refused(folder):
    assert "binary" in Terminal(folder, "export t - --format parquet").end(2)[0]


def test_progress_shows_and_ctrl_c_erases_it(folder):
    terminal = Terminal(folder, "upsert t - --on id")
    while b"so far" not in terminal.shown:
        assert terminal.read()
    terminal.process.send_signal(signal.SIGINT)
    left = [line for line in terminal.end(130) if not line.startswith("stopping; ")]
    assert left == ["interrupted: t is unchanged at version 1"]
    assert terminal.shown.endswith(b"\r\n")
