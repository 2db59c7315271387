"""`ketflow show`, completions and timings."""

import os
import re
import subprocess

import numpy as np
import pytest


def test_bars(command, tmp_path):
    (tmp_path / "in.csv").write_text('a,b,c,y\n1,1,1,cat\n0,3,-4,"\x1b[2Jdog"\n')
    title, head, *bars = command("show", "in.csv", "--label=y", "--row=1").stdout.splitlines()
    assert title.startswith('row 1, label "\\u{1b}[2Jdog": amplitude')
    assert head.split() == ["state", "index", "probability", "phase"]
    assert [bar.split() for bar in bars] == [
        ["|10>", "2", "0.64000000", "1.00π", "█" * 30],
        ["|01>", "1", "0.36000000", "0.00π", "█" * 16 + "▉"],
    ]
    assert command("show", "in.csv", "--label=y", "--top=1").stdout.endswith(
        "and 2 more, with 0.66666667 in all\n"
    )


@pytest.mark.parametrize("flags", [[], ["--layout=FN->NF"], ["--dtype=complex64"]])
def test_a_late_row_of_a_long_file(command, tmp_path, flags):
    rows = np.zeros((300, 20_000))
    rows[277, [19_999, 5]] = 4, 3
    np.save(tmp_path / "in.npy", rows.T if "--layout=FN->NF" in flags else rows)
    lines = command("show", "in.npy", "--row=277", *flags).stdout.splitlines()
    assert [line.split()[1] for line in lines[2:]] == ["19999", "5"]
    for row, code, message in [(276, 1, "row 276 is all zero"), (300, 2, "no row 300")]:
        done = command("show", "in.npy", f"--row={row}", "--invalid=skip", *flags)
        assert (done.returncode, message in done.stderr) == (code, True)


@pytest.mark.parametrize("labels", [np.uint64([1, 2**53 + 1]), np.array([False, True])])
def test_a_sparse_state_and_its_label(command, tmp_path, labels):
    np.savez(tmp_path / "in.npz", x=[1, 2**61], y=labels)
    flags = ["--key=x", "--label=y", "-ebasis", "--qubits=62", "--sparse"]
    title, _, bar = command("show", "in.npz", "--row=1", *flags).stdout.splitlines()
    assert title.startswith(f"row 1, label {str(labels[1]).lower()}:")
    assert bar.split()[1:3] == [str(2**61), "1.00000000"]
    assert "no row 2" in command("show", "in.npz", "--row=2", *flags).stderr


@pytest.mark.parametrize(
    ("words", "want"),
    [("ke", "kernel"), ("kernel --mem", "--memory"), ("show -e qiskit-zz", "qiskit-zz")],
)
def test_bash_completes(command, words, want):
    ask = f"""
        COMP_WORDS=(ketflow {words}); COMP_CWORD={len(words.split())}
        _ketflow ketflow "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}"
    """
    script = command("completions", "bash").stdout + ask
    assert subprocess.check_output(["bash"], input=script, text=True).strip() == want


def test_timings(command, tmp_path):
    np.save(tmp_path / "in.npy", np.ones((9, 4), np.uint8))
    assert command("encode", "in.npy", "-o", "out.npy").stderr == ""
    done = command("encode", "in.npy", "-o", "out.npy", env=os.environ | {"KETFLOW_TIMINGS": "1"})
    stages = re.findall(r", (\w+) [\d.]+\w+ \(\d+x\)", done.stderr)
    assert sorted(stages) == ["copy", "encode", "open", "read", "write"]
