//! Putting contiguous columns side by side.

use ketflow_runtime::steps;

use crate::DType;
use crate::dtype::with_bytes;

/// The columns that are read side by side, and so the fewest that can be transposed.
pub const LINES: usize = 8;
/// Main memory gives runs this long at nearly its full speed.
pub const RUN_BYTES: usize = 512;
/// Shorter runs are not worth a copy each.
const LEAST_STAGED_BYTES: usize = 128;
/// A tile has columns for this much of each row, as far as it then fits the first-level cache.
const TILE_ROW_BYTES: usize = 256;
const MOST_TILE_COLUMNS: usize = 64;

/// The spare line keeps the runs out of each other's cache sets.
type Tile = [[u8; RUN_BYTES + 64]; MOST_TILE_COLUMNS];

/// Writes columns of equal length side by side to `out`, whose rows are `stride` values apart.
///
/// # Panics
/// If `out` is too short.
pub fn interleave(columns: &[&[u8]], dtype: DType, out: &mut [u8], stride: usize) {
    fn each<const N: usize>(columns: &[&[u8]], out: &mut [u8], stride: usize) {
        let rows = columns.first().map_or(0, |column| column.len() / N);
        let column = |number: usize| columns[number].as_chunks::<N>().0;
        let out = out.as_chunks_mut().0;
        if columns.len() >= LINES {
            return columns_to_rows(column, [rows, columns.len()], out, stride);
        }
        for run in steps(0..rows, RUN_BYTES / N) {
            for number in 0..columns.len() {
                for (row, value) in run.clone().zip(&column(number)[run.clone()]) {
                    out[row * stride + number] = *value;
                }
            }
        }
    }
    with_bytes!(dtype, V => each::<{ size_of::<V>() }>(columns, out, stride));
}

/// Writes the first `rows` values of `count` columns to `out`, whose rows are `stride` values apart.
pub fn columns_to_rows<'a, const N: usize>(
    column: impl Fn(usize) -> &'a [[u8; N]],
    [rows, count]: [usize; 2],
    out: &mut [[u8; N]],
    stride: usize,
) {
    let runs = steps(0..rows, RUN_BYTES / N);
    let tile_columns = (TILE_ROW_BYTES / N).min(MOST_TILE_COLUMNS);
    // The last group of columns may overlap the one before.
    if count <= tile_columns || rows * N < LEAST_STAGED_BYTES {
        for run in runs {
            for first in (0..count).step_by(LINES).map(|first| first.min(count - LINES)) {
                let lines = std::array::from_fn(|line| &column(first + line)[run.clone()]);
                from_lines(lines, &mut out[run.start * stride + first..], stride);
            }
        }
        return;
    }
    // Whole runs are fetched many lines at a time, and a row of a tile fills whole lines.
    let mut tile: Tile = [[0; _]; _];
    for run in runs {
        for group in steps(0..count, tile_columns) {
            let tile = &mut tile[..group.len().next_multiple_of(LINES)];
            let first = group.end - tile.len();
            for (number, staged) in (first..).zip(tile.iter_mut()) {
                let values = column(number)[run.clone()].as_flattened();
                staged[..values.len()].copy_from_slice(values);
            }
            for row in 0..run.len().min(RUN_BYTES / N) {
                let out = &mut out[(run.start + row) * stride + first..][..tile.len()];
                let groups = out.as_chunks_mut::<LINES>().0.iter_mut();
                for (out, lines) in groups.zip(tile.as_chunks::<LINES>().0) {
                    *out = std::array::from_fn(|line| lines[line].as_chunks().0[row]);
                }
            }
        }
    }
}

#[inline(always)]
fn from_lines<const N: usize>(lines: [&[[u8; N]]; LINES], out: &mut [[u8; N]], stride: usize) {
    for row in 0..lines[0].len() {
        for (out, line) in out[row * stride..][..LINES].iter_mut().zip(&lines) {
            *out = line[row];
        }
    }
}
