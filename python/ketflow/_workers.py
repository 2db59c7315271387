"""Making the workers of a torch `DataLoader` agree on where each loop over a loader starts."""

import ctypes
import importlib
import os
import pickle
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

_WAIT_SECONDS = 30
_QUEUE_BYTES = 16 << 10
_MISSING_ROWS = (
    "rows are missing: each of the DataLoader's workers gets only its share of a loader's batches, "
    "and some have not run this loop; let all run the same loops over the same loaders"
)
_confirmed_in: int | None = None


class Place(NamedTuple):
    seed: int
    epoch: int
    step: int


class Worker(NamedTuple):
    number: int
    total: int

    def __str__(self) -> str:
        return f"worker {self.number} of {self.total}"


def torch_worker() -> Worker | None:
    """This process, if it is one of the workers that each loop over an iterable data set."""
    torch = sys.modules.get("torch")
    if torch is None or (info := torch.utils.data.get_worker_info()) is None:
        return None
    is_iterable = isinstance(info.dataset, torch.utils.data.IterableDataset)
    # A spawned worker may not have been told that a loader is an IterableDataset.
    if is_iterable or not hasattr(info.dataset, "__getitem__"):
        return Worker(info.id, info.num_workers)
    return None


def refuse_unsharded(rank: int, world_size: int) -> None:
    """A loader that a worker made cannot see whether the other workers have the same data."""
    worker = torch_worker()
    if worker and (world_size % worker.total or rank % worker.total != worker.number):
        raise ValueError(
            f"this loader was made in {worker} of a DataLoader, with rank={rank} and "
            f"world_size={world_size}, so rows could be lost or doubled; make it before the "
            "workers start, or give each the same data, rank * num_workers + worker.id as rank, "
            "and world_size * num_workers as world_size"
        )


class _Shared(ctypes.Structure):
    _fields_ = (
        ("place", ctypes.c_uint64 * len(Place._fields)),
        ("follows_workers", ctypes.c_bool),
        ("queues", ctypes.c_ubyte * _QUEUE_BYTES),
    )

    def keep_queues(self, by_first_worker: dict[Any, Any]) -> None:
        if len(pickled := pickle.dumps(by_first_worker)) > _QUEUE_BYTES:
            raise RuntimeError("the workers are too many loops apart; use fewer, or none")
        ctypes.memmove(self.queues, pickled, len(pickled))


class NextLoop:
    """Where the next loop starts, in memory that a loader shares with its copies in workers.

    A DataLoader tells the original of no loop, and persistent workers of no `set_epoch`. So the
    first worker to begin a loop takes the place from here, and queues it for each of the others.
    """

    def __init__(self) -> None:
        # Importing this with ketflow would slow that down.
        self._shared = importlib.import_module("multiprocessing.sharedctypes").RawValue(_Shared)
        self._shared.keep_queues({})
        self._lock_name = f"ketflow-{os.urandom(8).hex()}.lock"
        self._process = os.getpid()
        self._is_midway = False

    def is_from_this_process(self) -> bool:
        return self._process == os.getpid()

    def follows_workers(self) -> bool:
        """Whether workers ran the loop before it."""
        return bool(self._shared.follows_workers)

    def place(self) -> Place:
        return Place(*self._shared.place)

    def set(self, place: Place, follows_workers: bool = False) -> None:
        self._shared.place[:] = place
        self._shared.follows_workers = follows_workers

    def join(self, worker: Worker, wanted: Place | None) -> Place:
        """The start of this worker's next loop. It may bring its own, as from a checkpoint."""
        with self._locked_queues(worker) as queues:
            if queues[worker.number]:
                start, _ = queues[worker.number].pop(0)
            else:
                start = wanted or self.place()
                self.set(Place(start.seed, start.epoch + 1, 0), follows_workers=True)
                for other in set(range(worker.total)) - {worker.number}:
                    queues[other].append((start, self._is_midway))
        self._is_midway = True
        if wanted and (wanted.seed, wanted.epoch) != (start.seed, start.epoch):
            raise RuntimeError(
                f"{worker} is at {wanted} and another at {start}; give all the same epoch and seed"
            )
        return wanted or start

    def finish(self, start: Place, worker: Worker) -> None:
        """Raise if the other workers will not give the rest of this loop's rows."""
        global _confirmed_in
        self._is_midway = False
        for _ in _attempts(_MISSING_ROWS):
            with self._locked_queues(worker) as queues:
                if any(follows_a_break for _, follows_a_break in queues[worker.number][:1]):
                    raise RuntimeError(_MISSING_ROWS)
                all_have_begun = all(place != start for queue in queues for place, _ in queue)
            # Once is enough. Later, another worker may be waiting for this one's turn to pass.
            if all_have_begun or _confirmed_in == os.getpid():
                _confirmed_in = os.getpid()
                return

    @contextmanager
    def _locked_queues(self, worker: Worker) -> Iterator[list[list[tuple[Place, bool]]]]:
        """For each worker of this one's DataLoader, the loops that only others have begun.

        Each comes with whether its first worker had left the loop before it midway.
        """
        # multiprocessing numbers the processes that it starts, and a DataLoader's are in a row.
        *parent, number = importlib.import_module("multiprocessing").current_process()._identity
        first_worker = (*parent, number - worker.number)
        with _lock(self._lock_name):
            by_first_worker = pickle.loads(self._shared.queues)
            queues = by_first_worker.pop(first_worker, [[] for _ in range(worker.total)])
            yield queues
            if any(queues):
                by_first_worker[first_worker] = queues
            self._shared.keep_queues(by_first_worker)

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can be given the memory itself.
        if importlib.import_module("multiprocessing.context").get_spawning_popen():
            return object.__new__, (NextLoop,), vars(self)
        return _copy, (self.place(), self.follows_workers())


def _copy(place: Place, follows_workers: bool) -> NextLoop:
    copy = NextLoop()
    copy.set(place, follows_workers)
    return copy


@contextmanager
def _lock(name: str) -> Iterator[None]:
    """A folder as a lock, since multiprocessing's suit one start method or need a process."""
    path = os.path.join(importlib.import_module("tempfile").gettempdir(), name)
    for _ in _attempts(f"a worker has ended while it held {path}; remove that"):
        with suppress(FileExistsError):
            os.mkdir(path)
            break
    try:
        yield
    finally:
        os.rmdir(path)


def _attempts(failure: str) -> Iterator[None]:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.005)
    raise RuntimeError(failure)
