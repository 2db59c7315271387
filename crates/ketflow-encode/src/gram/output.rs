//! Where the blocks of a Gram matrix go.

use std::ops::Range;

use ketflow_runtime::{Result, steps};

use super::{Progress, Target};
use crate::Precision;

/// Where a block's transpose goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Mirror {
    /// Nowhere.
    None,
    /// The block is on the diagonal.
    Within,
    /// The block is above the diagonal.
    Below,
}

/// The place of a block in the matrix.
#[derive(Clone)]
pub struct Region {
    /// Those of x.
    pub rows: Range<usize>,
    /// Those of y.
    pub columns: Range<usize>,
    /// Where its transpose goes.
    pub mirror: Mirror,
}

impl Region {
    /// Those of a whole matrix, row by row. Of a symmetric one, only those on and above the diagonal.
    pub fn all(
        shape: [usize; 2],
        block_shape: [usize; 2],
        symmetric: bool,
    ) -> impl Iterator<Item = Self> {
        steps(0..shape[0], block_shape[0]).flat_map(move |rows| {
            let diagonal =
                Self { rows: rows.clone(), columns: rows.clone(), mirror: Mirror::Within };
            let (first, mirror) =
                if symmetric { (rows.end, Mirror::Below) } else { (0, Mirror::None) };
            let others = steps(first..shape[1], block_shape[1]).map(move |columns| Self {
                rows: rows.clone(),
                columns,
                mirror,
            });
            symmetric.then_some(diagonal).into_iter().chain(others)
        })
    }
}

/// Gives a target the fidelities of one block.
pub type Compare<'a> = dyn Fn(&Target) -> Result<()> + 'a;

/// Takes a matrix block by block.
pub trait Output {
    /// Has `compare` make the block of this region.
    fn fill(&mut self, region: Region, compare: &Compare) -> Result<()>;
}

/// A row-major matrix that is being filled.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    /// Its rows and columns.
    pub shape: [usize; 2],
    /// Its entries are the real numbers of this.
    pub precision: Precision,
    /// Hears of the entries that are done.
    pub progress: &'a Progress<'a>,
}

impl<'a> Matrix<'a> {
    /// The size of so many entries.
    pub fn bytes(self, entries: usize) -> usize {
        entries * self.precision.dtype().real().size()
    }

    /// A target that writes to the rows of a block, and to those of its transpose.
    pub fn target(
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

/// A matrix in main memory.
pub struct InMemory<'a> {
    /// Its bytes.
    pub out: &'a mut [u8],
    /// Its shape and type.
    pub matrix: Matrix<'a>,
}

impl Output for InMemory<'_> {
    fn fill(&mut self, region: Region, compare: &Compare) -> Result<()> {
        let Region { rows, columns, mirror } = region;
        let matrix = self.matrix;
        let row_bytes = matrix.bytes(matrix.shape[1]);
        let part = |range: &Range<usize>| matrix.bytes(range.start)..matrix.bytes(range.end);
        let (above, below) = self.out.split_at_mut(rows.end * row_bytes);
        let block = above.chunks_mut(row_bytes).skip(rows.start);
        let below = below.chunks_mut(row_bytes).skip(columns.start.saturating_sub(rows.end));
        let block = block.map(|row| &mut row[part(&columns)]);
        let transposed = below.take(columns.len()).map(|row| &mut row[part(&rows)]);
        compare(&matrix.target(block, transposed, mirror))
    }
}
