//! Diagonals that are a product or a sum of terms, each of which depends on one parity of the index.
//!
//! Splitting the terms by one bit after another is a Walsh-Hadamard transform that skips what is
//! not there. Terms are sorted by the bits of their masks that lie within a block.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::Lanes;
use crate::cpu::vector::{Planar, Planes, Real, load, stored};

/// How many terms lack the highest bit of a position among `len` vectors.
#[inline(always)]
fn lower_count<T: Real, X>(lanes: Lanes<T>, terms: &[(u64, X)], len: usize) -> usize {
    let bit = (len as u64 / 2) << lanes.bits();
    terms.partition_point(|(mask, _)| mask & bit == 0)
}

/// Fills `out` with the terms' product or sum.
///
/// `first` gives that of some terms for the first vector. `butterfly` turns those of the terms
/// without and with a bit into the whole, where that bit is clear and where it is set.
#[simd]
pub fn spread<S: Simd, T: Real, X, V: Copy>(
    simd: S,
    lanes: Lanes<T>,
    terms: &[(u64, X)],
    out: &mut [V],
    first: impl Copy + Fn(&[(u64, X)]) -> V,
    butterfly: impl Copy + Fn(&mut V, &mut V),
) {
    // While no term has the highest bit, the upper half is a copy.
    let mut len = out.len();
    while len > 1 && lower_count(lanes, terms, len) == terms.len() {
        len /= 2;
    }
    if len == 1 {
        return out.fill(first(terms));
    }
    let (without, with) = terms.split_at(lower_count(lanes, terms, len));
    let (low, high) = out[..len].split_at_mut(len / 2);
    spread(simd, lanes, without, low, first, butterfly);
    spread(simd, lanes, with, high, first, butterfly);
    for (low, high) in low.iter_mut().zip(high) {
        butterfly(low, high);
    }
    for at in len..out.len() {
        out[at] = out[at - len];
    }
}

/// For each term, the sum of `values`, with the other sign where its parity is odd. It uses them up.
#[simd]
pub fn gather<S: Simd, T: Real, X>(
    simd: S,
    lanes: Lanes<T>,
    mut terms: &[(u64, X)],
    mut values: &mut [T::Lanes],
    sums: &mut [T::Lanes],
) {
    while values.len() > 1 && !terms.is_empty() {
        let (without, with) = terms.split_at(lower_count(lanes, terms, values.len()));
        let (low, high) = values.split_at_mut(values.len() / 2);
        for (low, high) in low.iter_mut().zip(&mut *high) {
            let (a, b) = (load::<S, T>(simd, low), load::<S, T>(simd, high));
            *low = stored::<S, T>(a + b);
            if !with.is_empty() {
                *high = stored::<S, T>(a - b);
            }
        }
        if !with.is_empty() {
            gather(simd, lanes, with, high, &mut sums[without.len()..]);
        }
        (terms, values) = (without, low);
    }
    for ((mask, _), sum) in terms.iter().zip(sums) {
        *sum = stored::<S, T>(lanes.signed(simd, *mask, load::<S, T>(simd, &values[0])));
    }
}

/// The product of a diagonal stage's terms.
#[inline(always)]
fn phases<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    terms: &[(u64, usize)],
    out: &mut [Planes<T>],
) {
    spread(
        simd,
        lanes,
        terms,
        out,
        #[inline(always)]
        |terms: &[(u64, usize)]| {
            let mut product = Planar::<S, T>::real(simd, 1.0);
            for &(mask, angle) in terms {
                let unit = lanes.unit(simd, angle);
                product = product * Planar { re: unit.re, im: lanes.signed(simd, mask, unit.im) };
            }
            [stored::<S, T>(product.re), stored::<S, T>(product.im)]
        },
        #[inline(always)]
        |low: &mut Planes<T>, high: &mut Planes<T>| {
            let (without, with) = (Planar::<S, T>::load(simd, low), Planar::load(simd, high));
            (without * with).store(low);
            (without * with.conj()).store(high);
        },
    );
}

#[simd]
pub fn apply<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    terms: &[(u64, usize)],
    state: &mut [Planes<T>],
    scratch: &mut [Planes<T>],
) {
    phases(simd, lanes, terms, scratch);
    for (amplitudes, phase) in state.iter_mut().zip(scratch) {
        (Planar::<S, T>::load(simd, amplitudes) * Planar::load(simd, phase)).store(amplitudes);
    }
}

/// Undoes the stage on the state and its gradient, and gives the gradient by each term's angle.
#[simd]
pub fn undo<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    terms: &[(u64, usize)],
    [state, gradient, scratch]: [&mut [Planes<T>]; 3],
    sums: &mut [T::Lanes],
) {
    phases(simd, lanes, terms, scratch);
    let len = state.len();
    for (at, (state, gradient)) in state.iter_mut().zip(gradient).enumerate() {
        let back = Planar::<S, T>::load(simd, &scratch[at]).conj();
        let (psi, g) = (Planar::load(simd, state), Planar::load(simd, gradient));
        (psi * back).store(state);
        (g * back).store(gradient);
        // This takes the place of a phase that has been used.
        scratch.as_flattened_mut()[at] = stored::<S, T>(psi.cross(g));
    }
    gather(simd, lanes, terms, &mut scratch.as_flattened_mut()[..len], sums);
}
