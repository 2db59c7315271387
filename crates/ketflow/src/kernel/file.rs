//! Writing the blocks of a Gram matrix to a file.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;

use ketflow_encode::gram::{Compare, Matrix, Mirror, Output};
use ketflow_io::write::{NpyType, NpyWriter};
use ketflow_tensor::Buffer;

use crate::Result;

/// A `.npy` file. It is written and not mapped, so that a full disk is an error and not a signal.
pub struct InFile<'a> {
    file: &'a File,
    start: u64,
    matrix: Matrix<'a>,
}

impl<'a> InFile<'a> {
    pub fn new(mut file: &'a File, matrix: Matrix<'a>) -> Result<Self> {
        let Matrix { shape, precision, .. } = matrix;
        let mut header = NpyWriter::new(file, NpyType::like(precision.dtype().real(), &shape))?;
        header.push(shape[0], &[])?;
        header.finish()?;
        Ok(Self { start: file.stream_position()?, file, matrix })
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
    fn fill(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
        mirror: Mirror,
        compare: &Compare,
    ) -> Result<()> {
        let matrix = self.matrix;
        let bytes = matrix.bytes(rows.len() * columns.len());
        let mut block = Buffer::new(bytes)?;
        let mut transposed = Buffer::new(if mirror == Mirror::Below { bytes } else { 0 })?;
        compare(&matrix.target(
            block.chunks_mut(matrix.bytes(columns.len())),
            transposed.chunks_mut(matrix.bytes(rows.len())),
            mirror,
        ))?;
        self.write(&rows, &columns, &block)?;
        self.write(&columns, &rows, &transposed)
    }
}
