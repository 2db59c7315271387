//! The cache-blocked copy from any strides to row-major order.

use std::ops::Range;

use crate::TensorView;
use crate::dtype::with_bytes;
use crate::transpose::{LINES, columns_to_rows};

/// A block this small keeps both the lines it reads and those it writes in the first-level cache.
const BLOCK_ELEMENTS: usize = 1024;
/// A contiguous run this long uses whole cache lines, and needs no blocking.
const LONG_RUN_BYTES: usize = 64;
/// Finding a shorter column takes longer than transposing it saves.
const SHORTEST_COLUMN: usize = 4;

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    /// In bytes.
    from_stride: isize,
    /// In elements.
    to_stride: usize,
}

/// Fills `out` with the view's elements from number `first` on.
pub(crate) fn copy(view: &TensorView, first: usize, out: &mut [u8]) {
    let mut axes = merged_axes(view.shape(), view.strides());
    let origin = view.origin() as isize;
    let range = first..first + out.len() / view.dtype().size();
    with_bytes!(view.dtype(), V => {
        copy_range::<{ size_of::<V>() }>(view.memory, origin, &mut axes, range, out.as_chunks_mut().0);
    });
}

/// Writes the rows of a view that is not empty to `out`, `stride` elements apart.
pub(crate) fn copy_spaced(view: &TensorView, out: &mut [u8], stride: usize) {
    let mut axes = merged_axes(&view.shape()[1..], &view.strides()[1..]);
    let rows = Axis { size: view.shape()[0], from_stride: view.strides()[0], to_stride: stride };
    axes.insert(0, rows);
    let from = view.origin() as isize;
    with_bytes!(view.dtype(), V => {
        copy_box::<{ size_of::<V>() }>(view.memory, from, &mut axes, out.as_chunks_mut().0);
    });
}

/// Fills `out`, which is not empty, with these rows of the view.
pub(crate) fn copy_rows(view: &TensorView, rows: &[usize], out: &mut [u8]) {
    fn each<const N: usize>(view: &TensorView, rows: &[usize], out: &mut [u8]) {
        let mut axes = merged_axes(&view.shape()[1..], &view.strides()[1..]);
        if axes.is_empty() {
            axes.push(Axis { size: 1, from_stride: N as isize, to_stride: 1 });
        }
        let out = out.as_chunks_mut::<N>().0;
        let width = out.len() / rows.len();
        for (out, &row) in out.chunks_exact_mut(width).zip(rows) {
            assert!(row < view.shape()[0]);
            let from = view.origin() as isize + row as isize * view.strides()[0];
            copy_box(view.memory, from, &mut axes, out);
        }
    }
    with_bytes!(view.dtype(), V => each::<{ size_of::<V>() }>(view, rows, out));
}

/// The axes, with neighbours that step as one made one.
fn merged_axes(shape: &[usize], strides: &[isize]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::with_capacity(shape.len());
    let mut to_stride = 1;
    for (&size, &from_stride) in shape.iter().zip(strides).rev().filter(|(size, _)| **size != 1) {
        match axes.last_mut() {
            Some(inner)
                if inner.from_stride.checked_mul(inner.size as isize) == Some(from_stride) =>
            {
                inner.size *= size;
            }
            _ => axes.push(Axis { size, from_stride, to_stride }),
        }
        to_stride *= size;
    }
    axes.reverse();
    axes
}

/// Cuts a run of elements into a ragged start, whole slabs of the outer axis and a ragged end.
fn copy_range<const N: usize>(
    bytes: &[u8],
    from: isize,
    axes: &mut [Axis],
    range: Range<usize>,
    out: &mut [[u8; N]],
) {
    let mut next = range.start;
    while next < range.end {
        let outer = axes[0];
        let (slab, within) = (next / outer.to_stride, next % outer.to_stride);
        let from = from + slab as isize * outer.from_stride;
        let out = &mut out[next - range.start..];
        if within == 0 && out.len() >= outer.to_stride {
            axes[0].size = out.len() / outer.to_stride;
            next += axes[0].size * outer.to_stride;
            copy_box(bytes, from, axes, out);
            axes[0] = outer;
        } else {
            let count = out.len().min(outer.to_stride - within);
            copy_range(bytes, from, &mut axes[1..], within..within + count, &mut out[..count]);
            next += count;
        }
    }
}

/// Halves the longest axis until the box fits in the cache.
fn copy_box<const N: usize>(bytes: &[u8], from: isize, axes: &mut [Axis], out: &mut [[u8; N]]) {
    let last = axes.len() - 1;
    let is_long_run = axes[last].from_stride == N as isize && axes[last].size * N >= LONG_RUN_BYTES;
    if !is_long_run && has_columns::<N>(axes) {
        return transpose(bytes, from, axes[0], &axes[1..], out);
    }
    let longest = (0..=last).max_by_key(|&axis| axes[axis].size).unwrap_or(last);
    if is_long_run || axes.iter().map(|axis| axis.size).product::<usize>() <= BLOCK_ELEMENTS {
        let along = if is_long_run { last } else { longest };
        let line = axes[along];
        axes[along].size = 1;
        copy_lines(bytes, from, axes, line, out);
        axes[along] = line;
        return;
    }
    let whole = axes[longest];
    let half = whole.size / 2;
    axes[longest].size = half;
    copy_box(bytes, from, axes, out);
    axes[longest].size = whole.size - half;
    let from = from + half as isize * whole.from_stride;
    copy_box(bytes, from, axes, &mut out[half * whole.to_stride..]);
    axes[longest] = whole;
}

/// Whether the first axis is contiguous, and the others make columns that come out side by side. There
/// must be enough of both.
fn has_columns<const N: usize>(axes: &[Axis]) -> bool {
    let mut columns = 1;
    for axis in axes[1..].iter().rev() {
        if axis.to_stride != columns {
            return false;
        }
        columns *= axis.size;
    }
    axes[0].from_stride == N as isize && axes[0].size >= SHORTEST_COLUMN && columns >= LINES
}

/// Copies a box that [has columns](has_columns).
fn transpose<const N: usize>(
    bytes: &[u8],
    from: isize,
    rows: Axis,
    inner: &[Axis],
    out: &mut [[u8; N]],
) {
    let column = |number: usize| {
        let offset = match inner {
            [only] => number as isize * only.from_stride,
            _ => {
                let offset =
                    |axis: &Axis| (number / axis.to_stride % axis.size) as isize * axis.from_stride;
                inner.iter().map(offset).sum()
            }
        };
        bytes[(from + offset) as usize..].as_chunks().0
    };
    let count = inner[0].size * inner[0].to_stride;
    columns_to_rows(column, [rows.size, count], out, rows.to_stride);
}

/// Copies the line that starts at each place of the box.
fn copy_lines<const N: usize>(
    bytes: &[u8],
    from: isize,
    axes: &[Axis],
    line: Axis,
    out: &mut [[u8; N]],
) {
    match axes {
        [] if line.from_stride == N as isize && line.to_stride == 1 => {
            let out = out[..line.size].as_flattened_mut();
            out.copy_from_slice(&bytes[from as usize..][..line.size * N]);
        }
        [] => {
            for step in 0..line.size {
                let at = (from + step as isize * line.from_stride) as usize;
                out[step * line.to_stride].copy_from_slice(&bytes[at..at + N]);
            }
        }
        [outer, inner @ ..] => {
            for step in 0..outer.size {
                let from = from + step as isize * outer.from_stride;
                copy_lines(bytes, from, inner, line, &mut out[step * outer.to_stride..]);
            }
        }
    }
}
