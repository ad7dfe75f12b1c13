"""Videos as cameras, editors and recorders really write them."""

import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.boxes import ious
from edgekit.errors import InputError
from edgekit.pipeline.stills import is_picture
from edgekit.sources.timeline import Stamped, Timeline, without_strays
from edgekit.sources.video_file import VideoFile
from edgekit.subtitles.lines import LineFinder
from tests.video.clips import Text, scenery

TWO_CUES = [(10, 35, "Gate 12 is open"), (45, 75, "The last ferry has left")]
X264 = "-c:v libx264 -preset veryfast -crf 20"
HDR = (
    f"{X264} -pix_fmt yuv420p10le -vf setparams=colorspace=smpte170m:color_primaries=bt709:color_trc=bt709,"
    "zscale=p=bt2020:t={0}:m=bt2020nc:npl=203 -color_trc {0} -colorspace bt2020nc -color_primaries bt2020"
)


@pytest.fixture
def convert(tmp_path, two_cues):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")

    def run(name, options, source=two_cues):
        command = [
            "ffmpeg",
            "-v",
            "error",
            "-y",
            "-i",
            source,
            *options.split(),
            "-threads",
            "1",
            f"file:{tmp_path / name}",
        ]
        subprocess.run(command, check=True)
        return tmp_path / name

    return run


ORDINARY = {
    "matroska.mkv": "-c copy",
    "late.ts": f"{X264} -output_ts_offset 50000",
    "wrapping.ts": "-c copy -output_ts_offset 95440.5",
    "late.mkv": "-c copy -output_ts_offset 3600",
    "b-frames.avi": "-c:v mpeg4 -bf 2 -q:v 2",
    "ten-bit.mp4": f"{X264} -pix_fmt yuv420p10le",
    "pq.mkv": HDR.format("smpte2084"),
    "hlg.mov": HDR.format("arib-std-b67"),
    "preview first.mkv": f"-map 0 -map 0 {X264} -s:v:0 64x36 -c:v:1 copy",
    "odd.mkv": f"{X264} -vf scale=641:359 -pix_fmt yuv444p",
    "odd.webm": "-c:v libvpx -deadline realtime -b:v 2M -vf scale=639:361",
    "squeezed.mp4": f"{X264} -vf scale=480:360,setsar=4/3",
    "grey.mkv": "-c:v ffv1 -pix_fmt gray",
    "rgb.mov": "-c:v qtrle",
    "full range.avi": "-c:v mjpeg -q:v 2",
    "dvd.mpg": "-c:v mpeg2video -q:v 2 -bf 2",
    "with sound.mp4": "-f lavfi -i sine=d=5 -c:v copy",
    "latin-1 title.mkv": "-c copy -metadata title=caf\udce9",
    "bare.h264": "-c copy",
    "字幕 take: 100%.JPG": "-c copy -f mp4",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_gives_what_the_clean_one_does(name, convert, two_cues, lines_of):
    path = convert(name, ORDINARY[name])
    assert lines_of(path) == TWO_CUES
    first, clean = (next(iter(VideoFile(file))) for file in (path, two_cues))
    assert np.abs(np.subtract(first.size, clean.size)).max() <= 1
    if "grey" not in name:
        assert np.abs(first.bgr((64, 36)).astype(int) - clean.bgr((64, 36))).mean() < 5


@pytest.mark.parametrize("container", ["mpegts", "avi", "ipod", "3gp", "matroska", "flv", "asf", "vob"])
def test_a_video_with_a_pictures_ending_is_a_video(container, convert):
    assert not is_picture(str(convert("clip.jpg", f"-c copy -f {container}")))


def test_colours_are_those_that_were_encoded(clip):
    bgr = (30, 180, 220)
    path = clip([], 2, lambda index: np.full((64, 64, 3), bgr, np.uint8))
    frame = next(iter(VideoFile(path)))
    assert np.abs(frame.bgr()[9, 9] - np.array(bgr)).max() <= 3
    assert np.abs(frame.crop((5, 7, 9, 3))[1, 1] - np.array(bgr)).max() <= 3


@pytest.mark.parametrize(
    ("degrees", "turn"), [(90, "transpose=clock"), (180, "hflip,vflip"), (270, "transpose=cclock")]
)
def test_rotated_video_gives_upright_boxes(degrees, turn, convert, two_cues, tmp_path):
    stored = convert("turned.mp4", f"{X264} -vf {turn}")
    with av.open(stored) as source, av.open(tagged := tmp_path / "tagged.mp4", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    turned, upright = LineFinder(tagged), LineFinder(two_cues)
    list(turned), list(upright)
    assert [line.text for line in turned.lines] == [text for _, _, text in TWO_CUES]
    assert ious(*([line.box for line in f.lines] for f in (turned, upright))).diagonal().min() > 0.8


def test_times_follow_a_variable_rate_with_b_frames(convert, clip, lines_of):
    source = clip([Text("A late caption", 120, 150)], 150, fps=30)
    path = convert("vfr.mp4", f"{X264} -bf 3 -vf select=lt(n\\,60)+not(mod(n\\,3)) -fps_mode vfr", source)
    expected = [n / 30 for n in range(150) if n < 60 or n % 3 == 0]
    assert [frame.time_s for frame in VideoFile(path)] == pytest.approx(expected, abs=0.002)
    [(first, last, text)] = lines_of(path, fps=30)
    assert (first, text) == (120, "A late caption") and 148 <= last <= 150


def test_recordings_joined_end_to_end_may_change_size(convert, tmp_path, lines_of):
    parts = convert("a.ts", X264), convert("b.ts", f"{X264} -s 960x540")
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert lines_of(joined) == TWO_CUES + [(first + 75, last + 75, text) for first, last, text in TWO_CUES]


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts"])
def test_a_damaged_stretch_loses_only_itself(ending, convert, clip, lines_of):
    source = clip([Text("Before the damage", 5, 30), Text("After the damage", 115, 140)], 150)
    path = convert(f"damaged.{ending}", "-c copy" + " -cluster_time_limit 900" * (ending == "mkv"), source)
    content = bytearray(path.read_bytes())
    start, end = len(content) * 45 // 100, len(content) * 55 // 100
    content[start:end] = np.random.default_rng(0).bytes(end - start)
    path.write_bytes(content)
    assert lines_of(path) == [(5, 30, "Before the damage"), (115, 140, "After the damage")]


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts"])
def test_a_long_loss_ends_its_caption_and_shifts_no_other(ending, convert, clip, lines_of, edgekit, listed):
    texts = [Text("Into the damage", 10, 100), Text("After the damage", 170, 185)]
    source = clip(texts, 200, scenery((480, 270)), fps=5)
    path = convert(f"lost.{ending}", f"{X264} -g 10 -bf 0 -crf 10", source)
    with av.open(path) as container:
        places = [packet.pos for packet in container.demux()]
    content = bytearray(path.read_bytes())
    start, end = places[45], places[135]
    assert end - start > 1 << 16
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    (first, last, text), after = lines_of(path, fps=5)
    assert (first, text, after) == (
        10,
        "Into the damage",
        (170, 185, "After the damage"),
    ) and 40 <= last <= 45
    result = edgekit("run", path, "--data", data := path.parent / "store", "--no-read")
    [outage], [caption, _] = listed(data, "outage"), listed(data, "caption")
    assert caption.end_s == outage.start_s == last / 5 and outage.end_s == 28
    assert f"skipped {28 - last / 5:.1f} s" in result.stderr


@pytest.mark.parametrize("options", ["-f mp4", "-f matroska", "-f mpegts"])
def test_a_frame_that_is_held_for_long_is_no_loss(options, convert):
    held = f"-vf select=not(between(n\\,13\\,60)) -fps_mode vfr {X264} {options}"
    video = VideoFile(convert("held", held))
    assert [frame.after_loss for frame in video] == [False] * 27 and video.damage is None


@pytest.mark.parametrize(
    ("stamps_s", "kept_s"),
    [
        ([0, 0.1, 90, 0.3], [0, 0.1, None, 0.3]),
        ([0, 5, 90, 6, 9], [0, 5, None, 6, 9]),
        ([7, 90, 0, 1], [7, 90, 0, 1]),
    ],
)
def test_one_stray_stamp_is_dropped_and_a_real_step_is_kept(stamps_s, kept_s):
    assert [frame.stamp_s for frame in without_strays(Stamped(None, s) for s in stamps_s)] == kept_s


@pytest.mark.parametrize(("name", "options"), [("cut.mp4", "-movflags faststart"), ("cut.mkv", "")])
def test_a_file_that_is_cut_short_yields_what_it_has_and_says_so(name, options, convert):
    path = convert(name, f"-c copy {options}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    seen = []
    with pytest.raises(InputError, match=f"{name}: the file is cut short"):
        seen.extend(frame.time_s for frame in VideoFile(path))
    assert len(seen) > 10


def test_what_is_no_usable_video_is_refused(convert, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("hello there\n" * 500)
    (huge := tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H9000 F25:1 C420\nFRAME\n" + bytes(999))
    sound = convert("sound.m4a", "-f lavfi -i sine=d=1 -map 1")
    for path, cause in ((notes, "video"), (huge, "above the limit"), (sound, "no video")):
        with pytest.raises(InputError, match=f"{path.name}: .*{cause}"):
            list(VideoFile(path))


@given(st.lists(st.none() | st.floats(-100, 100_000), max_size=40), st.booleans())
def test_times_never_go_back(stamps_s, spliced):
    timeline = Timeline(3.0, 0.04, spliced=spliced)
    times_s = [timeline.place(stamp_s) for stamp_s in stamps_s]
    assert times_s == sorted(set(times_s)) and min(times_s, default=0) >= 0


def test_a_program_that_leaves_a_video_half_read_can_exit(two_cues):
    code = (
        "import sys, edgekit.sources.video_file as v; frames = iter(v.VideoFile(sys.argv[1])); next(frames)"
    )
    assert subprocess.run([sys.executable, "-c", code, two_cues], timeout=60).returncode == 0


def test_a_broadcast_that_moves_its_video_to_another_pid_is_followed(convert, tmp_path):
    parts = (
        convert("a.ts", f"{X264} -s 128x72 -vf loop=3:75,setpts=N/25/TB"),
        convert("b.ts", f"{X264} -s 128x72 -mpegts_start_pid 0x200"),
    )
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert sum(1 for _ in VideoFile(joined)) == 375
