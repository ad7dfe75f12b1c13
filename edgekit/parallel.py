"""Spreads a batch of files over the cores. Decoders and model runtimes release the GIL, so threads do."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from edgekit.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(
    make_worker: Callable[[], Callable[[Item], Result]], items: Iterable[Item], threads: int | None
) -> Iterator[tuple[Item, Result | InputError]]:
    """Yields each item with its result, or with the reason that it is unusable, in the order given.

    Each thread calls `make_worker` once, because an engine cannot be shared. Only a few items are in
    flight, so memory does not grow with the batch.
    """
    threads = threads or os.cpu_count() or 1
    local = threading.local()

    def work(item: Item) -> tuple[Item, Result | InputError]:
        if not hasattr(local, "worker"):
            local.worker = make_worker()
        try:
            return item, local.worker(item)
        except InputError as error:
            return item, error

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[tuple[Item, Result | InputError]]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
