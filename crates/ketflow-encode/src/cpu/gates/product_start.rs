//! A product state before the gates, and its gradient, each in O(2^n).

use bytemuck::Zeroable;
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
    let is_one_block = state.len() == block_len;
    let block_bits = if is_one_block { 0 } else { block_len.ilog2() as usize };
    let (in_block, highest) = runs[lanes.bits()..].split_at(block_bits);
    let (lane_sums, sums) = sums.split_at_mut(4 * lanes.bits());
    let (block_sums, highest_sums) = sums.split_at_mut(4 * block_bits);
    if !is_one_block {
        let blocks = state.chunks_mut(block_len).zip(gradient.chunks_mut(block_len));
        let shares = threads::map(blocks, |(state, gradient)| {
            let mut shares = vec![Zeroable::zeroed(); 4 * block_bits];
            fold(simd, lanes, in_block, [state, gradient], &mut shares, |share, sum| *sum = *share);
            Ok(shares)
        })?;
        for (number, sum) in block_sums.iter_mut().enumerate() {
            total(lanes, shares.iter().map(|shares| &shares[number]), sum);
        }
        for block in 1..shares.len() {
            state[block] = state[block * block_len];
            gradient[block] = gradient[block * block_len];
        }
    }
    let keep = |share: &T::Lanes, sum: &mut T::Lanes| total(lanes, std::iter::once(share), sum);
    fold(simd, lanes, highest, [state, gradient], highest_sums, keep);
    for (bit, sums) in lane_sums.chunks_mut(4).enumerate() {
        let shares = rotation::undo(simd, lanes, Axis::of_bit(bit), &[], &mut state[..1], gradient);
        shares.iter().zip(sums).for_each(|(share, sum)| keep(share, sum));
    }
    Ok(())
}

/// Has `keep` put each share into its sum, for the bits of a vector's position.
///
/// Undoing a run leaves its qubit at |0>, so the bits below it need only the lower half.
fn fold<S: Simd, T: Real>(
    simd: S,
    lanes: Lanes<T>,
    runs: &[Vec<Factor>],
    [state, gradient]: [&mut [Planes<T>]; 2],
    sums: &mut [T::Lanes],
    keep: impl Fn(&T::Lanes, &mut T::Lanes),
) {
    for (bit, (factors, sums)) in runs.iter().zip(sums.chunks_mut(4)).enumerate().rev() {
        let axis = Axis::of_bit(lanes.bits() + bit);
        let shares = rotation::undo(simd, lanes, axis, factors, &mut state[..2 << bit], gradient);
        shares.iter().zip(sums).for_each(|(share, sum)| keep(share, sum));
    }
}
