//! Recognising Hadamards on every qubit that alternate with one quadratic phase.

use super::primitive::{H, Primitive};
use super::program::{PhaseSum, Program};
use crate::Layers;
use crate::plan::slot;

/// The layers, if the primitives are such. Their angles are then the program's.
pub fn recognise(primitives: &[Primitive], qubits: usize, program: &mut Program) -> Option<Layers> {
    let mut hadamards = vec![0; qubits];
    let mut phases = Vec::new();
    for primitive in primitives {
        match primitive {
            Primitive::Fixed(bit, H) => hadamards[*bit] += 1,
            Primitive::Phase(phase) => {
                let layer = phase.bits.first().map_or(1, |&bit| hadamards[bit]);
                if phase.bits.len() > 2
                    || layer == 0
                    || phase.bits.iter().any(|&bit| hadamards[bit] != layer)
                {
                    return None;
                }
                phases.push((layer, phase));
            }
            _ => return None,
        }
    }
    let count: u32 = phases.iter().map(|&(layer, _)| layer).max()?;
    if hadamards.iter().any(|&other| other != hadamards[0]) || hadamards[0] > count + 1 {
        return None;
    }
    phases.sort_by_key(|&(layer, _)| layer);
    let mut global = PhaseSum::default();
    let mut diagonals = phases.chunk_by(|a, b| a.0 == b.0).map(|phases| {
        let mut slots = vec![PhaseSum::default(); slot(qubits, 0)];
        for (_, phase) in phases {
            // b_j xor b_k is b_j + b_k - 2 b_j b_k.
            match phase.bits[..] {
                [] => program.add(&mut global, phase.times, phase.angle),
                [j, k] => program.add(
                    &mut slots[slot(j.max(k), j.min(k))],
                    -2.0 * phase.times,
                    phase.angle,
                ),
                _ => {}
            }
            for &bit in &phase.bits {
                program.add(&mut slots[slot(bit, bit)], phase.times, phase.angle);
            }
        }
        slots
    });
    let mut slots = diagonals.next()?;
    if 1 + diagonals.filter(|diagonal| *diagonal == slots).count() != count as usize {
        return None;
    }
    slots[0] = global.divided(count.into());
    slots.iter().for_each(|sum| program.next_angle(sum));
    Some(Layers { count, closing_hadamard: hadamards[0] > count })
}
