use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatchReader;
use ketflow_runtime::{Error, Result, interrupt, memory, threads};
use ketflow_tensor::{Lender, Tensor, element_count};

use crate::columns::MatrixColumns;
use crate::formats::{Opened, damaged};
use crate::in_memory::InMemory;
use crate::labelled::Labelled;
use crate::reader::Reader;
use crate::sparse::SparseReader;
use crate::table::{self, Table};
use crate::{Batch, Files, Header, Label, Labels, Locations, ReadOptions, Sparse, SparseBatch};

/// [`Dataset::stream`] decodes parts side by side while they come to no more than this.
const PARALLEL_BYTES: usize = 16 << 20;

/// Rows whose number, shape and type are known, and which are decoded on demand.
pub struct Dataset {
    pub(crate) name: String,
    /// The files, folders and globs on this machine that it reads.
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) files: usize,
    pub(crate) reader: Box<dyn Reader>,
}

/// Runs a step on a file: its errors name the file, and a parser's panic becomes one of them.
pub(crate) fn shielded<T>(name: &str, step: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::format(format!("damaged: {}", message.unwrap_or("its parser gave up"))))
    });
    match outcome {
        Ok(_) | Err(Error::Interrupted) => outcome,
        Err(Error::Memory(cause)) if !cause.starts_with(name) => {
            Err(Error::Memory(format!("{name}: {cause}")))
        }
        Err(error) => {
            // A library may have turned an interruption into an error of its own.
            interrupt::poll()?;
            Err(if name.is_empty() { error } else { error.in_file(name) })
        }
    }
}

impl Dataset {
    /// Reads the files' headers, or for text counts their rows.
    pub fn open(locations: impl Into<Locations>, options: &ReadOptions) -> Result<Self> {
        Files::open(locations, options.format)?.dataset(options)
    }

    /// A tensor in memory. `columns` and a `label` that is a position apply if it is a matrix.
    pub fn from_tensor(tensor: impl Lender, options: &ReadOptions) -> Result<Self> {
        Self::in_memory("the array", &options.with_label_file(|_| Ok(false))?, |options| {
            MatrixColumns::select(Box::new(InMemory::new(tensor)), options)
        })
    }

    /// A sparse tensor in memory, to which the options apply as to a dense one.
    pub fn from_sparse(tensor: Sparse, options: &ReadOptions) -> Result<Self> {
        Self::in_memory("the tensor", &options.with_label_file(|_| Ok(false))?, |options| {
            MatrixColumns::select(SparseReader::open(tensor), options)
        })
    }

    /// An Arrow table in memory, under the rules for files of tables.
    pub fn from_arrow(batches: impl RecordBatchReader, options: &ReadOptions) -> Result<Self> {
        let schema = batches.schema();
        let is_column = |name: &str| {
            Ok(schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case(name)))
        };
        Self::in_memory("the table", &options.with_label_file(is_column)?, |options| {
            let batches = batches.collect::<Result<_, _>>().map_err(damaged)?;
            Table::open(table::InMemory::new(schema, batches)?, options)
        })
    }

    fn in_memory(
        name: &str,
        options: &ReadOptions,
        open: impl FnOnce(&ReadOptions) -> Opened,
    ) -> Result<Self> {
        options.refuse_unused(None)?;
        if let Some(Label::Files(files)) = &options.label {
            crate::source::Order::default().check_labels(&files.expand()?.1)?;
        }
        let reader = shielded(name, || Labelled::attach(open(options)?, options.label.as_ref()))?;
        let paths = options.label.iter().flat_map(Label::paths).collect();
        Ok(Self { name: name.into(), paths, files: 0, reader })
    }

    pub(crate) fn from_reader(reader: Box<dyn Reader>) -> Self {
        Self { name: String::new(), paths: Vec::new(), files: 0, reader }
    }

    /// What messages call the data.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many files it is made of.
    pub fn files(&self) -> usize {
        self.files
    }

    /// Fails if `path` is one of its files, under any name, or would be one the next time.
    pub fn refuse_as_output(&self, path: &Path) -> Result<()> {
        crate::source::refuse_as_output(&self.paths, path)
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
        let rows = self.header().rows();
        let part_at = move |start| (start < rows).then(|| start..self.reader.part_end(start));
        std::iter::successors(part_at(0), move |part| part_at(part.end))
    }

    /// The batches of one of the [parts](Self::parts), each with the number of its first row.
    pub fn batches(
        &self,
        part: Range<usize>,
    ) -> impl Iterator<Item = Result<(usize, Batch)>> + Send {
        let name = self.reader.file_of(part.start).unwrap_or(&self.name);
        let mut batches = None;
        let mut left = part;
        std::iter::from_fn(move || {
            if left.is_empty() {
                return None;
            }
            let _stage = tracing::debug_span!("read").entered();
            let batch = shielded(name, || {
                interrupt::poll()?;
                let batches = batches.get_or_insert_with(|| self.reader.batches(left.clone()));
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

    /// Gives `take` every batch in order, with the number of its first row, in bounded memory.
    pub fn stream(&self, mut take: impl FnMut(usize, Batch) -> Result<()>) -> Result<()> {
        let most = 2 * threads::count()?;
        let mut parts = self.parts().peekable();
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

    /// All its entries, if it is sparse. Its batches are dense all the same.
    pub fn sparse(&self) -> Result<Option<SparseBatch>> {
        self.reader.sparse()
    }

    /// Decodes all rows, on all threads, as a dense tensor of the shape in the header.
    pub fn read(&self) -> Result<Batch> {
        let header = self.header();
        let mut values = shielded(&self.name, || {
            element_count(&header.shape).map_err(Error::format)?;
            // Each thread holds at least a row, and the labels are there twice while they are joined.
            let rows = header.rows() as u128;
            let held = rows.min(threads::count()? as u128);
            let labels = header.labels.as_ref().map_or(0, Labels::row_bytes) as u128;
            let bytes = (rows + held) * header.row_bytes() as u128 + 2 * rows * labels;
            memory::require(bytes, "stream it with the command or a loader")?;
            Tensor::for_overwrite(header.dtype, &header.shape)
        })?;
        let row_bytes = header.row_bytes();
        let mut rest = values.bytes_mut();
        let tasks = self
            .parts()
            .map(|part| (rest.split_off_mut(..part.len() * row_bytes).unwrap_or_default(), part));
        let labels = threads::map(tasks, |(out, part)| {
            let mut labels = Vec::new();
            for batch in self.batches(part.clone()) {
                let (first, batch) = batch?;
                let bytes = batch.values.bytes();
                out[(first - part.start) * row_bytes..][..bytes.len()].copy_from_slice(bytes);
                labels.extend(batch.labels);
            }
            Ok(labels)
        })?;
        let mut all = header.labels.clone();
        if let Some(all) = &mut all {
            labels.into_iter().flatten().for_each(|more| all.append(more));
        }
        Ok(Batch { values, labels: all })
    }
}
