//! Arrow record batches as rows x features: what Parquet, Arrow files and tables in memory share.

mod column;
mod leaves;
mod lists;
mod spark;

use std::ops::Range;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use ketflow_runtime::{Error, Result, excerpt, steps};
use ketflow_tensor::{DType, Tensor, element_count};

use self::column::Column;
pub(crate) use self::leaves::SHARED_TYPES;
use crate::columns::Selection;
use crate::reader::{BATCH_BYTES, Batch, Batches, Entry, Header, Reader};
use crate::{Nulls, ReadOptions};

/// Each column costs some time in every batch, so wide tables get larger ones.
const BYTES_PER_COLUMN: usize = 8 << 10;
const LARGEST_BATCH_BYTES: usize = 8 << 20;

/// The chosen columns of some rows, in the order of the schema.
pub(crate) type Arrays<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'a>;

/// Where record batches come from.
pub(crate) trait Records: Send + Sync + 'static {
    fn schema(&self) -> &Schema;

    /// Where each group of rows ends, the last being the number of rows.
    fn group_ends(&self) -> &[usize];

    /// Whether a group can be read from its middle as cheaply as from its start.
    fn can_split(&self, group: usize) -> bool;

    /// Some rows of a group, counted from its start, at most `step` at a time. `columns` rises.
    fn arrays<'a>(
        &'a self,
        group: usize,
        rows: Range<usize>,
        columns: &'a [usize],
        step: usize,
    ) -> Result<Arrays<'a>>;
}

/// Where each group ends, given its length.
pub(crate) fn running_totals(lengths: impl Iterator<Item = i64>) -> Result<Vec<usize>> {
    let mut end = 0usize;
    let totals = lengths.map(|rows| {
        end = usize::try_from(rows).ok().and_then(|rows| end.checked_add(rows))?;
        Some(end)
    });
    totals
        .collect::<Option<_>>()
        .ok_or_else(|| Error::format("it declares an impossible number of rows"))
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
    let is_data = |&column: &usize| !index.iter().any(|name| name == schema.field(column).name());
    (0..schema.fields().len()).filter(is_data).collect()
}

pub(crate) struct Table<R> {
    records: R,
    /// The positions in the schema of the columns that are read, rising.
    read: Vec<usize>,
    features: Vec<Column>,
    label: Option<Column>,
    nulls: Nulls,
    header: Header,
}

impl<R: Records> Table<R> {
    pub fn open(records: R, options: &ReadOptions) -> Result<Box<dyn Reader>> {
        let schema = records.schema();
        let visible = data_columns(schema);
        let names: Vec<_> =
            visible.iter().map(|&column| schema.field(column).name().clone()).collect();
        let chosen = Selection::new(names.len(), &names, options)?;
        let Selection { features, label } =
            if options.columns.is_some() { chosen } else { chosen.without_index(&names)? };
        let mut read: Vec<_> =
            features.iter().chain(&label).map(|&column| visible[column]).collect();
        read.sort_unstable();
        let column = |chosen: usize, is_label| {
            let slot = read.partition_point(|&column| column < visible[chosen]);
            Column::new(schema.field(visible[chosen]), slot, is_label)
        };
        let features =
            features.iter().map(|&chosen| column(chosen, false)).collect::<Result<_>>()?;
        let label = label.map(|chosen| column(chosen, true)).transpose()?;
        let header = Header::new(DType::Bool, Vec::new());
        let mut table = Self { records, read, features, label, nulls: options.nulls, header };
        table.measure_lists()?;
        table.header = table.describe()?;
        Ok(Box::new(table))
    }

    fn group(&self, group: usize) -> Range<usize> {
        let ends = self.records.group_ends();
        group.checked_sub(1).map_or(0, |before| ends[before])..ends[group]
    }

    fn group_of(&self, row: usize) -> usize {
        self.records.group_ends().partition_point(|&end| end <= row)
    }

    /// A list's type does not give its length, so the first row that is not null does.
    fn measure_lists(&mut self) -> Result<()> {
        let groups: Vec<_> =
            (0..self.records.group_ends().len()).map(|group| self.group(group).len()).collect();
        let mut open: Vec<_> = self
            .features
            .iter_mut()
            .chain(&mut self.label)
            .filter(|column| !column.is_measured())
            .collect();
        open.sort_by_key(|column| column.slot);
        let read: Vec<_> = open.iter().map(|column| self.read[column.slot]).collect();
        for (group, rows) in groups.into_iter().enumerate().filter(|(_, rows)| *rows > 0) {
            if open.iter().all(|column| column.is_measured()) {
                break;
            }
            for arrays in self.records.arrays(group, 0..rows, &read, 1)? {
                ketflow_runtime::interrupt::poll()?;
                open.iter_mut()
                    .zip(arrays?)
                    .try_for_each(|(column, array)| column.measure(array))?;
                if open.iter().all(|column| column.is_measured()) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn describe(&self) -> Result<Header> {
        let rows = self.records.group_ends().last().copied().unwrap_or(0);
        let mut widths = 0usize;
        for column in self.features.iter().chain(&self.label) {
            if rows > 0 && !column.is_measured() {
                return Err(Error::format(format!(
                    "column {} has only nulls, so its length is unknown",
                    excerpt(&column.name)
                )));
            }
            widths = widths.saturating_add(element_count(&column.shape()).map_err(Error::format)?);
        }
        element_count(&[rows, widths]).map_err(Error::format)?;
        let shape = match &self.features[..] {
            [only] if !only.shape().is_empty() => [vec![rows], only.shape()].concat(),
            columns => vec![rows, columns.iter().map(Column::width).sum()],
        };
        let types: Vec<_> = self.features.iter().filter_map(|column| column.dtype).collect();
        Ok(Header {
            dtype: DType::common(&types),
            shape,
            columns: self
                .features
                .iter()
                .map(|column| (column.name.clone(), column.width()))
                .collect(),
            margin: 0,
            index_base: None,
            entries: None,
            label_column: self.label.as_ref().map(|column| column.name.clone()),
            labels: self.label.as_ref().map(Column::no_labels),
        })
    }

    fn batch_bytes(&self) -> usize {
        (self.read.len() * BYTES_PER_COLUMN).clamp(BATCH_BYTES, LARGEST_BATCH_BYTES)
    }

    /// Puts the columns side by side. `first` is the number of the first row, for messages.
    fn join(&self, first: usize, rows: usize, arrays: &[ArrayRef]) -> Result<Batch> {
        if arrays.len() != self.read.len() || arrays.iter().any(|array| array.len() != rows) {
            return Err(miscounted());
        }
        let (dtype, width) = (self.header.dtype, self.header.width());
        let mut values = Tensor::for_overwrite(dtype, &self.header.batch_shape(rows))?;
        let mut at = 0;
        for column in &self.features {
            let out = &mut values.bytes_mut()[at * dtype.size()..];
            column.with_numbers(first, &arrays[column.slot], self.nulls, |own, numbers| {
                own.widen_runs(numbers, dtype, out, column.width(), width);
            })?;
            at += column.width();
        }
        let labels = self.label.as_ref().map(|column| column.labels(first, &arrays[column.slot]));
        Ok(Batch { values, labels: labels.transpose()? })
    }
}

impl<R: Records> Reader for Table<R> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        let group = self.group_of(start);
        let end = self.group(group).end;
        if self.records.can_split(group) {
            end.min(self.header.run_end(start, self.batch_bytes()))
        } else {
            end
        }
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let group = self.group_of(part.start);
        let (offset, step) = (self.group(group).start, self.header.run_end(0, self.batch_bytes()));
        match self.records.arrays(group, part.start - offset..part.end - offset, &self.read, step) {
            Ok(mut arrays) => Box::new(steps(part.clone(), step).map(move |rows| {
                let found = arrays.next().transpose()?.unwrap_or_default();
                // Rows beyond the declared number would be lost without a word.
                if rows.end == part.end && arrays.next().is_some() {
                    return Err(miscounted());
                }
                self.join(rows.start, rows.len(), &found)
            })),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }
}

/// A table that is in memory already.
pub(crate) struct InMemory {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    ends: Vec<usize>,
}

impl InMemory {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
            return Err(Error::format("its record batches do not have its schema"));
        }
        let ends = running_totals(batches.iter().map(|batch| batch.num_rows() as i64))?;
        Ok(Self { schema, batches, ends })
    }
}

impl Records for InMemory {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn group_ends(&self) -> &[usize] {
        &self.ends
    }

    fn can_split(&self, _: usize) -> bool {
        true
    }

    fn arrays<'a>(
        &'a self,
        group: usize,
        rows: Range<usize>,
        columns: &'a [usize],
        step: usize,
    ) -> Result<Arrays<'a>> {
        let batch = &self.batches[group];
        Ok(Box::new(steps(rows, step).map(move |rows| {
            Ok(columns
                .iter()
                .map(|&column| batch.column(column).slice(rows.start, rows.len()))
                .collect())
        })))
    }
}
