//! From rows to exp(i angle), with a row in each lane.

use std::ops::Range;

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ketflow_runtime::Result;
use ketflow_tensor::Buffer;

use super::batch::Batch;
use super::level::dispatch;
use super::rows::{Values, fits_f32, floats};
use super::transpose::load_columns;
use super::vector::{Column, GROUP, Planes, Real, Wide};
use crate::Precision;
use crate::angles::Scope;

enum Features<'a> {
    Narrow(Values<'a, f32>),
    Wide(Values<'a, f64>),
}

/// Runs the angle program on one task's rows, a group at a time.
pub struct Evaluator<'a> {
    batch: &'a Batch<'a>,
    rows: Range<usize>,
    features: Features<'a>,
    /// The value of each node, and then of each feature, for the rows of one group.
    columns: Buffer,
    /// A bit for each lane in which the shared angles are invalid.
    invalid: u32,
}

impl<'a> Evaluator<'a> {
    pub fn new(batch: &'a Batch<'a>, rows: Range<usize>) -> Result<Self> {
        let (angles, width) = (&batch.plan.angles, batch.plan.width);
        let range = rows.start * width..rows.end * width;
        let features = if fits_f32(batch.rows.dtype()) {
            Features::Narrow(floats(batch.rows, range)?)
        } else {
            Features::Wide(floats(batch.rows, range)?)
        };
        let mut columns = Buffer::of::<Column>(angles.node_count() + width.next_multiple_of(8))?;
        let invalid = angles.evaluate::<GROUP>(Scope::Shared, &[], columns.as_mut_slice());
        Ok(Self { batch, rows, features, columns, invalid })
    }

    /// Works out the angles of the group that starts at row `first` of the task.
    #[simd]
    pub fn evaluate<S: Simd>(&mut self, simd: S, first: usize) {
        let (angles, width) = (&self.batch.plan.angles, self.batch.plan.width);
        let (values, features) = self.columns.as_mut_slice().split_at_mut(angles.node_count());
        match &self.features {
            Features::Narrow(rows) => load_columns(simd, &rows[first * width..], width, features),
            Features::Wide(rows) => load_columns(simd, &rows[first * width..], width, features),
        }
        let invalid = self.invalid | angles.evaluate(Scope::Row, features, values);
        if invalid != 0 {
            let lanes = 0..GROUP.min(self.rows.len() - first);
            for lane in lanes.filter(|lane| invalid >> lane & 1 == 1) {
                self.batch.reject(self.rows.start + first + lane);
            }
        }
    }

    /// Stores exp(i t) for the angles t of one scope, in the lanes of one part of the group.
    #[simd]
    pub fn units<S: Simd, T: Real>(
        &self,
        simd: S,
        scope: Scope,
        part: usize,
        units: &mut [Planes<T>],
    ) {
        let (angles, values) = (&self.batch.plan.angles, self.columns.as_slice::<Column>());
        for (unit, &node) in units.iter_mut().zip(angles.outputs()) {
            if angles.scope(node) == scope {
                T::unit(Wide::widen(simd, &values[node]), part).store(unit);
            }
        }
    }
}

/// A stage's own half of the work: from exp(i angle) to amplitudes.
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
    let mut evaluator = Evaluator::new(batch, first..first + states.len() / state_len)?;
    let angles = batch.plan.angles.outputs().len();
    let mut buffer = Buffer::of::<Planes<T>>(angles + stage.scratch_len::<T>())?;
    let (units, scratch) = buffer.as_mut_slice::<Planes<T>>().split_at_mut(angles);
    evaluator.units::<S, T>(simd, Scope::Shared, 0, units);
    for (group, states) in states.chunks_mut(GROUP * state_len).enumerate() {
        evaluator.evaluate(simd, group * GROUP);
        for (part, states) in states.chunks_mut(T::LANES * state_len).enumerate() {
            evaluator.units::<S, T>(simd, Scope::Row, part, units);
            stage.expand(simd, units, scratch, states)?;
        }
    }
    Ok(())
}
