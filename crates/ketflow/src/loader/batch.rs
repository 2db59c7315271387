//! From the rows of a step to their states.

use std::ops::Range;

use ketflow_runtime::steps;

use super::Shared;
use super::feed::Step;
use crate::device::Engine;
use crate::step::{Batch, BatchStep, Batches, Origin, Take};
use crate::{Labels, Result, RowNumbers, States};

/// Rows of about this size are still in the cache when they are encoded.
const RUN_BYTES: usize = 512 << 10;

impl Shared {
    pub(super) fn encode(&self, rows: &Step) -> Result<States> {
        let step = BatchStep {
            plan: &self.plan,
            invalid: Some(self.options.invalid),
            origin: Origin::Rows(&self.dataset),
        };
        step.states(&Engine::new(&self.options)?, &(self, rows), "use a smaller batch_size")
    }
}

impl Batches for (&Shared, &Step<'_>) {
    fn numbers(&self) -> RowNumbers {
        RowNumbers::List(self.1.numbers.clone())
    }

    fn empty_labels(&self) -> Option<Labels> {
        self.0.dataset.header().labels.clone()
    }

    fn parts(&self) -> Vec<Range<usize>> {
        let (shared, step) = self;
        steps(0..step.numbers.len(), (RUN_BYTES / shared.dataset.header().row_bytes()).max(1))
            .collect()
    }

    fn read(&self, part: Range<usize>, take: Take) -> Result<()> {
        let (shared, step) = self;
        step.with_run(part, |batch, run| {
            let rows = shared.shape.arrange(batch.values.view().slice(0, run.clone()))?;
            take(Batch {
                rows,
                labels: batch.labels.as_ref().map(|labels| labels.slice(run)).as_ref(),
            })
        })
    }
}
