//! Random circuits over every gate, with their slow states.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, PI};

use fastrand::Rng;
use ketflow_encode::circuit::{Circuit, Expression, Gate, PauliString};
use ketflow_encode::{Encoding, Rotation};
use ketflow_tensor::Complex64;

use crate::twin::{self, State};

pub const WEIGHTS: usize = 5;
type Matrix = [[Complex64; 2]; 2];

#[derive(Clone, Copy)]
enum Angle {
    Constant(f64),
    Feature(usize),
    Weight(usize),
    Product(usize, usize),
}

impl Angle {
    fn expression(self) -> Expression {
        match self {
            Self::Constant(value) => value.into(),
            Self::Feature(at) => Expression::feature(at),
            Self::Weight(at) => Expression::weight(at),
            Self::Product(feature, weight) => {
                Expression::feature(feature) * Expression::weight(weight) - 0.5
            }
        }
    }

    fn value(self, x: &[f64], w: &[f64]) -> f64 {
        match self {
            Self::Constant(value) => value,
            Self::Feature(at) => x[at],
            Self::Weight(at) => w[at],
            Self::Product(feature, weight) => x[feature] * w[weight] - 0.5,
        }
    }
}

enum Step {
    Gate(Gate, Vec<Angle>, Vec<usize>),
    PauliRotation(Angle, PauliString),
    /// The product of a matrix on each target, given to the circuit as one.
    Unitary {
        factors: Vec<Matrix>,
        targets: Vec<usize>,
        controls: Vec<usize>,
    },
}

pub struct RandomCircuit {
    pub qubits: usize,
    pub width: usize,
    start: Option<Encoding>,
    steps: Vec<Step>,
}

fn some_qubits(random: &mut Rng, qubits: usize, count: usize) -> Vec<usize> {
    let mut all = Vec::from_iter(0..qubits);
    random.shuffle(&mut all);
    all.truncate(count);
    all
}

pub fn random_paulis(random: &mut Rng, qubits: usize) -> PauliString {
    let count = random.usize(1..=qubits.min(4));
    let on = some_qubits(random, qubits, count);
    PauliString(on.into_iter().map(|qubit| (qubit, Rotation::ALL[random.usize(..3)])).collect())
}

impl RandomCircuit {
    pub fn new(
        random: &mut Rng,
        qubits: usize,
        start: Option<Encoding>,
        gates: &[Gate],
        count: usize,
    ) -> Self {
        let width = if start.is_some() { (1 << qubits) - qubits / 2 } else { 3 };
        let angle = |random: &mut Rng| match random.usize(..4) {
            0 => Angle::Constant(6.0 * random.f64() - 3.0),
            1 => Angle::Feature(random.usize(..width)),
            2 => Angle::Weight(random.usize(..WEIGHTS)),
            _ => Angle::Product(random.usize(..width), random.usize(..WEIGHTS)),
        };
        let mut steps = Vec::new();
        while steps.len() < count {
            let gate = gates[random.usize(..gates.len())];
            let size = gate.qubits().unwrap_or(random.usize(1..6));
            let on = some_qubits(random, qubits, size);
            match random.usize(..16) {
                0 if gates == Gate::ALL => {
                    steps.push(Step::PauliRotation(angle(random), random_paulis(random, qubits)))
                }
                1 if gates == Gate::ALL && size > 0 => {
                    let (targets, controls) = on.split_at(random.usize(1..=on.len()));
                    let factors = targets
                        .iter()
                        .map(|_| u(random.f64(), random.f64(), random.f64()))
                        .collect();
                    steps.push(Step::Unitary {
                        factors,
                        targets: targets.into(),
                        controls: controls.into(),
                    });
                }
                _ if size <= qubits => steps.push(Step::Gate(
                    gate,
                    (0..gate.angles()).map(|_| angle(random)).collect(),
                    on,
                )),
                _ => {}
            }
        }
        Self { qubits, width, start, steps }
    }

    pub fn encoding(&self) -> Encoding {
        let mut circuit = Circuit::new(self.qubits, &[self.width], &[WEIGHTS]).unwrap();
        if let Some(start) = &self.start {
            circuit.start_with(start).unwrap();
        }
        for step in &self.steps {
            let added = match step {
                Step::Gate(gate, angles, qubits) => circuit.add(
                    *gate,
                    &Vec::from_iter(angles.iter().map(|angle| angle.expression())),
                    qubits,
                ),
                Step::PauliRotation(angle, paulis) => {
                    circuit.add_pauli_rotation(angle.expression(), paulis.clone())
                }
                Step::Unitary { factors, targets, controls } => {
                    let size = 1 << factors.len();
                    let entry = |at: usize| {
                        factors
                            .iter()
                            .enumerate()
                            .map(|(bit, factor)| factor[(at / size) >> bit & 1][at >> bit & 1])
                            .product()
                    };
                    circuit.add_unitary(
                        &Vec::from_iter((0..size * size).map(entry)),
                        targets,
                        controls,
                    )
                }
            };
            added.unwrap();
        }
        circuit.into()
    }

    pub fn state(&self, x: &[f64], w: &[f64]) -> State {
        let mut state = match &self.start {
            Some(start) => twin::state(start, self.qubits, x),
            None => twin::basis(self.qubits, 0),
        };
        for step in &self.steps {
            match step {
                Step::Gate(gate, angles, qubits) => apply(
                    &mut state,
                    *gate,
                    &Vec::from_iter(angles.iter().map(|angle| angle.value(x, w))),
                    qubits,
                ),
                Step::PauliRotation(angle, paulis) => rotate(&mut state, angle.value(x, w), paulis),
                Step::Unitary { factors, targets, controls } => {
                    for (&factor, &target) in factors.iter().zip(targets) {
                        twin::controlled(&mut state, controls, target, factor);
                    }
                }
            }
        }
        state
    }
}

fn u(theta: f64, phi: f64, lambda: f64) -> Matrix {
    let (sin, cos) = (theta / 2.0).sin_cos();
    [
        [cos.into(), -Complex64::cis(lambda) * sin],
        [Complex64::cis(phi) * sin, Complex64::cis(phi + lambda) * cos],
    ]
}

fn times(matrix: Matrix, factor: Complex64) -> Matrix {
    matrix.map(|row| row.map(|entry| entry * factor))
}

fn pauli(axis: Rotation) -> Matrix {
    times(twin::rotation(axis, PI), Complex64::I)
}

pub fn times_paulis(state: &State, paulis: &PauliString) -> State {
    let mut image = state.clone();
    for &(qubit, axis) in &paulis.0 {
        twin::gate(&mut image, qubit, pauli(axis));
    }
    image
}

fn rotate(state: &mut State, angle: f64, paulis: &PauliString) {
    let (sin, cos) = (angle / 2.0).sin_cos();
    let image = times_paulis(state, paulis);
    for (amplitude, image) in state.iter_mut().zip(image) {
        *amplitude = *amplitude * cos - Complex64::I * sin * image;
    }
}

fn apply(state: &mut State, gate: Gate, t: &[f64], qubits: &[usize]) {
    use Gate::*;
    let on_pair = |first, second| PauliString(vec![(qubits[0], first), (qubits[1], second)]);
    let phase = |angle| u(0.0, 0.0, angle);
    let root_of_x = |sign: f64| {
        times(twin::rotation(Rotation::X, sign * FRAC_PI_2), Complex64::cis(sign * FRAC_PI_4))
    };
    let matrix = match gate {
        GlobalPhase => {
            return state.iter_mut().for_each(|amplitude| *amplitude *= Complex64::cis(t[0]));
        }
        Rxx => return rotate(state, t[0], &on_pair(Rotation::X, Rotation::X)),
        Ryy => return rotate(state, t[0], &on_pair(Rotation::Y, Rotation::Y)),
        Rzz => return rotate(state, t[0], &on_pair(Rotation::Z, Rotation::Z)),
        Rzx => return rotate(state, t[0], &on_pair(Rotation::Z, Rotation::X)),
        Swap | Cswap => {
            let (controls, &[a, b]) = qubits.split_last_chunk().unwrap();
            for pair in [[a, b], [b, a], [a, b]] {
                apply(state, Mcx, &[], &[controls, &pair].concat());
            }
            return;
        }
        H | Ch => {
            [[1.0, 1.0], [1.0, -1.0]].map(|row| row.map(|entry| (entry * FRAC_1_SQRT_2).into()))
        }
        X | Cx | Ccx | Mcx => pauli(Rotation::X),
        Y | Cy => pauli(Rotation::Y),
        Z | Cz => pauli(Rotation::Z),
        S => phase(FRAC_PI_2),
        Sdg => phase(-FRAC_PI_2),
        T => phase(FRAC_PI_4),
        Tdg => phase(-FRAC_PI_4),
        Sx => root_of_x(1.0),
        Sxdg => root_of_x(-1.0),
        Rx | Crx => twin::rotation(Rotation::X, t[0]),
        Ry | Cry => twin::rotation(Rotation::Y, t[0]),
        Rz | Crz => twin::rotation(Rotation::Z, t[0]),
        P | Cp => phase(t[0]),
        R => u(t[0], t[1] - FRAC_PI_2, FRAC_PI_2 - t[1]),
        U => u(t[0], t[1], t[2]),
        Cu => times(u(t[0], t[1], t[2]), Complex64::cis(t[3])),
    };
    let (&target, controls) = qubits.split_last().unwrap();
    twin::controlled(state, controls, target, matrix);
}
