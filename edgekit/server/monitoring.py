"""The routes that load balancers and Prometheus call."""

from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from edgekit.server.access import Server, TheServer, require_viewer

_HEALTH_GAUGES = {
    "backlog": ("backlog_records", "Records that the device has yet to send."),
    "lost": ("lost_records", "Records that the device lost for want of space."),
    "free_bytes": ("free_bytes", "Free space on the store's disk."),
    "frame_rate": ("frames_per_second", "Frames that the device examines."),
    "temperature_c": ("temperature_celsius", "The processor's temperature."),
}

router = APIRouter(tags=["monitoring"])


class Metrics(Collector):
    """Request times are this process's own. The rest comes from the database, and is the same in each."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.request_seconds = Histogram(
            "edgekit_request_seconds", "Time to answer.", ["route", "status"], registry=self.registry
        )

    def collect(self) -> Iterator[GaugeMetricFamily]:
        catalogue = self._server.catalogue()
        records = GaugeMetricFamily("edgekit_records", "Records held.", labels=["kind"])
        for kind, count in catalogue.counts_by_kind().items():
            records.add_metric([kind], count)
        yield records
        devices = [device for device in catalogue.devices() if device.state != "revoked"]
        gauges: dict[tuple[str, str], list[Any]] = {
            ("online", "Whether its heartbeats arrive."): [device.state == "online" for device in devices],
            ("seen_timestamp_seconds", "When it last called."): [device.seen_utc_s for device in devices],
            ("refused_records", "Records that the server refused."): [device.refused for device in devices],
            ("paused", "Whether its store has stopped writing."): [
                device.health and bool(device.health["paused"]) for device in devices
            ],
        }
        gauges |= {
            gauge: [device.health and device.health[field] for device in devices]
            for field, gauge in _HEALTH_GAUGES.items()
        }
        for (name, meaning), values in gauges.items():
            family = GaugeMetricFamily(f"edgekit_device_{name}", meaning, labels=["device"])
            for device, value in zip(devices, values, strict=True):
                if isinstance(value, int | float):
                    family.add_metric([device.name], value)
            yield family


@router.get("/healthz")
def health(server: TheServer) -> dict[str, str]:
    """Answers 200 while the database does. It needs no token."""
    with server.database.reading() as connection:
        connection.rows("SELECT 1 FROM tokens LIMIT 1")
    return {"status": "ok"}


@router.get("/metrics", dependencies=[Depends(require_viewer)], response_class=Response)
def metrics(request: Request) -> Response:
    """Prometheus's text format."""
    content = generate_latest(request.app.state.metrics.registry)
    return Response(content, media_type="text/plain; version=0.0.4; charset=utf-8")
