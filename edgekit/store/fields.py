"""A record's fields as they will read back: numpy's numbers become Python's, and times are rounded."""

from collections.abc import Callable
from typing import Any

from edgekit.records import CODE_BYTES, FoundObject
from edgekit.store.rows import storable


def plain_fields(fields: dict[str, Any], style_identity: str | None) -> dict[str, Any]:
    """A code also gets the name of the style model, which is taken to have made it."""
    plain = {name: None if value is None else _PLAIN[name](value) for name, value in fields.items()}
    if code := plain.get("code"):
        if len(code) != CODE_BYTES or not style_identity:
            raise ValueError(f"a code has {CODE_BYTES} bytes, and comes from the model of `style_model`")
        plain["model"] = style_identity
    return plain


def _rounded(value: float) -> float:
    return round(float(value) * 1000) / 1000


def _box(box: Any) -> tuple[int, int, int, int]:
    x, y, width, height = map(int, box)
    return x, y, width, height


_PLAIN: dict[str, Callable[[Any], Any]] = {
    "start_s": _rounded,
    "end_s": _rounded,
    "score": _rounded,
    "box": _box,
    "code": bytes,
    "hbop": bytes,
    "text": storable,
    "role": str,
    "unread": bool,
    "objects": lambda found: tuple(FoundObject(o.label, _box(o.box), _rounded(o.score)) for o in found),
}
