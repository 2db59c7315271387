import json
import os
import pty
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

import ketflow as kf

DIGITS = Path(__file__).parents[2] / "examples/data/digits.csv"


def test_the_digits(command, tmp_path):
    done = command("encode", DIGITS, "--label", "digit", "-o", "digits.npz")
    assert (done.returncode, done.stderr) == (0, "")
    assert "1797 states of 6 qubits" in done.stdout
    pixels, digits = load_digits(return_X_y=True)
    saved = np.load(tmp_path / "digits.npz")
    assert sorted(saved) == ["encoding", "labels", "norms", "rows", "states"]
    np.testing.assert_allclose(saved["states"] * saved["norms"][:, None], pixels, atol=1e-13)
    assert np.array_equal(saved["labels"], digits)
    assert np.array_equal(saved["rows"], np.arange(1797))
    assert zipfile.ZipFile(tmp_path / "digits.npz").comment == b"ketflow states, version 2"


@pytest.mark.parametrize("labels", [["--label=y,z"], ["--label", "-2", "--label", "-1"]], ids=str)
def test_several_labels_and_excluded_columns(command, tmp_path, labels):
    (tmp_path / "in.csv").write_text('id,a,b,"n,m",y,z\n7,3,4,5,0,1\n')
    assert "`exclude`" in command("encode", "in.csv", "-o", "out.npz", *labels).stderr
    command("encode", "in.csv", "-o", "out.npz", "--exclude=id,3", *labels, check=True)
    saved = np.load(tmp_path / "out.npz")
    assert (saved["norms"].tolist(), saved["labels"].tolist()) == ([5], [[0, 1]])
    command("encode", "in.csv", "-o", "out.npz", "--exclude=id", "--label=n,m", check=True)
    assert np.load(tmp_path / "out.npz")["labels"].tolist() == [5]


def test_pip_provides_the_command():
    done = subprocess.run([Path(sys.executable).with_name("ketflow"), "-V"], capture_output=True)
    assert done.stdout.decode().split() == ["ketflow", kf.__version__]


@pytest.mark.parametrize("output", ["out.npy", "OUT.NPZ"])
def test_flags_mirror_keywords_over_many_batches(command, tmp_path, output):
    rows = np.random.default_rng(0).normal(size=(40_000, 2, 3))
    rows[[3, 39_000]] = np.nan
    np.save(tmp_path / "in.npy", rows)
    keywords = {"encoding": "qiskit-zz:reps=3", "dtype": "complex64", "order": "big", "qubits": 6}
    keywords |= {"layout": "NAB->NBA", "invalid": "skip", "device": "cpu"}
    done = command("encode", "in.npy", "-o", output, *(f"--{k}={v}" for k, v in keywords.items()))
    assert "skipped 2 of 40000 rows" in done.stderr
    saved, want = np.load(tmp_path / output), kf.encode(rows, **keywords)
    if output == "OUT.NPZ":
        assert sorted(saved) == ["encoding", "order", "rows", "states"]
        assert np.array_equal(saved["rows"], want.rows)
        saved = saved["states"]
    assert saved.dtype == np.complex64
    assert np.array_equal(saved, want)


def test_text_labels_from_a_pipe(command, tmp_path):
    text = "1,0,cat\n0,0,dog\n0,2,großer Bär\n"
    flags = ["--format=csv", "--label", "-1", "--invalid=skip"]
    assert command("encode", "/dev/stdin", "-o", "out.npz", *flags, input=text).returncode == 0
    assert np.load(tmp_path / "out.npz")["labels"].tolist() == ["cat", "großer Bär"]


@pytest.mark.parametrize("output", ["out.npy", "out.npz"])
def test_a_failed_run_leaves_the_old_output(command, tmp_path, output):
    (tmp_path / "in.csv").write_text("1,2\n" * 400_000 + "0,0\n")
    (tmp_path / output).write_text("old")
    done = command("encode", "in.csv", "-o", output)
    assert done.returncode == 1
    assert "in.csv, line 400001: row 400000 is all zero" in done.stderr
    assert (tmp_path / output).read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["in.csv", output]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_behind(tmp_path, stop):
    np.save(tmp_path / "in.npy", np.ones((4096, 15)))
    args = ["-m", "ketflow", "encode", "in.npy", "-o", "out.npy", "-e", "qiskit-zz:reps=1000"]
    with subprocess.Popen([sys.executable, *args], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.stderr.read() == b"ketflow: interrupted\n"
    assert process.returncode == 130
    assert os.listdir(tmp_path) == ["in.npy"]


def test_replacing_keeps_links_and_permissions(command, tmp_path):
    np.save(tmp_path / "in.npy", np.eye(2))
    (tmp_path / "real.npy").touch(0o600)
    (tmp_path / "link.npy").symlink_to("real.npy")
    command("encode", "in.npy", "-o", "link.npy", check=True)
    assert np.array_equal(np.load(tmp_path / "real.npy"), np.eye(2))
    assert (tmp_path / "real.npy").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["absent.npy", "-o", "out.npy"], 1, "absent.npy: No such file"),
        (["in.npy", "-o", "nowhere/out.npy"], 1, "nowhere/out.npy: No such file"),
        (["in.npy", "-o", "out.npy", "-e", "iqp"], 1, "n(n+1)/2"),
        (["in.npy", "-o", "./in.npy"], 2, "also an input"),
        (["in.npy", "-o", "out.txt"], 2, ".npy or .npz"),
        (["in.npy", "-o", "out.npy", "-e", "nonsense"], 2, "there is no encoding"),
        (["in.npy"], 2, "--output"),
    ],
)
def test_exit_codes(command, tmp_path, args, code, message):
    np.save(tmp_path / "in.npy", np.eye(2))
    done = command("encode", *args)
    assert done.returncode == code
    assert message in done.stderr
    assert os.listdir(tmp_path) == ["in.npy"]


def test_progress_is_shown_on_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    args = [sys.executable, "-m", "ketflow", "encode", DIGITS, "-o", tmp_path / "out.npy"]
    subprocess.run(args, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    os.close(terminal)
    assert b"1,797 rows" in os.read(screen, 1 << 16)


def test_info(command):
    facts = json.loads(command("info", DIGITS, "--label=digit", "--json").stdout)
    assert len(facts.pop("columns")) == 65
    assert facts == {
        "files": [str(DIGITS)],
        "format": "csv",
        "shape": [1797, 64],
        "dtype": "int64",
        "labels": "int64",
        "encoding": "amplitude",
        "qubits": 6,
        "memory": kf.estimate_memory(1797, 6),
    }


def test_info_lists_columns_as_plain_text_before_any_is_chosen(command, tmp_path):
    (tmp_path / "in.csv").write_text("a,\x1b[2J\x9bkind\n1,cat\n")
    shown, as_json = command("info", "in.csv").stdout, command("info", "in.csv", "--json").stdout
    assert "kind: text" in shown
    assert "`label`" in shown
    assert not {"\x1b", "\x9b"} & set(shown + as_json)
    assert json.loads(as_json)["columns"][1]["name"] == "\x1b[2J\x9bkind"


def test_info_reads_a_pipe_once(command):
    done = command("info", "/dev/stdin", "--format=csv", "--json", input="a,b\n1,2\n")
    assert json.loads(done.stdout)["shape"] == [1, 2]


def test_info_lists_keys_and_files(command, tmp_path):
    for part in (1, 2):
        np.savez(tmp_path / f"{part}.npz", x=np.ones((3, 5), "f4"), y=list("abc"))
    facts = json.loads(command("info", "1.npz", "2.npz", "--label=y", "--json").stdout)
    assert facts["files"] == ["1.npz", "2.npz"]
    assert [key["holds"] for key in facts["keys"]] == ["float32 [3, 5]", "text [3]"]
    assert (facts["shape"], facts["labels"], facts["qubits"]) == ([6, 5], "text", 3)
    assert "set `key`" in command("info", "1.npz").stdout
