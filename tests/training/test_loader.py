"""The loader's order, ranks, checkpoints, errors and threads."""

import json
import pickle
import sys
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from twins import TWINS, random_rows

import ketflow as kf

ROWS = np.random.default_rng(0).normal(size=(1003, 4))
CLASSES = np.arange(len(ROWS)) // 251


@pytest.fixture(params=["array", "sparse", "npy", "fortran", "csv", "parquet", "files", "table"])
def source(request, tmp_path):
    """`ROWS`, with `CLASSES` as a last column."""
    table, kind = np.c_[ROWS, CLASSES], request.param
    frame = pd.DataFrame(table, columns=list("abcdy"))
    path = tmp_path / {"fortran": "a.npy", "files": "*.parquet"}.get(kind, f"a.{kind}")
    match kind:
        case "array" | "sparse" | "table":
            return {"array": table, "sparse": sp.csr_array(table), "table": frame}[kind]
        case "npy" | "fortran":
            np.save(path, np.asarray(table, order="C" if kind == "npy" else "F"))
        case "csv":
            frame.to_csv(path, index=False)
        case "parquet":
            frame.to_parquet(path)
        case "files":
            for label, part in frame.groupby("y"):
                part.to_parquet(tmp_path / f"{label:.0f}.parquet", row_group_size=30, index=False)
    return path


def order(batches):
    return [batch.rows.tolist() for batch in batches]


MODES = [{}, {"shuffle": True}, {"shuffle": True, "memory": 32_000}, {"shuffle": True, "memory": 0}]


@pytest.mark.parametrize("mode", MODES)
def test_every_row_comes_once_and_is_never_overwritten(source, mode):
    loader, want = kf.Loader(source, label=-1, seed=1, **mode), kf.encode(ROWS)
    batches = list(loader)
    assert [len(batch) for batch in batches] == [64] * 15 + [43]
    assert len(loader) == 16
    rows = np.concatenate(order(batches))
    assert np.array_equal(np.sort(rows) if mode else rows, np.arange(len(ROWS)))
    assert (order(loader) != order(batches)) == bool(mode)
    for batch in batches:
        assert np.array_equal(batch, want[batch.rows])
        assert np.array_equal(batch.norms, want.norms[batch.rows])
        assert np.array_equal(batch.labels, CLASSES[batch.rows])
        assert not mode or len(set(batch.labels)) >= 3


@pytest.mark.parametrize("name", TWINS)
def test_every_encoding(name, dtype):
    rows = random_rows(name, 20, 3)
    keywords = {
        "qubits": 3,
        "dtype": dtype,
        "order": "big",
        "label": [f"r{at}" for at in range(20)],
    }
    for batch in kf.Loader(rows, name, batch_size=7, shuffle=True, **keywords):
        want = kf.encode(rows, name, **keywords)[batch.rows]
        assert np.array_equal(batch, want)
        assert (batch.order, batch.labels.tolist()) == (want.order, want.labels.tolist())


@pytest.mark.parametrize("shuffle", [False, True])
def test_layouts_one_axis_long_rows_and_no_rows(shuffle):
    cube = np.random.default_rng(0).normal(size=(5, 3, 30_000))
    for data, keywords in [
        (cube, {"layout": "NCW->NWC"}),
        (cube, {"layout": "CNW->NWC"}),
        (kf.SparseTensor.from_dense(cube[:, :, :4]), {"layout": "CNW->NWC"}),
        ([3, 4], {}),
        ([3, 1, 2], {"encoding": "basis", "qubits": 2}),
    ]:
        (batch,), want = kf.Loader(data, shuffle=shuffle, **keywords), kf.encode(data, **keywords)
        assert np.array_equal(batch[np.argsort(batch.rows)], want)
    assert list(kf.Loader(np.ones((0, 2)), shuffle=shuffle)) == []


def test_the_order_follows_from_seed_and_epoch_alone(source, set_threads):
    loader = kf.Loader(source, shuffle=True, seed=3, batch_size=10, prefetch=9)
    epochs = [np.concatenate(order(loader)) for _ in range(3)]
    set_threads(1)
    other = kf.Loader(ROWS, shuffle=True, seed=3, memory=0)
    other.set_epoch(2)
    assert np.array_equal(np.concatenate(order(other)), epochs[2])
    assert order(kf.Loader(ROWS, shuffle=True, seed=4))[0] != epochs[0][:64].tolist()


def test_every_order_is_as_likely():
    loader = kf.Loader(ROWS[:4], shuffle=True, seed=0)
    _, counts = np.unique([order(loader)[0] for _ in range(2400)], axis=0, return_counts=True)
    assert len(counts) == 24
    assert ((counts - 100) ** 2 / 100).sum() < 50  # chi-squared with 23 degrees, at 0.1%


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    ("count", "size", "ranks"), [(129, 32, 2), (1003, 10, 7), (3, 5, 3), (7, 2, 3)]
)
def test_ranks_share_the_rows_and_take_the_same_steps(count, size, ranks, drop_last):
    keywords = {"batch_size": size, "world_size": ranks, "drop_last": drop_last, "shuffle": True}
    loaders = [kf.Loader(ROWS[:count], rank=rank, **keywords) for rank in range(ranks)]
    orders = [order(loader) for loader in loaders]
    assert len({*map(len, orders), *map(len, loaders)}) == 1
    batches = [batch for own in orders for batch in own]
    rows = sorted(row for batch in batches for row in batch)
    assert all((size if drop_last else 1) <= len(batch) <= size for batch in batches)
    assert len(rows) == len(set(rows)) == (count - count % (size * ranks) if drop_last else count)


@pytest.mark.parametrize(
    "keywords",
    [
        {"batch_size": 0},
        {"rank": 2, "world_size": 2},
        {"seed": -1},
        {"batch_size": 1, "world_size": 2},
    ],
)
def test_impossible_settings(keywords):
    with pytest.raises(ValueError, match=r"batch_size|seed|drop_last"):
        kf.Loader(ROWS, **keywords)


@pytest.mark.parametrize("mode", MODES[:3])
@pytest.mark.parametrize("received", [0, 3, 8])
def test_a_checkpoint_resumes_at_the_next_batch(source, mode, received):
    first, second = (kf.Loader(source, rank=1, world_size=2, seed=seed, **mode) for seed in (1, 2))
    first.set_epoch(5)
    batches = iter(first)
    list(islice(batches, received))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert order(second) == (order(batches) or order(first))
    assert order(second) == order(first)


@pytest.mark.parametrize(("step", "epoch", "left"), [(14, 3, 2), (16, 4, 16)])
def test_set_epoch_and_an_unused_iterator_keep_a_restored_place(step, epoch, left):
    loader = kf.Loader(ROWS)
    loader.load_state_dict(loader.state_dict() | {"epoch": 3, "step": step})
    assert loader.epoch == epoch
    iter(loader)
    loader.set_epoch(epoch)
    assert len(list(loader)) == left
    loader.set_epoch(epoch)
    assert len(list(loader)) == 16


def test_a_loop_that_was_left_behind_does_not_move_the_checkpoint():
    loader = kf.Loader(ROWS)
    next(old := iter(loader))
    loader.set_epoch(0)
    next(iter(loader)), next(old), next(old)
    assert loader.state_dict()["step"] == 1


def test_a_checkpoint_refuses_other_data_and_settings():
    state = kf.Loader(ROWS).state_dict()
    for loader, cause in [
        (kf.Loader(ROWS[::-1]), "other data"),
        (kf.Loader(ROWS[:-1]), "other data"),
        (kf.Loader(ROWS, label=CLASSES), "other data"),
        (kf.Loader(ROWS, batch_size=3), "batch_size=64, not 3"),
    ]:
        with pytest.raises(ValueError, match=cause):
            loader.load_state_dict(state)
    with pytest.raises(ValueError, match="later ketflow"):
        kf.Loader(ROWS).load_state_dict(state | {"version": 2})


@pytest.mark.parametrize(
    ("memory", "data", "rest"),
    [
        (1 << 30, "a5b6fe01a1e09047", [5, 20, 38, 19, 28, 18, 7, 2]),
        (500, "59bd17551e9e1411", [32, 8, 39, 29, 20, 11, 26, 35]),
    ],
)
def test_stored_checkpoints_of_version_1(memory, data, rest):
    table = pd.DataFrame({"a": np.arange(40.0), "b": 1.0})
    loader = kf.Loader(table, shuffle=True, batch_size=8, memory=memory)
    settings = {"batch_size": 8, "shuffle": True, "drop_last": False, "world_size": 1}
    loader.load_state_dict(
        {"version": 1, "data": data, "seed": 7, "epoch": 2, "step": 4} | settings
    )
    assert order(loader) == [rest]


def test_an_invalid_row_comes_at_its_batch_or_is_skipped(tmp_path):
    rows, path = ROWS.copy(), tmp_path / "a.npy"
    rows[200] = 0
    np.save(path, rows)
    batches = iter(kf.Loader(path))
    assert len(list(islice(batches, 3))) == 3
    with pytest.raises(kf.RowError, match=r"a\.npy.*row 200 is all zero"):
        next(batches)
    with pytest.raises(kf.RowError) as raised:
        list(kf.Loader(path, shuffle=True))
    assert raised.value.row == 200
    kept = list(kf.Loader(path, shuffle=True, invalid="skip", label=np.arange(len(rows))))
    assert sorted(np.concatenate(order(kept))) == [*range(200), *range(201, len(rows))]
    assert all(np.array_equal(batch.labels, batch.rows) for batch in kept)


@pytest.mark.parametrize("mode", MODES)
def test_skipped_rows_shorten_their_own_batches_in_every_group(source, mode):
    keywords = {"label": -1, "batch_size": 3, "seed": 1, **mode}
    whole = order(kf.Loader(source, **keywords))
    # With the class as the only feature, the rows of class 0 have no state.
    keywords |= {"label": 0, "columns": [-1], "qubits": 1, "invalid": "skip"}
    batches = list(kf.Loader(source, **keywords))
    if "memory" not in mode:
        assert order(batches) == [[row for row in rows if CLASSES[row]] for rows in whole]
    assert sorted(np.concatenate(order(batches))) == np.flatnonzero(CLASSES).tolist()
    for batch in batches:
        assert np.array_equal(batch.norms, CLASSES[batch.rows])
        assert np.allclose(batch.labels, ROWS[batch.rows, 0])


def test_a_readers_error_comes_at_its_batch(tmp_path):
    (tmp_path / "1.csv").write_text("1.5,2\n" * 30)
    (tmp_path / "2.csv").write_text("1.5,2\n1.5,\n")
    batches = iter(loader := kf.Loader(tmp_path, batch_size=10))
    assert len(list(islice(batches, 3))) == 3
    with pytest.raises(kf.FormatError, match=r"2\.csv.*line 2"):
        next(batches)
    assert loader.state_dict()["step"] == 3


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_break_ctrl_c_and_exit_stop_the_thread(python):
    printed = python("""
        import pathlib, signal, time

        def running():
            names = pathlib.Path("/proc/self/task").glob("*/comm")
            return any("loader" in name.read_text() for name in names)

        loader = kf.Loader(np.ones((10**5, 16)), "angle", batch_size=4)
        for batch in loader:
            print(running())
            break
        time.sleep(0.1)
        print(running())
        slow = kf.Loader(np.ones((64, 20)), "qiskit-zz:reps=1000")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            next(iter(slow))
        except KeyboardInterrupt:
            time.sleep(0.1)
            print(running())
        left_open = iter(loader)
        next(left_open)
    """)
    assert printed.split() == ["True", "False", "False"]


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("start", "persistent"), [("fork", False), ("fork", True), ("spawn", True)]
)
def test_torch_workers_give_the_loaders_own_batches(tmp_path, start, persistent):
    np.save(tmp_path / "a.npy", ROWS)
    loader = kf.Loader(tmp_path / "a.npy", shuffle=True)
    alone = pickle.loads(pickle.dumps(loader))
    keywords = {"multiprocessing_context": start, "persistent_workers": persistent}
    batches = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2, **keywords)
    state = loader.state_dict() | {"epoch": 2, "step": 5}
    for move in (
        len,
        len,
        lambda own: own.set_epoch(9),
        lambda own: own.load_state_dict(state),
        len,
    ):
        move(loader), move(alone)
        assert order(batches) == order(alone)
    with pytest.raises(RuntimeError, match="set_epoch"):
        loader.state_dict()
    loader.set_epoch(4)
    assert loader.state_dict()["epoch"] == 4


def test_progress(capsys):
    list(kf.Loader(ROWS, progress=True))
    assert capsys.readouterr().err.endswith("\repoch 0: batch 16 of 16\n")


@pytest.mark.parametrize("kind", ["strided", "big-endian", "files", "sparse"])
@pytest.mark.parametrize("memory", [0, 20_000])
def test_rows_that_are_not_held_come_as_held_ones_do(tmp_path, kind, memory):
    if kind == "files":
        for number, part in enumerate(np.array_split(ROWS, 7)):
            stored = part.astype("f4" if number == 2 else "f8")
            np.savez(tmp_path / f"{number}.npz", x=stored, y=part[:, 0].astype(str))
        source, keywords = tmp_path, {"key": "x", "label": "y"}
    else:
        np.save(tmp_path / "a.npy", ROWS.astype(">f8"))
        in_memory = {"strided": np.asfortranarray(ROWS)[::-1], "sparse": sp.csr_array(ROWS)}
        source, keywords = in_memory.get(kind, tmp_path / "a.npy"), {"label": CLASSES}
    keywords |= {"shuffle": True, "seed": 3, "rank": 1, "world_size": 2}
    held = kf.Loader(source, **keywords)
    for got, want in zip(kf.Loader(source, memory=memory, **keywords), held, strict=True):
        assert np.array_equal(got.rows, want.rows)
        assert np.array_equal(got, want)
        assert np.array_equal(got.labels, want.labels)


@pytest.mark.parametrize("group", [700, 3000])
@pytest.mark.parametrize("label", [None, "name", "number", ["number", "half"]], ids=str)
def test_large_row_groups_in_little_memory_keep_their_rows_and_labels(tmp_path, group, label):
    """Their decoders are too large for it, so the groups go through temporary files."""
    rows = np.random.default_rng(0).normal(size=(3000, 160))
    table = pd.DataFrame(rows).add_prefix("x")
    labels = pd.DataFrame({"number": np.arange(3000), "half": np.arange(3000) / 2})
    labels["name"] = [f"é{row}" * (1 + row % 3) for row in range(3000)]
    table.join(labels).to_parquet(tmp_path / "a.parquet", row_group_size=group)
    keywords = {"columns": list(table), "label": label, "shuffle": True, "memory": 2_000_000}
    batches = list(kf.Loader(tmp_path / "a.parquet", batch_size=500, seed=1, **keywords))
    assert sorted(np.concatenate(order(batches))) == list(range(3000))
    for batch in batches:
        assert np.array_equal(batch, kf.encode(rows[batch.rows]))
        if label:
            assert batch.labels.tolist() == labels[label].to_numpy()[batch.rows].tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_shuffling_a_wide_table_keeps_no_decoder_for_each_pile(python, tmp_path):
    pd.DataFrame(np.ones((1000, 2000))).add_prefix("x").to_parquet(tmp_path / "a.parquet")
    growth = python(
        f"""
        def peak(**keywords):
            assert sum(map(len, kf.Loader({str(tmp_path / "a.parquet")!r}, **keywords))) == 1000
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        in_order = peak()
        print(peak(shuffle=True, memory=8 << 20) - in_order)
        """,
        KETFLOW_NUM_THREADS="2",
    )
    assert int(growth) < 40_000  # KiB


def test_a_fault_in_rows_that_are_read_ahead_comes_at_its_batch(tmp_path):
    keywords = {"label": -1, "shuffle": True, "seed": 1, "memory": 32_000}
    table = np.c_[ROWS, CLASSES]
    want = order(kf.Loader(table, **keywords))
    table[want[3][5], -1] = np.nan
    np.save(tmp_path / "a.npy", table)
    batches = iter(kf.Loader(tmp_path / "a.npy", **keywords))
    assert order(islice(batches, 3)) == want[:3]
    with pytest.raises(kf.FormatError, match=rf"row {want[3][5]}\b"):
        next(batches)
