//! Gathering a frame's features into rows.

use std::ops::Range;

use ketflow_runtime::{Error, Result, excerpt, interrupt, steps};
use ketflow_tensor::{DType, Element, Lender, Tensor, TensorView, with_element};

use super::null;
use crate::model::values::first_nan;
use crate::model::{BATCH_BYTES, Batch, Batches, Header, Nulls, Reader, rounding};
use crate::select::numbers::{Numbers, side_by_side};

/// However wide the rows are, a batch may have so many, so that it reads long runs of each column.
const BATCH_ROWS: usize = 64;
/// Borrowing a block costs as much as copying a hundred values, so a task has this many for each.
const TASK_VALUES_PER_RUN: usize = 512;
/// It gets longer only while there are so many tasks.
const LEAST_TASKS: usize = 8;
/// A run of fewer columns is not transposed alone, but with its neighbours.
const LEAST_BLOCK_COLUMNS: usize = 8;

/// Features that are neighbours in a block too.
pub struct Run {
    pub block: usize,
    pub columns: Range<usize>,
}

/// Features that are copied in one go.
enum Piece<'a> {
    /// Rows x columns.
    Block(TensorView<'a>),
    Columns(Vec<Numbers<'a>>),
}

pub struct Features<B> {
    pub blocks: Vec<B>,
    pub runs: Vec<Run>,
    pub header: Header,
    /// As in an Arrow table, since a loader may shuffle by parts.
    pub part_bytes: usize,
    /// What NaN means.
    pub nulls: Nulls,
    pub exact: bool,
}

/// A column of a block whose columns are contiguous.
fn numbers<'a>(block: &TensorView<'a>, column: usize) -> Option<Numbers<'a>> {
    let bytes = match block.shape() {
        [1, _] => block.contiguous()?,
        _ => block.slice(0, column..column + 1).contiguous()?,
    };
    Some(Numbers { dtype: block.dtype(), bytes })
}

impl<B: Lender> Features<B> {
    fn batch_rows(&self) -> usize {
        let rows = self.header.rows().max(1);
        let most = self.header.run_end(0, BATCH_BYTES).max(BATCH_ROWS);
        // Where batches are few, threads get equal shares.
        rows.div_ceil(rows.div_ceil(most))
    }

    fn pieces(&self) -> Result<Vec<Piece<'_>>> {
        let mut pieces = Vec::new();
        for Run { block, columns } in &self.runs {
            let block = self.blocks[*block].view();
            let has_contiguous_columns = block.strides()[1] == block.dtype().size() as isize;
            if columns.len() >= LEAST_BLOCK_COLUMNS || !has_contiguous_columns {
                pieces.push(Piece::Block(block.slice(0, columns.clone()).permute(&[1, 0])?));
                continue;
            }
            let more = columns.clone().map(|at| numbers(&block, at).expect("it has no gaps"));
            match pieces.last_mut() {
                Some(Piece::Columns(before)) => before.extend(more),
                _ => pieces.push(Piece::Columns(more.collect())),
            }
        }
        Ok(pieces)
    }

    /// Writes some rows to `out`.
    fn gather(&self, pieces: &[Piece], rows: Range<usize>, out: &mut [u8]) -> Result<()> {
        let dtype = self.header.dtype;
        let mut at = 0;
        for piece in pieces {
            let out = &mut out[at * dtype.size()..];
            match piece {
                Piece::Block(block) => {
                    self.copy_block(&block.slice(0, rows.clone()), [rows.start, at], out)?;
                    at += block.shape()[1];
                }
                Piece::Columns(columns) => {
                    if self.exact {
                        for (column, numbers) in (at..).zip(columns) {
                            let Numbers { dtype, bytes } = numbers.slice(rows.clone());
                            self.refuse_rounding(dtype, bytes, 1, [rows.start, column])?;
                        }
                    }
                    side_by_side(columns, rows.clone(), dtype, out, self.header.width())?;
                    at += columns.len();
                }
            }
        }
        self.replace_nulls(rows.start, out)
    }

    /// `corner` has the row and the feature of the block's first value.
    fn copy_block(&self, block: &TensorView, corner: [usize; 2], out: &mut [u8]) -> Result<()> {
        let dtype = self.header.dtype;
        let width = self.header.width();
        let count = block.shape()[1];
        if block.dtype() != dtype {
            let copy = block.to_tensor()?;
            if self.exact {
                self.refuse_rounding(copy.dtype(), copy.bytes(), count, corner)?;
            }
            copy.dtype().widen_runs(copy.bytes(), dtype, out, count, width);
        } else if count == width {
            block.gather(0, out);
        } else {
            block.copy_rows_to(out, width)?;
        }
        Ok(())
    }

    /// For rows of `count` values, the first of which has this row and feature.
    fn refuse_rounding(
        &self,
        stored: DType,
        bytes: &[u8],
        count: usize,
        [row, feature]: [usize; 2],
    ) -> Result<()> {
        let Some((item, value)) = rounding::first_rounded(stored, bytes, self.header.dtype) else {
            return Ok(());
        };
        let row = row + item / count;
        let name = excerpt(&self.header.columns.name(feature + item % count));
        Err(Error::format(format!("row {row}: column {name} {}", rounding::cause(value))))
    }

    /// `first` is the number of the first row.
    fn replace_nulls(&self, first: usize, values: &mut [u8]) -> Result<()> {
        if self.nulls == Nulls::Nan {
            return Ok(());
        }
        let Some(item) = first_nan(self.header.dtype, values) else { return Ok(()) };
        if self.nulls == Nulls::Error {
            let width = self.header.width();
            let name = self.header.columns.name(item % width);
            return Err(null(first + item / width, &name, Nulls::WAY_OUT));
        }
        zero_nans(self.header.dtype, values);
        Ok(())
    }
}

fn zero_nans(dtype: DType, values: &mut [u8]) {
    with_element!(dtype, T => {
        for value in bytemuck::cast_slice_mut::<u8, T>(values) {
            let (_, re, im) = value.to_parts();
            if re.is_nan() || im.is_nan() {
                *value = bytemuck::Zeroable::zeroed();
            }
        }
    });
}

impl<B: Lender> Reader for Features<B> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        self.header.run_end(start, self.part_bytes)
    }

    fn task_end(&self, start: usize) -> usize {
        let rows = self.header.rows();
        let worthwhile = TASK_VALUES_PER_RUN * self.runs.len() / self.header.width().max(1);
        let batches = (worthwhile.min(rows / LEAST_TASKS) / self.batch_rows()).max(1);
        rows.min(start.saturating_add(batches * self.batch_rows()))
    }

    fn held_columns(&self) -> Option<Vec<&[u8]>> {
        let dtype = self.header.dtype;
        let mut held = Vec::with_capacity(self.header.width());
        for Run { block, columns } in &self.runs {
            let block = self.blocks[*block].view();
            if block.dtype() != dtype || block.is_empty() {
                return None;
            }
            for column in columns.clone() {
                let bytes = numbers(&block, column)?.bytes;
                if self.nulls != Nulls::Nan && first_nan(dtype, bytes).is_some() {
                    return None;
                }
                held.push(bytes);
            }
        }
        Some(held)
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let pieces = match self.pieces() {
            Ok(pieces) => pieces,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new(steps(part, self.batch_rows()).map(move |rows| {
            let shape = [rows.len(), self.header.width()];
            let mut values = Tensor::for_overwrite(self.header.dtype, &shape)?;
            self.gather(&pieces, rows, values.bytes_mut())?;
            Ok(values.into())
        }))
    }

    fn whole(&self) -> Result<Option<Batch>> {
        let values = Tensor::for_overwrite(self.header.dtype, &self.header.shape)?;
        if self.header.rows() == 0 {
            return Ok(Some(values.into()));
        }
        let pieces = self.pieces()?;
        let fill = |task, mut out: &mut [u8]| {
            for rows in steps(task, self.batch_rows()) {
                interrupt::poll()?;
                let out = out.split_off_mut(..rows.len() * self.header.row_bytes());
                self.gather(&pieces, rows, out.unwrap_or_default())?;
            }
            Ok(Vec::new())
        };
        <dyn Reader>::fill_by_tasks(self, values, fill).map(Some)
    }
}
