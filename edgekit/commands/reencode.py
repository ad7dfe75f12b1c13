from edgekit.commands._options import Backend, BackendName, Data, Json, ModelName, Threads
from edgekit.commands._output import print_json, progress


def command(
    model: ModelName = "default",
    data: Data = None,
    backend: Backend = BackendName.auto,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Move a store to another style model, or to a newer edition of its own.

    Example: edgekit reencode --model default
    """
    from edgekit.store import Store
    from edgekit.style.reencoding import reencode

    with Store(data) as store, progress("Records", store.count()) as advance:
        done = reencode(store, model, backend=backend.value, threads=threads, on_progress=advance)
    if as_json:
        print_json(done._asdict())
        return
    print(
        f"The store's style model is {done.model}. Encoded {done.from_originals:,} records from their files"
        f" and {done.from_thumbnails:,} from their thumbnails."
    )
    if done.left:
        print(f"{done.left:,} have no picture left. They keep their old codes, so --like leaves them out.")
