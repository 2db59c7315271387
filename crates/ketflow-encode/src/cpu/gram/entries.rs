//! Sparse amplitude states: only the columns that two rows share count.

use std::ops::Range;

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Complex64, Csr};

use crate::Rows;
use crate::cpu::level::dispatch;
use crate::cpu::rows::floats;
use crate::cpu::scaled_copy::entries_of_rows;
use crate::gram::{Method, Target};

/// The method for sparse rows on both sides. It works in float64 whatever the precision.
pub struct EntryProducts {
    /// Larger blocks are only walked, which saves sorting them.
    most_indexed_rows: usize,
}

impl EntryProducts {
    /// If one side is a single tile, its index alone serves.
    pub fn new(sides: [&Rows; 2]) -> Self {
        let fewer = sides[0].count().min(sides[1].count());
        Self { most_indexed_rows: if fewer <= Target::TILE { fewer } else { usize::MAX } }
    }
}

/// The entries of a tile's rows, one row after another.
pub struct Panel {
    first_invalid: Option<usize>,
    /// Where each row starts, and then the number of entries.
    ends: Vec<usize>,
    columns: Vec<usize>,
    amplitudes: Vec<Complex64>,
}

/// A panel's entries, sorted into buckets by a hash of their column.
pub struct Index {
    rows: usize,
    entries: Vec<Entry>,
    /// Where each bucket starts, and then the number of entries.
    starts: Vec<usize>,
}

/// A tile's rows, in one of the two forms.
pub enum Tile {
    Walked(Panel),
    Indexed(Index),
}

#[derive(Clone, Copy)]
struct Entry {
    column: usize,
    row: usize,
    amplitude: Complex64,
}

const BUCKETS_PER_ENTRY: usize = 4;
/// Few entries get up to so many buckets, so that a look-up can be predicted to find nothing.
const AMPLE_BUCKETS: usize = 4096;

/// It rises with the hash, so looking up another panel's entries in turn walks this one in order.
fn bucket(column: usize, buckets: usize) -> usize {
    let hash = (column as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}

impl Panel {
    fn new(csr: &Csr, rows: Range<usize>) -> Result<Self> {
        let range = csr.entries(rows.clone());
        let ends = &csr.pointers()[rows.start..=rows.end];
        let values = floats::<f64>(&csr.values(), range.clone())?;
        let complex = csr.values().dtype().is_complex();
        let mut amplitudes = vec![Complex64::ZERO; range.len()];
        let mut norms = vec![0.0; rows.len()];
        let out = bytemuck::cast_slice_mut::<_, f64>(&mut amplitudes);
        let invalid =
            dispatch!(simd => entries_of_rows(simd, complex, ends, &values, out, &mut norms));
        Ok(Self {
            first_invalid: invalid.first().map(|row| rows.start + row),
            ends: ends.iter().map(|end| end - range.start).collect(),
            columns: csr.columns_of(range)?,
            amplitudes,
        })
    }

    /// What `finish` makes of each tile's panel, and the first row that has no state.
    pub(super) fn each_tile<T: Send>(
        rows: &Rows,
        tiles: &mut Vec<T>,
        finish: impl Fn(Self) -> T + Sync,
    ) -> Result<Option<usize>> {
        let (csr, rows) = compressed(rows);
        tiles.clear();
        let made = threads::map(steps(rows.clone(), Target::TILE), |run| {
            let panel = Self::new(csr, run)?;
            Ok((panel.first_invalid, finish(panel)))
        })?;
        let first_invalid = made.iter().find_map(|(invalid, _)| *invalid);
        tiles.extend(made.into_iter().map(|(_, tile)| tile));
        Ok(first_invalid.map(|row| row - rows.start))
    }

    /// The most that `count` of these rows take, with an index or without.
    pub(super) fn block_bytes(rows: &Rows, count: usize) -> u128 {
        let ends = compressed(rows).0.pointers();
        let runs = ends.iter().zip(&ends[count.min(rows.count())..]);
        let most = runs.map(|(start, end)| end - start).max().unwrap_or(0);
        (most * (size_of::<Entry>() + BUCKETS_PER_ENTRY * size_of::<usize>())) as u128
    }

    /// Each row's columns and amplitudes.
    pub(super) fn rows(&self) -> impl ExactSizeIterator<Item = (&[usize], &[Complex64])> {
        let runs = self.ends.windows(2).map(|pair| pair[0]..pair[1]);
        runs.map(|run| (&self.columns[run.clone()], &self.amplitudes[run]))
    }

    fn for_each(&self, mut visit: impl FnMut(Entry)) {
        for (row, (columns, amplitudes)) in self.rows().enumerate() {
            for (&column, &amplitude) in columns.iter().zip(amplitudes) {
                visit(Entry { column, row, amplitude });
            }
        }
    }
}

impl Index {
    fn new(panel: &Panel) -> Self {
        let count = panel.columns.len();
        let buckets = (BUCKETS_PER_ENTRY * count).max(AMPLE_BUCKETS.min(32 * count));
        let mut entries = Vec::with_capacity(count);
        panel.for_each(|entry| entries.push(entry));
        entries.sort_unstable_by_key(|entry| bucket(entry.column, buckets));
        let mut starts = Vec::with_capacity(buckets + 1);
        for (at, entry) in entries.iter().enumerate() {
            starts.resize(bucket(entry.column, buckets) + 1, at);
        }
        starts.resize(buckets + 1, count);
        Self { rows: panel.rows().len(), entries, starts }
    }

    /// Gives `add` each entry of `tile` with each indexed one in the same column.
    fn join(&self, tile: &Tile, mut add: impl FnMut(&Entry, &Entry)) {
        // Without entries it has no bucket.
        if self.entries.is_empty() {
            return;
        }
        let look_up = |other: Entry| {
            let bucket = bucket(other.column, self.starts.len() - 1);
            for entry in &self.entries[self.starts[bucket]..self.starts[bucket + 1]] {
                if entry.column == other.column {
                    add(&other, entry);
                }
            }
        };
        match tile {
            Tile::Walked(panel) => panel.for_each(look_up),
            Tile::Indexed(index) => index.entries.iter().copied().for_each(look_up),
        }
    }
}

impl Tile {
    fn rows(&self) -> usize {
        match self {
            Self::Walked(panel) => panel.rows().len(),
            Self::Indexed(index) => index.rows,
        }
    }
}

fn compressed<'a>(rows: &Rows<'a>) -> (&'a Csr, Range<usize>) {
    let Rows::Sparse(csr, rows) = rows else { unreachable!("this method is for sparse rows") };
    (csr, rows.clone())
}

impl Method for EntryProducts {
    type Block = Vec<Tile>;

    fn block_bytes(&self, rows: &Rows, count: usize) -> u128 {
        Panel::block_bytes(rows, count)
    }

    fn prepare(&self, rows: &Rows, block: &mut Vec<Tile>) -> Result<Option<usize>> {
        if rows.count() <= self.most_indexed_rows {
            Panel::each_tile(rows, block, |panel| Tile::Indexed(Index::new(&panel)))
        } else {
            Panel::each_tile(rows, block, Tile::Walked)
        }
    }

    fn compare(&self, x: &Vec<Tile>, y: &Vec<Tile>, target: &Target) -> Result<()> {
        let count = |block: &[Tile]| block.iter().map(Tile::rows).sum();
        target.for_each_tile(0..count(x), count(y), |rows, columns| {
            let width = columns.len();
            let mut sums = vec![Complex64::ZERO; rows.len() * width];
            let mut add = |a: &Entry, b: &Entry| {
                sums[a.row * width + b.row] += a.amplitude.conj() * b.amplitude
            };
            match (&x[rows.start / Target::TILE], &y[columns.start / Target::TILE]) {
                (x, Tile::Indexed(y)) => y.join(x, add),
                (Tile::Indexed(x), y) => x.join(y, |b, a| add(a, b)),
                _ => unreachable!("the side with fewer rows has an index"),
            }
            let fidelities = Vec::from_iter(sums.iter().map(Complex64::norm_sqr));
            target.put(rows, columns, &fidelities, width);
            Ok(())
        })
    }
}
