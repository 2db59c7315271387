use std::ops::Range;
use std::sync::Mutex;

use ketflow_runtime::{Result, steps, threads};

use crate::Precision;
use crate::cpu::{BAND, Band, Real, Tile};

/// Is told, on any thread, how many more entries of the matrix are done. It may end the job.
pub type Progress<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

/// Where the fidelities of two blocks go. Any thread may put any tile.
///
/// This alone makes a matrix exactly symmetric, with a diagonal of ones and entries from 0 to 1.
pub struct Target<'a> {
    precision: Precision,
    /// A lock waits for all earlier stores, so one for each row would take longer than the row does.
    bands: Vec<Mutex<Band<'a>>>,
    /// Those of the transposed block, if that is wanted too.
    mirror: Vec<Mutex<Band<'a>>>,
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
        Self { precision, bands: banded(rows), mirror: Vec::new(), triangle: false, progress }
    }

    /// For a block against itself. What is put on or below the diagonal is then ignored.
    pub fn triangle(self) -> Self {
        Self { triangle: true, ..self }
    }

    /// Writes the transposed block as well.
    pub fn mirrored(self, rows: impl Iterator<Item = &'a mut [u8]>) -> Self {
        Self { mirror: banded(rows), ..self }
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
    pub fn put<X: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        values: &[X],
        stride: usize,
    ) {
        let is_on_diagonal = self.triangle && rows.start == columns.start;
        let tile =
            Tile { values, stride, rows: rows.clone(), columns: columns.clone(), is_on_diagonal };
        for (band, first) in bands_of(&self.bands, &rows).iter().zip((0..).step_by(BAND)) {
            tile.store_rows(first, &mut threads::lock(band), self.precision);
        }
        let mirror = if self.triangle { &self.bands } else { &self.mirror };
        for (band, first) in bands_of(mirror, &columns).iter().zip((0..).step_by(BAND)) {
            tile.store_columns(first, &mut threads::lock(band), self.precision);
        }
    }
}

/// The last may end in empty rows.
fn banded<'a>(rows: impl Iterator<Item = &'a mut [u8]>) -> Vec<Mutex<Band<'a>>> {
    let mut rows = rows.peekable();
    let mut bands = Vec::new();
    while rows.peek().is_some() {
        bands.push(Mutex::new(std::array::from_fn(|_| rows.next().unwrap_or_default())));
    }
    bands
}

/// None of a mirror that is not wanted.
fn bands_of<'b, B>(bands: &'b [B], rows: &Range<usize>) -> &'b [B] {
    if bands.is_empty() { bands } else { &bands[rows.start / BAND..rows.end.div_ceil(BAND)] }
}
