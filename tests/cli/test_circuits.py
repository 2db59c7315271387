import numpy as np
import pytest

import ketflow as kf

PROGRAM = """OPENQASM 3.0;
include "stdgates.inc";
input float[64] _w_0_;
input float[64] _w_1_;
input float[64] _x_0_;
input float[64] _x_1_;
qubit[2] q;
ry(_w_0_ * _x_0_) q[0];
rx(_w_1_ + 2 * _x_1_) q[1];
cx q[0], q[1];
"""
ROWS = np.random.default_rng(0).uniform(-2, 2, (4, 2))
WEIGHTS = np.array([0.7, -1.1])
MODEL = ["x.npy", "-e", "Map.qasm", "--weights", "w.npy"]


@pytest.fixture
def states(tmp_path):
    """Those of the files that it writes."""
    (tmp_path / "Map.qasm").write_text(PROGRAM)
    np.save(tmp_path / "x.npy", ROWS)
    np.save(tmp_path / "w.npy", WEIGHTS)
    return kf.encode(ROWS, kf.Circuit.from_qasm(PROGRAM, weights="w"), weights=WEIGHTS).numpy()


def test_a_circuit_in_every_command(command, tmp_path, states):
    assert command("encode", *MODEL, "-o", "states.npz").stderr == ""
    saved = kf.load(tmp_path / "states.npz")
    assert np.array_equal(saved.numpy(), states)
    assert saved.encoding == "a circuit of 2 qubits, 2 features, 2 weights and 3 gates"
    with pytest.raises(ValueError, match="there is no encoding"):
        kf.encode(ROWS, saved.encoding)
    assert command("kernel", *MODEL, "-o", "gram.npy").stderr == ""
    np.testing.assert_allclose(np.load(tmp_path / "gram.npy"), abs(states.conj() @ states.T) ** 2)
    for name in ("show", "info"):
        assert saved.encoding in command(name, *MODEL).stdout


def test_weights_by_name(command, tmp_path, states):
    np.save(tmp_path / "w.npy", WEIGHTS[::-1])
    assert command("encode", *MODEL, "--weight-names", "w[1],_w_0_", "-o", "out.npy").stderr == ""
    assert np.array_equal(np.load(tmp_path / "out.npy"), states)


def test_expect(command, tmp_path, states):
    assert "4 x 2 expectation values" in command("expect", *MODEL, "-o", "z.npy").stdout
    z = abs(states) ** 2 @ [[1, 1], [-1, 1], [1, -1], [-1, -1]]
    np.testing.assert_allclose(np.load(tmp_path / "z.npy"), z, atol=1e-14)
    observables = ["--observable", "-0.5 Z1 + X0 X1", "--observable", "Z0"]
    assert command("expect", *MODEL, *observables, "-o", "z.npy").stderr == ""
    xx = (states.conj() * states[:, ::-1]).sum(1).real
    np.testing.assert_allclose(
        np.load(tmp_path / "z.npy").T, [xx - z[:, 1] / 2, z[:, 0]], atol=1e-14
    )


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("kernel", {"kind": "projected"}),
        ("kernel", {"kind": "projected", "gamma": 0.3}),
        ("kernel", {"shots": 100, "seed": 7}),
        ("expect", {"shots": 100, "seed": 7}),
    ],
)
def test_flags_mirror_keywords(command, tmp_path, states, name, keywords):
    flags = [f"--{flag}={value}" for flag, value in keywords.items()]
    assert command(name, *MODEL, *flags, "-o", "out.npy").stderr == ""
    circuit = kf.Circuit.from_qasm(PROGRAM, weights="w")
    want = getattr(kf, name)(ROWS, encoding=circuit, weights=WEIGHTS, **keywords)
    assert np.array_equal(np.load(tmp_path / "out.npy"), want)


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["expect", *MODEL, "--shots=0", "-o", "out.npy"], 2, "shots is a count"),
        (["encode", "x.npy", "-e", "none.qasm", "-o", "out.npy"], 1, "none.qasm: No such file"),
        (["encode", "x.npy", "-e", "reset.qasm", "-o", "out.npy"], 1, "reset.qasm: line 11: reset"),
        (["encode", "x.npy", "-e", "Map.qasm", "-o", "out.npy"], 1, "takes 4 features"),
        (["info", "x.npy", "-e", "ab.qasm", "--weights", "w.npy"], 2, "--weight-names"),
        (["encode", "x.npy", "--weights", "w.npy", "-o", "out.npy"], 2, "takes no weights"),
        (["encode", *MODEL, "-o", "w.npy"], 2, "input"),
        (["expect", *MODEL, "-o", "x.npy"], 2, "input"),
        (["expect", *MODEL, "-o", "out.csv"], 2, ".npy file"),
        (["expect", *MODEL, "--observable", "Z2", "-o", "out.npy"], 2, "qubit 2"),
        (["kernel", *MODEL, "--gamma=2", "-o", "out.npy"], 2, "--kind projected"),
        (["kernel", *MODEL, "--kind=projected", "--shots=9", "-o", "out.npy"], 2, "is exact"),
        (["kernel", *MODEL, "--seed=1", "-o", "out.npy"], 2, "--shots"),
        (["expect", "x.npy", "-o", "out.npy"], 2, "needs `order`"),
    ],
)
def test_mistakes_are_named(command, tmp_path, states, args, code, message):
    (tmp_path / "reset.qasm").write_text(PROGRAM + "reset q;")
    (tmp_path / "ab.qasm").write_text(PROGRAM.replace("_x_", "_a_"))
    done = command(*args)
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr
    assert not (tmp_path / "out.npy").exists()
