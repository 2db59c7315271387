//! The rows of an array that is stored by columns.

use std::ops::Range;

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Tensor, TensorView};

use crate::model::{BATCH_BYTES, Header};
use crate::source::Source;

/// A shorter read of a local file costs more than its bytes do.
const LEAST_COLUMN_BYTES: usize = 32 << 10;
/// Columns of about this size in all are still in the cache when they are transposed.
const SLAB_BYTES: usize = 2 << 20;
/// A slab fills at least this much of each row.
const LEAST_SLAB_ROW_BYTES: usize = 512;

/// The rows that are worth a read from each column.
pub fn block_rows(header: &Header) -> usize {
    (BATCH_BYTES / header.row_bytes()).max(LEAST_COLUMN_BYTES / header.dtype.size())
}

/// Fills `out` with some rows, on all threads.
pub fn read(values: &Source, header: &Header, rows: Range<usize>, out: &mut [u8]) -> Result<()> {
    let width = header.width();
    if let Some(bytes) = values.held() {
        return view(header, &header.shape, bytes)?.slice(0, rows).copy_rows_to(out, width);
    }
    // A cloud store is asked for all at once.
    if values.is_remote() {
        return read_slab(values, header, rows, 0..width, out);
    }
    let size = header.dtype.size();
    let step = block_rows(header);
    let blocks = steps(rows, step).zip(out.chunks_mut(step * header.row_bytes()));
    threads::for_each(blocks, |(rows, out)| {
        // With more axes, the columns that are neighbours in the file are not so in a row.
        let slab_columns = match header.shape.len() {
            2 => (SLAB_BYTES / (rows.len() * size)).max(LEAST_SLAB_ROW_BYTES / size),
            _ => width,
        };
        for columns in steps(0..width, slab_columns) {
            let out = &mut out[columns.start * size..];
            read_slab(values, header, rows.clone(), columns, out)?;
        }
        Ok(())
    })
}

/// Writes these columns to the start of each row of `out`. Only a matrix can give fewer than all.
fn read_slab(
    values: &Source,
    header: &Header,
    rows: Range<usize>,
    columns: Range<usize>,
    out: &mut [u8],
) -> Result<()> {
    let size = header.dtype.size();
    let mut shape = header.batch_shape(rows.len());
    if let [_, count] = &mut shape[..] {
        *count = columns.len();
    }
    let mut stored = Tensor::for_overwrite(header.dtype, &shape)?;
    let start = |column| ((column * header.rows() + rows.start) * size) as u64;
    if rows.len() == header.rows() {
        values.read_into(start(columns.start), stored.bytes_mut())?;
    } else {
        let runs = stored.bytes_mut().chunks_mut(rows.len() * size);
        values.read_scattered(columns.map(start).zip(runs).collect())?;
    }
    view(header, &shape, stored.bytes())?.copy_rows_to(out, header.width())
}

/// Column-major `bytes` in their own shape.
fn view<'a>(header: &Header, shape: &[usize], bytes: &'a [u8]) -> Result<TensorView<'a>> {
    let reversed = Vec::from_iter(shape.iter().rev().copied());
    let axes = Vec::from_iter((0..shape.len()).rev());
    TensorView::row_major(header.dtype, &reversed, bytes, 0).permute(&axes)
}
