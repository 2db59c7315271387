//! The CPU device.
//!
//! Which kernel runs depends only on the plan, never on the number of rows or threads. That is
//! why a row's state is the same bit for bit in any batch.

mod angles;
pub mod gram;
mod hadamard;
mod layers;
mod level;
mod one_hot;
mod product;
mod rows;
mod scaled_copy;
mod sparse;
mod transpose;
mod trig;
mod vector;

use std::sync::{Mutex, PoisonError};

use ketflow_runtime::{Error, Result, threads};
use ketflow_tensor::TensorView;

pub use self::level::SimdLevel;
pub use self::one_hot::basis_indices;
pub use self::sparse::encode_sparse;
pub(crate) use self::vector::Real;
use crate::{Invalid, Plan, Precision, Recipe};

/// The output of one task. Smaller jobs stay on the calling thread.
const TASK_BYTES: usize = 256 << 10;

/// Writes the state of each row, a slab along axis 0 of `rows`, to `states`.
///
/// `norms` gets each row's norm if the plan [has them](Plan::has_norms), and is otherwise empty.
/// The result lists, in rising order, the rows skipped as invalid; their places hold no state.
///
/// # Panics
/// If the sizes disagree with the plan, or `states` is not aligned for its type.
pub fn encode(
    plan: &Plan,
    rows: &TensorView,
    precision: Precision,
    invalid: Invalid,
    states: &mut [u8],
    norms: &mut [f64],
) -> Result<Vec<usize>> {
    let _stage = tracing::debug_span!("encode").entered();
    let count = rows.shape()[0];
    assert_eq!(rows.len(), count * plan.width);
    assert_eq!(states.len(), count * plan.state_bytes(precision)?);
    assert_eq!(norms.len(), if plan.has_norms() { count } else { 0 });
    let job = Job { plan, rows, invalid, skipped: Mutex::default() };
    match precision {
        _ if count == 0 => {}
        Precision::Complex64 => job.run::<f32>(bytemuck::cast_slice_mut(states), norms)?,
        Precision::Complex128 => job.run::<f64>(bytemuck::cast_slice_mut(states), norms)?,
    }
    let mut skipped = job.skipped.into_inner().unwrap_or_else(PoisonError::into_inner);
    skipped.sort_unstable();
    Ok(skipped)
}

/// Zeroes `bytes` in the tasks that the kernels use: the least time that any encoding could take.
pub fn fill(bytes: &mut [u8]) -> Result<()> {
    threads::for_each(bytes.chunks_mut(TASK_BYTES), |task| {
        task.fill(0);
        Ok(())
    })
}

/// One call, as its tasks share it.
struct Job<'a> {
    plan: &'a Plan,
    rows: &'a TensorView<'a>,
    invalid: Invalid,
    skipped: Mutex<Vec<usize>>,
}

impl Job<'_> {
    /// `states` holds each amplitude as a real and an imaginary part.
    fn run<T: Real>(&self, states: &mut [T], norms: &mut [f64]) -> Result<()> {
        match &self.plan.recipe {
            Recipe::ScaledCopy { pad } => scaled_copy::run(self, *pad, states, norms),
            Recipe::OneHot { .. } => one_hot::run(self, states),
            Recipe::Product { scale, qubit } => product::run(self, *scale, *qubit, states),
            Recipe::PhaseLayers { layers, phase } => layers::run(self, *layers, phase, states),
        }
    }

    /// The real and imaginary parts in one state.
    fn state_len(&self) -> usize {
        2 << self.plan.qubits
    }

    fn rows_per_task<T>(&self) -> usize {
        (TASK_BYTES / (self.state_len() * size_of::<T>())).max(1)
    }

    /// Calls `work` with each task's first row and its states.
    fn for_each_task<T: Send>(
        &self,
        states: &mut [T],
        work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let rows = self.rows_per_task::<T>();
        let tasks = states.chunks_mut(rows * self.state_len()).enumerate();
        threads::for_each(tasks, |(task, states)| work(task * rows, states))
    }

    /// Notes that a row has no state, and fails unless such rows are skipped.
    #[cold]
    fn reject(&self, row: usize) -> Result<(), Error> {
        if self.invalid == Invalid::Error {
            return Err(self.plan.explain(self.rows, row));
        }
        self.skipped.lock().unwrap_or_else(PoisonError::into_inner).push(row);
        Ok(())
    }
}
