"""One run: a source, through the models, into the store."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from edgekit import pictures
from edgekit.config import Config
from edgekit.errors import InputError
from edgekit.parallel import map_in_order
from edgekit.pipeline.announcer import Announcer
from edgekit.pipeline.listener import Listener, Listeners
from edgekit.pipeline.marks import ContactSheet, Marks
from edgekit.pipeline.models import Models, load_reader
from edgekit.pipeline.recorder import Marker, Recorder
from edgekit.pipeline.stills import Still, describe_still, is_picture
from edgekit.records import Filter, Record
from edgekit.sources import video_file
from edgekit.sources.addresses import is_live, is_path, require_path
from edgekit.sources.frames import Frame
from edgekit.sources.live import LiveSource, Outage
from edgekit.store import Store, StoreFullError, Watch, Writer, data_folder
from edgekit.sync.background import background_sync

DEMO, DEMO_PICTURE = "demo", "demo.png"
RATE_WINDOW_S = 10.0


class Run:
    """Runs `config.source` until it ends or `stop` is set.

    >>> Run(Config(source="film.mkv", data="index"), [MyListener()]).run()
    """

    def __init__(
        self, config: Config, listeners: Iterable[Listener] = (), stop: threading.Event | None = None
    ) -> None:
        if config.source is None:
            raise InputError("name a SOURCE, or set `source` in the configuration; try `edgekit run demo`")
        self.config, self.source = config, str(config.source)
        self.stop = stop or threading.Event()
        self.frame_rate: float | None = None
        """Of a live source: the frames processed per second, lately."""
        self._listener = Listeners(listeners)
        self._threads = config.threads or os.cpu_count() or 1
        self._done, self._total, self._known = 0, 1, 0
        self._demo_ids: set[str] = set()
        self._begun = False
        self._left_by_crash: list[Record] = []

    def run(self) -> None:
        config, listener = self.config, self._listener
        with closing(listener):
            files = _find_files(self.source) if is_path(self.source) else []
            self._marks = Marks(config.draw, live=is_live(self.source)) if config.draw else None
            reader = load_reader(config)
            with (
                # Outside the writer, so that its last send follows the last commit.
                background_sync(
                    config.data, config.sync, frame_rate=lambda: self.frame_rate, on_notice=listener.notice
                ),
                Writer(
                    config.data,
                    config.storage,
                    on_stored=self._on_stored,
                    on_notice=listener.notice,
                    prompt_text=bool(config.alerts.words),
                    keep_waiting=self._wait_for_room,
                ) as writer,
            ):
                self._writer = writer
                self._load_models = partial(Models, config, writer.style_model(config.style.model), reader)
                self._models = self._load_models()
                with suppress(StoreFullError):
                    writer.flush()  # closes what a crash left open
                self._begun = True
                if config.mqtt.broker or config.alerts.words or config.alerts.pictures:
                    # Only now: a run that the store refuses must not touch the running one's topics.
                    listener.add(announcer := Announcer(config, self._models, listener.notice))
                    for record in self._left_by_crash:
                        announcer.publish(record)
                listener.started()
                if self.source == DEMO:
                    self._run_demo()
                elif is_live(self.source):
                    self._run_live()
                else:
                    self._run_files(files)

    def _wait_for_room(self) -> bool:
        """Nobody is there to start a live run again, and systemd must not take the wait for a hang."""
        self._listener.alive()
        return is_live(self.source) and not self.stop.is_set()

    def _run_files(self, files: list[str]) -> None:
        self._total = len(files)
        for are_pictures, paths in groupby(files, is_picture):
            if are_pictures:
                self._run_pictures(self._unfinished(paths))
                continue
            for path, watch in self._unfinished(paths):
                try:
                    self._run_video(path, watch, self._marker(path), self._video_progress)
                except InputError as error:
                    self._listener.failed(error)
                self._count_file()
        if self._known:
            what = "already" if len(files) == 1 else f"{self._known} of {len(files)} files were already"
            self._listener.notice(f"{self.source}: {what} in the store; `edgekit list` shows the records")

    def _unfinished(self, paths: Iterable[str]) -> Iterator[tuple[str, Watch]]:
        recipe = self._models.recipe
        for path in paths:
            if self.stop.is_set():
                return
            try:
                watch = self._writer.watch_file(path, recipe=recipe)
                if not watch and self._marks:
                    watch = self._writer.watch_file(path, recipe=_unique_recipe())
            except InputError as error:
                self._listener.failed(error)
            else:
                if watch:
                    yield path, watch
                    continue
                self._known += 1
            self._count_file()

    def _count_file(self) -> None:
        self._done += 1
        self._video_progress(0)

    def _video_progress(self, share: float) -> None:
        self._listener.progress((self._done + share) / self._total)
        self._listener.alive()

    def _run_pictures(self, files: Iterable[tuple[str, Watch]]) -> None:
        spare = [self._models]

        def make_worker() -> Callable[[tuple[str, Watch]], Still]:
            try:
                models = spare.pop()
            except IndexError:
                models = self._load_models()
            return lambda file: describe_still(file[0], models, self._marks)

        for (_, watch), still in map_in_order(make_worker, files, self._threads):
            if isinstance(still, InputError):
                self._listener.failed(still)
            else:
                still.store(watch)
            self._count_file()

    def _run_video(
        self, path: str, watch: Watch, mark: Marker | None, report: Callable[[float], None]
    ) -> None:
        video = video_file.VideoFile(path, corners=self._models.corners, threads=self._threads)
        complete = False
        try:
            with (
                closing(Recorder(self._models, watch, live=False, mark=mark)) as recorder,
                closing(iter(video)) as frames,
            ):
                for frame in frames:
                    if frame.after_loss:
                        recorder.interrupt()
                        watch.outage("the file is damaged here")
                    recorder.feed(frame)
                    report(video.share_at(frame.time_s))
                    if self.stop.is_set():
                        return
            complete = True
        finally:
            watch.finish(complete=complete)
        if video.damage:
            self._listener.notice(video.damage)

    def _run_live(self) -> None:
        source = LiveSource(self.source, self.config.capture, threads=self._threads)
        watch = self._writer.watch_live(source.name, source.origin_s)
        recorder = Recorder(self._models, watch, live=True, mark=self._marker(source.name))
        lost: str | None = None
        counted, counted_s = 0, time.monotonic()
        try:
            with closing(recorder), closing(iter(source)) as feed:
                for item in feed:
                    if isinstance(item, Frame):
                        if lost or source.frames == 1:
                            self._listener.notice("{}: watching at {} × {}".format(source.name, *item.size))
                            self._listener.watching(True)
                        lost = None
                        recorder.feed(item)
                    elif isinstance(item, Outage) and item.cause != lost:
                        recorder.interrupt()
                        watch.outage(lost := item.cause)
                        self._listener.notice(f"{source.name}: {lost}; trying again")
                        self._listener.watching(False)
                    self._listener.alive()
                    if (waited_s := time.monotonic() - counted_s) > RATE_WINDOW_S:
                        self.frame_rate = (source.frames - counted) / waited_s
                        counted, counted_s = source.frames, counted_s + waited_s
                    if self.stop.is_set():
                        break
        finally:
            watch.finish(complete=False)
        self._listener.notice(
            f"{source.name}: processed {source.frames:,} frames, dropped {source.dropped:,}"
        )

    def _run_demo(self) -> None:
        from edgekit.sources.demo import write_demo

        sheet = ContactSheet(self._marker(DEMO))
        watch = self._writer.watch_file(DEMO, key=DEMO, recipe=_unique_recipe())
        assert watch
        with TemporaryDirectory() as folder:
            write_demo(clip := Path(folder) / "demo.mp4")
            self._run_video(str(clip), watch, sheet.add, self._video_progress)
        self._writer.flush()
        # A second demo changes nothing in the store, and should still show what was found.
        with Store(self.config.data) as store:
            for record in store.records(Filter(source=DEMO)):
                if record.id not in self._demo_ids:
                    self._listener.stored(record)
        if sheet.save(picture := data_folder(self.config.data) / DEMO_PICTURE):
            self._listener.notice(f"The captions are marked in {picture}")

    def _on_stored(self, record: Record) -> None:
        if not self._begun:
            self._left_by_crash.append(record)
        if self.source == DEMO:
            self._demo_ids.add(record.id)
        self._listener.stored(record)

    def _marker(self, source: str) -> Marker | None:
        return partial(self._marks.save_frame, source) if self._marks else None


def _find_files(source: str) -> list[str]:
    require_path(source)
    files = list(pictures.find_pictures(source, pictures.ENDINGS | video_file.ENDINGS))
    if not files:
        raise InputError(f"{source}: no pictures or videos in this folder")
    return files


def _unique_recipe() -> str:
    """Makes a file run although it is done. Its records are revised, not repeated."""
    return str(time.time_ns())
