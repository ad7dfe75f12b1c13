"""Describes a device to Home Assistant, in its MQTT device discovery format."""

from typing import Any

import edgekit

_MAX_STATE_CHARACTERS = 255  # Home Assistant refuses a longer state


def describe_device(name: str, topic: str, *, records: bool) -> dict[str, Any]:
    """The payload for `DISCOVERY_PREFIX/device/edgekit_NAME/config`. Its own topics are below `topic`."""
    components: dict[str, dict[str, Any]] = {
        "alert": {
            "platform": "event",
            "name": "Alert",
            "state_topic": f"{topic}/alert",
            "event_types": ["words", "picture"],
        },
        "watching": {
            "platform": "binary_sensor",
            "name": "Source",
            "device_class": "connectivity",
            "state_topic": f"{topic}/watching",
        },
    }
    if records:
        components["caption"] = {
            "platform": "sensor",
            "name": "Last caption",
            "state_topic": f"{topic}/text",
            "value_template": f"{{{{ value_json.text[:{_MAX_STATE_CHARACTERS}] }}}}",
        }
    return {
        "device": {
            "identifiers": [f"edgekit_{name}"],
            "name": name,
            "model": "edgekit",
            "sw_version": edgekit.__version__,
        },
        "origin": {"name": "edgekit", "sw_version": edgekit.__version__},
        "availability_topic": f"{topic}/status",
        "qos": 1,
        "components": {
            key: value | {"unique_id": f"edgekit_{name}_{key}"} for key, value in components.items()
        },
    }
