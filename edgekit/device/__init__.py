"""Getting edgekit onto a board and keeping it well there: bundles, cards, first boot, updates and checks.

`archive`, `host`, `install`, `layout`, `release` and `service` run straight out of a bundle on a stock
image, so they import only the standard library.
"""

from edgekit.errors import EdgekitError


class DeviceError(EdgekitError):
    """A bundle, image, card or installation cannot be used."""
