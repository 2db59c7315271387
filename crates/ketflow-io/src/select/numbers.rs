//! Putting columns of plain numbers, of any types, side by side.

use std::ops::Range;

use ketflow_runtime::Result;
use ketflow_tensor::{DType, Tensor, interleave};

/// A column's values, without gaps.
#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

impl Numbers<'_> {
    pub fn slice(self, rows: Range<usize>) -> Self {
        let size = self.dtype.size();
        Self { bytes: &self.bytes[rows.start * size..rows.end * size], ..self }
    }
}

/// Writes some rows of the columns to `out`, as values of `dtype` in rows that are `stride` apart.
pub fn side_by_side(
    columns: &[Numbers],
    rows: Range<usize>,
    dtype: DType,
    out: &mut [u8],
    stride: usize,
) -> Result<()> {
    // Widening a column straight into its place would touch a cache line for each value.
    let others = columns.iter().filter(|column| column.dtype != dtype).count();
    let mut widened;
    let mut room: &mut [u8] = &mut [];
    if others > 0 {
        widened = Tensor::for_overwrite(dtype, &[others, rows.len()])?;
        room = widened.bytes_mut();
    }
    let mut alike = Vec::with_capacity(columns.len());
    for column in columns {
        let bytes = column.slice(rows.clone()).bytes;
        if column.dtype == dtype {
            alike.push(bytes);
        } else {
            let wide = room.split_off_mut(..rows.len() * dtype.size()).unwrap_or_default();
            column.dtype.widen_runs(bytes, dtype, wide, rows.len(), rows.len());
            alike.push(wide);
        }
    }
    interleave(&alike, dtype, out, stride);
    Ok(())
}
