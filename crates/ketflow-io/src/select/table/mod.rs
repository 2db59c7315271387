//! Arrow record batches as rows x features: what Parquet, Arrow files and tables in memory share.

mod column;
mod images;
mod leaves;
mod lists;
mod rows;
mod spark;

use std::ops::Range;

use arrow_schema::Schema;
use ketflow_runtime::{Error, Result, excerpt, interrupt};
use ketflow_tensor::{DType, Tensor, element_count};

use self::column::Column;
pub(super) use self::column::HAS_NULL;
use self::images::ImageColumn;
pub(super) use self::images::share_channels;
pub(crate) use self::leaves::SHARED_TYPES;
use crate::model::columns::{Selection, is_stored_index, pandas_index};
use crate::model::{
    BATCH_BYTES, Batch, Batches, Entry, Header, Names, Nulls, Opened, ReadOptions, Reader, Records,
    Scan, values,
};

/// Each column costs some time in every batch, so wide tables get larger ones.
const BYTES_PER_COLUMN: usize = 8 << 10;
const LARGEST_BATCH_BYTES: usize = 8 << 20;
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
    let columns = data_columns(schema, &listed_index(schema));
    columns
        .into_iter()
        .map(|column| schema.field(column))
        .map(|field| Entry { name: field.name().clone(), holds: field.data_type().to_string() })
        .collect()
}

/// The names that pandas' metadata gives the index, which need not be among the columns.
pub(crate) fn listed_index(schema: &Schema) -> Vec<String> {
    schema.metadata().get("pandas").map(|json| pandas_index(json)).unwrap_or_default()
}

/// Every column but a pandas index.
fn data_columns(schema: &Schema, index: &[String]) -> Vec<usize> {
    let is_data = |&column: &usize| {
        // Other libraries keep the column and drop the metadata.
        let name = schema.field(column).name();
        !is_stored_index(name) && !index.contains(name)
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
        let mut index = listed_index(schema);
        let visible = data_columns(schema, &index);
        let name = |column: usize| schema.field(column).name();
        let names: Names = visible.iter().copied().map(name).collect();
        let mut shown = visible.iter().peekable();
        let hidden = (0..schema.fields().len()).filter(|at| shown.next_if_eq(&at).is_none());
        index.extend(hidden.map(name).cloned());
        let rows = records.groups.last().map_or(0, |group| group.rows.end);
        let is_whole = |column: usize| starts_with_whole_numbers(&records, visible[column]);
        let selection =
            Selection::of_table([rows, names.len()], &names, &index, options, is_whole)?;
        let chosen = selection.features.iter().chain(&selection.labels);
        let mut read: Vec<_> = chosen.clone().map(|&column| visible[column]).collect();
        read.sort_unstable();
        let mut features = Vec::with_capacity(read.len());
        for (place, &chosen) in chosen.enumerate() {
            let slot = if read[place] == visible[chosen] {
                place
            } else {
                read.partition_point(|&column| column < visible[chosen])
            };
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
        let mut header = Header {
            labels: selection.join_labels(labels.iter().map(Column::no_labels).collect())?,
            ..Header::new(dtype, shape(rows, &features))
        };
        selection.name_columns(&mut header, names);
        header.columns.set_widths(features.iter().map(Column::width));
        if visible.len() < schema.fields().len() && records.decoder.is_in_memory() {
            // As an array it would have its stored index too, which pandas takes out of a file.
            let all = (0..schema.fields().len()).map(name).collect();
            header.misplaced = selection.renumbered(&visible).misplaced(&all);
        }
        Ok(Box::new(Self { records, read, features, labels, selection, nulls, exact, header }))
    }

    fn group_of(&self, row: usize) -> usize {
        self.records.groups.partition_point(|group| group.rows.end <= row)
    }

    fn batch_bytes(&self) -> usize {
        batch_bytes(self.read.len())
    }

    fn has_images(&self) -> bool {
        self.features.iter().any(|column| column.images.is_some())
    }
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
        if !self.records.decoder.can_merge()
            || self.has_images()
            || groups[self.group_of(start)].rows != (start..end)
        {
            return end;
        }
        let limit = self.header.run_end(start, self.batch_bytes());
        groups.get(self.group_of(limit)).map_or(limit, |group| group.rows.start).max(end)
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        self.batches_of(part)
    }

    fn held_columns(&self) -> Option<Vec<&[u8]>> {
        let batch = self.records.decoder.held().filter(|_| self.labels.is_empty())?;
        let plain = |column: &Column| {
            let numbers = column.plain_numbers(batch.column(self.read[column.slot]))?;
            (numbers.dtype == self.header.dtype).then_some(numbers.bytes)
        };
        self.features.iter().map(plain).collect()
    }

    fn whole(&self) -> Result<Option<Batch>> {
        let values = Tensor::for_overwrite(self.header.dtype, &self.header.shape)?;
        <dyn Reader>::fill_by_tasks(self, values, |task, out| self.fill(task, out)).map(Some)
    }
}
