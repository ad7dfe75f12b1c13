from edgekit.commands._options import Data, Json
from edgekit.commands._output import print_json


def command(data: Data = None, as_json: Json = False) -> None:
    """Show what the store holds, how full it is, and the sync backlog."""
    import msgspec

    from edgekit.records import printable
    from edgekit.store import Store
    from edgekit.store.status import status_of

    with Store(data, missing_ok=True) as store:
        status = status_of(store)
        exists = store.path.exists()
    if as_json:
        print_json(msgspec.to_builtins(status))
        return
    lines = {
        "Store": status.folder + ("" if exists else " (none here yet)"),
        "Records": f"{status.records:,} ({', '.join(f'{kind} {n:,}' for kind, n in status.kinds.items())})",
        "Style model": status.style_model,
        "Size": f"{status.size_bytes / 1e6:,.1f} of {status.max_bytes / 1e6:,.0f} MB,"
        f" with {status.free_bytes / 1e6:,.0f} MB free on the disk",
        "Writer": "running" if status.running else "not running",
        "Paused" if status.running else "Ended paused": status.paused,
        "Lost": status.lost and f"{status.lost:,} records, while writes were paused",
        "Dropped": status.dropped_unsynced and f"{status.dropped_unsynced:,} unsynced records, at the cap",
        "Damaged": status.damaged and "yes; `edgekit run` salvages it",
        "Repaired": status.salvaged,
        "Server": status.server or "never synced",
        "Backlog": f"{status.backlog:,} records",
        "Last sync": status.last_sync,
        "Sync error": status.sync_error,
        "Refused": "; ".join(f"{name}: {reason}" for name, reason in list(status.refused.items())[:3]),
    }
    for label, value in lines.items():
        if value:
            print(f"{label:12} {printable(value)}")
