//! What product states and phase layers share: from exp(i angle) to amplitudes, task by task.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ketflow_runtime::Result;
use ketflow_tensor::Buffer;

use super::batch::Batch;
use super::evaluator::Evaluator;
use super::level::dispatch;
use super::vector::{Planes, Real};
use crate::Precision;

/// A stage's own half of the work.
pub trait Expand: Sync {
    /// How many vectors of workspace [`Self::expand`] wants.
    fn scratch_len<T: Real>(&self) -> usize;

    /// Fills `states`, whose rows are in the first lanes of `units`.
    fn expand<S: Simd, T: Real>(
        &self,
        simd: S,
        units: &[Planes<T>],
        scratch: &mut [Planes<T>],
        states: &mut [T],
    ) -> Result<()>;
}

pub fn run<T: Real>(batch: &Batch, stage: &impl Expand, states: &mut [T]) -> Result<()> {
    let widen = batch.plan.working_precision() == Precision::Complex128 && size_of::<T>() < 8;
    let rows = batch.rows_per_task::<T>();
    batch.for_each_task(rows, states.chunks_mut(rows * batch.state_len()), |first, states| {
        if !widen {
            return dispatch!(simd => run_task(simd, batch, stage, first, states));
        }
        let mut wide = Buffer::of::<f64>(states.len())?;
        dispatch!(simd => run_task::<_, f64>(simd, batch, stage, first, wide.as_mut_slice()))?;
        for (narrow, &wide) in states.iter_mut().zip(wide.as_slice()) {
            *narrow = T::from_f64(wide);
        }
        Ok(())
    })
}

#[simd]
fn run_task<S: Simd, T: Real>(
    simd: S,
    batch: &Batch,
    stage: &impl Expand,
    first: usize,
    states: &mut [T],
) -> Result<()> {
    let state_len = batch.state_len();
    let mut evaluator = Evaluator::<T>::new(batch, first..first + states.len() / state_len)?;
    let mut scratch = Buffer::of::<Planes<T>>(stage.scratch_len::<T>())?;
    let scratch = scratch.as_mut_slice();
    for (vector, states) in states.chunks_mut(T::LANES * state_len).enumerate() {
        stage.expand(simd, evaluator.units(simd, vector * T::LANES), scratch, states)?;
    }
    Ok(())
}
