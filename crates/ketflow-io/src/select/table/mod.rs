//! Arrow record batches as rows x features: what Parquet, Arrow files and tables in memory share.

mod column;
mod images;
mod interleave;
mod leaves;
mod lists;
mod spark;

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_schema::Schema;
use ketflow_runtime::{Error, Result, excerpt, interrupt, steps, threads};
use ketflow_tensor::{DType, Tensor, element_count};

use self::column::Column;
pub(super) use self::column::HAS_NULL;
use self::images::ImageColumn;
pub(super) use self::images::share_channels;
pub(crate) use self::leaves::SHARED_TYPES;
use crate::model::columns::{Selection, is_stored_index};
use crate::model::{
    BATCH_BYTES, Batch, Batches, Entry, Header, Labels, Nulls, Opened, ReadOptions, Reader,
    Records, Scan, single, values,
};

/// Each column costs some time in every batch, so wide tables get larger ones.
const BYTES_PER_COLUMN: usize = 8 << 10;
const LARGEST_BATCH_BYTES: usize = 8 << 20;
/// Where threads outnumber the groups, they share the batches of so many bytes, or two.
const SHARED_BYTES: usize = 4 << 20;
/// How many values tell an identifier from a measurement of the same name.
pub(super) const SAMPLE_ROWS: usize = 1024;

/// The size of a batch for which so many columns are read.
pub(super) fn batch_bytes(columns: usize) -> usize {
    (columns * BYTES_PER_COLUMN).clamp(BATCH_BYTES, LARGEST_BATCH_BYTES)
}

fn miscounted() -> Error {
    Error::format("its columns do not have the declared number of rows")
}

pub(crate) fn list(schema: &Schema) -> Vec<Entry> {
    let fields = data_columns(schema).into_iter().map(|column| schema.field(column));
    fields
        .map(|field| Entry { name: field.name().clone(), holds: field.data_type().to_string() })
        .collect()
}

/// Every column but a pandas index. Its metadata names a stored index, and describes a mere range.
fn data_columns(schema: &Schema) -> Vec<usize> {
    let pandas = schema.metadata().get("pandas").and_then(|json| serde_json::from_str(json).ok());
    let pandas: serde_json::Value = pandas.unwrap_or_default();
    let index = pandas["index_columns"].as_array().map_or(&[][..], Vec::as_slice);
    let is_data = |&column: &usize| {
        // Other libraries keep the column and drop the metadata.
        let name = schema.field(column).name();
        !is_stored_index(name) && !index.iter().any(|listed| listed == name)
    };
    (0..schema.fields().len()).filter(is_data).collect()
}

/// The whole of each group that has rows.
fn scans<'a>(
    records: &Records,
    columns: &'a [usize],
    step: usize,
) -> impl Iterator<Item = Scan<'a>> {
    let lengths = records.groups.iter().map(|group| group.rows.len()).enumerate();
    let filled = lengths.filter(|&(_, len)| len > 0);
    filled.map(move |(group, len)| Scan { group, rows: 0..len, columns, step })
}

/// Whether a column's first rows each hold a whole number.
fn starts_with_whole_numbers(records: &Records, position: usize) -> Result<bool> {
    if images::is_image(records.schema.field(position).data_type()) {
        return Ok(false);
    }
    let column = Column::new(records.schema.field(position), 0, false)?;
    let read = [position];
    let Some(scan) = scans(records, &read, SAMPLE_ROWS).next() else { return Ok(false) };
    if !column.shape().is_empty() || column.dtype == Some(DType::Bool) {
        return Ok(false);
    }
    let arrays = records.decoder.arrays(scan)?.next().transpose()?;
    let array = arrays.and_then(|mut arrays| arrays.pop()).ok_or_else(miscounted)?;
    column.with_numbers(0, &array, Nulls::Zero, values::are_whole)
}

/// A list's type does not give its length, so the first row that is not null does.
fn measure_lists(records: &Records, read: &[usize], columns: &mut [Column]) -> Result<()> {
    let mut open: Vec<_> = columns.iter_mut().filter(|column| !column.is_measured()).collect();
    if open.is_empty() {
        return Ok(());
    }
    open.sort_by_key(|column| column.slot);
    let read: Vec<_> = open.iter().map(|column| read[column.slot]).collect();
    for scan in scans(records, &read, 1) {
        for arrays in records.decoder.arrays(scan)? {
            interrupt::poll()?;
            open.iter_mut().zip(arrays?).try_for_each(|(column, array)| column.measure(array))?;
            if open.iter().all(|column| column.is_measured()) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Whether any value of the `columns` is null. It decodes only the groups that may have one.
fn has_nulls(records: &Records, read: &[usize], columns: &[Column]) -> Result<bool> {
    let mut columns = Vec::from_iter(columns);
    columns.sort_by_key(|column| column.slot);
    let read: Vec<_> = columns.iter().map(|column| read[column.slot]).collect();
    let width: usize = columns.iter().map(|column| column.width()).sum();
    let step = (LARGEST_BATCH_BYTES / size_of::<u64>() / width.max(1)).max(1);
    for scan in scans(records, &read, step) {
        if !records.decoder.may_have_nulls(scan.group, &read) {
            continue;
        }
        let start = records.groups[scan.group].rows.start;
        for (first, arrays) in (start..).step_by(step).zip(records.decoder.arrays(scan)?) {
            interrupt::poll()?;
            for (column, array) in columns.iter().zip(arrays?) {
                if column.has_nulls(first, &array)? {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

/// Fails unless every column's width is known, and all their values can be counted.
fn check_size(rows: usize, columns: &[Column]) -> Result<()> {
    let mut width = 0usize;
    for column in columns {
        if rows > 0 && !column.is_measured() {
            let name = excerpt(&column.name);
            return Err(Error::format(format!(
                "column {name} has only nulls, so its length is unknown"
            )));
        }
        width = width.saturating_add(element_count(&column.shape()).map_err(Error::format)?);
    }
    element_count(&[rows, width]).map(drop).map_err(Error::format)
}

fn shape(rows: usize, features: &[Column]) -> Vec<usize> {
    match features {
        [only] if !only.shape().is_empty() => [vec![rows], only.shape()].concat(),
        columns => vec![rows, columns.iter().map(Column::width).sum()],
    }
}

fn widths(features: &[Column]) -> Vec<(String, usize)> {
    features.iter().map(|column| (column.name.clone(), column.width())).collect()
}

pub(crate) struct Table {
    records: Records,
    /// The positions in the schema of the columns that are read, rising.
    read: Vec<usize>,
    features: Vec<Column>,
    labels: Vec<Column>,
    selection: Selection,
    nulls: Nulls,
    exact: bool,
    header: Header,
}

impl Table {
    pub fn open(records: Records, options: &ReadOptions) -> Opened {
        let schema = &records.schema;
        let visible = data_columns(schema);
        let name = |column: usize| schema.field(column).name().clone();
        let names: Vec<_> = visible.iter().copied().map(name).collect();
        let hidden = (0..schema.fields().len()).filter(|at| visible.binary_search(at).is_err());
        let index: Vec<_> = hidden.map(name).collect();
        let rows = records.groups.last().map_or(0, |group| group.rows.end);
        let is_whole = |column: usize| starts_with_whole_numbers(&records, visible[column]);
        let selection =
            Selection::of_table([rows, names.len()], &names, &index, options, is_whole)?;
        let chosen = selection.features.iter().chain(&selection.labels);
        let mut read: Vec<_> = chosen.clone().map(|&column| visible[column]).collect();
        read.sort_unstable();
        let mut features = Vec::new();
        for (place, &chosen) in chosen.enumerate() {
            let slot = read.partition_point(|&column| column < visible[chosen]);
            let is_label = place >= selection.features.len();
            let field = schema.field(visible[chosen]);
            features.push(if !is_label && images::is_image(field.data_type()) {
                Column::of_images(ImageColumn::survey(&records, visible[chosen], options)?, slot)
            } else {
                Column::new(field, slot, is_label)?
            });
        }
        if features.iter().all(|column| column.images.is_none()) {
            options.refuse_image_options()?;
        }
        measure_lists(&records, &read, &mut features)?;
        check_size(rows, &features)?;
        let labels = features.split_off(selection.features.len());
        let types: Vec<_> = features.iter().filter_map(|column| column.dtype).collect();
        let ReadOptions { nulls, mut exact, .. } = *options;
        let mut dtype = DType::common(&types);
        if nulls == Nulls::Nan && !dtype.is_float() && has_nulls(&records, &read, &features)? {
            dtype = DType::F64;
            // A null in one row must not round the integers of the others.
            exact = true;
        }
        let header = Header {
            columns: widths(&features),
            label_column: selection.label_name(&names),
            misplaced: selection.misplaced(&names),
            labels: selection.join_labels(labels.iter().map(Column::no_labels).collect())?,
            ..Header::new(dtype, shape(rows, &features))
        };
        Ok(Box::new(Self { records, read, features, labels, selection, nulls, exact, header }))
    }

    fn group_of(&self, row: usize) -> usize {
        self.records.groups.partition_point(|group| group.rows.end <= row)
    }

    fn batch_bytes(&self) -> usize {
        batch_bytes(self.read.len())
    }

    fn batches_of_group(&self, group: usize, part: Range<usize>) -> Batches<'_> {
        let offset = self.records.groups[group].rows.start;
        let rows = part.start - offset..part.end - offset;
        let image_steps =
            self.features.iter().flat_map(|column| &column.images).map(|images| images.step);
        let step = image_steps.fold(self.header.run_end(0, self.batch_bytes()), usize::min);
        let scan = Scan { group, rows, columns: &self.read, step };
        let mut arrays = match self.records.decoder.arrays(scan) {
            Ok(arrays) => arrays,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let mut decoded = steps(part.clone(), step).map(move |rows| {
            let found = arrays.next().transpose()?.unwrap_or_default();
            // Rows beyond the declared number would be lost without a word.
            if rows.end == part.end && arrays.next().is_some() {
                return Err(miscounted());
            }
            Ok((rows, found))
        });
        let join = |decoded: Result<(Range<usize>, Vec<ArrayRef>)>| {
            decoded.and_then(|(rows, arrays)| self.join(rows.start, rows.len(), &arrays))
        };
        let has_idle_threads =
            threads::count().is_ok_and(|count| count > self.records.groups.len());
        if !has_idle_threads || self.features.iter().any(|column| column.images.is_some()) {
            return Box::new(decoded.map(join));
        }
        let at_once = (SHARED_BYTES / (step * self.header.row_bytes()).max(BATCH_BYTES)).max(2);
        let mut ready = VecDeque::new();
        Box::new(std::iter::from_fn(move || {
            if ready.is_empty() {
                let mut round: Vec<Result<_>> = Vec::new();
                while round.len() < at_once
                    && round.last().is_none_or(Result::is_ok)
                    && let Some(next) = decoded.next()
                {
                    round.push(next);
                }
                // A fault waits behind the batches before it.
                match threads::map(round.into_iter(), |decoded| Ok(join(decoded))) {
                    Ok(batches) => ready = batches.into(),
                    Err(error) => return Some(Err(error)),
                }
            }
            ready.pop_front()
        }))
    }

    /// Puts the columns side by side. `first` is the number of the first row, for messages.
    fn join(&self, first: usize, rows: usize, arrays: &[ArrayRef]) -> Result<Batch> {
        if arrays.len() != self.read.len() || arrays.iter().any(|array| array.len() != rows) {
            return Err(miscounted());
        }
        let dtype = self.header.dtype;
        let width = self.header.width();
        let mut values = Tensor::for_overwrite(dtype, &self.header.batch_shape(rows))?;
        // A file may have a null where it said that there is none.
        let can_hold_nulls = self.nulls != Nulls::Nan || dtype.is_float();
        let nulls = if can_hold_nulls { self.nulls } else { Nulls::Error };
        let mut at = 0;
        let mut left = &self.features[..];
        while let [column, rest @ ..] = left {
            let out = &mut values.bytes_mut()[at * dtype.size()..];
            let plain = |column: &Column| column.plain_numbers(&arrays[column.slot], dtype);
            let plain: Vec<_> = left.iter().map_while(plain).collect();
            if !plain.is_empty() {
                interleave::columns(&plain, rows, dtype.size(), out, width);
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
        Ok(Batch { values, labels: self.selection.join_labels(labels.collect::<Result<_>>()?)? })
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

impl Reader for Table {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        let group = &self.records.groups[self.group_of(start)];
        if !group.can_split {
            return group.rows.end;
        }
        group.rows.end.min(self.header.run_end(start, self.batch_bytes()))
    }

    fn task_end(&self, start: usize) -> usize {
        let end = self.part_end(start);
        let groups = &self.records.groups;
        let has_images = self.features.iter().any(|column| column.images.is_some());
        if !self.records.decoder.can_merge()
            || has_images
            || groups[self.group_of(start)].rows != (start..end)
        {
            return end;
        }
        let limit = self.header.run_end(start, self.batch_bytes());
        groups.get(self.group_of(limit)).map_or(limit, |group| group.rows.start).max(end)
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let groups = self.group_of(part.start)..self.group_of(part.end - 1) + 1;
        if groups.len() == 1 {
            return self.batches_of_group(groups.start, part);
        }
        if let Ok(Some(arrays)) = self.records.decoder.merged(groups.clone(), &self.read)
            && let Ok(batch) = self.join(part.start, part.len(), &arrays)
        {
            return single(|| Ok(batch));
        }
        // One by one, they give the first of their faults.
        let filled = groups.filter(|&group| !self.records.groups[group].rows.is_empty());
        Box::new(filled.flat_map(|group| {
            self.batches_of_group(group, self.records.groups[group].rows.clone())
        }))
    }
}
