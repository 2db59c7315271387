//! Projected kernels: exp(-gamma |a - b|²), for rows a and b of real numbers.

use std::f64::consts::LOG2_E;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::Result;
use ketflow_tensor::Buffer;

use super::groups::{GROUP, Groups};
use crate::Rows;
use crate::cpu::level::dispatch;
use crate::gram::{Method, Target};

/// Lower powers of e become 0, because subnormal numbers are slow on many processors.
const LEAST_EXPONENT: f64 = -700.0;

/// One coordinate of each row of a group.
type Coordinate = [f64; GROUP];

/// The method for finite rows of `width` real numbers. It works in float64 whatever the precision.
pub struct Gaussians {
    /// At least 1.
    pub width: usize,
    /// Finite, and not negative.
    pub gamma: f64,
}

type Points = Groups<Coordinate>;

impl Method for Gaussians {
    type Block = Points;

    fn block_bytes(&self, _: &Rows, count: usize) -> u128 {
        Points::bytes(count, self.width)
    }

    fn prepare(&self, rows: &Rows, block: &mut Points) -> Result<Option<usize>> {
        rows.with_dense(|rows| block.load(rows, self.width, 1.0)).map(|()| None)
    }

    fn compare(&self, x: &Points, y: &Points, target: &Target) -> Result<()> {
        target.for_each_tile(0..x.rows, y.rows, |rows, columns| {
            let (x, y) = (x.of(&rows), y.of(&columns));
            let stride = columns.len().next_multiple_of(GROUP);
            let mut tile = Buffer::of::<f64>(rows.len().next_multiple_of(GROUP) * stride)?;
            dispatch!(simd => self.fill(simd, x, y, tile.as_mut_slice(), stride));
            target.put(rows, columns, tile.as_slice::<f64>(), stride);
            Ok(())
        })
    }
}

impl Gaussians {
    #[simd]
    fn fill<S: Simd>(
        &self,
        simd: S,
        x: &[Coordinate],
        y: &[Coordinate],
        tile: &mut [f64],
        stride: usize,
    ) {
        for (x, strip) in x.chunks(self.width).zip(tile.chunks_mut(GROUP * stride)) {
            for (group, y) in y.chunks(self.width).enumerate() {
                let halves = [four_rows::<S, 0>(simd, x, y), four_rows::<S, 4>(simd, x, y)];
                for (row, distances) in halves.as_flattened().iter().enumerate() {
                    distances.store_slice(&mut strip[row * stride + group * GROUP..][..GROUP]);
                }
            }
            let factor = -self.gamma;
            for entry in strip {
                *entry = exp(factor * *entry);
            }
        }
    }
}

/// The squared distances from four rows of one group to all of another. Differences are taken
/// first, since |a|² + |b|² - 2 a·b would lose the small distances.
#[inline(always)]
fn four_rows<S: Simd, const FIRST: usize>(
    simd: S,
    x: &[Coordinate],
    y: &[Coordinate],
) -> [f64x8<S>; 4] {
    let mut sums = [f64x8::splat(simd, 0.0); 4];
    for (a, b) in x.iter().zip(y) {
        for (row, sum) in sums.iter_mut().enumerate() {
            let difference = f64x8::load_array(simd, *b) - a[FIRST + row];
            *sum = difference.mul_add(difference, *sum);
        }
    }
    sums
}

/// e^x for x <= 0, without a call or a branch, so that a loop over it is vectorised.
#[inline(always)]
fn exp(x: f64) -> f64 {
    // Adding this rounds to a whole number, which then stands in the lowest bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    // ln 2 in two parts. Whole multiples of the first are exact.
    const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const INVERSE_FACTORIALS: [f64; 13] = {
        let mut terms = [1.0; 13];
        let mut power = 1;
        while power < terms.len() {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let rounded = x * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    let rest = x - twos * LN_2_HIGH - twos * LN_2_LOW;
    let mut series = 0.0;
    for term in INVERSE_FACTORIALS.iter().rev() {
        series = series * rest + term;
    }
    let power = f64::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 52));
    if x < LEAST_EXPONENT { 0.0 } else { power }
}
