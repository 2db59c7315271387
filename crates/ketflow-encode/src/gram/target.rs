use std::ops::Range;
use std::sync::Mutex;

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::Element;

use crate::Precision;
use crate::cpu::Real;

/// A tile is transposed this many columns at a time, so that each cache line is read once.
const STRIP: usize = 8;

/// Is told, on any thread, how many more entries of the matrix are done. It may end the job.
pub type Progress<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

/// Where the fidelities of two blocks go. Any thread may put any tile.
///
/// This alone makes a matrix exactly symmetric, with a diagonal of ones and entries from 0 to 1.
pub struct Target<'a> {
    precision: Precision,
    rows: Vec<Mutex<&'a mut [u8]>>,
    /// The rows of the transposed block, if that is wanted too.
    mirror: Vec<Mutex<&'a mut [u8]>>,
    triangle: bool,
    progress: &'a Progress<'a>,
}

impl<'a> Target<'a> {
    /// The side of the tiles that tasks work on.
    pub const TILE: usize = 128;

    /// Each row is aligned, and has room for a real number of `precision` for each column.
    pub fn new(
        precision: Precision,
        rows: impl Iterator<Item = &'a mut [u8]>,
        progress: &'a Progress,
    ) -> Self {
        let rows = rows.map(Mutex::new).collect();
        Self { precision, rows, mirror: Vec::new(), triangle: false, progress }
    }

    /// For a block against itself. What is put on or below the diagonal is then ignored.
    pub fn triangle(self) -> Self {
        Self { triangle: true, ..self }
    }

    /// Writes the transposed block as well.
    pub fn mirrored(self, rows: impl Iterator<Item = &'a mut [u8]>) -> Self {
        Self { mirror: rows.map(Mutex::new).collect(), ..self }
    }

    /// Calls `work`, in parallel, with the rows and columns of each wanted tile.
    ///
    /// `rows` starts at a multiple of [`Self::TILE`].
    pub fn for_each_tile(
        &self,
        rows: Range<usize>,
        columns: usize,
        work: impl Fn(Range<usize>, Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        let tiles = steps(rows, Self::TILE).flat_map(|rows| {
            let first = if self.triangle { rows.start } else { 0 };
            steps(first..columns, Self::TILE).map(move |columns| (rows.clone(), columns))
        });
        threads::for_each(Vec::from_iter(tiles).into_iter(), |(rows, columns)| {
            let twice = !self.mirror.is_empty() || (self.triangle && rows != columns);
            let entries = (rows.len() * columns.len()) << usize::from(twice);
            work(rows, columns).and_then(|()| (self.progress)(entries))
        })
    }

    /// Stores one of the [tiles](Self::for_each_tile), whose rows are `stride` values apart.
    pub fn put<X: Element>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        values: &[X],
        stride: usize,
    ) {
        match self.precision {
            Precision::Complex64 => self.put_as::<X, f32>(rows, columns, values, stride),
            Precision::Complex128 => self.put_as::<X, f64>(rows, columns, values, stride),
        }
    }

    fn put_as<X: Element, T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        values: &[X],
        stride: usize,
    ) {
        let on_diagonal = self.triangle && rows.start == columns.start;
        let bounded = |value: &X| T::from_f64(value.to_f64().clamp(0.0, 1.0));
        for (at, row) in self.rows[rows.clone()].iter().enumerate() {
            let skipped = if on_diagonal { at } else { 0 };
            write(row, columns.start + skipped..columns.end, |out: &mut [T]| {
                for (out, value) in out.iter_mut().zip(&values[at * stride + skipped..]) {
                    *out = bounded(value);
                }
                if on_diagonal {
                    out[0] = T::from_f64(1.0);
                }
            });
        }
        let mirror = if self.triangle { &self.rows } else { &self.mirror };
        let mut turned = [[T::default(); Self::TILE]; STRIP];
        for (strip, mirror) in mirror.get(columns).unwrap_or_default().chunks(STRIP).enumerate() {
            for row in 0..rows.len() {
                let values = &values[row * stride + strip * STRIP..][..mirror.len()];
                for (turned, value) in turned.iter_mut().zip(values) {
                    turned[row] = bounded(value);
                }
            }
            for (at, (row, turned)) in (strip * STRIP..).zip(mirror.iter().zip(&turned)) {
                let len = if on_diagonal { at } else { rows.len() };
                write(row, rows.start..rows.start + len, |out| out.copy_from_slice(&turned[..len]));
            }
        }
    }
}

fn write<T: Real>(row: &Mutex<&mut [u8]>, columns: Range<usize>, fill: impl FnOnce(&mut [T])) {
    let mut row = threads::lock(row);
    fill(&mut bytemuck::cast_slice_mut(&mut row)[columns]);
}
