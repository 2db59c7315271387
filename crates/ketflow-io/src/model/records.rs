//! Arrow record batches, from a file or from memory.

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use ketflow_runtime::{Error, Result, steps};

/// The chosen columns of some rows, in the order of the schema.
pub(crate) type Arrays<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'a>;

/// Where record batches come from.
pub(crate) trait Records: Send + Sync + 'static {
    fn schema(&self) -> &Schema;

    /// Where each group of rows ends, the last being the number of rows.
    fn group_ends(&self) -> &[usize];

    /// The rows of a group.
    fn group(&self, group: usize) -> Range<usize> {
        let ends = self.group_ends();
        if group == 0 { 0..ends[0] } else { ends[group - 1]..ends[group] }
    }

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
    let totals: Option<_> = totals.collect();
    totals.ok_or_else(|| Error::format("it declares an impossible number of rows"))
}

/// A table that is in memory already.
pub(crate) struct RecordBatches {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    ends: Vec<usize>,
}

impl RecordBatches {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
            return Err(Error::format("its record batches do not have its schema"));
        }
        let ends = running_totals(batches.iter().map(|batch| batch.num_rows() as i64))?;
        Ok(Self { schema, batches, ends })
    }
}

impl Records for RecordBatches {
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
            let slice = |&column: &usize| batch.column(column).slice(rows.start, rows.len());
            Ok(columns.iter().map(slice).collect())
        })))
    }
}
