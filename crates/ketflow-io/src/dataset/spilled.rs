//! A part's rows in a temporary file, for a reader that cannot afford to keep its decoder.

use std::fs::File;
use std::ops::Range;

use ketflow_runtime::Result;
use ketflow_tensor::Tensor;
use positioned_io::{ReadAt, WriteAt};

use super::Dataset;
use crate::model::{Batch, Header, Labels, Texts};
use crate::source::{changed, in_temp_dir};

/// A Parquet column's page and dictionary, with the usual writers.
const COLUMN_BYTES: usize = 2 << 20;
/// What describes a column, however short it is.
const LEAST_COLUMN_BYTES: usize = 512;
/// The batches that are decoded ahead.
const AHEAD_BYTES: usize = 8 << 20;
/// An unpacked Arrow batch or an HDF5 slab, whatever its columns.
const WHOLE_BYTES: usize = 48 << 20;

/// The decoded rows of a part, of which any run can be read.
///
/// The file has all values, then each row's numeric label or the end of its text, then the texts.
pub struct Spilled<'a> {
    header: &'a Header,
    rows: Range<usize>,
    file: File,
}

impl Dataset {
    /// About the most memory that a [`RowCursor`](super::RowCursor) takes within a part of so many rows.
    pub fn decoder_bytes(&self, rows: usize) -> usize {
        let header = self.header();
        let columns = header.columns.len();
        let most = columns.saturating_mul(COLUMN_BYTES).saturating_add(AHEAD_BYTES);
        // A short part is there as it is stored, as columns and as rows.
        let copies = rows.saturating_mul(header.row_bytes()).saturating_mul(3);
        copies.min(most.max(WHOLE_BYTES)).saturating_add(columns * LEAST_COLUMN_BYTES)
    }

    /// Decodes one of the [parts](Self::parts) into a nameless temporary file.
    pub fn spill(&self, part: Range<usize>) -> Result<Spilled<'_>> {
        let file = tempfile::tempfile().map_err(in_temp_dir)?;
        let mut spilled = Spilled { header: self.header(), rows: part.clone(), file };
        let mut text_end = 0;
        for batch in self.batches(part) {
            let (first, Batch { values, labels }) = batch?;
            spilled.write(spilled.values_at(first), values.bytes())?;
            match labels {
                Some(Labels::Numbers { bytes, .. }) => {
                    spilled.write(spilled.label_at(first), &bytes)?;
                }
                Some(Labels::Text(texts)) => {
                    spilled.write(spilled.text_at(text_end), texts.joined().as_bytes())?;
                    let ends = Vec::from_iter(texts.iter().map(|text| {
                        text_end += text.len();
                        text_end
                    }));
                    spilled.write(spilled.label_at(first), bytemuck::cast_slice(&ends))?;
                }
                None => {}
            }
        }
        Ok(spilled)
    }
}

impl Spilled<'_> {
    /// Whether it has this row of the data set.
    pub fn has(&self, row: usize) -> bool {
        self.rows.contains(&row)
    }

    /// Some of its rows, by their numbers in the data set.
    pub fn read(&self, rows: Range<usize>) -> Result<Batch> {
        let shape = self.header.batch_shape(rows.len());
        let mut values = Tensor::for_overwrite(self.header.dtype, &shape)?;
        self.fill(self.values_at(rows.start), values.bytes_mut())?;
        let mut labels = self.header.labels.clone();
        match &mut labels {
            Some(Labels::Numbers { shape, bytes, .. }) => {
                shape[0] = rows.len();
                bytes.resize(self.label_at(rows.end) - self.label_at(rows.start), 0);
                self.fill(self.label_at(rows.start), bytes)?;
            }
            Some(Labels::Text(texts)) => *texts = self.texts(rows)?,
            None => {}
        }
        Ok(Batch { values, labels })
    }

    fn texts(&self, rows: Range<usize>) -> Result<Texts> {
        let mut start = [0usize];
        if rows.start > self.rows.start {
            self.fill(self.label_at(rows.start - 1), bytemuck::cast_slice_mut(&mut start))?;
        }
        let mut ends = vec![0usize; rows.len()];
        self.fill(self.label_at(rows.start), bytemuck::cast_slice_mut(&mut ends))?;
        ends.iter_mut().for_each(|end| *end -= start[0]);
        let mut joined = vec![0; ends.last().copied().unwrap_or(0)];
        self.fill(self.text_at(start[0]), &mut joined)?;
        Texts::from_utf8(joined, ends).map_err(|_| changed())
    }

    fn values_at(&self, row: usize) -> usize {
        (row - self.rows.start) * self.header.row_bytes()
    }

    fn label_at(&self, row: usize) -> usize {
        let size = match &self.header.labels {
            Some(numbers @ Labels::Numbers { .. }) => numbers.row_bytes(),
            _ => size_of::<usize>(),
        };
        self.values_at(self.rows.end) + (row - self.rows.start) * size
    }

    fn text_at(&self, byte: usize) -> usize {
        self.label_at(self.rows.end) + byte
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(at as u64, bytes).map_err(in_temp_dir)
    }

    fn fill(&self, at: usize, bytes: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(at as u64, bytes).map_err(in_temp_dir)
    }
}
