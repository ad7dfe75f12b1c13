"""Against a real Mosquitto on loopback."""

import json
import queue
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgekit.alerts import mqtt
from edgekit.alerts.config import MqttConfig
from edgekit.config import Config
from edgekit.pictures import write_picture
from edgekit.pipeline.announcer import Announcer
from edgekit.records import Record
from tests.captions.test_detector import scene, subtitled
from tests.video.servers import serving, unused_port

PASSWORD = 'a "$ecret"'


def mosquitto(folder, port, *settings):
    if not shutil.which("mosquitto"):
        pytest.skip("needs mosquitto")
    subprocess.run(["mosquitto_passwd", "-c", "-b", folder / "passwords", "box", PASSWORD], check=True)
    lines = ["user root", f"password_file {folder}/passwords", f"listener {port} 127.0.0.1", *settings]
    (folder / "mosquitto.conf").write_text("\n".join(lines))
    return serving(port, "mosquitto", "-c", folder / "mosquitto.conf", stderr=subprocess.DEVNULL)


@contextmanager
def subscriber(port):
    """Yields a function that returns the messages up to a given one."""
    messages, client = queue.Queue(), Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set("box", PASSWORD)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: messages.put(None)
    client.on_message = lambda _, __, message: messages.put((message.topic, message.payload.decode()))
    client.connect("127.0.0.1", port)
    client.loop_start()
    messages.get(timeout=60)
    yield lambda *last: list(iter(lambda: messages.get(timeout=60), last))
    client.disconnect()
    client.loop_stop()


def login(port, **settings):
    defaults = {"broker": f"127.0.0.1:{port}", "username": "box", "password": PASSWORD, "name": "tv"}
    return MqttConfig(**defaults | settings)


def test_a_run_publishes_records_alerts_and_discovery(edgekit, tmp_path):
    port = unused_port()
    write_picture(tmp_path / "in/news.png", subtitled(1280, 720, ["Storm warning for the coast"])[0])
    write_picture(tmp_path / "in/card.png", scene(400, 300)[..., ::-1] // 3)
    (tmp_path / "box.toml").write_text(f"""
        [mqtt]
        broker = "mqtt://127.0.0.1:{port}"
        username = "box"
        password = '{PASSWORD}'
        name = "tv"
        [alerts]
        words = ["STORM warn*", "flood"]
        pictures = ["in/card.png"]
        within = 5
    """)
    with mosquitto(tmp_path, port), subscriber(port) as until:
        options = "--config", tmp_path / "box.toml", "--data", tmp_path / "store", "--json"
        result = edgekit("run", tmp_path / "in", *options)
        heard = until("edgekit/tv/status", "offline")

    def under(topic):
        return [json.loads(payload) for name, payload in heard if name.startswith(topic)]

    assert under("edgekit/tv/records/") == list(map(json.loads, result.stdout.splitlines()))
    alerts = {
        (alert["event_type"], alert["match"], alert["record"]["kind"]) for alert in under("edgekit/tv/alert")
    }
    assert alerts == {("words", "STORM warn*", "caption"), ("picture", "card.png", "picture")}
    assert result.stderr.count("alert for") == len(under("edgekit/tv/alert")) == 2
    [device] = under("homeassistant/device/edgekit_tv/config")
    topics = {
        device["availability_topic"],
        *(entity["state_topic"] for entity in device["components"].values()),
    }
    assert len(topics) == 4 and topics <= {name for name, _ in heard}


def test_a_caption_that_a_crash_left_open_is_published_with_its_end_and_no_second_alert(edgekit, tmp_path):
    port, data = unused_port(), tmp_path / "store"
    crash = """
import os, sys, edgekit.store
writer = edgekit.store.Writer(sys.argv[1])
watch = writer.watch_live("hdmi", 0)
watch.add("caption", 1, text="Storm")
watch.advance(3)
writer.flush()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", crash, data], check=True)
    write_picture(tmp_path / "card.png", scene(400, 300))
    (tmp_path / "box.toml").write_text(
        f"mqtt = {{broker = '127.0.0.1:{port}', username = 'box', password = '{PASSWORD}', name = 'tv'}}\n"
        "alerts.words = ['storm']"
    )
    with mosquitto(tmp_path, port), subscriber(port) as until:
        edgekit("run", tmp_path / "card.png", "--config", tmp_path / "box.toml", "--data", data)
        heard = until("edgekit/tv/status", "offline")
    [(topic, payload)] = [message for message in heard if "Storm" in message[1]]
    assert (topic, json.loads(payload)["end_s"]) == ("edgekit/tv/records/caption", 3)


def test_each_live_captions_text_is_published_once_when_it_is_read(tmp_path):
    port, models = unused_port(), SimpleNamespace(encoder=SimpleNamespace(encode_file=bytes))
    # A brief caption's text is committed together with its end.
    revisions = [("1", "strap", None), ("2", None, None), ("2", "brief", 2.0), ("1", "strap", 9.0)]
    with (
        mosquitto(tmp_path, port),
        subscriber(port) as until,
        closing(Announcer(Config(mqtt=login(port)), models, print)) as announcer,
    ):
        for name, text, end_s in revisions:
            announcer.stored(
                Record(id=name, kind="caption", source="tv", boot_id="b", text=text, end_s=end_s)
            )
        announcer._publisher.send("alert", {})
        heard = until("edgekit/tv/alert", "{}")
    texts = [json.loads(payload)["text"] for name, payload in heard if name.endswith("/text")]
    assert texts == ["strap", "brief"]


def test_a_state_from_before_a_broken_connection_does_not_stand(tmp_path, monkeypatch):
    port, listening = unused_port(), threading.Event()
    with closing(mqtt.Publisher(login(port), print)) as publisher:
        publisher._client.on_socket_open = lambda *_: listening.wait(60)
        with monkeypatch.context() as patch:  # a connection that has died unnoticed
            patch.setattr(publisher._client, "is_connected", lambda: True)
            publisher.set_watching(False)
        publisher.set_watching(True)
        with mosquitto(tmp_path, port), subscriber(port) as until:
            listening.set()
            until("edgekit/tv/watching", "OFF")
            assert until("edgekit/tv/watching", "ON") == []


def test_messages_wait_for_a_late_broker_and_alerts_outlast_records(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "MAX_WAITING_RECORDS", 3)
    port, notices = unused_port(), queue.Queue()
    publisher = mqtt.Publisher(login(port), notices.put)
    assert "refused" in notices.get(timeout=60)
    for number in range(5):
        publisher.send("records/shot", {"n": number})
    publisher.send("alert", {}, urgent=True)
    # The publisher's first successful attempt is held until the subscriber listens.
    listening = threading.Event()
    publisher._client.on_socket_open = lambda *_: listening.wait(60)
    with mosquitto(tmp_path, port), subscriber(port) as until:
        listening.set()
        heard = until("edgekit/tv/alert", "{}")
        publisher.close()
    assert {json.loads(payload)["n"] for name, payload in heard if "records" in name} == {0, 1, 2}
    assert "after dropping 2 messages" in notices.get(timeout=60)


def test_a_wrong_password_is_reported_without_being_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "LAST_SEND_S", 0.1)
    port, notices = unused_port(), queue.Queue()
    with mosquitto(tmp_path, port):
        publisher = mqtt.Publisher(login(port, password="hunter2"), notices.put)
        publisher.send("alert", {})
        assert notices.get(timeout=60).endswith("refused the connection (Not authorized); trying again")
        publisher.close()
    assert "messages not sent: 1;" in notices.get(timeout=60)


def test_tls_trusts_only_the_named_authority(tmp_path):
    plain, secure, notices = unused_port(), unused_port(), queue.Queue()
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext keyUsage=keyCertSign,digitalSignature"
    subprocess.run([*request.split(), "-keyout", "key.pem", "-out", "ca.pem"], cwd=tmp_path, check=True)
    settings = f"listener {secure} 127.0.0.1", f"certfile {tmp_path}/ca.pem", f"keyfile {tmp_path}/key.pem"
    with mosquitto(tmp_path, plain, *settings), subscriber(plain) as until:
        broker = f"mqtts://127.0.0.1:{secure}"
        doubter = mqtt.Publisher(login(0, broker=broker), notices.put)
        assert "certificate verify failed" in notices.get(timeout=60)
        doubter.close()
        publisher = mqtt.Publisher(login(0, broker=broker, ca_file=str(tmp_path / "ca.pem")), notices.put)
        until("edgekit/tv/status", "online")
        publisher.close()
