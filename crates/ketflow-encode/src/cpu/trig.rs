//! Sines and cosines of whole vectors.
//!
//! An angle is reduced to ±π/4 in float64, and only the remainder is narrowed.

use std::f64::consts::FRAC_2_PI;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x16};

use super::vector::{Planar, Real, Wide};

/// π/2 in two parts. The first has 26 bits, so its product with a count below 2^27 is exact.
const QUARTER_TURN: [f64; 2] = [52_707_178.0 / 33_554_432.0, 1.589_325_477_352_819_6e-8];
/// Adding this leaves the nearest whole number in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The Taylor coefficients ±1/n!, with the signs that they have in the sine and the cosine.
const TAYLOR: [f64; 18] = {
    let mut terms = [1.0; 18];
    let mut n = 1;
    let mut factorial = 1.0;
    while n < terms.len() {
        factorial *= n as f64;
        terms[n] = if n & 2 == 0 { 1.0 } else { -1.0 } / factorial;
        n += 1;
    }
    terms
};

#[inline(always)]
pub fn unit_f32<S: Simd>(angles: Wide<S>) -> Planar<S, f32> {
    let ((low, low_turns), (high, high_turns)) = (reduce(angles.0[0]), reduce(angles.0[1]));
    let turns = low_turns.bitcast::<u32x16<S>>().unzip_low(high_turns.bitcast::<u32x16<S>>());
    turn(near_zero(low.narrow(high), 10), turns)
}

#[inline(always)]
pub fn unit_f64<S: Simd>(angles: f64x8<S>) -> Planar<S, f64> {
    let (rest, turns) = reduce(angles);
    turn(near_zero(rest, 16), turns.to_bits())
}

/// The remainder, and the number of quarter turns in the lowest bits of a float.
#[inline(always)]
fn reduce<S: Simd>(angles: f64x8<S>) -> (f64x8<S>, f64x8<S>) {
    let rounded = angles.mul_add(FRAC_2_PI, ROUNDER);
    let turns = rounded - ROUNDER;
    (turns.mul_add(-QUARTER_TURN[1], turns.mul_add(-QUARTER_TURN[0], angles)), rounded)
}

/// exp(i t) for |t| ≤ π/4, by the series up to the even `degree`.
#[inline(always)]
fn near_zero<S: Simd, T: Real>(angles: T::Vector<S>, degree: usize) -> Planar<S, T> {
    let simd = angles.token();
    let square = angles * angles;
    let mut cos = T::Vector::splat(simd, T::from_f64(TAYLOR[degree]));
    let mut sin = T::Vector::splat(simd, T::from_f64(TAYLOR[degree - 1]));
    for half in (0..degree / 2).rev() {
        cos = cos.mul_add(square, T::from_f64(TAYLOR[2 * half]));
        if half > 1 {
            sin = sin.mul_add(square, T::from_f64(TAYLOR[2 * half - 1]));
        }
    }
    Planar { re: cos, im: (angles * square).mul_add(sin, angles) }
}

/// Multiplies by i to the power of `turns`.
#[inline(always)]
fn turn<S: Simd, T: Real>(
    unit: Planar<S, T>,
    turns: <T::Vector<S> as SimdFloat<S>>::Bits,
) -> Planar<S, T> {
    let sign_bit = 8 * size_of::<T>() as u32 - 1;
    let odd = turns << sign_bit;
    let half = (turns >> 1) << sign_bit;
    let even = odd.simd_eq(T::Bits::default());
    let (re, im) = (even.select(unit.re, unit.im), even.select(unit.im, unit.re));
    Planar {
        re: SimdFloat::from_bits(re.to_bits() ^ half ^ odd),
        im: SimdFloat::from_bits(im.to_bits() ^ half),
    }
}
