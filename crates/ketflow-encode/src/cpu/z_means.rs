//! The means of a few sums of Z strings, on a few qubits that need no gates.
//!
//! Each is the probabilities times the observable's diagonal. With an observable in each lane, the
//! states can stay as they were written.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::Result;

use super::batch::Batch;
use super::level::{dispatch, in_precision};
use super::probabilities::square;
use super::vector::{Real, load, store_clipped};
use crate::passes::is_odd;
use crate::{Observable, Plan, Rotation};

/// Beyond this, a row in each lane takes fewer operations.
const MOST_QUBITS: usize = 6;
/// So many rows' sums do not wait for each other.
const ROWS: usize = 8;

pub fn suits(plan: &Plan, observables: &[Observable]) -> bool {
    let lanes = in_precision!(plan.precision, T => T::LANES);
    let strings = observables.iter().flat_map(|observable| &observable.0);
    plan.gates.is_none()
        && plan.qubits <= MOST_QUBITS
        && (1..=lanes).contains(&observables.len())
        && strings.flat_map(|(_, paulis)| &paulis.0).all(|&(_, axis)| axis == Rotation::Z)
}

pub fn run(batch: &Batch, observables: &[Observable], out: &mut [u8]) -> Result<()> {
    in_precision!(batch.plan.precision, T => run_as::<T>(batch, observables, bytemuck::cast_slice_mut(out)))
}

fn run_as<T: Real>(batch: &Batch, observables: &[Observable], out: &mut [T]) -> Result<()> {
    let count = observables.len();
    let diagonals = diagonals::<T>(batch.plan, observables);
    let step = batch.rows_per_task::<T>();
    batch.for_each_task(step, out.chunks_mut(step * count), |first, out| {
        let (states, _) = batch.states_of(batch.plan, first..first + out.len() / count)?;
        dispatch!(simd => weigh::<_, T>(simd, states.as_slice(), &diagonals, count, out));
        Ok(())
    })
}

/// For each index, the value of each observable.
fn diagonals<T: Real>(plan: &Plan, observables: &[Observable]) -> Vec<T::Lanes> {
    let mut diagonals = vec![T::Lanes::zeroed(); 1 << plan.qubits];
    for (lane, observable) in observables.iter().enumerate() {
        let mut values = [0.0; 1 << MOST_QUBITS];
        let values = &mut values[..diagonals.len()];
        for (coefficient, paulis) in &observable.0 {
            let mask: u64 = paulis.0.iter().map(|&(qubit, _)| 1 << plan.bit(qubit)).sum();
            for (index, value) in (0..).zip(&mut *values) {
                *value += if is_odd(index & mask) { -coefficient } else { *coefficient };
            }
        }
        for (diagonal, value) in diagonals.iter_mut().zip(values) {
            diagonal.as_mut()[lane] = T::from_f64(*value);
        }
    }
    diagonals
}

/// Writes `count` means for each state.
#[simd]
fn weigh<S: Simd, T: Real>(
    simd: S,
    states: &[[T; 2]],
    diagonals: &[T::Lanes],
    count: usize,
    out: &mut [T],
) {
    let size = diagonals.len();
    assert!(size <= 1 << MOST_QUBITS);
    let mut probabilities = [T::default(); ROWS << MOST_QUBITS];
    for (group, states) in states.chunks(ROWS * size).enumerate() {
        square(simd, states, &mut probabilities);
        let mut means = [T::Vector::<S>::splat(simd, T::default()); ROWS];
        for (index, diagonal) in diagonals.iter().enumerate() {
            let diagonal = load::<S, T>(simd, diagonal);
            for (row, mean) in means.iter_mut().enumerate() {
                *mean = diagonal.mul_add(probabilities[row * size + index], *mean);
            }
        }
        // The lanes beyond a row's are overwritten by the next row's.
        for (row, mean) in (group * ROWS..).zip(means) {
            if let Some(rest) = out.get_mut(row * count..) {
                store_clipped(mean.as_slice(), rest);
            }
        }
    }
}
