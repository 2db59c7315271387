//! Decoding a table's columns, and putting them side by side as rows.

use std::ops::{Range, RangeInclusive};

use arrow_array::{Array, ArrayRef};
use ketflow_runtime::{Error, Result, excerpt, interrupt, steps, threads};
use ketflow_tensor::{DType, Tensor};

use super::column::Column;
use super::{Table, miscounted};
use crate::model::{BATCH_BYTES, Batch, Batches, Labels, Nulls, Scan, single};
use crate::select::numbers::side_by_side;

/// Where threads outnumber the groups, they share the batches of so many bytes, or two.
const SHARED_BYTES: usize = 4 << 20;

/// Such rows of a large result are quicker to join in the cache and then copy, since a long copy
/// does not fetch the memory that it overwrites.
const STAGED_ROW_BYTES: RangeInclusive<usize> = 64..=256;

/// A batch's columns, before they are joined.
struct Decoded {
    rows: Range<usize>,
    arrays: Vec<ArrayRef>,
}

/// Batches that threads join at the same time. A fault waits behind those before it.
type Round = Vec<Result<Decoded>>;

impl Table {
    pub(super) fn batches_of(&self, task: Range<usize>) -> Batches<'_> {
        let groups = self.groups_of(&task);
        if groups.len() == 1 {
            return Box::new(self.rounds(groups.start, task).flat_map(|round| {
                let join =
                    |decoded: Result<_>| Ok(decoded.and_then(|decoded| self.batch(&decoded)));
                threads::map(round.into_iter(), join).unwrap_or_else(|error| vec![Err(error)])
            }));
        }
        if let Ok(Some(arrays)) = self.records.decoder.merged(groups.clone(), &self.read)
            && let Ok(batch) = self.batch(&Decoded { rows: task, arrays })
        {
            return single(|| Ok(batch));
        }
        // One by one, they give the first of their faults.
        let rows = groups.map(|group| self.records.groups[group].rows.clone());
        Box::new(rows.filter(|rows| !rows.is_empty()).flat_map(|rows| self.batches_of(rows)))
    }

    /// Writes a task's rows to `out`, and gives their labels.
    pub(super) fn fill(&self, task: Range<usize>, mut out: &mut [u8]) -> Result<Vec<Labels>> {
        let groups = self.groups_of(&task);
        let row_bytes = self.header.row_bytes();
        let mut take_part = |rows: usize| out.split_off_mut(..rows * row_bytes).unwrap_or_default();
        let mut labels = Vec::new();
        if groups.len() > 1 {
            for batch in self.batches_of(task) {
                let batch = batch?;
                take_part(batch.values.shape()[0]).copy_from_slice(batch.values.bytes());
                labels.extend(batch.labels);
            }
            return Ok(labels);
        }
        let is_staged =
            STAGED_ROW_BYTES.contains(&row_bytes) && self.header.bytes() > SHARED_BYTES as u64;
        for round in self.rounds(groups.start, task) {
            interrupt::poll()?;
            let parts = round
                .into_iter()
                .map(|decoded| decoded.map(|decoded| (take_part(decoded.rows.len()), decoded)));
            let found = threads::map(parts, |part| {
                let (out, decoded) = part?;
                if !is_staged {
                    return self.join(&decoded, out);
                }
                let Batch { values, labels } = self.batch(&decoded)?;
                out.copy_from_slice(values.bytes());
                Ok(labels)
            })?;
            labels.extend(found.into_iter().flatten());
        }
        Ok(labels)
    }

    fn groups_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.group_of(rows.start)..self.group_of(rows.end - 1) + 1
    }

    /// Some rows of a group.
    fn rounds(&self, group: usize, part: Range<usize>) -> impl Iterator<Item = Round> + Send {
        let offset = self.records.groups[group].rows.start;
        let rows = part.start - offset..part.end - offset;
        let image_steps =
            self.features.iter().flat_map(|column| &column.images).map(|images| images.step);
        let step = image_steps.fold(self.header.run_end(0, self.batch_bytes()), usize::min);
        let scan = Scan { group, rows, columns: &self.read, step };
        let arrays = self.records.decoder.arrays(scan);
        let mut arrays = arrays.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        let mut decoded = steps(part.clone(), step).map(move |rows| {
            let found = arrays.next().transpose()?.unwrap_or_default();
            // Rows beyond the declared number would be lost without a word.
            if rows.end == part.end && arrays.next().is_some() {
                return Err(miscounted());
            }
            Ok(Decoded { rows, arrays: found })
        });
        let has_idle_threads =
            threads::count().is_ok_and(|count| count > self.records.groups.len());
        let mut at_once = 1;
        if has_idle_threads && !self.has_images() {
            at_once = (SHARED_BYTES / (step * self.header.row_bytes()).max(BATCH_BYTES)).max(2);
        }
        std::iter::from_fn(move || {
            let mut round = vec![decoded.next()?];
            while round.len() < at_once
                && round.last().is_some_and(Result::is_ok)
                && let Some(next) = decoded.next()
            {
                round.push(next);
            }
            Some(round)
        })
    }

    fn batch(&self, decoded: &Decoded) -> Result<Batch> {
        let shape = self.header.batch_shape(decoded.rows.len());
        let mut values = Tensor::for_overwrite(self.header.dtype, &shape)?;
        let labels = self.join(decoded, values.bytes_mut())?;
        Ok(Batch { values, labels })
    }

    /// Writes the features to `out`, and gives the labels.
    fn join(&self, Decoded { rows, arrays }: &Decoded, out: &mut [u8]) -> Result<Option<Labels>> {
        if arrays.len() != self.read.len() || arrays.iter().any(|array| array.len() != rows.len()) {
            return Err(miscounted());
        }
        let first = rows.start;
        let dtype = self.header.dtype;
        let width = self.header.width();
        // A file may have a null where it said that there is none.
        let can_hold_nulls = self.nulls != Nulls::Nan || dtype.is_float();
        let nulls = if can_hold_nulls { self.nulls } else { Nulls::Error };
        let mut at = 0;
        let mut left = &self.features[..];
        while let [column, rest @ ..] = left {
            let out = &mut out[at * dtype.size()..];
            let plain = |column: &Column| {
                let numbers = column.plain_numbers(&arrays[column.slot]);
                numbers.filter(|numbers| !self.exact || numbers.dtype == dtype)
            };
            let plain: Vec<_> = left.iter().map_while(plain).collect();
            if !plain.is_empty() {
                side_by_side(&plain, 0..rows.len(), dtype, out, width)?;
                at += plain.len();
                left = &left[plain.len()..];
                continue;
            }
            if self.exact {
                column.refuse_rounding(first, &arrays[column.slot], dtype)?;
            }
            column.with_numbers(first, &arrays[column.slot], nulls, |stored, numbers| {
                stored.widen_runs(numbers, dtype, out, column.width(), width);
            })?;
            at += column.width();
            left = rest;
        }
        let labels =
            self.labels.iter().map(|column| complete_labels(column, first, &arrays[column.slot]));
        self.selection.join_labels(labels.collect::<Result<_>>()?)
    }
}

/// A column's labels, unless one is missing in a way that is no null, or may have been rounded.
fn complete_labels(column: &Column, first: usize, array: &ArrayRef) -> Result<Labels> {
    let labels = column.labels(first, array)?;
    labels.refuse_nan(first)?;
    let (found, cause) = match &labels {
        Labels::Text(texts) => (texts.first_empty(), "is empty; every row needs a label"),
        Labels::Numbers { dtype: DType::F64, bytes, .. } if array.data_type().is_decimal() => {
            let mut numbers = bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<f64>);
            let found = numbers.position(|number| number.abs() >= 2f64.powi(53));
            (found, "has a label too long for float64; store it as an integer or as text")
        }
        Labels::Numbers { .. } => return Ok(labels),
    };
    let Some(row) = found else { return Ok(labels) };
    Err(Error::format(format!("row {}: column {} {cause}", first + row, excerpt(&column.name))))
}
