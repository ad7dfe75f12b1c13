"""The device's store: one SQLite file with one `Writer`, and any number of `Store` readers beside it."""

from edgekit.store.config import StorageConfig, data_folder
from edgekit.store.database import StoreDamagedError, StoreError, StoreFullError
from edgekit.store.reader import Store
from edgekit.store.watch import Watch
from edgekit.store.writer import Writer

__all__ = [
    "StorageConfig",
    "Store",
    "StoreDamagedError",
    "StoreError",
    "StoreFullError",
    "Watch",
    "Writer",
    "data_folder",
]
