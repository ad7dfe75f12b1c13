"""Passes a run's records to the watch list and the MQTT broker."""

from collections.abc import Callable

from edgekit.alerts.watch_list import WatchList
from edgekit.config import Config, ConfigError
from edgekit.pipeline.listener import Listener
from edgekit.pipeline.models import Models
from edgekit.records import Record


class Announcer(Listener):
    """Alerts are always told to `notice`. Only with a broker does anything leave the device."""

    def __init__(self, config: Config, models: Models, notice: Callable[[str], None]) -> None:
        if config.alerts.words and not models.reader:
            raise ConfigError(
                "alerts.words needs captions to be read: install the 'read' extra, and leave it on"
            )
        self._watch_list = WatchList(config.alerts, models.encoder.encode_file)
        self._notice, self._records = notice, config.mqtt.records
        self._open_and_told: set[str] = set()
        self._publisher = None
        if config.mqtt.broker:
            from edgekit.alerts.mqtt import Publisher

            self._publisher = Publisher(config.mqtt, notice)

    def publish(self, record: Record) -> None:
        """Sends a revision without its text or alerts, as for a record that an earlier run has told of."""
        if self._publisher and self._records:
            self._publisher.send(f"records/{record.kind}", record.to_json())

    def stored(self, record: Record) -> None:
        self.publish(record)
        if self._publisher and self._records:
            # A brief caption's text and end come in one revision. A long one's end comes late, and must not
            # pass for the latest text.
            if record.text and record.id not in self._open_and_told:
                self._publisher.send("text", {"id": record.id, "text": record.text})
                self._open_and_told.add(record.id)
            if record.end_s is not None:
                self._open_and_told.discard(record.id)
        for alert in self._watch_list.alerts(record):
            self._notice(f"alert for {alert.match}: {record.to_line()}")
            if self._publisher:
                fields = {"event_type": alert.kind, "match": alert.match, "distance": alert.distance}
                self._publisher.send("alert", fields | {"record": record.to_json()}, urgent=True)

    def watching(self, seen: bool) -> None:
        if self._publisher:
            self._publisher.set_watching(seen)

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()
