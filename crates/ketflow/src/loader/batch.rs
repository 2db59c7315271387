//! From the rows of a step to their states.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use ketflow_io::Gathered;
use ketflow_runtime::steps;

use super::Shared;
use crate::device::Engine;
use crate::step::{self, BatchStep, Batches, Origin, Take};
use crate::{Batch, Labels, Result, RowNumbers, States, threads};

/// Rows of about this size are still in the cache when they are encoded.
pub const RUN_BYTES: usize = 512 << 10;
/// Threads share the reading of a step in runs of at least this size.
const LEAST_READ_BYTES: usize = 128 << 10;

/// The rows of one step, of which any thread can fetch a run.
pub struct Step<'a> {
    pub(super) shared: &'a Shared,
    pub numbers: Vec<usize>,
    pub values: Values<'a>,
}

pub enum Values<'a> {
    Unread,
    Among(&'a Batch),
    /// They start at this row of the batch.
    Read(Arc<Batch>, usize),
}

impl Step<'_> {
    /// One step of the rows of several. None unless there are several, all got in the same way.
    pub fn joined(steps: &[Self]) -> Result<Option<Self>> {
        let [Self { shared, values, .. }, _, ..] = steps else { return Ok(None) };
        if steps.iter().any(|step| discriminant(&step.values) != discriminant(values)) {
            return Ok(None);
        }
        let numbers: Vec<_> = steps.iter().flat_map(|step| &step.numbers).copied().collect();
        let values = match values {
            Values::Unread => Values::Unread,
            Values::Among(all) => Values::Among(all),
            Values::Read(..) => {
                let mut rows = Gathered::new(shared.dataset.header(), numbers.len())?;
                for step in steps {
                    if let Values::Read(batch, first) = &step.values {
                        rows.push(batch, *first..first + step.numbers.len());
                    }
                }
                Values::Read(rows.finish().into(), 0)
            }
        };
        Ok(Some(Self { shared, numbers, values }))
    }

    pub fn encode(&self) -> Result<States> {
        let Shared { dataset, plan, options, .. } = self.shared;
        let step =
            BatchStep { plan, invalid: Some(options.invalid), origin: Origin::Rows(dataset) };
        step.states(&Engine::new(options)?, self, "use a smaller batch_size")
    }
}

impl Batches for Step<'_> {
    fn numbers(&self) -> RowNumbers {
        RowNumbers::List(self.numbers.clone())
    }

    fn empty_labels(&self) -> Option<Labels> {
        self.shared.dataset.header().labels.clone()
    }

    fn parts(&self) -> Vec<Range<usize>> {
        let row_bytes = self.shared.dataset.header().row_bytes();
        let mut bytes = RUN_BYTES;
        if !matches!(self.values, Values::Read(..)) {
            let share = self.numbers.len().div_ceil(2 * threads::count().unwrap_or(1));
            bytes = share.saturating_mul(row_bytes).clamp(LEAST_READ_BYTES, RUN_BYTES);
        }
        steps(0..self.numbers.len(), (bytes / row_bytes).max(1)).collect()
    }

    fn read(&self, part: Range<usize>, take: Take) -> Result<()> {
        let numbers = &self.numbers[part.clone()];
        let (batch, run) = match &self.values {
            Values::Read(batch, first) => (&**batch, first + part.start..first + part.end),
            Values::Unread => (&self.shared.dataset.take(numbers)?, 0..part.len()),
            Values::Among(all) => {
                let labels = all.labels.as_ref().map(|labels| labels.pick(numbers.iter().copied()));
                (&Batch { values: all.values.take_rows(numbers)?, labels }, 0..part.len())
            }
        };
        let rows = self.shared.shape.arrange(batch.values.view().slice(0, run.clone()))?;
        let labels = batch.labels.as_ref().map(|labels| labels.slice(run));
        let batch = step::Batch { rows, labels: labels.as_ref() };
        batch.scaled(self.shared.shape.scaling.as_ref(), take)
    }
}
