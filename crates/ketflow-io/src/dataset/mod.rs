//! The data set: a reader with a name, opened from files or from memory.

mod files;
mod npz_file;
mod pick;
mod spilled;

use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatchReader;
use ketflow_runtime::{Result, threads};
use ketflow_tensor::Lender;

pub use self::files::Files;
pub use self::npz_file::NpzFile;
pub use self::pick::{Gathered, RowCursor};
pub use self::spilled::Spilled;
use crate::formats::common::{in_memory, sparse_array};
use crate::model::{
    Batch, Header, Label, Opened, ReadOptions, Reader, Records, Sparse, SparseBatch, damaged,
    shielded,
};
use crate::select::table::{Table, listed_index};
use crate::select::{Frame, select_columns};
use crate::source::{Locations, Order, Spool};

/// [`Dataset::stream`] decodes parts side by side while they come to no more than this.
const PARALLEL_BYTES: usize = 16 << 20;

/// Rows whose number, shape and type are known, and which are decoded on demand.
pub struct Dataset {
    name: String,
    /// The files, folders and globs on this machine that it reads.
    paths: Vec<PathBuf>,
    files: usize,
    label: Option<Label>,
    reader: Box<dyn Reader>,
    /// That of its files, if it has any.
    spool: Option<Spool>,
}

impl Dataset {
    /// Reads the files' headers, or for text counts their rows.
    pub fn open(locations: impl Into<Locations>, options: &ReadOptions) -> Result<Self> {
        Files::open(locations, options.format)?.dataset(options)
    }

    /// A tensor in memory. `columns` and a `label` that is a position apply if it is a matrix.
    pub fn from_tensor(tensor: impl Lender, options: &ReadOptions) -> Result<Self> {
        options.refuse_image_options()?;
        Self::in_memory("the array", &options.with_label_file(|_| Ok(false))?, |options| {
            select_columns(in_memory(tensor), options)
        })
    }

    /// A sparse tensor in memory, to which the options apply as to a dense one.
    pub fn from_sparse(tensor: Sparse, options: &ReadOptions) -> Result<Self> {
        options.refuse_image_options()?;
        Self::in_memory("the tensor", &options.with_label_file(|_| Ok(false))?, |options| {
            select_columns(sparse_array(tensor), options)
        })
    }

    /// An Arrow table in memory, under the rules for files of tables.
    pub fn from_arrow(batches: impl RecordBatchReader, options: &ReadOptions) -> Result<Self> {
        let schema = batches.schema();
        let is_column = |name: &str| {
            let is_it = |known: &String| known.eq_ignore_ascii_case(name);
            let mut columns = schema.fields().iter().map(|field| field.name());
            Ok(columns.any(is_it) || listed_index(&schema).iter().any(is_it))
        };
        Self::in_memory("the table", &options.with_label_file(is_column)?, |options| {
            let batches = batches.collect::<Result<_, _>>().map_err(damaged)?;
            Table::open(Records::in_memory(schema, batches)?, options)
        })
    }

    /// A data frame in memory, under the same rules.
    pub fn from_frame(frame: Frame<impl Lender>, options: &ReadOptions) -> Result<Self> {
        let options = options.with_label_file(|name| Ok(frame.has_column(name)))?;
        Self::in_memory("the table", &options, |options| frame.open(options))
    }

    fn in_memory(
        name: &str,
        options: &ReadOptions,
        open: impl FnOnce(&ReadOptions) -> Opened,
    ) -> Result<Self> {
        options.refuse_unused(None)?;
        if let Some(Label::Files(files)) = &options.label {
            Order::default().check_labels(&files.expand()?.1)?;
        }
        let features = shielded(name, || open(options))?;
        let label = files::inner_label(&*features, options);
        let reader = shielded(name, || files::attach_labels(features, options))?;
        let paths = options.label.iter().flat_map(Label::paths).collect();
        Ok(Self { name: name.into(), paths, files: 0, label, reader, spool: None })
    }

    /// What messages call the data.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many files it is made of.
    pub fn files(&self) -> usize {
        self.files
    }

    /// The columns or keys that hold its labels, if it holds them itself.
    pub fn label(&self) -> Option<&Label> {
        self.label.as_ref()
    }

    /// Fails if `path` is one of its files, under any name, or would be one the next time.
    pub fn refuse_as_output(&self, path: &Path) -> Result<()> {
        crate::source::refuse_as_output(&self.paths, path)
    }

    /// Verifies the checksum of an npz or torch file's array now. Otherwise the first read does.
    pub fn verify_checksums(&self) -> Result<()> {
        shielded(&self.name, || self.spool.as_ref().map_or(Ok(()), Spool::verify_checksums))
    }

    /// The shape and type.
    pub fn header(&self) -> &Header {
        self.reader.header()
    }

    /// The file that a row comes from and, for text, its line.
    pub fn locate(&self, row: usize) -> String {
        let file = self.reader.file_of(row).unwrap_or(&self.name);
        self.reader.locate(row).map_or_else(|| file.to_owned(), |place| format!("{file}, {place}"))
    }

    /// Runs of rows, in order, that can be decoded at the same time.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> + Send {
        self.reader.parts()
    }

    /// The parts, or shorter or longer runs where those decode more quickly.
    pub fn tasks(&self) -> Vec<Range<usize>> {
        self.reader.tasks().collect()
    }

    /// The batches of one of the [parts](Self::parts) or [tasks](Self::tasks), each with the number of its first row.
    pub fn batches(
        &self,
        part: Range<usize>,
    ) -> impl Iterator<Item = Result<(usize, Batch)>> + Send {
        self.reader.checked_batches(&self.name, part)
    }

    /// Gives `take` every batch in order, with the number of its first row, in bounded memory.
    pub fn stream(&self, mut take: impl FnMut(usize, Batch) -> Result<()>) -> Result<()> {
        let most = 2 * threads::count()?;
        let mut parts = self.reader.tasks().peekable();
        while let Some(first) = parts.next() {
            let end = self.header().run_end(first.start, PARALLEL_BYTES);
            let further = std::iter::from_fn(|| parts.next_if(|part| part.end <= end));
            let group: Vec<_> = [first].into_iter().chain(further).take(most).collect();
            let started = threads::map(group.into_iter(), |part| {
                let mut batches = self.batches(part);
                Ok(batches.next().transpose()?.map(Ok).into_iter().chain(batches))
            })?;
            for batch in started.into_iter().flatten() {
                let (first, batch) = batch?;
                take(first, batch)?;
            }
        }
        Ok(())
    }

    /// Each feature's values, if it has no labels, and they lie in memory just as it would give them.
    pub fn held_columns(&self) -> Option<Vec<&[u8]>> {
        self.reader.held_columns()
    }

    /// All its entries, if it is sparse. Its batches are dense all the same.
    pub fn sparse(&self) -> Result<Option<SparseBatch>> {
        self.reader.sparse()
    }

    /// Decodes all rows, on all threads, as a dense tensor of the shape in the header.
    pub fn read(&self) -> Result<Batch> {
        self.reader.read(&self.name)
    }
}
