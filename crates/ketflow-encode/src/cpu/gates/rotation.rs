//! A run of gates on one qubit, as one 2 x 2 matrix on pairs of amplitudes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::{Flip, Lanes};
use crate::cpu::vector::{Planar, Planes, Real, stored};
use crate::passes::is_odd;
use crate::{Axis, Factor};

type Pair<S, T> = [Planar<S, T>; 2];

/// Which amplitudes of a block differ in just one qubit. With `ROWS`, the lanes are rows.
#[derive(Clone, Copy)]
struct Pairs<S: Simd, T, const ROWS: bool> {
    flip: Flip<S, T>,
    parity: usize,
    /// The bits of a pair's number from here up are one place higher in its first vector's position.
    upper: usize,
    count: usize,
}

impl<S: Simd, T: Real, const ROWS: bool> Pairs<S, T, ROWS> {
    #[inline(always)]
    fn new(simd: S, lanes: Lanes<T>, axis: Axis, len: usize) -> Self {
        let flip = Flip::new(simd, lanes, axis.flip);
        let parity = (axis.parity >> lanes.bits()) as usize;
        match flip.vectors.checked_ilog2() {
            Some(top) => Self { flip, parity, upper: usize::MAX << top, count: len / 2 },
            // Both amplitudes of a pair are in one vector.
            None => Self { flip, parity, upper: 0, count: len },
        }
    }

    /// The positions of two vectors, and 1 if the qubit is set in the first one's even lanes.
    #[inline(always)]
    fn get(self, number: usize) -> ([usize; 2], usize) {
        let first = number + (number & self.upper);
        let side = usize::from(is_odd((first & self.parity) as u64));
        let first = if ROWS { first ^ (self.flip.vectors * side) } else { first };
        ([first, first ^ self.flip.vectors], if ROWS { 0 } else { side })
    }

    #[inline(always)]
    fn load(self, simd: S, state: &[Planes<T>], at: [usize; 2]) -> Pair<S, T> {
        let second = Planar::load(simd, &state[at[1]]);
        [Planar::load(simd, &state[at[0]]), if ROWS { second } else { self.flip.lanes(second) }]
    }

    #[inline(always)]
    fn store(
        self,
        matrix: &[Pair<S, T>; 2],
        [a, b]: Pair<S, T>,
        state: &mut [Planes<T>],
        at: [usize; 2],
    ) {
        matrix[0][0].mul_add(a, matrix[0][1] * b).store(&mut state[at[0]]);
        if ROWS || self.flip.vectors != 0 {
            let second = matrix[1][0].mul_add(a, matrix[1][1] * b);
            if ROWS { second } else { self.flip.lanes(second) }.store(&mut state[at[1]]);
        }
    }

    /// The matrix for each side. Where the qubit is set, its rows and columns change places.
    #[inline(always)]
    fn orient(simd: S, odd: u64, [[a, b], [c, d]]: [Pair<S, T>; 2]) -> [[Pair<S, T>; 2]; 2] {
        if ROWS {
            return [[[a, b], [c, d]]; 2];
        }
        let (a, d) = (Planar::select(simd, odd, d, a), Planar::select(simd, odd, a, d));
        let (b, c) = (Planar::select(simd, odd, c, b), Planar::select(simd, odd, b, c));
        [[[a, b], [c, d]], [[d, c], [b, a]]]
    }
}

pub fn apply<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    axis: Axis,
    factors: &[Factor],
    state: &mut [Planes<T>],
) {
    match lanes.row {
        None => apply_to_pairs::<S, T, true>(simd, lanes, axis, factors, state),
        Some(_) => apply_to_pairs::<S, T, false>(simd, lanes, axis, factors, state),
    }
}

#[simd]
fn apply_to_pairs<S: Simd, T: Real, const ROWS: bool>(
    simd: S,
    lanes: Lanes<T>,
    axis: Axis,
    factors: &[Factor],
    state: &mut [Planes<T>],
) {
    let (left, right) = (lanes.column(simd, factors, 0), lanes.column(simd, factors, 1));
    let matrices = Pairs::<S, T, ROWS>::orient(
        simd,
        lanes.odd(axis.parity),
        [[left[0], right[0]], [left[1], right[1]]],
    );
    let pairs = Pairs::<S, T, ROWS>::new(simd, lanes, axis, state.len());
    for number in 0..pairs.count {
        let (at, side) = pairs.get(number);
        pairs.store(&matrices[side], pairs.load(simd, state, at), state, at);
    }
}

/// Gives Im <g|P|ψ> for P = I, X, Y and Z, and undoes the gates on both, unless there are none.
pub fn undo<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    axis: Axis,
    factors: &[Factor],
    state: &mut [Planes<T>],
    gradient: &mut [Planes<T>],
) -> [T::Lanes; 4] {
    match lanes.row {
        None => undo_pairs::<S, T, true>(simd, lanes, axis, factors, state, gradient),
        Some(_) => undo_pairs::<S, T, false>(simd, lanes, axis, factors, state, gradient),
    }
}

#[simd]
fn undo_pairs<S: Simd, T: Real, const ROWS: bool>(
    simd: S,
    lanes: Lanes<T>,
    axis: Axis,
    factors: &[Factor],
    state: &mut [Planes<T>],
    gradient: &mut [Planes<T>],
) -> [T::Lanes; 4] {
    let (left, right) = (lanes.column(simd, factors, 0), lanes.column(simd, factors, 1));
    let adjoint = [[left[0].conj(), left[1].conj()], [right[0].conj(), right[1].conj()]];
    let matrices = Pairs::<S, T, ROWS>::orient(simd, lanes.odd(axis.parity), adjoint);
    let pairs = Pairs::<S, T, ROWS>::new(simd, lanes, axis, state.len());
    let gradient = &mut gradient[..state.len()];
    let [mut identity, mut x, mut y, mut z] = [T::Vector::<S>::splat(simd, T::default()); 4];
    for number in 0..pairs.count {
        let (at, side) = pairs.get(number);
        let (psi, g) = (pairs.load(simd, state, at), pairs.load(simd, gradient, at));
        let sign = T::Vector::<S>::splat(simd, [T::from_f64(1.0), T::from_f64(-1.0)][side]);
        let (first, second) = (g[0].cross(psi[0]), g[1].cross(psi[1]));
        identity += first + second;
        x += g[0].cross(psi[1]) + g[1].cross(psi[0]);
        y = (g[1].dot(psi[0]) - g[0].dot(psi[1])).mul_add(sign, y);
        z = (first - second).mul_add(sign, z);
        if !factors.is_empty() {
            pairs.store(&matrices[side], psi, state, at);
            pairs.store(&matrices[side], g, gradient, at);
        }
    }
    // A pair within one vector has been met from both of its ends.
    let share = T::from_f64(if pairs.flip.vectors == 0 { 0.5 } else { 1.0 });
    let (y, z) = (lanes.signed(simd, axis.parity, y), lanes.signed(simd, axis.parity, z));
    [
        stored::<S, T>(identity * share),
        stored::<S, T>(x * share),
        stored::<S, T>(y * share),
        stored::<S, T>(z * share),
    ]
}
