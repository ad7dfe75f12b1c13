"""Subtitles, files and live streams: accuracy, speed beside bare decoding and RapidOCR, memory and delay.

python -m benchmarks.video VIDEOS PHOTOS [--peer-python PYTHON] [--minutes 60] [--only subtitles files live]

VIDEOS holds clips with an SRT of the same name, and PHOTOS the pictures behind the generated clips.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import pysubs2

from benchmarks.measure import cost_of, cost_of_edgekit, print_table
from benchmarks.video_clips import FPS, LOOKS, generated_clip
from tests.video.clips import score
from tests.video.servers import mediamtx, publishing, rtsp_url, unused_port

PEER_SECONDS = 6
"""The peer reads only this much of the clip, and its time is scaled up."""
_PEER = f"""
import sys, time, cv2
from rapidocr import RapidOCR
engine, video = RapidOCR(params={{"Global.log_level": "error"}}), cv2.VideoCapture(sys.argv[1])
start = time.perf_counter()
for index in range({PEER_SECONDS * FPS}):
    image = video.read()[1]
    if index % {FPS // 5} == 0:
        engine(image)
print(time.perf_counter() - start)
"""


def _cues(path: Path) -> list[tuple[float, float, str]]:
    return [(event.start / 1000, event.end / 1000, event.plaintext) for event in pysubs2.load(str(path))]


def _bare_decoding(path: Path) -> tuple[float, float]:
    """The seconds that it takes on one thread, with no start-up, and the frame rate."""
    start_s = time.perf_counter()
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        for _ in container.decode(stream):
            pass
        return time.perf_counter() - start_s, float(stream.guessed_rate)


def subtitles(options: argparse.Namespace, scratch: Path) -> None:
    clips = [(srt.with_suffix(".mp4"), _cues(srt)) for srt in sorted(options.videos.glob("*.srt"))]
    generated = [
        generated_clip(options.cache or scratch, options.photos, look, seed=options.seed) for look in LOOKS
    ]
    rows, wall_s = [], {}
    for path, truth in clips + generated:
        bare_s, fps = _bare_decoding(path)
        cost = cost_of_edgekit("subtitles", path, "-o", scratch / "out.srt", stderr=subprocess.DEVNULL)
        result, wall_s[path] = score(truth, _cues(scratch / "out.srt"), fps), cost.wall_s
        rows.append(
            (
                path.stem,
                len(truth),
                result.f,
                100 * result.error_rate,
                bare_s,
                cost.wall_s,
                cost.wall_s / bare_s,
                cost.cpu_s,
            )
        )
    print_table(
        (
            "Clip",
            "Cues",
            "Cue F",
            "Wrong characters, %",
            "Bare decoding, s",
            "`subtitles`, s",
            "Ratio",
            "CPU s",
        ),
        rows,
    )
    path = generated[0][0]
    peer_s = float(cost_of(options.peer_python, "-c", _PEER, path).stdout.split()[-1]) * 60 / PEER_SECONDS
    header = "A minute of 720p", f"RapidOCR at 5 frames a second, s (from {PEER_SECONDS} s)", "Times as fast"
    print_table(header, [(path.stem, peer_s, peer_s / wall_s[path])])


def _looped(path: Path, times: int, target: Path) -> Path:
    subprocess.run(
        ["ffmpeg", "-v", "error", "-stream_loop", str(times - 1), "-i", path, "-c", "copy", target],
        check=True,
    )
    return target


def _hd_clip(options: argparse.Namespace, scratch: Path) -> Path:
    return generated_clip(options.cache or scratch, options.photos, "plain", seconds=20, size=(1920, 1080))[0]


def files(options: argparse.Namespace, scratch: Path) -> None:
    clip = _hd_clip(options, scratch)
    long = _looped(clip, 3 * options.minutes, scratch / "long.mkv")
    rows = []
    for name, source, *flags in (
        ("demo", "demo"),
        ("1080p, 20 s", clip),
        ("1080p, 20 s, not read", clip, "--no-read"),
        (f"1080p, {options.minutes} minutes", long),
        (f"{len(list(options.photos.iterdir())):,} photos", options.photos),
    ):
        cost = cost_of_edgekit("run", source, *flags, "--data", scratch / name, stderr=subprocess.DEVNULL)
        rows.append((name, len(cost.stdout.splitlines()), cost.wall_s, cost.cpu_s, cost.peak_mb))
    print_table(("`edgekit run`", "Records", "Seconds", "CPU s", "Peak MiB"), rows)


def live(options: argparse.Namespace, scratch: Path) -> None:
    clip, port = scratch / "live.mp4", unused_port()
    convert = "-vf fps=30 -c:v libx264 -preset superfast -bf 0 -g 60 -b:v 5M"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", _hd_clip(options, scratch), *convert.split(), clip], check=True
    )
    one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0))), sys.executable, "-m", "edgekit"]
    command = [*one_core, "run", rtsp_url(port), "--json", "--threads", "1", "--data", scratch / "live"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:

        def next_caption(after_s: float) -> float:
            """Waits for a caption that began after a time, and returns how late it was stored."""
            for record in map(json.loads, run.stdout):
                if (
                    record["kind"] == "caption"
                    and record["revision"] == 1
                    and record["monotonic_s"] > after_s
                ):
                    return time.monotonic() - record["monotonic_s"]
            raise RuntimeError(run.stderr.read())

        def timed(wait: Callable[[float], float]) -> float:
            wait(start_s := time.monotonic())
            return time.monotonic() - start_s

        try:
            with mediamtx(scratch, port) as server, publishing(clip, port):
                start_s, delays_s = time.monotonic(), []
                while time.monotonic() - start_s < options.live_s:
                    delays_s.append(next_caption(0))
                busy_s = sum(map(int, Path(f"/proc/{run.pid}/stat").read_text().split()[13:15])) / 100
                load = busy_s / (time.monotonic() - start_s)
                server.send_signal(signal.SIGSTOP)
                time.sleep(12)
                server.send_signal(signal.SIGCONT)
                stall_s = timed(next_caption)
            time.sleep(12)
            with mediamtx(scratch, port), publishing(clip, port):
                restart_s = timed(next_caption)
        finally:
            run.terminate()
        counts = run.communicate()[1].splitlines()[-1].rpartition(": ")[2]
    third = len(delays_s) // 3
    rows = [
        ("Share of the core, %", 100 * load),
        ("Appearing to stored, median of the first third, s", statistics.median(delays_s[:third])),
        ("The same, last third, s", statistics.median(delays_s[-third:])),
        ("The same, longest, s", max(delays_s)),
        ("First caption after a stall ends, s", stall_s),
        ("First caption after a restart, s", restart_s),
        ("Frames", counts),
    ]
    print_table((f"RTSP at 1080p30 on one core, {options.live_s} s", ""), rows)


def main() -> None:
    parts = {part.__name__: part for part in (subtitles, files, live)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has rapidocr")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the generated clips")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=int, default=10, help="of the long video")
    parser.add_argument("--live-s", type=int, default=60)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the peer
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            parts[name](options, Path(scratch))


if __name__ == "__main__":
    main()
