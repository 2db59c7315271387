//! Writing a Gram matrix to a file, block by block.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use ketflow_encode::gram::{Compare, Matrix, Mirror, Output, Region};
use ketflow_io::write::{AtomicFile, NpyType, NpyWriter, NpzWriter, ending};
use ketflow_tensor::{Buffer, with_element};

use super::Kernel;
use crate::{Element, Result, interrupt};

const COPY_BYTES: u64 = 8 << 20;

/// How many entries of a Gram matrix tell a model next to nothing. A symmetric matrix's diagonal is
/// not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extremes {
    /// All that are counted.
    pub entries: usize,
    /// Those up to [`Self::MARGIN`].
    pub near_zero: usize,
    /// Those as near to 1.
    pub near_one: usize,
}

impl Extremes {
    /// How far from 0 or 1 an extreme entry may be.
    pub const MARGIN: f64 = 0.03;
}

impl Kernel<'_> {
    /// Writes a `.npy` file, which may be larger than memory. It is replaced only once it is complete.
    ///
    /// A `.npz` holds the matrix as `values`, with any `labels` of its rows and `column_labels`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<Extremes> {
        let path = path.as_ref();
        let is_npy = ending(path, &["npy", "npz"])? == "npy";
        for dataset in self.y.iter().chain([&self.x]).filter_map(|side| side.dataset) {
            dataset.refuse_as_output(path)?;
        }
        let mut extremes = Extremes::default();
        AtomicFile::write(path, |file| {
            // The blocks come in no order, so a `.npz` gets a copy of a finished matrix.
            file.require_room(self.bytes() * if is_npy { 1 } else { 2 })?;
            let scratch = if is_npy { None } else { Some(file.scratch()?) };
            let mut matrix = InFile::new(scratch.as_ref().unwrap_or(file.file()), self.matrix())?;
            self.fill_host(&mut matrix)?;
            extremes = matrix.extremes;
            if is_npy { Ok(()) } else { self.write_npz(file, matrix) }
        })?;
        Ok(extremes)
    }

    fn write_npz(&self, file: &AtomicFile, mut matrix: InFile) -> Result<()> {
        let mut npz = NpzWriter::new(file.file(), "")?;
        npz.start("values", &NpyType::like(self.dtype(), &self.shape()), self.shape()[0])?;
        matrix.file.seek(SeekFrom::Start(matrix.start))?;
        let mut bytes = Vec::new();
        while matrix.file.take(COPY_BYTES).read_to_end(&mut bytes)? > 0 {
            interrupt::poll()?;
            npz.push(&bytes)?;
            bytes.clear();
        }
        let of_rows = self.x.all_labels()?;
        let of_columns = match &self.y {
            Some(y) => y.all_labels()?,
            None => of_rows.clone(),
        };
        for (key, labels) in [("labels", of_rows), ("column_labels", of_columns)] {
            if let Some(labels) = labels {
                npz.add_labels(key, file, &labels)?;
            }
        }
        npz.finish()
    }
}

/// A `.npy` file. It is written and not mapped, so that a full disk is an error and not a signal.
struct InFile<'a> {
    file: &'a File,
    start: u64,
    matrix: Matrix<'a>,
    extremes: Extremes,
}

impl<'a> InFile<'a> {
    fn new(mut file: &'a File, matrix: Matrix<'a>) -> Result<Self> {
        let Matrix { shape, precision, .. } = matrix;
        let mut header = NpyWriter::new(file, NpyType::like(precision.dtype().real(), &shape))?;
        header.push(shape[0], &[])?;
        header.finish()?;
        Ok(Self { start: file.stream_position()?, file, matrix, extremes: Extremes::default() })
    }

    fn count_extremes(&mut self, block: &[u8]) {
        let Extremes { entries, near_zero, near_one } = &mut self.extremes;
        with_element!(self.matrix.precision.dtype().real(), T => {
            let values = bytemuck::cast_slice::<u8, T>(block).iter().map(|value| value.to_f64());
            *entries += values.len();
            *near_zero += values.clone().filter(|&value| value <= Extremes::MARGIN).count();
            *near_one += values.filter(|&value| value >= 1.0 - Extremes::MARGIN).count();
        });
    }

    fn write(&mut self, rows: &Range<usize>, columns: &Range<usize>, block: &[u8]) -> Result<()> {
        let _stage = tracing::debug_span!("write").entered();
        let matrix = self.matrix;
        for (row, bytes) in rows.clone().zip(block.chunks(matrix.bytes(columns.len()))) {
            let offset = matrix.bytes(row * matrix.shape[1] + columns.start);
            self.file.seek(SeekFrom::Start(self.start + offset as u64))?;
            self.file.write_all(bytes)?;
        }
        Ok(())
    }
}

impl Output for InFile<'_> {
    fn fill(&mut self, region: Region, compare: &Compare) -> Result<()> {
        let Region { rows, columns, mirror } = region;
        let matrix = self.matrix;
        let bytes = matrix.bytes(rows.len() * columns.len());
        let mut block = Buffer::new(bytes)?;
        let mut transposed = Buffer::new(if mirror == Mirror::Below { bytes } else { 0 })?;
        compare(&matrix.target(
            block.chunks_mut(matrix.bytes(columns.len())),
            transposed.chunks_mut(matrix.bytes(rows.len())),
            mirror,
        ))?;
        self.count_extremes(&block);
        self.count_extremes(&transposed);
        if mirror == Mirror::Within {
            self.extremes.entries -= rows.len();
            self.extremes.near_one -= rows.len();
        }
        self.write(&rows, &columns, &block)?;
        self.write(&columns, &rows, &transposed)
    }
}
