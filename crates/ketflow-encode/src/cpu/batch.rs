//! Cutting a batch of dense rows into tasks, and noting the rows that have no state.

use std::ops::Range;
use std::sync::Mutex;

use ketflow_runtime::{Result, threads};
use ketflow_tensor::{Buffer, TensorView};

use super::level::in_precision;
use super::{gates, layers, one_hot, product, scaled_copy};
use crate::{Invalid, Measurement, Plan, Start};

/// The output of one task. Smaller batches stay on the calling thread.
pub const TASK_BYTES: usize = 256 << 10;

/// One call, as its tasks share it.
pub struct Batch<'a> {
    pub plan: &'a Plan,
    pub rows: &'a TensorView<'a>,
    invalid: Invalid,
    rejected: Mutex<Vec<usize>>,
}

impl<'a> Batch<'a> {
    /// Runs `work`, and gives the rows that it has rejected, in rising order.
    pub fn run(
        plan: &'a Plan,
        rows: &'a TensorView<'a>,
        invalid: Invalid,
        work: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Vec<usize>> {
        assert_eq!(rows.len(), rows.shape()[0] * plan.width);
        let batch = Self { plan, rows, invalid, rejected: Mutex::default() };
        if rows.shape()[0] > 0 {
            work(&batch)?;
        }
        let mut rejected = std::mem::take(&mut *threads::lock(&batch.rejected));
        // A stable sort merges the runs that each task has added.
        rejected.sort();
        rejected.dedup();
        Ok(rejected)
    }

    pub fn encode(
        plan: &'a Plan,
        rows: &'a TensorView<'a>,
        invalid: Invalid,
        states: &mut [u8],
        norms: &mut [f64],
    ) -> Result<Vec<usize>> {
        let _stage = tracing::debug_span!("encode").entered();
        assert_eq!(states.len(), rows.shape()[0] * plan.state_bytes()?);
        assert_eq!(norms.len(), plan.norm_count(rows.shape()[0]));
        Self::run(plan, rows, invalid, |batch| match &plan.start {
            Start::ScaledCopy { pad } if plan.gates.is_none() => {
                in_precision!(plan.precision, T => scaled_copy::run::<T>(batch, *pad, bytemuck::cast_slice_mut(states), norms))
            }
            Start::OneHot { .. } if plan.gates.is_none() => {
                in_precision!(plan.precision, T => one_hot::run::<T>(batch, bytemuck::cast_slice_mut(states)))
            }
            Start::Product(factors) if plan.gates.is_none() => product::run(batch, factors, states),
            Start::PhaseLayers(layers) => layers::run(batch, *layers, states),
            _ => gates::forward(batch, &Measurement::State, states, norms),
        })
    }

    /// The states and norms of some of the rows, by a `plan` that may take only their first values.
    /// Rejects the rows that have no state.
    pub fn states_of(&self, plan: &Plan, rows: Range<usize>) -> Result<(Buffer, Vec<f64>)> {
        let mut states = Buffer::new(rows.len() * plan.state_bytes()?)?;
        let mut norms = vec![0.0; plan.norm_count(rows.len())];
        let mut values = self.rows.slice(0, rows.clone());
        let flat;
        if plan.width < self.plan.width {
            flat = values.to_tensor()?.reshape(&[rows.len(), self.plan.width])?;
            values = flat.view().slice(1, 0..plan.width);
        }
        for row in Batch::encode(plan, &values, Invalid::Skip, &mut states, &mut norms)? {
            self.reject(rows.start + row);
        }
        Ok((states, norms))
    }

    /// The real and imaginary parts in one state.
    pub fn state_len(&self) -> usize {
        2 << self.plan.qubits
    }

    pub fn rows_per_task<T>(&self) -> usize {
        (TASK_BYTES / (self.state_len() * size_of::<T>())).max(1)
    }

    /// Calls `work` with the first row and the share of each task, which has `rows` rows.
    pub fn for_each_task<I: Iterator<Item: Send> + Send>(
        &self,
        rows: usize,
        shares: I,
        work: impl Fn(usize, I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        threads::for_each(shares.enumerate(), |(task, share)| {
            if self.has_failed_before(task * rows) { Ok(()) } else { work(task * rows, share) }
        })
    }

    fn has_failed_before(&self, row: usize) -> bool {
        self.invalid == Invalid::Error
            && threads::lock(&self.rejected).first().is_some_and(|first| *first < row)
    }

    /// Notes that a row has no state.
    #[cold]
    pub fn reject(&self, row: usize) {
        threads::lock(&self.rejected).push(row);
    }

    /// [`Self::reject`] for many rows, under one lock.
    pub fn reject_all(&self, rows: Vec<usize>) {
        threads::lock(&self.rejected).extend(rows);
    }
}
