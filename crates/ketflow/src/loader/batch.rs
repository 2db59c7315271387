//! From the rows of a step to their states.

use super::Shared;
use super::feed::Step;
use crate::encoder::front;
use crate::states::Outcome;
use crate::{
    Batch, Device, Error, Labels, Result, RowInfo, RowNumbers, States, TensorView, cpu, threads,
};
use ketflow_runtime::steps;

/// Rows of about this size are still in the cache when they are encoded.
const RUN_BYTES: usize = 512 << 10;

/// A batch of states, where its device has made it.
pub enum Loaded {
    /// In main memory.
    Host(States),
    /// On a GPU.
    #[cfg(feature = "cuda")]
    Cuda(crate::CudaStates),
}

impl Shared {
    pub(super) fn encode(&self, step: &Step) -> Result<Loaded> {
        let loaded = match self.options.device {
            Device::Cpu => self.on_cpu(step).map(Loaded::Host),
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => self.on_gpu(ordinal, step).map(Loaded::Cuda),
        };
        loaded.map_err(|error| match error {
            Error::Row { row, cause, .. } => {
                let row = step.numbers[row];
                Error::Row { row, place: Some(self.dataset.locate(row)), cause }
            }
            other => other,
        })
    }

    fn runs(&self, count: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Send {
        let len = (RUN_BYTES / self.dataset.header().row_bytes()).max(1);
        steps(0..count, len)
    }

    fn arranged<'b>(
        &self,
        batch: &'b Batch,
        run: std::ops::Range<usize>,
    ) -> Result<(TensorView<'b>, Option<Labels>)> {
        let rows = batch.values.view().slice(0, run.clone());
        let rows =
            self.options.layout.as_ref().map_or(Ok(rows.clone()), |layout| layout.apply(&rows))?;
        Ok((rows, batch.labels.as_ref().map(|labels| labels.slice(run))))
    }

    fn on_cpu(&self, step: &Step) -> Result<States> {
        let (Self { plan, options, .. }, count) = (self, step.numbers.len());
        let state_bytes = plan.state_bytes(options.dtype)?;
        let way_out = "use a smaller batch_size";
        let states =
            States::make(plan, options.dtype, 0..count, way_out, |mut states, mut norms| {
                let tasks = self.runs(count).map(|run| {
                    (front(&mut states, run.len() * state_bytes), front(&mut norms, run.len()), run)
                });
                let outcomes = threads::map(tasks, |(states, norms, run)| {
                    let first = run.start;
                    step.with_run(run, |batch, own| {
                        let (rows, labels) = self.arranged(batch, own)?;
                        match cpu::encode(
                            plan,
                            &rows,
                            options.dtype,
                            options.invalid,
                            states,
                            norms,
                        ) {
                            Err(Error::Row { row, place, cause }) => {
                                Err(Error::Row { row: first + row, place, cause })
                            }
                            skipped => {
                                Ok((skipped?.into_iter().map(move |row| first + row), labels))
                            }
                        }
                    })
                })?;
                let (skipped, labels): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
                Ok(Outcome {
                    skipped: skipped.into_iter().flatten().collect(),
                    labels: joined(labels),
                })
            })?;
        Ok(States { rows: renumbered(states.rows, step), ..states })
    }

    #[cfg(feature = "cuda")]
    fn on_gpu(&self, ordinal: usize, step: &Step) -> Result<crate::CudaStates> {
        let (Self { plan, options, .. }, count) = (self, step.numbers.len());
        let mut job =
            ketflow_cuda::Job::new(ordinal, plan, options.dtype, options.invalid, count, None)?;
        let push = |run| {
            step.with_run(run, |batch, own| {
                let (rows, labels) = self.arranged(batch, own)?;
                job.push_host(&rows).map(|()| labels)
            })
        };
        let labels = self.runs(count).map(push).collect::<Result<_>>()?;
        let finished = job.finish()?;
        let amplitudes = finished.kept()?;
        let rows = RowInfo::new(0..count, &finished.skipped, joined(labels), finished.norms);
        Ok(crate::CudaStates {
            amplitudes,
            qubits: plan.qubits,
            order: plan.order,
            rows: renumbered(rows, step),
        })
    }
}

fn joined(of_runs: Vec<Option<Labels>>) -> Option<Labels> {
    of_runs.into_iter().flatten().reduce(|mut all, more| {
        all.append(more);
        all
    })
}

/// From places in the step to row numbers in the data.
fn renumbered(info: RowInfo, step: &Step) -> RowInfo {
    let numbers = info.numbers.to_vec().into_iter().map(|kept| step.numbers[kept as usize]);
    RowInfo { numbers: RowNumbers::List(numbers.collect()), ..info }
}
