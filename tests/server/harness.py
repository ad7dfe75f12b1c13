"""Real servers on loopback, and a real PostgreSQL, for tests and benchmarks."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import msgspec
import psycopg

from edgekit.server.access import Server
from edgekit.server.database import open_database
from edgekit.server.serving import Listener
from edgekit.server.styles import StyleModels
from edgekit.server.tokens import add_token
from edgekit.sync.config import SyncConfig
from edgekit.sync.sender import Sender
from tests.store.helpers import ALL, stored, wait_for

EVERY_KIND = {"kind": list(ALL.kinds)}


class Running:
    """A server that is answering at `url`, as its owner sees it."""

    def __init__(self, url, database, verify=False):
        self.url, self.database = url, database
        self.viewer_token = add_token(database, f"viewer {os.urandom(4).hex()}", "viewer")
        headers = {"Authorization": f"Bearer {self.viewer_token}"}
        self.client = httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120, verify=verify)

    def device(self, name="box", **settings):
        return SyncConfig(server=self.url, token=add_token(self.database, name, "device"), **settings)

    def get(self, path, status=200, **parameters):
        response = self.client.get(path, params=parameters)
        assert response.status_code == status, response.text
        return response.json()

    def held(self, **parameters):
        """Every record and span, in the form of `as_json`."""
        lines = self.client.get("/v1/export", params=EVERY_KIND | parameters).raise_for_status().content
        records = msgspec.json.Decoder().decode_lines(lines)
        for record in records:
            del record["device"], record["has_picture"]
        return sorted(records, key=lambda record: record["id"])


def as_json(*folders):
    """The records and spans of some stores, each once."""
    records = {record.id: record.to_json() for folder in folders for record in stored(folder, ALL)}
    return [records[record_id] for record_id in sorted(records)]


def sync(folder, config, patience_s=0):
    with Sender(folder, config) as sender:
        sender.send_backlog(patience_s)
    return sender


def listener_for(folder, database, rate=1e6, **tls):
    server = Server(folder, database, StyleModels(folder), {"device": rate, "viewer": rate})
    return Listener(server, "127.0.0.1", 0, **tls)


@contextmanager
def running(folder, database_url=None, **options):
    """A server on a thread of this process."""
    with open_database(folder, database_url) as database:
        listener = listener_for(folder, database, **options)
        thread = threading.Thread(target=listener.run)
        thread.start()
        server = Running(listener.url, database)
        try:
            with server.client:
                yield server
        finally:
            listener.uvicorn.should_exit = True
            thread.join()


@contextmanager
def serve_command(*command):
    """Runs an `edgekit serve` command line, and yields its address and process."""
    with subprocess.Popen([*map(str, command), "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving"), line + process.stderr.read()
            yield line.split()[-1], process
        finally:
            process.terminate()
            rest = process.communicate()[1]
    assert "Traceback" not in rest, rest


def find_postgres():
    """The programs' folder of the first PostgreSQL on PATH that has pgvector."""
    for folder in os.get_exec_path():
        if program := shutil.which("postgres", path=folder):
            programs = Path(program).resolve().parent
            with suppress(OSError, subprocess.CalledProcessError):
                shared = subprocess.check_output([programs / "pg_config", "--sharedir"], text=True).strip()
                if Path(shared, "extension", "vector.control").exists():
                    return programs
    return None


class Postgres:
    """A private cluster, which listens only on a socket in its own folder."""

    def __init__(self, programs, *settings):
        self._programs, self._settings, self._names = programs, settings, itertools.count()
        self._folder = tempfile.mkdtemp(prefix="edgekit-postgres-")
        self._user = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        initdb = [self._programs / "initdb", "-D", "data", "-U", "edgekit", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(initdb, check=True, capture_output=True, **self._user)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-k", self._folder, "-h", ""]
        command += [f"--{setting}" for setting in self._settings]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._user)
        ready = [self._programs / "pg_isready", "-q", "-d", self.url("postgres")]
        wait_for(lambda: subprocess.run(ready).returncode == 0)

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)  # as abrupt as a crash
        self._process.wait()

    def url(self, name):
        return f"postgresql://edgekit@/{name}?host={self._folder}"

    def new_database(self, options=""):
        name = f"test_{next(self._names)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def new_schema(self):
        """As empty as a new database, and far quicker to make and remove."""
        name = f"test_{next(self._names)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE EXTENSION IF NOT EXISTS vector; CREATE SCHEMA {name}")
        return f"{self.url('postgres')}&options=-csearch_path%3D{name},public"
