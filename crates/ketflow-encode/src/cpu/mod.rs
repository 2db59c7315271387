//! The CPU backend.
//!
//! Which kernel runs depends only on the plan, never on the number of rows or threads. That is
//! why a row's state is the same bit for bit in any batch.

mod batch;
mod chain;
mod evaluator;
mod expand;
mod gates;
mod gram;
mod layers;
mod level;
mod normalisation;
mod one_hot;
mod prefetch;
mod probabilities;
mod product;
mod qubits;
mod rows;
mod scaled_copy;
mod sparse;
mod transpose;
mod trig;
mod vector;
mod z_means;

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{DType, Tensor, TensorView};

use self::batch::{Batch, TASK_BYTES};
pub use self::gram::Fidelities;
pub(crate) use self::gram::{BAND, Band, Tile};
use self::gram::{
    EntryProducts, Gaussians, IndexEquality, MixedProducts, QubitProducts, VectorProducts,
};
pub use self::level::SimdLevel;
pub use self::one_hot::basis_indices;
pub use self::sparse::encode_sparse;
pub(crate) use self::vector::Real;
use crate::gram::{Entries, Gram, Overlap};
use crate::{Backend, Gradients, Input, Invalid, Measurement, Plan, Rows};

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
        let state_bytes = plan.state_bytes()?;
        let shares = |rows| (front(&mut states, rows * state_bytes), front(&mut norms, rows));
        for_each_dense(plan, rows, shares, |rows, (states, norms)| {
            Batch::encode(plan, rows, invalid, states, norms)
        })
    }

    fn measure(
        &self,
        plan: &Plan,
        rows: Input<Tensor>,
        invalid: Invalid,
        measurement: &Measurement,
        mut out: &mut [u8],
    ) -> Result<Vec<usize>> {
        let _stage = tracing::debug_span!("measure").entered();
        let layers = plan.as_phase_layers();
        let plan = layers.as_ref().unwrap_or(plan);
        let row_bytes = measurement.width(plan) * measurement.dtype(plan).size();
        for_each_dense(
            plan,
            rows,
            |rows| front(&mut out, rows * row_bytes),
            |rows, out| {
                Batch::run(plan, rows, invalid, |batch| match measurement {
                    Measurement::Means(observables) if plan.is_product() => {
                        qubits::means(batch, observables, out)
                    }
                    Measurement::Means(observables) if z_means::suits(plan, observables) => {
                        z_means::run(batch, observables, out)
                    }
                    Measurement::Probabilities(qubits) if probabilities::suits(plan, qubits) => {
                        probabilities::run(batch, out)
                    }
                    _ => gates::forward(batch, measurement, out, &mut []),
                })
            },
        )
    }

    fn backward(
        &self,
        plan: &Plan,
        rows: Input<Tensor>,
        measurement: &Measurement,
        upstream: &TensorView,
        gradients: Gradients,
    ) -> Result<Vec<usize>> {
        let _stage = tracing::debug_span!("backward").entered();
        let rows = match rows {
            Input::Host(rows) => rows,
            Input::Device(rows) => Rows::Dense(rows.view()),
        };
        assert_eq!(upstream.shape(), [rows.count(), measurement.width(plan)]);
        assert_eq!(upstream.dtype().is_complex(), *measurement == Measurement::State);
        rows.with_dense(|rows| {
            Batch::run(plan, rows, Invalid::Skip, |batch| match measurement {
                Measurement::State if plan.normalises() && plan.gates.is_none() => {
                    normalisation::backward(batch, upstream, gradients)
                }
                Measurement::Means(observables) if plan.is_product() => {
                    qubits::backward(batch, observables, upstream, gradients)
                }
                _ => gates::backward(batch, measurement, upstream, gradients),
            })
        })
    }

    fn gram(&self, gram: Gram) -> Result<()> {
        let plan = match gram.entries {
            Entries::Fidelities(plan) => plan,
            // For Bloch vectors a and b, the squared Frobenius distance is |a - b|² / 2.
            Entries::Projected { gamma, qubits, .. } => {
                return gram.run(&Gaussians { width: 3 * qubits, gamma: gamma / 2.0 });
            }
        };
        match Overlap::of(plan, &gram) {
            Overlap::Qubits(factors) => gram.run(&QubitProducts::new(plan, factors)),
            Overlap::Indices => gram.run(&IndexEquality(plan)),
            Overlap::Vectors(vectors) if vectors.sparse => {
                let method = EntryProducts::new(gram.sides());
                gram.run(&method)
            }
            Overlap::Vectors(vectors) => match MixedProducts::new(&vectors, gram.sides())? {
                Some(method) => gram.run(&method),
                None => {
                    let method = VectorProducts::new(&vectors, gram.sides())?;
                    gram.run(&method)
                }
            },
        }
    }
}

/// Splits off the first `len` items, or nothing from a list that is not in use.
fn front<'a, T>(items: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    items.split_off_mut(..len).unwrap_or_default()
}

/// Gives `work` dense rows and their share of the results, and gathers the rows that it rejects.
fn for_each_dense<O: Send>(
    plan: &Plan,
    rows: Input<Tensor>,
    mut share: impl FnMut(usize) -> O + Send,
    work: impl Fn(&TensorView, O) -> Result<Vec<usize>> + Sync,
) -> Result<Vec<usize>> {
    let sparse = match rows {
        Input::Device(rows) => return work(&rows.view(), share(rows.shape()[0])),
        Input::Host(Rows::Dense(rows)) => return work(&rows, share(rows.shape()[0])),
        Input::Host(sparse) => sparse,
    };
    let step = DENSE_BYTES.div_ceil(plan.width.max(1) * sparse.dtype().size());
    let tasks = steps(0..sparse.count(), step).map(|run| (share(run.len()), run));
    let rejected = threads::map(tasks, |(share, run)| {
        let rejected = sparse.slice(run.clone()).with_dense(|rows| work(rows, share))?;
        Ok(Vec::from_iter(rejected.iter().map(|row| run.start + row)))
    })?;
    Ok(rejected.concat())
}

/// Zeroes `bytes` in the tasks that the kernels use: the least time that any encoding could take.
pub fn fill(bytes: &mut [u8]) -> Result<()> {
    threads::for_each(bytes.chunks_mut(TASK_BYTES), |task| {
        task.fill(0);
        Ok(())
    })
}
