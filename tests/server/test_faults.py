import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from edgekit.server.database import open_database
from edgekit.store.backup import back_up
from edgekit.sync.link import PassingError
from edgekit.sync.sender import Sender
from tests.server.faults import Rig
from tests.server.harness import Running, as_json, running, serve_command, sync
from tests.store.helpers import fill

ROUNDS = int(os.environ.get("EDGEKIT_FAULT_ROUNDS", 4))


def test_the_server_holds_exactly_the_devices_records_after_faults(tmp_path, new_database):
    with Rig(tmp_path, new_database()) as rig:
        for seed in range(ROUNDS):
            rig.play(seed)
            if random.Random(seed).random() < 0.5:  # otherwise the next round inherits the backlog
                rig.check()
        captions = rig.check()
    print(f"{ROUNDS} rounds, {captions} captions: {dict(rig.done)}")
    assert captions > ROUNDS
    assert rig.done["kill server"] and rig.done["lose reply"] and rig.done["replay"]
    assert {name for name in rig.done if name.startswith("HTTP")} <= {"HTTP 200", "HTTP 409"}


def test_a_restored_server_is_filled_again_by_a_device_with_nothing_new(tmp_path):
    card, folder = tmp_path / "card", tmp_path / "server"
    with running(folder) as server:
        config = server.device(heartbeat_s=0)
        fill(card, 10)
        sender = Sender(card, config)
        sender.send_backlog()
        back_up(folder, tmp_path / "backup")
        fill(card, 7, first=10)
        sender.send_backlog()
    shutil.rmtree(folder)
    with running(tmp_path / "backup") as restored, sender:
        sender.link.client.base_url = restored.url
        sender.send_backlog(0)
        assert restored.held() == as_json(card)
        assert sender.acknowledged == 17 + 7


def test_devices_at_once_through_two_server_processes(tmp_path, new_database):
    folder, url = tmp_path / "server", new_database()
    command = [
        sys.executable,
        "-m",
        "edgekit",
        "serve",
        "--data",
        folder,
        *(["--database", url] if url else []),
    ]
    with serve_command(*command) as (first, _), serve_command(*command) as (second, process):
        with open_database(folder, url) as database:
            server = Running(first, database)
            configs = [server.device(f"box {n}") for n in range(8)]
        cards = [tmp_path / f"card {n}" for n in range(8)]
        for turn in range(2):
            ids = [fill(card, 50, first=1000 * turn + 50 * n) for n, card in enumerate(cards)]
            # Each card syncs through both at once.
            jobs = [
                (c, replace(s, server=to))
                for c, s in zip(cards, configs, strict=True)
                for to in (first, second)
            ]
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(pool.map(lambda job: sync(*job, patience_s=30), jobs))
            for server.client.base_url in (first, second):
                assert server.get("/v1/search", like=ids[3][3])["records"][0]["id"] == ids[3][3]
        assert server.held() == as_json(*cards)
        assert server.get("/v1/stats")["records"] == 800
        server.client.close()
    assert process.returncode == 0


def test_the_server_outlasts_a_crash_of_postgres(tmp_path, postgres):
    with running(tmp_path / "server", postgres.new_schema()) as server:
        config = server.device()
        fill(tmp_path / "card", 5)
        server.database._pool.timeout = 0.2
        postgres.stop()
        try:
            assert "edgekit-postgres" not in server.get("/healthz", 503)["detail"]
            with pytest.raises(PassingError, match="HTTP 503"):
                sync(tmp_path / "card", config)
        finally:
            postgres.start()
            server.database._pool.timeout = 10
        sync(tmp_path / "card", config, patience_s=60)
        assert server.held() == as_json(tmp_path / "card")
