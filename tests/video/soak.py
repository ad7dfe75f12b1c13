"""A long live run in a short time: H.264 over TCP with faults, reading on, and sync to a real server.

Each frame that is processed stands for two seconds, and the camera sends the next as soon as it has been.
"""

import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from random import Random
from unittest.mock import patch

import av
import cv2

from edgekit.config import Config
from edgekit.pipeline.heap import LeanHeap
from edgekit.pipeline.run import Run
from edgekit.records import Filter
from edgekit.sources.config import CaptureConfig
from edgekit.sources.live import LiveSource
from edgekit.store import Store
from edgekit.store.status import status_of
from edgekit.sync.config import SyncConfig
from tests.video.clips import Text, make_clip, scenery
from tests.video.servers import unused_port

FRAME_S = 2
FRAMES_PER_FAULT = 550
FAULTS = ("hang up", "go silent", "garbage", "new size")


def _programme(folder, size):
    """Packets with a caption every 10 s and a cut every 12 s."""
    texts = [Text(f"Item {n * 37} today", 5 * n, 5 * n + 3, height=0.1) for n in range(48)]
    path = make_clip(folder / f"{size[1]}.h264", texts, 240, scenery(size, cuts=range(6, 240, 6), pan_px=0))
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


def _broadcast(server, programmes, taken):
    faults = cycle(FAULTS)
    while True:
        with server.accept()[0] as link, suppress(OSError):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(b"".join(programmes[0][:75]))  # enough to be recognised by
            for fault in faults:
                for packet in islice(cycle(programmes[0]), FRAMES_PER_FAULT):
                    taken.wait(0.3)
                    taken.clear()
                    link.sendall(packet)
                if fault == "garbage":
                    link.sendall(Random(0).randbytes(20_000))
                elif fault == "new size":
                    programmes.reverse()
                else:
                    if fault == "go silent":
                        link.recv(1)
                    break


class _Meter:
    def __init__(self, hours):
        self.hours, self.rows, self.frames = hours, [], 0
        self.taken, self.stop = threading.Event(), threading.Event()

    def stamp(self, frame):
        self.frames += 1
        self.taken.set()
        if self.frames * FRAME_S % 3600 == 0:
            status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
            files = len(list(Path("/proc/self/fd").iterdir()))
            # The rest of what is resident is libraries' code, which the kernel drops as it likes.
            memory_mib = [int(status[name].split()[0]) / 1024 for name in ("VmRSS", "RssAnon")]
            self.rows.append((len(self.rows) + 1, *memory_mib, files, int(status["Threads"])))
            print(*self.rows[-1], file=sys.stderr)
            if len(self.rows) == self.hours:
                self.stop.set()
        return replace(frame, time_s=self.frames * FRAME_S, end_s=self.frames * FRAME_S)


def soak(folder, hours):
    """Returns the memory, files and threads after each hour, and some totals."""
    cv2.setNumThreads(1)
    meter, heap, port = _Meter(hours), LeanHeap(), unused_port()
    programmes = [_programme(folder, size) for size in ((384, 216), (448, 252))]
    camera = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_broadcast, args=(camera, programmes, meter.taken), daemon=True).start()
    edgekit, where = [sys.executable, "-m", "edgekit"], ["--data", folder / "server"]
    token = subprocess.check_output([*edgekit, "token", "add", "box", "--role", "device", *where], text=True)
    config = Config(
        source=f"tcp://127.0.0.1:{camera.getsockname()[1]}",
        data=str(folder / "store"),
        threads=1,
        capture=CaptureConfig(stall_s=1),
        sync=SyncConfig(server=f"http://127.0.0.1:{port}", token=token.strip(), pictures=True, heartbeat_s=1),
    )
    as_frame, start_s = LiveSource._as_frame, time.process_time()
    with subprocess.Popen(
        [*edgekit, "serve", "--port", str(port), *where], stdout=subprocess.DEVNULL
    ) as server:
        try:
            with patch.object(LiveSource, "_as_frame", lambda *given: meter.stamp(as_frame(*given))):
                Run(config, [heap], meter.stop).run()
        finally:
            server.terminate()
    with Store(config.data) as store:
        status, outages = status_of(store), store.count(Filter(kinds=("outage",)))
    totals = {"Captions": status.kinds["caption"], "Shots": status.kinds["shot"], "Outages": outages}
    return meter.rows, totals | {"Not synced": status.backlog, "CPU s": time.process_time() - start_s}
