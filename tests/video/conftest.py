import json
import queue
import subprocess
import sys
import threading
import time

import pytest

from edgekit.subtitles.choice import choose_subtitles
from edgekit.subtitles.cues import make_cues
from edgekit.subtitles.lines import LineFinder
from tests.video.clips import Text, make_clip


@pytest.fixture
def clip(tmp_path):
    return lambda *arguments, **options: make_clip(tmp_path / "clip.mp4", *arguments, **options)


@pytest.fixture(scope="session")
def two_cues(tmp_path_factory):
    """Three seconds, with a caption on frames 10-34 and another from 45 to the end."""
    texts = [Text("Gate 12 is open", 10, 35), Text("The last ferry has left", 45, 75)]
    return make_clip(tmp_path_factory.mktemp("clips") / "two.mp4", texts, 75)


def _finished(path, config=None):
    finder = LineFinder(str(path), config)
    for _ in finder:
        pass
    return finder


@pytest.fixture(scope="session")
def lines_of():
    """Each caption line of a video, as (first frame, first frame without it, text)."""

    def find(path, config=None, fps=25):
        lines = sorted(_finished(path, config).lines, key=lambda line: (round(line.start_s, 1), line.box[1]))
        return [(round(line.start_s * fps), round(line.end_s * fps), line.text) for line in lines]

    return find


@pytest.fixture(scope="session")
def cues_of():
    def find(path):
        finder = _finished(path)
        cues = make_cues(choose_subtitles(finder.lines, finder.size))
        return [(round(cue.start_s, 3), round(cue.end_s, 3), "\n".join(cue.rows)) for cue in cues]

    return find


@pytest.fixture(scope="session")
def listed():
    """The records of a store, of one kind."""
    from edgekit.records import Filter
    from edgekit.store import Store

    def read(data, kind):
        with Store(data) as store:
            return list(store.records(Filter(kinds=(kind,))))

    return read


class Running:
    """`edgekit run --json` in the background."""

    def __init__(self, arguments, **options):
        command = [sys.executable, "-m", "edgekit", "run", "--json", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )
        self.output = ""
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.output += line
                self._lines.put(line)
        self._lines.put(None)

    def until(self, words="", **fields):
        """Waits for a message with these words, or a record with these fields."""
        deadline = time.monotonic() + 60
        while True:
            try:
                line = self._lines.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                line = None
            assert line is not None, f"never saw {words or fields} in:\n{self.output}"
            record = json.loads(line) if line.startswith("{") else {}
            if words in line and fields.items() <= record.items():
                return record

    def stop(self, number=15):
        self.process.send_signal(number)
        while self._lines.get(timeout=60) is not None:
            pass
        assert "Traceback" not in self.output, self.output
        return self.process.wait(60)


@pytest.fixture
def running():
    started = []

    def start(*arguments, **options):
        started.append(Running(arguments, **options))
        return started[-1]

    yield start
    for run in started:
        run.process.kill()
        run.process.wait()
