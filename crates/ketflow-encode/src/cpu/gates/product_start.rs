//! A product state before the gates, and its gradient, each in O(2^n).

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, threads};

use super::lanes::{Lanes, total};
use super::rotation;
use crate::cpu::product::double;
use crate::cpu::vector::{Planar, Planes, Real};
use crate::{Axis, Factor};

/// Writes the product of what each bit's run of gates makes of |0>.
#[simd]
pub fn write<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    runs: &[Vec<Factor>],
    state: &mut [Planes<T>],
) {
    let (in_lanes, above) = runs.split_at(lanes.bits());
    let mut first = Planar::<S, T>::real(simd, 1.0);
    for (bit, factors) in in_lanes.iter().enumerate() {
        let [zero, one] = lanes.column(simd, factors, 0);
        first = first * Planar::by_lane_bit(simd, bit, zero, one);
    }
    first.store(&mut state[0]);
    for (bit, factors) in above.iter().enumerate() {
        double(simd, &mut state[..2 << bit], lanes.column(simd, factors, 0));
    }
}

/// Finds each run's four sums, and uses up the state and its gradient. Threads share their blocks.
pub fn unwind<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    runs: &[Vec<Factor>],
    [state, gradient]: [&mut [Planes<T>]; 2],
    block_len: usize,
    sums: &mut [T::Lanes],
) -> Result<()> {
    let (in_lanes, above) = runs.split_at(lanes.bits());
    let (in_block, of_blocks) = above.split_at(block_len.ilog2() as usize);
    let blocks = state.chunks_mut(block_len).zip(gradient.chunks_mut(block_len));
    let shares =
        threads::map(blocks, |(state, gradient)| Ok(fold(simd, lanes, in_block, state, gradient)))?;
    for block in 1..shares.len() {
        state[block] = state[block * block_len];
        gradient[block] = gradient[block * block_len];
    }
    let highest = fold(simd, lanes, of_blocks, state, gradient);
    let (low_sums, sums) = sums.split_at_mut(4 * in_lanes.len());
    let (block_sums, high_sums) = sums.split_at_mut(4 * in_block.len());
    for (number, sum) in block_sums.iter_mut().enumerate() {
        total(lanes, shares.iter().map(|share| &share[number]), sum);
    }
    let lowest = (0..in_lanes.len()).flat_map(|bit| {
        rotation::undo(simd, lanes, Axis::of_bit(bit), &[], &mut state[..1], &mut gradient[..1])
    });
    for (share, sum) in lowest.chain(highest).zip(low_sums.iter_mut().chain(high_sums)) {
        total(lanes, std::iter::once(&share), sum);
    }
    Ok(())
}

/// The sums for the bits of a vector's position.
///
/// Undoing a run leaves its qubit at |0>, so the bits below it need only the lower half.
fn fold<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    runs: &[Vec<Factor>],
    state: &mut [Planes<T>],
    gradient: &mut [Planes<T>],
) -> Vec<T::Lanes> {
    let mut sums = vec![[bytemuck::Zeroable::zeroed(); 4]; runs.len()];
    for (bit, factors) in runs.iter().enumerate().rev() {
        let axis = Axis::of_bit(lanes.bits() + bit);
        sums[bit] = rotation::undo(simd, lanes, axis, factors, &mut state[..2 << bit], gradient);
    }
    sums.into_flattened()
}
