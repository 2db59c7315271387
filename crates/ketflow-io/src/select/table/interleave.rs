//! Putting columns side by side, several at once, so that each write fills much of a cache line.

use ketflow_runtime::steps;

const COLUMNS: usize = 8;
/// So many rows of all the columns are done together, while their lines and pages are in the caches.
const ROWS: usize = 256;

/// Writes columns of `rows` values of `size` bytes to the start of each `width` values of `out`.
pub fn columns(columns: &[&[u8]], rows: usize, size: usize, out: &mut [u8], width: usize) {
    let copy = match (size, columns.len()) {
        (1, COLUMNS..) => copy::<1, COLUMNS>,
        (2, COLUMNS..) => copy::<2, COLUMNS>,
        (4, COLUMNS..) => copy::<4, COLUMNS>,
        (_, COLUMNS..) => copy::<8, COLUMNS>,
        (1, _) => copy::<1, 1>,
        (2, _) => copy::<2, 1>,
        (4, _) => copy::<4, 1>,
        (_, _) => copy::<8, 1>,
    };
    copy(columns, rows, out, width);
}

/// The last columns may go twice, to fill a tile.
fn copy<const SIZE: usize, const TILE: usize>(
    columns: &[&[u8]],
    rows: usize,
    out: &mut [u8],
    width: usize,
) {
    let out = out.as_chunks_mut::<SIZE>().0;
    for rows in steps(0..rows, ROWS) {
        let count = rows.len();
        for first in (0..columns.len()).step_by(TILE) {
            let first = first.min(columns.len() - TILE);
            let tile: [&[[u8; SIZE]]; TILE] =
                std::array::from_fn(|at| &columns[first + at].as_chunks().0[rows.start..][..count]);
            let out = &mut out[rows.start * width + first..];
            for row in 0..count {
                for (out, column) in out[row * width..][..TILE].iter_mut().zip(&tile) {
                    *out = column[row];
                }
            }
        }
    }
}
