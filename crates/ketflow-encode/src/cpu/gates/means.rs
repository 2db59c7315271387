//! The means of Pauli strings. Those that flip the same bits share one pass.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::diagonal;
use super::lanes::{Flip, Lanes};
use super::schedule::block_len;
use crate::cpu::vector::{Planar, Planes, Real, load, stored};
use crate::factor::Amplitude;
use crate::paulis::{PauliGroups, Term, pauli_groups};
use crate::{Axis, Observable, Plan};

pub struct Means {
    pub observables: usize,
    groups: PauliGroups,
}

impl Means {
    pub fn new(plan: &Plan, frame: &[Axis], observables: &[Observable], lane_bits: usize) -> Self {
        let mut groups = pauli_groups(plan, frame, observables);
        let block = (block_len(plan.qubits - lane_bits) as u64) << lane_bits;
        groups.values_mut().for_each(|terms| terms.sort_by_key(|(mask, _)| mask % block));
        Self { observables: observables.len(), groups }
    }

    /// Room for [`Self::of_block`].
    pub fn room<T: Real>(&self) -> Vec<T::Lanes> {
        let most_terms = self.groups.values().map(Vec::len).max().unwrap_or(0);
        vec![T::Lanes::zeroed(); self.observables + most_terms]
    }

    /// Writes each observable's share from the block that `lanes` is for to the front of `room`. The
    /// block is as long as `scratch`.
    #[simd]
    pub fn of_block<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        state: &[Planes<T>],
        scratch: &mut [T::Lanes],
        room: &mut [T::Lanes],
    ) {
        let first = (lanes.base >> lanes.bits()) as usize;
        let (means, sums) = room.split_at_mut(self.observables);
        means.fill(T::Lanes::zeroed());
        for (&(flip, is_imaginary), terms) in &self.groups {
            let flip = Flip::new(simd, lanes, flip);
            for (at, product) in (first..).zip(&mut *scratch) {
                let here = Planar::<S, T>::load(simd, &state[at]);
                let there = flip.lanes(Planar::load(simd, &state[at ^ flip.vectors]));
                *product =
                    stored::<S, T>(if is_imaginary { there.cross(here) } else { there.dot(here) });
            }
            diagonal::gather(simd, lanes, terms, scratch, sums);
            for ((_, term), sum) in terms.iter().zip(&*sums) {
                let mean = &mut means[term.observable];
                *mean = stored::<S, T>(
                    load::<S, T>(simd, sum) * T::from_f64(term.coefficient)
                        + load::<S, T>(simd, mean),
                );
            }
        }
    }

    /// Writes one block of the gradient by the state, 2 Σ u O ψ, given the `upstream` u for each O.
    #[simd]
    pub fn seed_block<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        state: &[Planes<T>],
        upstream: &[T::Lanes],
        gradient: &mut [Planes<T>],
        scratch: &mut [T::Lanes],
    ) {
        let first = (lanes.base >> lanes.bits()) as usize;
        gradient.fill(Zeroable::zeroed());
        for (&(flip, is_imaginary), terms) in &self.groups {
            diagonal::spread(
                simd,
                lanes,
                terms,
                scratch,
                #[inline(always)]
                |terms: &[(u64, Term)]| {
                    let mut sum = T::Vector::<S>::splat(simd, T::default());
                    for (mask, term) in terms {
                        let weight = load::<S, T>(simd, &upstream[term.observable])
                            * T::from_f64(2.0 * term.coefficient);
                        sum += lanes.signed(simd, *mask, weight);
                    }
                    stored::<S, T>(sum)
                },
                #[inline(always)]
                |low: &mut T::Lanes, high: &mut T::Lanes| {
                    let (without, with) = (load::<S, T>(simd, low), load::<S, T>(simd, high));
                    (*low, *high) =
                        (stored::<S, T>(without + with), stored::<S, T>(without - with));
                },
            );
            let flip = Flip::new(simd, lanes, flip);
            for ((at, gradient), weight) in (first..).zip(&mut *gradient).zip(&*scratch) {
                let there = flip.lanes(Planar::<S, T>::load(simd, &state[at ^ flip.vectors]));
                let there = if is_imaginary { there.times_i() } else { there };
                let weight = load::<S, T>(simd, weight);
                let sum = Planar::<S, T>::load(simd, gradient);
                Planar::<S, T> {
                    re: there.re.mul_add(weight, sum.re),
                    im: there.im.mul_add(weight, sum.im),
                }
                .store(gradient);
            }
        }
    }
}
