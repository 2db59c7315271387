//! Running a reader over its parts. `name` is what errors call the data.

use std::ops::Range;

use ketflow_runtime::{Error, Result, interrupt, memory, threads};
use ketflow_tensor::{Tensor, element_count};

use super::{Batch, Labels, Reader, shielded};

impl dyn Reader {
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> + Send {
        self.runs(Reader::part_end)
    }

    pub fn tasks(&self) -> impl Iterator<Item = Range<usize>> + Send {
        self.runs(Reader::task_end)
    }

    /// All rows, in runs that each reach to the `end` for their start.
    fn runs(&self, end: fn(&Self, usize) -> usize) -> impl Iterator<Item = Range<usize>> + Send {
        let rows = self.header().rows();
        let run_at = move |start| (start < rows).then(|| start..end(self, start));
        std::iter::successors(run_at(0), move |run| run_at(run.end))
    }

    /// Fails unless the batches hold exactly the part's rows. Each comes with its first row's number.
    pub fn checked_batches<'a>(
        &'a self,
        name: &'a str,
        part: Range<usize>,
    ) -> impl Iterator<Item = Result<(usize, Batch)>> + Send {
        let name = self.file_of(part.start).unwrap_or(name);
        let mut batches = None;
        let mut left = part;
        std::iter::from_fn(move || {
            if left.is_empty() {
                return None;
            }
            let _stage = tracing::debug_span!("read").entered();
            let batch = shielded(name, || {
                interrupt::poll()?;
                let batches = batches.get_or_insert_with(|| self.batches(left.clone()));
                match batches.next().transpose()? {
                    Some(batch) if (1..=left.len()).contains(&batch.values.shape()[0]) => Ok(batch),
                    _ => Err(Error::format("it does not hold the number of rows that it declares")),
                }
            });
            let first = left.start;
            left.start = batch.as_ref().map_or(left.end, |batch| first + batch.values.shape()[0]);
            if left.is_empty() {
                batches = None;
            }
            Some(batch.map(|batch| (first, batch)))
        })
    }

    /// All the values of an array within a file, which the caller names in errors.
    pub fn tensor(&self) -> Result<Tensor> {
        Ok(self.read("")?.values)
    }

    pub fn read(&self, name: &str) -> Result<Batch> {
        let header = self.header();
        let whole = shielded(name, || {
            element_count(&header.shape).map_err(Error::format)?;
            // Each thread holds at least a row, and the labels are there twice while they are joined.
            let rows = header.rows() as u128;
            let held = rows.min(threads::count()? as u128);
            let labels = header.labels.as_ref().map_or(0, Labels::row_bytes) as u128;
            let bytes = (rows + held) * header.row_bytes() as u128 + 2 * rows * labels;
            memory::require(bytes, "stream it with the command or a loader")?;
            let _stage = tracing::debug_span!("read").entered();
            self.whole()
        })?;
        if let Some(whole) = whole {
            return Ok(whole);
        }
        let values = shielded(name, || Tensor::for_overwrite(header.dtype, &header.shape))?;
        self.fill_by_tasks(values, |task, out| {
            let mut labels = Vec::new();
            for batch in self.checked_batches(name, task.clone()) {
                let (first, batch) = batch?;
                let bytes = batch.values.bytes();
                out[(first - task.start) * header.row_bytes()..][..bytes.len()]
                    .copy_from_slice(bytes);
                labels.extend(batch.labels);
            }
            Ok(labels)
        })
    }

    /// `fill` writes a task's rows to their part of `values`, and gives their labels.
    pub fn fill_by_tasks(
        &self,
        mut values: Tensor,
        fill: impl Fn(Range<usize>, &mut [u8]) -> Result<Vec<Labels>> + Sync,
    ) -> Result<Batch> {
        let row_bytes = self.header().row_bytes();
        let mut rest = values.bytes_mut();
        let tasks = self
            .tasks()
            .map(|task| (rest.split_off_mut(..task.len() * row_bytes).unwrap_or_default(), task));
        let labels = threads::map(tasks, |(out, task)| fill(task, out))?;
        let mut all = self.header().labels.clone();
        if let Some(all) = &mut all {
            labels.into_iter().flatten().for_each(|more| all.append(more));
        }
        Ok(Batch { values, labels: all })
    }
}
