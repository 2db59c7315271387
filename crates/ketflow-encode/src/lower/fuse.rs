//! Gathering each qubit's one-qubit gates into runs, and the other gates into layers between them.
//!
//! Every gate goes into the earliest layer that it can, so that phases which commute meet.

use ketflow_tensor::Complex64;

use super::primitive::{Angle, Phase, Primitive, unit};
use crate::factor::Matrix;

/// What rounding leaves of a zero in a product of a few constant matrices.
const NEGLIGIBLE: f64 = 4.0 * f64::EPSILON;

/// Gates on several qubits, and then a run of gates on each of some.
#[derive(Default)]
pub struct Layer {
    pub entangling: Vec<Primitive>,
    pub runs: Vec<(usize, Vec<Primitive>)>,
}

pub struct Fused {
    /// The first has only runs.
    pub layers: Vec<Layer>,
    pub global: Vec<Phase>,
}

struct Fuser {
    fused: Fused,
    /// For each bit, its last layer and the run after that.
    bits: Vec<(usize, Vec<Primitive>)>,
    starts_at_zero: bool,
}

pub fn fuse(primitives: Vec<Primitive>, qubits: usize, starts_at_zero: bool) -> Fused {
    let fused = Fused { layers: vec![Layer::default()], global: Vec::new() };
    let mut fuser = Fuser { fused, bits: vec![(0, Vec::new()); qubits], starts_at_zero };
    for primitive in primitives {
        match (&primitive, &primitive.bits()[..]) {
            (Primitive::Phase(phase), []) => fuser.fused.global.push(phase.clone()),
            (Primitive::Phase(Phase { angle: Angle { of: None, scale }, times, .. }), &[bit]) => {
                fuser.add_fixed(
                    bit,
                    [[Complex64::ONE, Complex64::ZERO], [Complex64::ZERO, unit(times * scale)]],
                );
            }
            (&Primitive::Fixed(bit, matrix), _) => fuser.add_fixed(bit, matrix),
            (_, &[bit]) => fuser.bits[bit].1.push(primitive),
            (_, bits) => fuser.add_entangling(primitive, bits),
        }
    }
    (0..qubits).for_each(|bit| fuser.end_run(bit));
    fuser.fused
}

fn is_diagonal(primitive: &Primitive) -> bool {
    match primitive {
        Primitive::Fixed(_, matrix) => {
            matrix[0][1].norm() < NEGLIGIBLE && matrix[1][0].norm() < NEGLIGIBLE
        }
        _ => matches!(primitive, Primitive::Phase(_)),
    }
}

impl Fuser {
    fn add_fixed(&mut self, bit: usize, mut matrix: Matrix) {
        let run = &mut self.bits[bit].1;
        if let Some(&Primitive::Fixed(_, before)) = run.last() {
            matrix = matrix.map(|row| {
                [0, 1].map(|column| row[0] * before[0][column] + row[1] * before[1][column])
            });
            run.pop();
        }
        let fixed = Primitive::Fixed(bit, matrix);
        if !is_diagonal(&fixed)
            || [matrix[0][0], matrix[1][1]].iter().any(|entry| (entry - 1.0).norm() > NEGLIGIBLE)
        {
            run.push(fixed);
        }
    }

    /// Whether the bit's run can join the phases of a layer, and need not end one.
    fn has_only_phases(&self, bit: usize) -> bool {
        let (layer, run) = &self.bits[bit];
        // A run in the first layer is part of the product state, and costs nothing there.
        (*layer > 0 || !self.starts_at_zero) && run.iter().all(is_diagonal)
    }

    fn add_entangling(&mut self, primitive: Primitive, bits: &[usize]) {
        let earliest = |&bit: &usize| self.bits[bit].0 + usize::from(!self.has_only_phases(bit));
        let layer = bits.iter().map(earliest).fold(1, usize::max);
        if layer == self.fused.layers.len() {
            self.fused.layers.push(Layer::default());
        }
        for &bit in bits {
            if self.has_only_phases(bit) {
                self.move_phases(bit, layer);
            } else {
                self.end_run(bit);
            }
            self.bits[bit].0 = layer;
        }
        self.fused.layers[layer].entangling.push(primitive);
    }

    fn move_phases(&mut self, bit: usize, layer: usize) {
        for primitive in std::mem::take(&mut self.bits[bit].1) {
            let constant = |bits, value| Phase { bits, times: 1.0, angle: Angle::constant(value) };
            self.fused.layers[layer].entangling.push(match primitive {
                Primitive::Fixed(_, [[zero, _], [_, one]]) => {
                    self.fused.global.push(constant(Vec::new(), zero.arg()));
                    Primitive::Phase(constant(vec![bit], (one / zero).arg()))
                }
                phase => phase,
            });
        }
    }

    fn end_run(&mut self, bit: usize) {
        let layer = self.bits[bit].0;
        let ends_in_phases =
            matches!(self.fused.layers[layer].entangling.last(), Some(Primitive::Phase(_)));
        if ends_in_phases && self.has_only_phases(bit) {
            self.move_phases(bit, layer);
        } else if !self.bits[bit].1.is_empty() {
            self.fused.layers[layer].runs.push((bit, std::mem::take(&mut self.bits[bit].1)));
        }
    }
}
