//! The batches of one row group, from both decoders.

use arrow_array::{ArrayRef, RecordBatch};
use ketflow_runtime::{Error, Result, interrupt, steps, threads};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::numbers::{Chunk, Numbers};
use super::{Parquet, chunks, delta, lists, pages};

/// Less than this is not worth handing to another thread.
const READER_BYTES: u64 = 256 << 10;
/// Starting on a column costs about as much as decoding this.
const COLUMN_COST_BYTES: u64 = 4 << 10;
const READERS_PER_THREAD: usize = 4;

/// Some columns of a row group, `step` rows at a time.
pub(super) struct Batches<'a> {
    file: &'a Parquet,
    group: usize,
    columns: &'a [usize],
    step: usize,
    /// None if the crate decodes every column.
    numbers: Option<Numbers<'a>>,
    /// For each of the columns, whether `numbers` has it.
    is_number: Vec<bool>,
    /// Each decodes some of the other columns, so that threads can share them.
    readers: Vec<ParquetRecordBatchReader>,
    given: usize,
}

fn uneven() -> Error {
    Error::format("cut short or damaged: its columns differ in length")
}

impl<'a> Batches<'a> {
    pub fn new(file: &'a Parquet, group: usize, columns: &'a [usize], step: usize) -> Result<Self> {
        let Parquet { source, metadata } = file;
        let stored = metadata.metadata().row_group(group);
        let rows = stored.num_rows() as usize;
        let leaves = chunks::leaves(metadata, columns);
        let chosen: Vec<_> = leaves.iter().map(|&leaf| stored.column(leaf)).collect();
        lists::require_room(source, &chosen, step)?;
        let mut numbers = Vec::with_capacity(columns.len());
        let mut is_number = vec![false; columns.len()];
        for (leaf, chunk) in leaves.into_iter().zip(chosen) {
            delta::check(source, chunk, step)?;
            let root = metadata.parquet_schema().get_column_root_idx(leaf);
            if let Some(chunk) = Chunk::new(chunk, metadata.schema().field(root).data_type(), rows)
            {
                numbers.push(chunk);
                is_number[columns.partition_point(|&column| column < root)] = true;
            }
        }
        let others = columns.iter().zip(&is_number).filter(|(_, is_number)| !**is_number);
        let others: Vec<_> = others.map(|(&column, _)| column).collect();
        let numbers = (!numbers.is_empty()).then(|| Numbers::new(source, numbers, rows, step));
        let mut readers = Vec::new();
        if numbers.is_none() || !others.is_empty() {
            readers = open_readers(file, group, &others, step)?;
        }
        Ok(Self { file, group, columns, step, numbers, is_number, readers, given: 0 })
    }

    fn next_batch(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let Some(numbers) = &mut self.numbers else { return self.next_of_readers() };
        let numbers = match numbers.next_batch() {
            Err(Error::Format { .. }) => return self.next_without_numbers(),
            numbers => numbers?,
        };
        self.given += 1;
        if self.readers.is_empty() {
            return Ok(numbers);
        }
        let (mut numbers, mut others) = match (numbers, self.next_of_readers()?) {
            (Some(numbers), Some(others)) => (numbers.into_iter(), others.into_iter()),
            (None, None) => return Ok(None),
            _ => return Err(uneven()),
        };
        let next = |&is_number: &bool| if is_number { numbers.next() } else { others.next() };
        Ok(Some(self.is_number.iter().filter_map(next).collect()))
    }

    /// Starts again with the crate for every column, and passes over the batches that were given.
    fn next_without_numbers(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        self.numbers = None;
        self.readers.clear();
        self.readers = open_readers(self.file, self.group, self.columns, self.step)?;
        for _ in 0..self.given {
            interrupt::poll()?;
            self.next_of_readers()?;
        }
        self.next_of_readers()
    }

    fn next_of_readers(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let shares =
            threads::map(self.readers.iter_mut(), |reader| pages::next_batch(reader).transpose())?;
        if shares.iter().all(Option::is_none) {
            return Ok(None);
        }
        let rows = shares[0].as_ref().map(RecordBatch::num_rows);
        if shares.iter().any(|share| share.as_ref().map(RecordBatch::num_rows) != rows) {
            return Err(uneven());
        }
        Ok(Some(shares.into_iter().flatten().flat_map(|batch| batch.into_parts().1).collect()))
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<Vec<ArrayRef>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

fn open_readers(
    Parquet { source, metadata }: &Parquet,
    group: usize,
    columns: &[usize],
    step: usize,
) -> Result<Vec<ParquetRecordBatchReader>> {
    let stored = metadata.metadata().row_group(group);
    let cost =
        |leaf| (stored.column(leaf).uncompressed_size() as u64).saturating_add(COLUMN_COST_BYTES);
    let bytes =
        chunks::leaves(metadata, columns).into_iter().map(cost).fold(0, u64::saturating_add);
    let count = (bytes / READER_BYTES).clamp(1, (READERS_PER_THREAD * threads::count()?) as u64);
    let each = columns.len().div_ceil(count as usize).max(1);
    threads::map(steps(0..columns.len().max(1), each), |share| {
        chunks::reader(source, metadata, group, columns.get(share).unwrap_or_default(), step)
    })
}
