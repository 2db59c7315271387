//! Slow states, straight from the formulas in the manual. Qubit 0 is the lowest bit.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use ketflow_encode::{Encoding, Pairs, Rotation};
use ketflow_tensor::Complex64;

pub type State = Vec<Complex64>;

pub fn basis(qubits: usize, index: usize) -> State {
    (0..1 << qubits).map(|at| Complex64::from(f64::from(at == index))).collect()
}

/// `matrix` is by rows.
pub fn gate(state: &mut State, qubit: usize, matrix: [[Complex64; 2]; 2]) {
    controlled(state, &[], qubit, matrix);
}

pub fn controlled(
    state: &mut State,
    controls: &[usize],
    qubit: usize,
    matrix: [[Complex64; 2]; 2],
) {
    let enabled: usize = controls.iter().map(|control| 1 << control).sum();
    for zero in (0..state.len()).filter(|index| index & (enabled | 1 << qubit) == enabled) {
        let one = zero | 1 << qubit;
        [state[zero], state[one]] = matrix.map(|row| row[0] * state[zero] + row[1] * state[one]);
    }
}

pub fn rotation(axis: Rotation, angle: f64) -> [[Complex64; 2]; 2] {
    let (sin, cos) = (angle / 2.0).sin_cos();
    let z = Complex64::new;
    match axis {
        Rotation::X => [[z(cos, 0.0), z(0.0, -sin)], [z(0.0, -sin), z(cos, 0.0)]],
        Rotation::Y => [[z(cos, 0.0), z(-sin, 0.0)], [z(sin, 0.0), z(cos, 0.0)]],
        Rotation::Z => [[z(cos, -sin), z(0.0, 0.0)], [z(0.0, 0.0), z(cos, sin)]],
    }
}

fn hadamards(state: &mut State) {
    let matrix =
        [[1.0, 1.0], [1.0, -1.0]].map(|row| row.map(|entry| (entry * FRAC_1_SQRT_2).into()));
    for qubit in 0..state.len().ilog2() as usize {
        gate(state, qubit, matrix);
    }
}

/// (D H)^count |0>, where `phase` gives D's angle from the bits.
fn layers(qubits: usize, count: u32, phase: impl Fn(&[f64]) -> f64) -> State {
    let bits = |index: usize| Vec::from_iter((0..qubits).map(|k| (index >> k & 1) as f64));
    let diagonal =
        Vec::from_iter((0..1 << qubits).map(|index| Complex64::cis(phase(&bits(index)))));
    let mut state = basis(qubits, 0);
    for _ in 0..count {
        hadamards(&mut state);
        state.iter_mut().zip(&diagonal).for_each(|(amplitude, turn)| *amplitude *= turn);
    }
    state
}

fn over_pairs(pairs: &Pairs, qubits: usize, term: impl Fn(usize, usize) -> f64) -> f64 {
    let all = (0..qubits).flat_map(|j| (j + 1..qubits).map(move |k| (j, k)));
    match pairs {
        Pairs::All => all.map(|(j, k)| term(j, k)).sum(),
        Pairs::Chain => (1..qubits).map(|k| term(k - 1, k)).sum(),
        Pairs::Ring => {
            all.filter(|(j, k)| k - j == 1 || k - j == qubits - 1).map(|(j, k)| term(j, k)).sum()
        }
        Pairs::List(pairs) => pairs.iter().map(|&(j, k)| term(j, k)).sum(),
    }
}

pub fn state(encoding: &Encoding, qubits: usize, x: &[f64]) -> State {
    let linear = |b: &[f64]| x.iter().zip(b).map(|(x, b)| x * b).sum::<f64>();
    let turned = |axis, scale: f64| {
        let mut state = basis(qubits, 0);
        x.iter().enumerate().for_each(|(k, x)| gate(&mut state, k, rotation(axis, scale * x)));
        state
    };
    match encoding {
        Encoding::Amplitude { pad_with } => {
            let padded = Vec::from_iter(
                (0..1 << qubits).map(|at| x.get(at).map_or(*pad_with, Complex64::from)),
            );
            let norm = padded.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
            padded.iter().map(|value| value / norm).collect()
        }
        Encoding::Basis => basis(qubits, x[0] as usize),
        Encoding::PennylaneBasis => {
            basis(qubits, x.iter().rev().fold(0, |index, &bit| 2 * index + bit as usize))
        }
        Encoding::Angle => turned(Rotation::Y, 2.0),
        Encoding::PennylaneAngle { rotation } => turned(*rotation, 1.0),
        Encoding::Phase => layers(qubits, 1, linear),
        Encoding::Iqp | Encoding::IqpZ => {
            let pairs = || (0..qubits).flat_map(|j| (j + 1..qubits).map(move |k| (j, k)));
            let coupled = |b: &[f64]| {
                pairs().zip(&x[qubits..]).map(|((j, k), w)| w * b[j] * b[k]).sum::<f64>()
            };
            let mut state = layers(qubits, 1, |b| linear(b) + coupled(b));
            hadamards(&mut state);
            state
        }
        Encoding::PennylaneIqp { n_repeats, pattern } => layers(qubits, *n_repeats, |b| {
            let z = Vec::from_iter(b.iter().map(|b| 1.0 - 2.0 * b));
            -(linear(&z) + over_pairs(pattern, qubits, |j, k| x[j] * x[k] * z[j] * z[k])) / 2.0
        }),
        Encoding::QiskitZ { reps, alpha } => layers(qubits, *reps, |b| alpha * linear(b)),
        Encoding::QiskitZz { reps, entanglement, alpha } => layers(qubits, *reps, |b| {
            let term = |j: usize, k: usize| (PI - x[j]) * (PI - x[k]) * (b[j] - b[k]).abs();
            alpha * (linear(b) + over_pairs(entanglement, qubits, term))
        }),
        other => panic!("{other} has no twin"),
    }
}
