//! Arrow record batches, from a file or from memory.

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat;
use ketflow_runtime::{Error, Result, steps};

/// The chosen columns of some rows, in the order of the schema.
pub(crate) type Arrays<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'a>;

/// A table whose rows are stored in groups.
pub(crate) struct Records {
    pub schema: SchemaRef,
    pub groups: Vec<Group>,
    pub decoder: Box<dyn Decoder>,
}

pub(crate) struct Group {
    pub rows: Range<usize>,
    /// Whether it can be read from its middle as cheaply as from its start.
    pub can_split: bool,
}

/// Some rows of a group, counted from its start, at most `step` at a time. `columns` rises.
pub(crate) struct Scan<'a> {
    pub group: usize,
    pub rows: Range<usize>,
    pub columns: &'a [usize],
    pub step: usize,
}

pub(crate) trait Decoder: Send + Sync {
    fn arrays<'a>(&'a self, scan: Scan<'a>) -> Result<Arrays<'a>>;

    /// Whether short groups are quicker to decode together, by [`Self::merged`].
    fn can_merge(&self) -> bool {
        false
    }

    /// These whole groups as one array for each column. None if that would take much memory.
    fn merged(&self, _groups: Range<usize>, _columns: &[usize]) -> Result<Option<Vec<ArrayRef>>> {
        Ok(None)
    }

    /// Whether it is a table in memory, and no file.
    fn is_in_memory(&self) -> bool {
        false
    }

    /// All its rows, if they are in memory as one batch.
    fn held(&self) -> Option<&RecordBatch> {
        None
    }

    /// False if it is known, without decoding them, that these columns of a group have no null.
    fn may_have_nulls(&self, _group: usize, _columns: &[usize]) -> bool {
        true
    }
}

impl Group {
    /// One after another, given each one's number of rows and whether it can be split.
    pub fn in_order(groups: impl Iterator<Item = (i64, bool)>) -> Result<Vec<Self>> {
        let mut end = 0usize;
        let groups = groups.map(|(rows, can_split)| {
            let start = end;
            end = start.checked_add(rows.try_into().ok()?)?;
            Some(Self { rows: start..end, can_split })
        });
        let groups: Option<_> = groups.collect();
        groups.ok_or_else(|| Error::format("it declares an impossible number of rows"))
    }
}

impl Records {
    pub fn in_memory(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
            return Err(Error::format("its record batches do not have its schema"));
        }
        let groups = Group::in_order(batches.iter().map(|batch| (batch.num_rows() as i64, true)))?;
        Ok(Self { schema, groups, decoder: Box::new(batches) })
    }
}

impl Decoder for Vec<RecordBatch> {
    fn arrays<'a>(&'a self, scan: Scan<'a>) -> Result<Arrays<'a>> {
        let batch = &self[scan.group];
        Ok(Box::new(steps(scan.rows, scan.step).map(move |rows| {
            let slice = |&column: &usize| match batch.column(column) {
                all if all.len() == rows.len() => all.clone(),
                all => all.slice(rows.start, rows.len()),
            };
            Ok(scan.columns.iter().map(slice).collect())
        })))
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn is_in_memory(&self) -> bool {
        true
    }

    fn held(&self) -> Option<&RecordBatch> {
        self.first().filter(|_| self.len() == 1)
    }

    fn merged(&self, groups: Range<usize>, columns: &[usize]) -> Result<Option<Vec<ArrayRef>>> {
        let batches = &self[groups];
        let merge = |&column: &usize| {
            concat(&Vec::from_iter(batches.iter().map(|batch| &**batch.column(column))))
        };
        columns.iter().map(merge).collect::<Result<_, _>>().map(Some).map_err(Error::format)
    }
}
