//! Where the blocks of a Gram matrix go.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;

use ketflow_encode::gram::{Progress, Target};
use ketflow_io::write::{NpyType, NpyWriter};
use ketflow_tensor::Buffer;

use crate::{Precision, Result};

/// Where a block's transpose goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Mirror {
    None,
    /// The block is on the diagonal.
    Within,
    /// The block is above the diagonal.
    Below,
}

pub type Compare<'a> = dyn Fn(&Target) -> Result<()> + 'a;

pub trait Output {
    fn fill(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
        mirror: Mirror,
        compare: &Compare,
    ) -> Result<()>;
}

/// A row-major matrix that is being filled.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub shape: [usize; 2],
    pub precision: Precision,
    pub progress: &'a Progress<'a>,
}

impl<'a> Matrix<'a> {
    fn bytes(self, entries: usize) -> usize {
        entries * self.precision.dtype().real().size()
    }

    fn target(
        self,
        block: impl Iterator<Item = &'a mut [u8]>,
        transposed: impl Iterator<Item = &'a mut [u8]>,
        mirror: Mirror,
    ) -> Target<'a> {
        let target = Target::new(self.precision, block, self.progress);
        match mirror {
            Mirror::None => target,
            Mirror::Within => target.triangle(),
            Mirror::Below => target.mirrored(transposed),
        }
    }
}

pub struct InMemory<'a> {
    pub out: &'a mut [u8],
    pub matrix: Matrix<'a>,
}

impl Output for InMemory<'_> {
    fn fill(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
        mirror: Mirror,
        compare: &Compare,
    ) -> Result<()> {
        let (matrix, row_bytes) = (self.matrix, self.matrix.bytes(self.matrix.shape[1]));
        let part = |range: &Range<usize>| matrix.bytes(range.start)..matrix.bytes(range.end);
        let (above, below) = self.out.split_at_mut(rows.end * row_bytes);
        let block = above.chunks_mut(row_bytes).skip(rows.start);
        let below = below.chunks_mut(row_bytes).skip(columns.start.saturating_sub(rows.end));
        let block = block.map(|row| &mut row[part(&columns)]);
        let transposed = below.take(columns.len()).map(|row| &mut row[part(&rows)]);
        compare(&matrix.target(block, transposed, mirror))
    }
}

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
        let (matrix, bytes) = (self.matrix, self.matrix.bytes(rows.len() * columns.len()));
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
