//! A constant matrix on any qubits, under any controls.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_tensor::Complex64;

use super::blocks::LinearMap;
use super::lanes::{Flip, Lanes};
use crate::Axis;
use crate::cpu::vector::{Planar, Planes, Real};

pub struct Unitary<'a> {
    pub matrix: &'a [Complex64],
    pub targets: &'a [Axis],
    pub controls: &'a [u64],
    pub is_adjoint: bool,
}

impl Unitary<'_> {
    fn entry(&self, row: usize, column: usize) -> Complex64 {
        let size = 1 << self.targets.len();
        if self.is_adjoint {
            self.matrix[column * size + row].conj()
        } else {
            self.matrix[row * size + column]
        }
    }

    /// Each new amplitude is a sum over the ways to flip the targets, of an entry times an old one.
    #[simd]
    pub fn apply<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        state: &mut [Planes<T>],
        scratch: &mut [Planes<T>],
    ) {
        let size = 1 << self.targets.len();
        let row_of = LinearMap::of_parities(self.targets.iter().map(|axis| axis.parity));
        // The vectors that have a lane whose controls are all set, their rows and those lanes.
        let mut active = Vec::new();
        for (at, sum) in scratch[..state.len()].iter_mut().enumerate() {
            let vector = Lanes { base: lanes.base | (at as u64) << lanes.bits(), ..lanes };
            let enabled = self
                .controls
                .iter()
                .fold((1 << T::LANES) - 1, |enabled, &mask| enabled & vector.odd(mask));
            if enabled != 0 {
                active.push((at, row_of.get(vector.base as usize), enabled));
                *sum = bytemuck::Zeroable::zeroed();
            }
        }
        let mut entries: Vec<Planes<T>> = vec![bytemuck::Zeroable::zeroed(); size];
        for flipped in (0..size).filter(|flipped| {
            (0..size).any(|row| self.entry(row, row ^ flipped) != Complex64::ZERO)
        }) {
            for (row, [re, im]) in entries.iter_mut().enumerate() {
                for lane in 0..T::LANES {
                    let row = row ^ row_of.get(lane & ((1 << lanes.bits()) - 1));
                    let entry = self.entry(row, row ^ flipped);
                    (re.as_mut()[lane], im.as_mut()[lane]) =
                        (T::from_f64(entry.re), T::from_f64(entry.im));
                }
            }
            let axes = self.targets.iter().enumerate().filter(|(bit, _)| flipped >> bit & 1 == 1);
            let flip = Flip::new(simd, lanes, axes.fold(0, |bits, (_, axis)| bits ^ axis.flip));
            for &(at, row, _) in &active {
                let old = flip.lanes(Planar::load(simd, &state[at ^ flip.vectors]));
                Planar::<S, T>::load(simd, &entries[row])
                    .mul_add(old, Planar::load(simd, &scratch[at]))
                    .store(&mut scratch[at]);
            }
        }
        for (at, _, enabled) in active {
            let new = Planar::<S, T>::load(simd, &scratch[at]);
            let old = Planar::load(simd, &state[at]);
            Planar::select(simd, enabled, new, old).store(&mut state[at]);
        }
    }
}
