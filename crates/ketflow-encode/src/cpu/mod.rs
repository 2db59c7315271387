//! The CPU backend.
//!
//! Which kernel runs depends only on the plan, never on the number of rows or threads. That is
//! why a row's state is the same bit for bit in any batch.

mod batch;
mod evaluator;
mod expand;
mod gradient;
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

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{DType, Tensor, TensorView};

use self::batch::{Batch, TASK_BYTES};
use self::gram::{EntryProducts, IndexEquality, QubitProducts, VectorProducts};
pub use self::level::SimdLevel;
pub use self::one_hot::basis_indices;
pub use self::sparse::encode_sparse;
pub(crate) use self::vector::Real;
use crate::gram::{Gram, Overlap};
use crate::{Backend, Input, Invalid, Plan, Rows};

/// Sparse rows are made dense about this many bytes at a time, which stay in the cache.
const DENSE_BYTES: usize = 512 << 10;

/// The processor's cores and main memory.
pub struct Cpu;

impl Backend for Cpu {
    type Array = Tensor;
    type Out<'a> = &'a mut [u8];

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Tensor::for_overwrite(dtype, shape)
    }

    fn encode(
        &self,
        plan: &Plan,
        rows: Input<Tensor>,
        invalid: Invalid,
        mut states: &mut [u8],
        mut norms: &mut [f64],
    ) -> Result<Vec<usize>> {
        let sparse = match rows {
            Input::Device(rows) => {
                return Batch::encode(plan, &rows.view(), invalid, states, norms);
            }
            Input::Host(Rows::Dense(rows)) => {
                return Batch::encode(plan, &rows, invalid, states, norms);
            }
            Input::Host(sparse) => sparse,
        };
        let state_bytes = plan.state_bytes()?;
        let step = DENSE_BYTES.div_ceil(plan.width * sparse.dtype().size());
        let tasks = steps(0..sparse.count(), step).map(|run| {
            let states = states.split_off_mut(..run.len() * state_bytes).unwrap_or_default();
            (states, norms.split_off_mut(..run.len()).unwrap_or_default(), run)
        });
        let rejected = threads::map(tasks, |(states, norms, run)| {
            let rows = sparse.slice(run.clone());
            let rejected =
                rows.with_dense(|rows| Batch::encode(plan, rows, invalid, states, norms))?;
            Ok(Vec::from_iter(rejected.iter().map(|row| run.start + row)))
        })?;
        Ok(rejected.concat())
    }

    fn backward(&self, plan: &Plan, rows: &TensorView, upstream: &TensorView) -> Result<Tensor> {
        gradient::gradient(plan, rows, upstream)
    }

    fn gram(&self, plan: &Plan, gram: Gram) -> Result<()> {
        match Overlap::of(plan, &gram) {
            Overlap::Qubits(factors) => gram.run(&QubitProducts::new(plan, factors)),
            Overlap::Indices => gram.run(&IndexEquality(plan)),
            Overlap::Vectors(vectors) if vectors.sparse => gram.run(&EntryProducts),
            Overlap::Vectors(vectors) => gram.run(&VectorProducts::new(&vectors)?),
        }
    }
}

/// Zeroes `bytes` in the tasks that the kernels use: the least time that any encoding could take.
pub fn fill(bytes: &mut [u8]) -> Result<()> {
    threads::for_each(bytes.chunks_mut(TASK_BYTES), |task| {
        task.fill(0);
        Ok(())
    })
}
