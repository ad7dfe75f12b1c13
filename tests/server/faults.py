"""Seeded rounds of faults between a real device process and a real server process."""

import itertools
import multiprocessing
import random
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from msgspec.structs import replace

from edgekit.server.database import open_database
from edgekit.store import Store
from edgekit.sync import sender
from edgekit.sync.background import background_sync
from tests.server.harness import Running, as_json, listener_for, sync
from tests.store.helpers import code, jpeg, open_writer

FAULTS = ("none", "none", "lose request", "lose reply", "cut reply", "repeat", "replay", "kill server")

# Children start with the libraries loaded, and without this process's threads.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


def _serve(folder, database_url, pipe):
    listener = listener_for(folder, open_database(folder, database_url))
    pipe.send(listener.url)
    listener.uvicorn.run([listener._socket])


def _capture(folder, config, seed):
    sender.BATCH_ROWS, sender.back_off_s = 25, lambda *_: 0.001
    dice, showing = random.Random(seed), []
    with background_sync(folder, config), open_writer(folder) as writer:
        watch = writer.watch_live("hdmi", time.monotonic())
        for n in itertools.count():
            showing.append(watch.add("caption", n / 100, code=code(dice.random()), picture=jpeg(n, 50)))
            watch.revise(dice.choice(showing), text=f"line {dice.random()}")
            if len(showing) > 5:
                watch.revise(showing.pop(dice.randrange(5)), end_s=n / 100)
            if dice.random() < 0.3:
                writer.flush()
                time.sleep(0.02)


class Rig(HTTPServer):
    """The bad network between the two, which also kills them."""

    def __init__(self, folder, database_url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.card, self._folder, self._database_url = folder / "card", folder / "server", database_url
        self.done, self.seen, self.timeout = Counter(), [], 60
        self._client = httpx.Client(trust_env=False, verify=False, timeout=60)
        self._database = open_database(self._folder, database_url)
        self._start_server()
        self._owner = Running(self._url, self._database)
        self._config = self._owner.device(pictures=True, interval_s=0.02)

    def server_close(self):
        super().server_close()
        self._kill(self._server)
        self._database.close()
        self._client.close()
        self._owner.client.close()

    def handle_timeout(self):
        raise AssertionError("the device stopped calling")

    def play(self, seed):
        self.dice = random.Random(seed)
        config = replace(self._config, server=f"http://127.0.0.1:{self.server_port}")
        self._device = _processes.Process(target=_capture, args=(self.card, config, seed), daemon=True)
        self._device.start()
        try:
            for fault in [*self.dice.choices(FAULTS, k=self.dice.randint(3, 10)), "kill device"]:
                self.fault = fault
                self.handle_request()
                self.done[self.fault] += 1
        finally:
            self._kill(self._device)

    def check(self):
        self._owner.client.base_url = self._url
        sync(self.card, replace(self._config, server=self._url))
        expected = as_json(self.card)
        assert self._owner.held() == expected
        captions = sum(record["kind"] == "caption" for record in expected)
        assert self._owner.get("/v1/stats")["records"] == captions
        with self._database.reading() as connection, Store(self.card) as store:
            pictures = "SELECT number, jpeg FROM pictures JOIN records USING ({}) ORDER BY number"
            assert connection.rows(pictures.format("seq")) == store.query(pictures.format("number"))
            assert connection.value("SELECT count(*) FROM words") == store.value("SELECT count(*) FROM words")
        return captions

    def relay(self, request):
        """Returns the reply, or None to lose it."""
        if self.fault == "lose request":
            return None
        if self.fault in ("repeat", "replay") and self.seen:
            self._forward(request if self.fault == "repeat" else self.dice.choice(self.seen))
        self.seen.append(request)
        victim = {"kill server": self._server, "kill device": self._device}.get(self.fault)
        killer = threading.Timer(self.dice.uniform(0, 0.012), victim.kill if victim else lambda: None)
        killer.start()
        reply = self._forward(request)
        killer.join()
        if self.fault == "kill server":
            self._kill(self._server)
            self._start_server()
        return None if self.fault == "lose reply" else reply

    def _forward(self, request):
        path, body = request
        try:
            headers = {"Authorization": f"Bearer {self._config.token}"}
            reply = self._client.post(self._url + path, content=body, headers=headers)
        except httpx.TransportError:
            return None
        self.done[f"HTTP {reply.status_code}"] += 1
        return reply

    def _start_server(self):
        here, there = _processes.Pipe()
        arguments = self._folder, self._database_url, there
        self._server = _processes.Process(target=_serve, args=arguments, daemon=True)
        self._server.start()
        there.close()
        self._url = here.recv()

    def _kill(self, process):
        process.kill()
        process.join()

    def handle_error(self, *_):
        self.done["broken connection"] += 1


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if len(body) == int(self.headers["Content-Length"]) and (
            reply := self.server.relay((self.path, body))
        ):
            self.send_response_only(reply.status_code)
            self.send_header("Content-Length", len(reply.content))
            self.end_headers()
            self.wfile.write(reply.content[: -3 if self.server.fault == "cut reply" else None])
