"""However a write ends, the output's name holds the old file or the whole new one."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import ketflow as kf

COMMAND = [sys.executable, "-m", "ketflow"]
WRITES = [
    "encode in.npy -o out.npy",
    "encode in.npy -o out.npz",
    "encode in.npy -o out.npz --invalid=skip",
    "encode in.npy -o out.npz --sparse",
    *(f"convert in.npy out.{ending}" for ending in ("npy", "npz", "parquet", "mtx", "tns")),
]


def prepare(args, rows):
    np.save("in.npy", np.random.default_rng(0).normal(size=(rows, 4)))
    output = Path(next(arg for arg in args.split() if arg.startswith("out.")))
    output.write_text("old")
    return output


def run_with_room(size, args, **keywords):
    """As on a full disk, a write beyond this size fails. Python ignores the signal for it."""
    script = f"""if True:
        import resource, runpy
        resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
        runpy.run_module("ketflow", run_name="__main__")
    """
    args = [sys.executable, "-B", "-c", script, *args.split()]
    return subprocess.run(args, capture_output=True, text=True, **keywords)


@pytest.mark.parametrize("args", WRITES)
def test_a_full_disk(command, args):
    output = prepare(args, 5000)
    command(*args.split(), check=True)
    size = output.stat().st_size
    output.write_text("old")
    for room in (0, size // 2, size - 1):
        done = run_with_room(room, args)
        assert (done.returncode, done.stdout) == (1, "")
        assert done.stderr == f"ketflow: {output}: File too large (os error 27)\n"
        assert output.read_text() == "old"
        assert sorted(os.listdir()) == ["in.npy", output.name]


def test_a_full_temporary_folder_is_named(tmp_path):
    (tmp_path / "scratch").mkdir()
    done = run_with_room(
        2**20,
        "convert /dev/stdin out.npy --format=csv",
        input="1,2\n" * 10_000_000,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
    )
    assert (done.returncode, "scratch: File too large" in done.stderr) == (1, True)
    assert list(tmp_path.rglob("*")) == [tmp_path / "scratch"]


def test_closed_pipes_lose_only_the_messages():
    np.save("in.npy", [[3, 4], [0, 0]])
    reader, writer = os.pipe()
    os.close(reader)
    for args in ("encode in.npy -o out.npy --invalid=skip", "info in.npy"):
        assert subprocess.run(COMMAND + args.split(), stdout=writer, stderr=writer).returncode == 0
    os.close(writer)
    assert np.load("out.npy").tolist() == [[0.6, 0.8]]


def test_an_input_pipe_that_closes_early():
    output = prepare("out.npy", 5000)
    args = [*COMMAND, "encode", "/dev/stdin", "-o", output]
    done = subprocess.run(args, input=Path("in.npy").read_bytes()[:-8], capture_output=True)
    assert (done.returncode, b"cut short" in done.stderr) == (1, True)
    assert output.read_text() == "old"


def stop_while_writing(args, stop):
    with subprocess.Popen(args, stderr=subprocess.PIPE, text=True) as process:
        while not any(draft.stat().st_size for draft in Path().glob(".ketflow-*")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(stop)
        return process.stderr.read(), process.wait()


@pytest.mark.parametrize("args", WRITES)
def test_ctrl_c_and_kill(args):
    output = prepare(args, 3_000_000)
    ending = stop_while_writing(COMMAND + args.split(), signal.SIGINT)
    assert ending == ("ketflow: interrupted\n", 130)
    assert sorted(os.listdir()) == ["in.npy", output.name]
    assert stop_while_writing(COMMAND + args.split(), signal.SIGKILL) == ("", -signal.SIGKILL)
    assert output.read_text() == "old"
    for file in os.listdir():
        os.remove(file)


def test_ctrl_c_in_python():
    Path("out.npy").write_text("old")
    script = """if True:
        import signal, numpy as np, ketflow as kf
        signal.signal(signal.SIGINT, signal.default_int_handler)
        kf.write("out.npy", np.broadcast_to(1.0, (2**20, 2**10)))
    """
    message, _ = stop_while_writing([sys.executable, "-c", script], signal.SIGINT)
    assert message.endswith("KeyboardInterrupt\n")
    assert (os.listdir(), Path("out.npy").read_text()) == (["out.npy"], "old")


@pytest.mark.parametrize(
    "args",
    [
        "encode data/in.npz -o data/in.npz --sparse",
        "encode data -o data/../data/in.npz",
        "encode data/in.npz -o soft.npz",
        "encode soft.npz -o hard.npz",
        "encode data/in.npz --label labels.npy -o labels.npy",
        "convert data/*.npz hard.npz --layout NC->CN",
    ],
)
def test_an_output_that_is_also_an_input(command, args):
    os.mkdir("data")
    np.savez("data/in.npz", np.eye(2))
    np.save("labels.npy", [0, 1])
    os.symlink("data/in.npz", "soft.npz")
    os.link("data/in.npz", "hard.npz")
    before = {path: path.read_bytes() for path in Path().rglob("*.np?")}
    done = command(*args.split())
    assert (done.returncode, "is also an input" in done.stderr) == (2, True)
    assert {path: path.read_bytes() for path in Path().rglob("*.np?")} == before


@pytest.mark.parametrize(
    "args",
    [
        "encode data -o data/out.npy",
        "encode data -o data/empty/out.npy",
        "encode data -o linked/out.npy",
        "encode linked -o data/out.npy",
        "encode data -o pointer.npy",
        "encode data -o far/out.npy",
        "encode data/*.npy -o data/_out.npy",
        "encode **/in*.npy -o in2.npy",
        "encode data/in.npy --label y*.npy -o y2.npy",
        "kernel data -o data/out.npy",
        "convert data data/out.npz",
    ],
)
def test_an_output_that_would_join_its_input(command, args):
    os.makedirs("data/empty")
    os.mkdir("far")
    np.save("data/in.npy", np.eye(2))
    np.save("y1.npy", [0, 1])
    os.symlink("data", "linked")
    os.symlink("../far", "data/far")
    os.symlink("data/out.npy", "pointer.npy")
    before = set(Path().rglob("*"))
    done = command(*args.split())
    assert (done.returncode, "would be read as part of" in done.stderr) == (2, True)
    assert set(Path().rglob("*")) == before


def test_an_output_beside_its_input():
    os.mkdir("data")
    np.save("data/in.npy", np.eye(2))
    for source, output in [("data", "data/_out.npy"), ("data/i*.npy", "data/out.npy")]:
        kf.write(output, source)
        assert kf.read(source).tolist() == np.load(output).tolist() == [[1, 0], [0, 1]]


def test_an_output_follows_links():
    os.makedirs("big/deep")
    os.symlink("big/deep/next.npy", "out.npy")
    os.symlink("../states.npy", "big/deep/next.npy")
    for value in (1, 2):
        kf.write("out.npy", np.array([value]))
        assert np.load("big/states.npy").tolist() == [value]
        assert os.path.islink("out.npy")
    for target in ("bad.npy", "absent/a.npy"):
        os.symlink(target, "bad.npy")
        with pytest.raises(OSError, match=r"bad\.npy"):
            kf.write("bad.npy", np.ones(2))
        assert os.readlink("bad.npy") == target
        os.remove("bad.npy")


def test_a_replaced_file_keeps_its_owner_group_and_mode():
    is_root = os.getuid() == 0
    owner = 1234 if is_root else os.getuid()
    group = 1234 if is_root else max([os.getgid(), *os.getgroups()])
    Path("out.npy").write_text("old")
    os.chown("out.npy", owner, group)
    os.chmod("out.npy", 0o640)
    kf.write("out.npy", np.ones(2))
    new = os.stat("out.npy")
    assert (new.st_uid, new.st_gid, new.st_mode & 0o777) == (owner, group, 0o640)


@pytest.mark.parametrize(("mode", "cause"), [(0o444, "denied"), (0o640, "its group")])
def test_a_file_that_may_not_be_replaced(python, mode, cause):
    if cause == "its group" and os.getuid() != 0:
        pytest.skip("needs a group that the user is not in")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        os.chmod(folder, 0o777)
        path = Path(folder, "out.npy")
        path.write_text("old")
        path.chmod(mode)
        printed = python(f"""
            import os
            kf.write("first.npy", np.ones(2))  # imports all that it needs
            if os.getuid() == 0:  # root may write anything
                os.chown("{path}", 65534, 1234)
                os.setuid(65534)
            try:
                kf.write("{path}", np.ones(2))
            except PermissionError as error:
                print(error)
        """)
        assert cause in printed
        assert (os.listdir(folder), path.read_text()) == (["out.npy"], "old")


def test_python_refuses_its_input_and_a_pipe_as_the_output():
    np.save("a.npy", np.eye(2))
    with pytest.raises(ValueError, match="also an input"):
        kf.write("a.npy", "./a.npy")
    os.mkfifo("pipe.npy")
    with pytest.raises(ValueError, match="not a plain file"):
        kf.write("pipe.npy", "a.npy")


@pytest.mark.parametrize("words", ["encode --qubits=30", "kernel"])
def test_an_output_larger_than_the_disk_is_refused_at_once(command, words):
    np.save("in.npy", np.ones((10**7, 2), np.uint8))
    done = command(*words.split(), "in.npy", "-o", "out.npy")
    assert (done.returncode, os.listdir()) == (1, ["in.npy"])
    assert "and the disk has" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_summary_that_cannot_be_printed_fails_nothing():
    np.save("in.npy", [3, 4])
    with open("/dev/full", "w") as full:
        words = [sys.executable, "-m", "ketflow", "encode", "in.npy", "-o", "out.npy"]
        subprocess.run(words, stdout=full, check=True)
    assert np.load("out.npy").tolist() == [[0.6, 0.8]]
