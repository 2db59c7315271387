//! The probability of every outcome of a state that needs no gates: write it, and square it in cache.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, threads};

use super::batch::{Batch, TASK_BYTES};
use super::level::{dispatch, in_precision};
use super::vector::Real;
use crate::Plan;

/// Whether each outcome of these qubits is the index of one amplitude.
pub fn suits(plan: &Plan, qubits: &[usize]) -> bool {
    plan.gates.is_none() && qubits.iter().map(|&qubit| plan.bit(qubit)).eq(0..plan.qubits)
}

pub fn run(batch: &Batch, out: &mut [u8]) -> Result<()> {
    in_precision!(batch.plan.precision, T => run_as::<T>(batch, bytemuck::cast_slice_mut(out)))
}

fn run_as<T: Real>(batch: &Batch, out: &mut [T]) -> Result<()> {
    let plan = batch.plan;
    let step = batch.rows_per_task::<T>();
    batch.for_each_task(step, out.chunks_mut(step << plan.qubits), |first, out| {
        let count = out.len() >> plan.qubits;
        let (states, _) = batch.states_of(plan, first..first + count)?;
        let piece = TASK_BYTES / size_of::<T>();
        threads::for_each(
            states.as_slice().chunks(piece).zip(out.chunks_mut(piece)),
            |(states, out)| {
                dispatch!(simd => square(simd, states, out));
                Ok(())
            },
        )
    })
}

#[simd]
pub fn square<S: Simd, T: Real>(_: S, amplitudes: &[[T; 2]], out: &mut [T]) {
    for (probability, &[re, im]) in out.iter_mut().zip(amplitudes) {
        *probability = re * re + im * im;
    }
}
