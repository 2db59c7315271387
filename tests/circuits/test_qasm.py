import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import ParameterVector, QuantumRegister, Qubit
from qiskit.circuit.library import pauli_feature_map, real_amplitudes, zz_feature_map
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector

import ketflow as kf

TWO = 'OPENQASM 2.0;\ninclude "qelib1.inc";\n'
THREE = 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'
# No gate leaves this state as it is.
STIR = "".join(f"u3({0.4 + k / 3}, {1.0 + k}, 0.3) q[{k}];\n" for k in range(5))
FIVE = {TWO: TWO + "qreg q[5];\n" + STIR, THREE: THREE + "qubit[5] q;\n" + STIR}
# Each with its numbers of angles and qubits.
STANDARD = {
    (0, 1): "x y z h s sdg t tdg sx id",
    (1, 1): "p rx ry rz phase u1",
    (2, 1): "u2",
    (3, 1): "u3 U",
    (0, 2): "cx CX cy cz ch swap",
    (1, 2): "cp cphase crx cry crz",
    (4, 2): "cu",
    (0, 3): "ccx cswap",
}
GATES = [(name, *counts) for counts, names in STANDARD.items() for name in names.split()]
ANGLES = [4.1, -0.7, 2.3, 0.9]


def state(text, row=(), **keywords):
    circuit = kf.Circuit.from_qasm(text)
    return kf.encode(np.array([row], float), circuit, **keywords).numpy()[0]


def check(text, row=()):
    if text.startswith("OPENQASM 2"):
        loaded = QuantumCircuit.from_qasm_str(text)
    else:
        loaded = qasm3.loads(text)
    loaded = loaded.assign_parameters(row).remove_final_measurements(inplace=False)
    np.testing.assert_allclose(state(text, row), Statevector(loaded).data, rtol=0, atol=1e-11)


def call(name, angles, qubits):
    listed = f"({', '.join(map(str, angles))})" if angles else ""
    return f"{name}{listed} {', '.join(f'q[{k}]' for k in [3, 0, 4, 1, 2][:qubits])};\n"


def test_every_gate_of_version_2():
    for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS:
        if gate.name != "delay":
            angles = [2] if gate.name == "u0" else ANGLES[: gate.num_params]
            check(FIVE[TWO] + call(gate.name, angles, gate.num_qubits))
    check(FIVE[TWO] + "U(1, 2, 3) q[0]; CX q[0], q[1];")


@pytest.mark.parametrize(
    ("modifiers", "controls"),
    [("", 0), ("inv @ ", 0), ("pow(-2) @ ", 0), ("ctrl @ ", 1), ("negctrl @ ctrl @ inv @ ", 2)],
)
def test_every_gate_of_version_3(modifiers, controls):
    gates = [call(modifiers + name, ANGLES[:a], q + controls) for name, a, q in GATES]
    text = FIVE[THREE] + "".join(gates)
    check(text)
    # Angles that are not constant take another way.
    for number, angle in enumerate(ANGLES):
        gates = [gate.replace(str(angle), f"a{number}") for gate in gates]
    inputs = "".join(f"input float a{number};" for number in range(4))
    got = state(FIVE[THREE] + inputs + "".join(gates), ANGLES)
    np.testing.assert_allclose(got, state(text), rtol=0, atol=1e-11)


@pytest.mark.parametrize("power", ["pow(0.5) @ ", "inv @ pow(-1.3) @ "])
def test_fractional_powers(power):
    check(FIVE[THREE] + "".join(call(power + name, ANGLES[:a], q) for name, a, q in GATES))
    check(FIVE[THREE] + call(f"ctrl @ {power}h", [], 2) + call(f"{power}z", [], 1))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("module", [qasm2, qasm3])
def test_what_qiskit_writes(module, seed):
    circuit = random_circuit(5, 8, max_operands=4, seed=seed)
    circuit.mcx([0, 1, 2, 3], 4)
    circuit.measure_all()
    check(module.dumps(circuit))


def test_parametrised_circuits():
    nested = QuantumCircuit(3)
    nested.append(pauli_feature_map(3, paulis=["Y", "XZ"], reps=1).to_gate(), [2, 0, 1])
    row = [0.3, -1.2, 2.0]
    check(qasm3.dumps(zz_feature_map(3)), row)
    # Qiskit cannot load this, since it multiplies two of a gate's parameters.
    want = Statevector(nested.assign_parameters(row)).data
    # Its text defines sxdg only up to a phase.
    assert abs(np.vdot(state(qasm3.dumps(nested), row), want)) == pytest.approx(1, abs=1e-12)


def test_an_inverse_undoes_its_gate():
    for name, angles, qubits in GATES:
        gate = call(f"ctrl @ {name}", ANGLES[:angles], qubits + 1)
        np.testing.assert_allclose(
            state(f"{FIVE[THREE]}{gate}inv @ {gate}"), state(FIVE[THREE]), atol=1e-14
        )


def test_functions_of_parameters():
    x = ParameterVector("x", 2)
    circuit = QuantumCircuit(1)
    circuit.ry(x[0].arcsin() * x[1] ** 3 - x[0].exp() / x[1].abs(), 0)
    circuit.rx(-(x[0] ** 2) + x[0].log().cos() + 2 ** x[1] + x[1].arctan().tan(), 0)
    want = Statevector(circuit.assign_parameters([0.3, -1.2])).data
    np.testing.assert_allclose(state(qasm3.dumps(circuit), [0.3, -1.2]), want, atol=1e-12)


def test_weights_by_name():
    ansatz = real_amplitudes(3, reps=3)
    circuit = zz_feature_map(3).compose(ansatz)
    x, w = np.linspace(0, 1, 3), np.linspace(-1, 2, 12)
    want = Statevector(circuit.assign_parameters([*x, *w])).data
    backwards = [f"_θ_{k}_" for k in reversed(range(12))]
    for names, values in [("θ", w), (ansatz.parameters, w), (backwards, w[::-1])]:
        read = kf.Circuit.from_qasm(qasm3.dumps(circuit), weights=names)
        np.testing.assert_allclose(kf.encode(x, read, weights=values)[0], want, atol=1e-12)
    for names, message in [(["w"], '"w" is no input'), (["θ", "θ[1]"], "named twice")]:
        with pytest.raises(ValueError, match=message):
            kf.Circuit.from_qasm(qasm3.dumps(circuit), weights=names)


@pytest.mark.parametrize(
    ("version", "text"),
    [
        (TWO, "qreg r[2]; qreg s1[2]; h r; cx r, s1; crz(1/2) q[0], s1; barrier q, r[0];"),
        (TWO, "rz(-2^2 + 2^3^0.5 - ln(2) * sqrt(3) / -cos(1e-1) + .5 + asin(0.2)) q;"),
        (TWO, "gate g(a, ctrl) b, c { rx(a / ctrl) c; barrier b; cx c, b; } g(1, 2) q[1], q[0];"),
        (TWO, "creg c[5]; measure q[0] -> c[0]; h q[1]; measure q -> c;"),
        (THREE, "rx(3 / 2) q[0]; ry(-3 / 2) q[1]; rz(3.0 / 2 + τ - euler + π / 4) q;"),
        (
            THREE,
            "gphase(0.3); inv @ gphase(1); ctrl @ gphase(2) q[0]; "
            "negctrl(2) @ gphase(1) q[1], q[2];",
        ),
        (THREE, "cx q[0:1], q[{4, 2}]; h q[-1]; ry(1) q[0:2:4]; cx q[4:-1:3], q[:1];"),
        (THREE, "let a = q[3:4] ++ q[{0}]; cx a[2], a[0]; qubit b; cx a, b;"),
        (THREE, "bit[5] c; bit d; d = measure q[0]; c[1] = measure q[1]; c = measure q;"),
        (
            THREE,
            "gate f(a) b, c { gphase(a); negctrl @ ry(a / 2) b, c; s c; } "
            "gate g(a) b, c { inv @ f(2 * a) c, b; h b; } "
            "ctrl @ g(0.4) q[0], q[2], q[1]; pow(2) @ inv @ g(1) q[3], q[4]; pow(0) @ x q[0];",
        ),
    ],
)
def test_the_language(version, text):
    check(FIVE[version] + text)


def test_physical_qubits_and_aliases():
    check(THREE + "h $3; cx $3, $1; ry(0.3) $1;")
    qubits = [Qubit() for _ in range(3)]
    circuit = QuantumCircuit(
        qubits, QuantumRegister(bits=qubits[:2]), QuantumRegister(bits=qubits[1:])
    )
    circuit.h(2)
    circuit.cry(0.4, 2, 0)
    got = state(qasm3.dumps(circuit, allow_aliasing=True))
    np.testing.assert_allclose(got, Statevector(circuit).data, atol=1e-14)


def test_constants_comments_and_line_endings():
    plain = THREE + "qubit[3] q; ry(0.75) q[2];"
    text = (
        '\ufeff// é\r\ninclude "stdgates.inc";\r\nconst int n = 1 + 2; /* x q;\r\n*/'
        "qubit[n] q;\r\nconst float[64] a = 1_5e-1; ry(a / 2) q[n - 1]; // x q;"
    )
    assert kf.Circuit.from_qasm(text) == kf.Circuit.from_qasm(plain)


def test_a_definition_of_a_legacy_name_is_used():
    text = FIVE[TWO] + "gate sx a { h a; } sx q[0];"
    np.testing.assert_allclose(state(text), Statevector(qasm2.loads(text)).data, atol=1e-14)


def doubling(levels, body="x a;"):
    more = "".join(f"gate g{k + 1} a {{ g{k} a; g{k} a; }} " for k in range(levels))
    return f"gate g0 a {{ {body} }} {more} g{levels} q[0];"


REFUSED = [
    (TWO, "reset q[0];", "reset is not supported"),
    (TWO, "creg c[5]; measure q -> c; h q[1];", "measurement before the end"),
    (TWO, "creg c[1]; if (c == 1) x q[0];", "if is not supported"),
    (TWO, "opaque magic a;", 'opaque gate "magic"'),
    (TWO, 'include "mine.inc";', 'include "mine.inc" is not supported'),
    (TWO, "gate h a { x a; }", "already defined"),
    (TWO, "gate g a { g a; }", '"g" is not defined'),
    (TWO, "gate g a { x q; }", "no qubit of this gate"),
    (TWO, "h q[5];", "index 5 is outside"),
    (TWO, "h q[-1];", "index -1 is outside"),
    (TWO, "cx q[0], q;", "twice"),
    (TWO, "qreg r[2]; cx q, r;", "differ in size"),
    (TWO, "rx q[0];", "angles for .* is 1, not 0"),
    (TWO, "cx q[0];", "qubits for .* is 2, not 1"),
    (TWO, "rx(1/0) q[0];", "is inf"),
    (TWO, "gate g(a) b { rx(1/a) b; } g(0) q[0];", "angle inf"),
    (TWO, "h q[0]\nh q[1];", 'expected ";"'),
    (THREE, "for int k in [0:2] { h q[k]; }", "for is not supported"),
    (THREE, "while (true) {}", "while is not supported"),
    (THREE, "delay[10ns] q;", "delay is not supported"),
    (THREE, "input float x;", "already defined, as a gate"),
    (THREE, "input int n;", "float or angle"),
    (THREE, "rx(2 ^ 3) q;", "expected"),
    (THREE, "rx(2im) q;", "decimal number"),
    (THREE, "h $0;", "cannot be mixed"),
    (THREE, "gate g a { x a; } pow(0.5) @ g q[0];", "fractional power"),
    (THREE, "input float a; pow(0.5) @ U(a, 0, 0) q[0];", "fractional power"),
    (THREE, "/* h q;", "not closed"),
    (THREE, "qubit[99999999999] r;", "a size is from"),
    (THREE, "pow(1e300) @ x q[0];", "limit of 10000000 gates"),
    (THREE, doubling(200), "limit of 10000000 gates"),
    (THREE, doubling(200, body=""), "limit of 10000000 gates"),
    (THREE, "input float w;" + doubling(20, f"rx({'w+' * 99}w) a;"), "in arguments"),
    (THREE, doubling(300), "256 nested definitions"),
    (THREE, f"rx({'(' * 100_000}) q;", "256 levels"),
    (THREE, f"rx({'-' * 100_000}1) q;", "256 levels"),
    (THREE, f"rx({'sin(' * 100_000}) q;", "256 levels"),
]


@pytest.mark.parametrize(("version", "text", "message"), REFUSED, ids=range(len(REFUSED)))
def test_refusals_give_the_line(version, text, message):
    with pytest.raises(kf.FormatError, match=f"^line 9: .*{message}"):
        kf.Circuit.from_qasm(FIVE[version].replace("\n", "\r\n") + text)


def test_damaged_text_is_read_or_refused():
    text = (
        FIVE[THREE]
        + "input float a; gate g(b) c { pow(2) @ rx(-b ** 2) c; } ctrl @ g(a) q[0], q[1:2];"
    )
    random = np.random.default_rng(0)
    outcomes = set()
    for _ in range(2000):
        letters = list(text)
        letters[random.integers(len(text))] = random.choice([*'(){}[],;:@$"/*-09qé\0', ""])
        try:
            outcomes.add(type(kf.Circuit.from_qasm("".join(letters))))
        except kf.FormatError as error:
            outcomes.add(str(error)[:5])
    assert outcomes == {kf.Circuit, "line "}


def test_many_gates_and_deep_definitions():
    assert "100005 gates" in repr(kf.Circuit.from_qasm(FIVE[TWO] + "cx q[0],q[1];\n" * 100_000))
    chain = "".join(f"gate g{k + 1}(a) b {{ g{k}(a + 1) b; }}" for k in range(255))
    text = f"gate g0(a) b {{ ry(a) b; }} {chain} g255({'(' * 256}1{')' * 256}) q[0];"
    assert kf.Circuit.from_qasm(FIVE[TWO] + text) == kf.Circuit.from_qasm(
        FIVE[TWO] + "ry(256) q[0];"
    )
