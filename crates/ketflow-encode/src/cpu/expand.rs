//! What product states and phase layers share: from exp(i angle) to amplitudes, task by task.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, threads};
use ketflow_tensor::Buffer;

use super::batch::{Batch, TASK_BYTES};
use super::evaluator::Evaluator;
use super::level::{dispatch, in_precision};
use super::vector::{GROUP, Planes, Real, with_output};

const TASKS_PER_THREAD: usize = 4;
const MOST_TASK_BYTES: usize = 4 << 20;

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

pub fn run(batch: &Batch, stage: &impl Expand, states: &mut [u8]) -> Result<()> {
    let state_bytes = batch.plan.state_bytes()?;
    let rows = rows_per_task(batch.rows.shape()[0], state_bytes)?;
    let precision = batch.plan.precision;
    batch.for_each_task(rows, states.chunks_mut(rows * state_bytes), |first, states| {
        in_precision!(batch.plan.working_precision(), T => {
            with_output::<T, _>(states, precision, |states| dispatch!(simd => run_task(simd, batch, stage, first, states)))
        })
    })
}

/// The angles of one row take as long as those of a group, so large states go several to a task while
/// that leaves each thread enough tasks.
fn rows_per_task(rows: usize, state_bytes: usize) -> Result<usize> {
    let spare = rows / (TASKS_PER_THREAD * threads::count()?);
    let several = spare.min(GROUP).min(MOST_TASK_BYTES / state_bytes).max(1);
    Ok(several.max(TASK_BYTES / state_bytes))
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
