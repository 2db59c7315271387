"""Under torch's DataLoader, every set-up gives each row once or raises."""

import copy
import time
from itertools import chain, islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader

import ketflow as kf
from ketflow import _workers
from ketflow.qdp import QuantumDataLoader

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork", "ignore:This DataLoader will create", "ignore:.*set_vital"
)
either_persistence = pytest.mark.parametrize("persistent", [False, True])
ROWS = np.random.default_rng(0).normal(size=(205, 4))


class Calling(IterableDataset):
    """Gives what `make(worker)` does."""

    def __init__(self, make):
        self.make = make

    def __iter__(self):
        yield from self.make(get_worker_info())


def shuffled(seed=1, **keywords):
    return kf.Loader(ROWS, shuffle=True, batch_size=10, seed=seed, **keywords)


def workers(data, count=2, persistent=False, kind=DataLoader, **keywords):
    keywords = {"multiprocessing_context": "fork" if count else None} | keywords
    return kind(data, batch_size=None, num_workers=count, persistent_workers=persistent, **keywords)


def rows_of(batches):
    return [row for batch in batches for row in batch.rows.tolist()]


def epoch(number):
    loader = shuffled()
    loader.set_epoch(number)
    return rows_of(loader)


@either_persistence
@pytest.mark.parametrize("late", [0, 1])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_peek_before_set_epoch(persistent, late, is_wrapped):
    loader = shuffled()
    data = Calling(lambda _: loader) if is_wrapped else loader
    batches = workers(data, 2, persistent, worker_init_fn=lambda at: time.sleep(0.3 * (at == late)))
    next(iter(batches))
    loader.set_epoch(0)
    assert [rows_of(batches), rows_of(batches)] == [epoch(0), epoch(1)]


@either_persistence
def test_any_counts_of_workers_go_on_from_one_another(persistent):
    loader = shuffled()
    by_count = [workers(loader, count, persistent and count > 0) for count in range(4)]
    for number, count in enumerate([0, 1, 2, 3, 0, 2, 1]):
        torch.manual_seed(0)
        assert rows_of(by_count[count]) == epoch(number)
        assert loader.epoch == number
    assert rows_of(copy.deepcopy(loader)) == rows_of(loader) == epoch(7)


def test_two_loops_at_once():
    loader = shuffled()
    loops = zip(*zip(workers(loader), workers(loader, 3), strict=True), strict=True)
    assert sorted(map(rows_of, loops)) == sorted([epoch(0), epoch(1)])


@either_persistence
def test_a_checkpoint_after_a_peek(persistent):
    loader = shuffled(seed=2)
    batches = workers(loader, 3, persistent)
    next(iter(batches))
    loader.load_state_dict(shuffled().state_dict() | {"epoch": 4, "step": 5})
    assert [rows_of(batches), rows_of(batches)] == [epoch(4)[50:], epoch(5)]


def test_set_epoch_in_the_workers():
    loader = shuffled()
    assert rows_of(workers(loader, worker_init_fn=lambda _: loader.set_epoch(3))) == epoch(3)
    with pytest.raises(RuntimeError, match="same epoch"):
        rows_of(workers(loader, worker_init_fn=loader.set_epoch))


def test_a_chain_in_which_one_worker_gets_far_ahead():
    loaders = [kf.Loader(ROWS[:3], shuffle=True, batch_size=1) for _ in range(9)]
    batches = workers(Calling(lambda _: chain(*loaders, *loaders)))
    assert sorted(rows_of(batches)) == sorted([0, 1, 2] * 18)


def test_a_loop_that_only_one_worker_began_does_not_pass_for_the_next():
    loader = shuffled()

    def peek_in_one(worker):
        yield from islice(loader, 1) if worker.id == 0 else ()
        yield from loader

    with pytest.raises(RuntimeError, match="rows are missing"):
        rows_of(workers(Calling(peek_in_one)))


def test_a_loader_that_only_one_worker_loops_over(monkeypatch):
    monkeypatch.setattr(_workers, "_WAIT_SECONDS", 0.2)
    loaders = [shuffled(rank=rank, world_size=2) for rank in range(2)]
    with pytest.raises(RuntimeError, match="rows are missing"):
        rows_of(workers(Calling(lambda worker: loaders[worker.id])))


def test_loaders_made_in_the_workers_as_ranks():
    def of_process(rank):
        return Calling(lambda worker: shuffled(None, rank=rank * 2 + worker.id, world_size=4))

    rows = rows_of(chain(workers(of_process(0)), workers(of_process(1))))
    assert sorted(rows) == list(range(len(ROWS)))
    assert rows_of(workers(Calling(lambda _: shuffled()), 1)) == epoch(0)


@pytest.mark.parametrize(
    "make",
    [
        lambda _: shuffled(None),
        lambda _: shuffled(rank=1, world_size=2),
        lambda worker: kf.Loader(ROWS[worker.id :: 2]),
    ],
)
def test_other_loaders_made_in_the_workers(make):
    with pytest.raises(ValueError, match="made in worker"):
        rows_of(workers(Calling(make)))


def test_a_map_style_data_set_gets_whole_epochs():
    class Items:
        def __len__(self):
            return 2

        def __getitem__(self, _):
            return np.array(rows_of(shuffled()))

    assert [rows.tolist() for rows in workers(Items())] == [epoch(0)] * 2


def test_mahouts_loader_of_a_file(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    loader = QuantumDataLoader(num_qubits=2).backend("cpu").source_file(tmp_path / "a.npy")
    states = torch.cat(list(workers(loader.as_torch_dataset())))
    assert np.array_equal(states, kf.encode(ROWS, dtype="complex64"))


@pytest.mark.parametrize(
    ("count", "persistent", "received"),
    [(0, False, 5), *((2, False, received) for received in (0, 1, 20, 21, 22)), (3, True, 5)],
)
def test_a_stateful_data_loader_resumes(count, persistent, received):
    first, second = (workers(shuffled(s), count, persistent, StatefulDataLoader) for s in (1, 2))
    assert rows_of(first) == epoch(0)
    before = rows_of(islice(first, received))
    second.load_state_dict(first.state_dict())
    # Only by asking for a 22nd batch does it learn that the loop has ended.
    if received <= 21:
        before += rows_of(second)
    assert [before, rows_of(second)] == [epoch(1), epoch(2)]


def test_a_stateful_data_loader_spawns_and_refuses_another_count():
    first = workers(shuffled(), kind=StatefulDataLoader, multiprocessing_context="spawn")
    before = rows_of(islice(first, 3))
    same, more = (workers(shuffled(2), count, kind=StatefulDataLoader) for count in (2, 3))
    same.load_state_dict(first.state_dict())
    assert before + rows_of(same) == epoch(0)
    more.load_state_dict(first.state_dict())
    with pytest.raises((ValueError, RuntimeError), match=r"as many workers|same epoch"):
        rows_of(more)
