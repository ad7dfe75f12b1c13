"""The connection to an MQTT broker. Publishing never waits, and a lost broker is tried again for ever."""

import json
import re
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edgekit.alerts.config import MqttConfig
from edgekit.alerts.discovery import describe_device
from edgekit.errors import EdgekitError

MAX_WAITING_RECORDS = 5000
"""Messages wait in memory while the broker is away. Alerts have as many places again."""
LAST_SEND_S = 3.0


class Publisher:
    def __init__(self, config: MqttConfig, notice: Callable[[str], None]) -> None:
        self._config, self._notice = config, notice
        self._name = config.name or re.sub(r"[^A-Za-z0-9_-]", "_", socket.gethostname())
        self._topic = f"{config.prefix}/{self._name}"
        self._waiting, self._dropped, self._watching = 0, 0, False
        self._trouble: str | None = None
        self._closing = self._restate = False
        self._changed = threading.Condition()
        address = config.address
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if config.username is not None:
            client.username_pw_set(config.username, config.password)
        if address.tls:
            try:
                client.tls_set_context(ssl.create_default_context(cafile=config.ca_file))
            except OSError as error:
                raise EdgekitError(f"{config.ca_file}: mqtt.ca_file is not a readable PEM file") from error
        client.will_set(f"{self._topic}/status", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 30)
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        # paho calls this while it handles the error, and passes no cause.
        client.on_connect_fail = lambda *_: self._report(str(sys.exc_info()[1] or "cannot connect"))
        client.on_disconnect = lambda *_: self._report(self._trouble or "the connection was lost")
        client.connect_async(address.host, address.port, keepalive=30)
        client.loop_start()

    def send(self, subtopic: str, fields: dict[str, Any], *, urgent: bool = False) -> None:
        if self._waiting < MAX_WAITING_RECORDS * (1 + urgent):
            self._publish(f"{self._topic}/{subtopic}", json.dumps(fields))
        else:
            self._dropped += 1

    def set_watching(self, seen: bool) -> None:
        self._watching = seen
        if self._client.is_connected():
            self._publish(f"{self._topic}/watching", "ON" if seen else "OFF", retain=True)

    def close(self) -> None:
        """Waits for as long as the broker keeps taking messages."""
        self._drain()
        lost = self._waiting + self._dropped
        self._closing, self._watching = True, False
        if self._client.is_connected():
            # A clean disconnection cancels the will. QoS 0 goes ahead of whatever still waits.
            for subtopic, state in (("watching", "OFF"), ("status", "offline")):
                self._publish(f"{self._topic}/{subtopic}", state, retain=True, qos=0)
            self._drain()
        self._client.disconnect()
        if lost:
            self._notice(f"{self._config.broker}: messages not sent: {lost:,}; the store has their records")

    def _drain(self) -> None:
        with self._changed:
            while self._waiting and self._changed.wait(LAST_SEND_S):
                pass

    def _publish(self, topic: str, payload: str, *, retain: bool = False, qos: int = 1) -> None:
        with self._changed:
            self._waiting += 1
        self._client.publish(topic, payload, qos=qos, retain=retain)

    def _on_publish(self, *_: object) -> None:
        with self._changed:
            self._waiting -= 1
            self._changed.notify_all()
        if self._restate and not self._waiting:
            self._restate = False
            self.set_watching(self._watching)

    def _on_connect(self, client: Client, data: object, flags: object, reason: ReasonCode, _: object) -> None:
        if reason.is_failure:
            self._report(f"the broker refused the connection ({reason})")
            return
        config = self._config
        # What waits is sent after the messages below, and may hold an older state.
        self._restate = bool(self._waiting)
        if self._trouble:
            dropped = f", after dropping {self._dropped:,} messages" if self._dropped else ""
            self._notice(f"{config.broker}: publishing again{dropped}")
            self._trouble, self._dropped = None, 0
        if config.discovery:
            device = describe_device(self._name, self._topic, records=config.records)
            topic = f"{config.discovery_prefix}/device/edgekit_{self._name}/config"
            self._publish(topic, json.dumps(device), retain=True)
        self._publish(f"{self._topic}/status", "online", retain=True)
        self.set_watching(self._watching)

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble and not self._closing:
            self._notice(f"{self._config.broker}: {trouble}; trying again")
        self._trouble = trouble
