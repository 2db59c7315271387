//! Every gate in terms of a few, on the bits of the index.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, PI};
use std::sync::Arc;

use ketflow_tensor::Complex64;

use crate::Rotation;
use crate::angles::{Function, Node, NodeId, Operator};
use crate::circuit::{Circuit, Gate, Operation};
use crate::factor::Matrix;

/// `scale` times one of the circuit's nodes, or without one `scale` itself.
#[derive(Clone, Copy)]
pub struct Angle {
    pub of: Option<NodeId>,
    pub scale: f64,
}

impl Angle {
    pub fn constant(value: f64) -> Self {
        Self { of: None, scale: value }
    }

    /// Constant factors are taken out, so that 2x is reduced as exactly as x is.
    fn of(nodes: &[Node], mut node: NodeId) -> Self {
        let constant =
            |id: NodeId| if let Node::Constant(value) = nodes[id] { Some(value) } else { None };
        let mut scale = 1.0;
        loop {
            let (factor, rest) = match nodes[node] {
                Node::Constant(value) => return Self::constant(scale * value),
                Node::Unary(Function::Negative, of) => (-1.0, of),
                Node::Binary(Operator::Multiply, a, b) if let Some(factor) = constant(a) => {
                    (factor, b)
                }
                Node::Binary(Operator::Multiply, a, b) if let Some(factor) = constant(b) => {
                    (factor, a)
                }
                Node::Binary(Operator::Divide, a, b) if let Some(divisor) = constant(b) => {
                    (divisor.recip(), a)
                }
                _ => return Self { of: Some(node), scale },
            };
            scale *= factor;
            node = rest;
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, ..self }
    }
}

/// exp(i times angle p), where p is the parity of some bits or, without any, 1.
///
/// `times` is a multiple of 1/2, so the angle counts only modulo 4π.
#[derive(Clone)]
pub struct Phase {
    pub bits: Vec<usize>,
    pub times: f64,
    pub angle: Angle,
}

#[derive(Clone)]
pub enum Primitive {
    Fixed(usize, Matrix),
    /// exp(-i angle P / 2) for X or Y, by an angle that is not constant.
    Rotation(usize, Rotation, Angle),
    Phase(Phase),
    Cx {
        control: usize,
        target: usize,
    },
    Unitary {
        matrix: Arc<[Complex64]>,
        targets: Vec<usize>,
        controls: Vec<usize>,
    },
}

impl Primitive {
    pub fn bits(&self) -> Vec<usize> {
        match self {
            Self::Fixed(bit, _) | Self::Rotation(bit, ..) => vec![*bit],
            Self::Phase(phase) => phase.bits.clone(),
            Self::Cx { control, target } => vec![*control, *target],
            Self::Unitary { targets, controls, .. } => [&targets[..], controls].concat(),
        }
    }

    pub fn entangles(&self) -> bool {
        match self {
            Self::Phase(phase) => phase.bits.len() > 1,
            _ => matches!(self, Self::Cx { .. } | Self::Unitary { .. }),
        }
    }
}

const fn z(re: f64, im: f64) -> Complex64 {
    Complex64::new(re, im)
}

const ZERO: Complex64 = Complex64::ZERO;
const ROOT: Complex64 = z(FRAC_1_SQRT_2, 0.0);
pub const H: Matrix = [[ROOT, ROOT], [ROOT, z(-FRAC_1_SQRT_2, 0.0)]];
const X: Matrix = [[ZERO, Complex64::ONE], [Complex64::ONE, ZERO]];
const Y: Matrix = [[ZERO, z(0.0, -1.0)], [Complex64::I, ZERO]];
const SX: Matrix = [[z(0.5, 0.5), z(0.5, -0.5)], [z(0.5, -0.5), z(0.5, 0.5)]];
const SXDG: Matrix = [[z(0.5, -0.5), z(0.5, 0.5)], [z(0.5, 0.5), z(0.5, -0.5)]];

/// exp(i angle), without the rounding of π at quarter turns.
pub fn unit(angle: f64) -> Complex64 {
    let unit = Complex64::cis(angle);
    let is_quarter = angle.abs() <= 2.0 * PI && (angle / FRAC_PI_2).fract() == 0.0;
    if is_quarter { z(unit.re.round(), unit.im.round()) } else { unit }
}

/// The primitives, and the bit that each qubit has before them.
///
/// A swap only renames bits, such that every qubit ends on its own.
pub fn decompose(circuit: &Circuit, is_big_endian: bool) -> (Vec<Primitive>, Vec<usize>) {
    let mut bits = Vec::from_iter(0..circuit.qubits());
    if is_big_endian {
        bits.reverse();
    }
    for operation in circuit.operations().iter().rev() {
        if let Operation::Gate { gate: Gate::Swap, qubits, .. } = operation {
            bits.swap(qubits[0], qubits[1]);
        }
    }
    let first_bits = bits.clone();
    let mut out = Primitives(Vec::new());
    for operation in circuit.operations() {
        let angle = |node: &NodeId| Angle::of(circuit.nodes(), *node);
        let placed = |qubits: &[usize]| Vec::from_iter(qubits.iter().map(|&qubit| bits[qubit]));
        match operation {
            Operation::Gate { gate: Gate::Swap, qubits, .. } => bits.swap(qubits[0], qubits[1]),
            Operation::Gate { gate, angles, qubits } => {
                out.gate(*gate, &Vec::from_iter(angles.iter().map(angle)), &placed(qubits))
            }
            Operation::PauliRotation { angle: node, paulis } => {
                out.rotation(
                    angle(node),
                    &Vec::from_iter(paulis.0.iter().map(|&(qubit, axis)| (bits[qubit], axis))),
                );
            }
            Operation::Unitary { matrix, targets, controls } => {
                out.unitary(matrix, &placed(targets), &placed(controls))
            }
        }
    }
    (out.0, first_bits)
}

struct Primitives(Vec<Primitive>);

impl Primitives {
    fn phase(&mut self, bits: &[usize], times: f64, angle: Angle) {
        self.0.push(Primitive::Phase(Phase { bits: bits.into(), times, angle }));
    }

    /// exp(i angle) where both bits are 1.
    fn controlled_phase(&mut self, bits: &[usize], angle: Angle) {
        self.phase(&bits[..1], 0.5, angle);
        self.phase(&bits[1..], 0.5, angle);
        self.phase(bits, -0.5, angle);
    }

    /// exp(-i angle P / 2).
    fn rotation(&mut self, angle: Angle, paulis: &[(usize, Rotation)]) {
        if let &[(bit, axis @ (Rotation::X | Rotation::Y))] = paulis {
            if angle.of.is_some() {
                return self.0.push(Primitive::Rotation(bit, axis, angle));
            }
            let Complex64 { re: cos, im: sin } = unit(angle.scale / 2.0);
            let off =
                if axis == Rotation::X { [z(0.0, -sin); 2] } else { [z(-sin, 0.0), z(sin, 0.0)] };
            return self
                .0
                .push(Primitive::Fixed(bit, [[cos.into(), off[0]], [off[1], cos.into()]]));
        }
        self.change_basis(paulis, SX);
        if !paulis.is_empty() {
            self.phase(&Vec::from_iter(paulis.iter().map(|&(bit, _)| bit)), 1.0, angle);
        }
        self.phase(&[], -0.5, angle);
        self.change_basis(paulis, SXDG);
    }

    /// Between each Pauli matrix and Z.
    fn change_basis(&mut self, paulis: &[(usize, Rotation)], for_y: Matrix) {
        for &(bit, axis) in paulis {
            match axis {
                Rotation::X => self.0.push(Primitive::Fixed(bit, H)),
                Rotation::Y => self.0.push(Primitive::Fixed(bit, for_y)),
                Rotation::Z => {}
            }
        }
    }

    fn controlled_rotation(&mut self, axis: Rotation, angle: Angle, bits: &[usize]) {
        self.rotation(angle.times(0.5), &[(bits[1], axis)]);
        self.rotation(angle.times(-0.5), &[(bits[0], Rotation::Z), (bits[1], axis)]);
    }

    fn unitary(&mut self, matrix: &Arc<[Complex64]>, targets: &[usize], controls: &[usize]) {
        self.0.push(match (&matrix[..], controls) {
            (&[a, b, c, d], []) => Primitive::Fixed(targets[0], [[a, b], [c, d]]),
            (entries, &[control]) if entries == X.as_flattened() => {
                Primitive::Cx { control, target: targets[0] }
            }
            _ => Primitive::Unitary {
                matrix: matrix.clone(),
                targets: targets.into(),
                controls: controls.into(),
            },
        });
    }

    /// `matrix` on the last bit, under the control of the others.
    fn controlled(&mut self, matrix: Matrix, bits: &[usize]) {
        let (controls, target) = bits.split_at(bits.len() - 1);
        self.unitary(&matrix.as_flattened().into(), target, controls);
    }

    fn gate(&mut self, gate: Gate, angles: &[Angle], bits: &[usize]) {
        let fixed = Angle::constant;
        match gate {
            Gate::H | Gate::Ch => self.controlled(H, bits),
            Gate::X | Gate::Cx | Gate::Ccx | Gate::Mcx => self.controlled(X, bits),
            Gate::Y => self.controlled(Y, bits),
            Gate::Sx => self.controlled(SX, bits),
            Gate::Sxdg => self.controlled(SXDG, bits),
            Gate::Z => self.phase(bits, 1.0, fixed(PI)),
            Gate::S => self.phase(bits, 1.0, fixed(FRAC_PI_2)),
            Gate::Sdg => self.phase(bits, 1.0, fixed(-FRAC_PI_2)),
            Gate::T => self.phase(bits, 1.0, fixed(FRAC_PI_4)),
            Gate::Tdg => self.phase(bits, 1.0, fixed(-FRAC_PI_4)),
            Gate::P | Gate::GlobalPhase => self.phase(bits, 1.0, angles[0]),
            Gate::Rx | Gate::Rxx => self.rotation(angles[0], &on_each(bits, Rotation::X)),
            Gate::Ry | Gate::Ryy => self.rotation(angles[0], &on_each(bits, Rotation::Y)),
            Gate::Rz | Gate::Rzz => self.rotation(angles[0], &on_each(bits, Rotation::Z)),
            Gate::Rzx => {
                self.rotation(angles[0], &[(bits[0], Rotation::Z), (bits[1], Rotation::X)])
            }
            Gate::R => {
                self.phase(bits, -1.0, angles[1]);
                self.gate(Gate::Rx, angles, bits);
                self.phase(bits, 1.0, angles[1]);
            }
            Gate::U => {
                self.phase(bits, 1.0, angles[2]);
                self.gate(Gate::Ry, angles, bits);
                self.phase(bits, 1.0, angles[1]);
            }
            Gate::Cy => {
                self.gate(Gate::Sdg, &[], &bits[1..]);
                self.controlled(X, bits);
                self.gate(Gate::S, &[], &bits[1..]);
            }
            Gate::Cz => self.controlled_phase(bits, fixed(PI)),
            Gate::Cp => self.controlled_phase(bits, angles[0]),
            Gate::Crx => self.controlled_rotation(Rotation::X, angles[0], bits),
            Gate::Cry => self.controlled_rotation(Rotation::Y, angles[0], bits),
            Gate::Crz => self.controlled_rotation(Rotation::Z, angles[0], bits),
            Gate::Cu => {
                self.controlled_phase(bits, angles[2]);
                self.controlled_rotation(Rotation::Y, angles[0], bits);
                self.controlled_phase(bits, angles[1]);
                self.phase(&bits[..1], 1.0, angles[3]);
            }
            Gate::Cswap => {
                self.controlled(X, &[bits[2], bits[1]]);
                self.controlled(X, bits);
                self.controlled(X, &[bits[2], bits[1]]);
            }
            Gate::Swap => unreachable!("a swap only renames bits"),
        }
    }
}

fn on_each(bits: &[usize], axis: Rotation) -> Vec<(usize, Rotation)> {
    bits.iter().map(|&bit| (bit, axis)).collect()
}
