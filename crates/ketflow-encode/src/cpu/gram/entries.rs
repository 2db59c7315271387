//! Sparse amplitude states: only the columns that two rows share count.

use std::ops::Range;

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Complex64, Csr, Indices};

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
    pub(super) const UNINDEXED: Self = Self { most_indexed_rows: 0 };

    /// If one side is a single tile, its index alone serves.
    pub fn new(sides: [&Rows; 2]) -> Self {
        let fewer = sides[0].count().min(sides[1].count());
        Self { most_indexed_rows: if fewer <= Target::TILE { fewer } else { usize::MAX } }
    }
}

/// The entries of a tile's rows. With an index, they are sorted into buckets by a hash of their column.
pub struct Panel {
    pub(super) rows: usize,
    first_invalid: Option<usize>,
    pub(super) entries: Vec<Entry>,
    /// Where each bucket starts, and then the number of entries. Empty without an index.
    starts: Vec<usize>,
}

const BUCKETS_PER_ENTRY: usize = 4;

/// It rises with the hash, so looking up another panel's entries in turn walks this one in order.
fn bucket(column: usize, buckets: usize) -> usize {
    let hash = (column as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}

impl Panel {
    fn new(csr: &Csr, rows: Range<usize>) -> Result<Self> {
        let range = csr.entries(rows.clone());
        let pointers = &csr.pointers()[rows.start..=rows.end];
        let values = floats::<f64>(&csr.values(), range.clone())?;
        let complex = csr.values().dtype().is_complex();
        let count = range.len();
        let mut amplitudes = vec![Complex64::ZERO; count];
        let mut norms = vec![0.0; rows.len()];
        let out = bytemuck::cast_slice_mut::<_, f64>(&mut amplitudes);
        let invalid =
            dispatch!(simd => entries_of_rows(simd, complex, pointers, &values, out, &mut norms));
        let columns = Indices::all(&csr.columns().slice(0, range))?;
        let columns: &[usize] = bytemuck::cast_slice(columns.bytes());
        let mut entries = Vec::with_capacity(count);
        for (row, ends) in pointers.windows(2).enumerate() {
            let of_row = ends[0] - pointers[0]..ends[1] - pointers[0];
            let pairs = columns[of_row.clone()].iter().zip(&amplitudes[of_row]);
            entries.extend(pairs.map(|(&column, &amplitude)| Entry { column, row, amplitude }));
        }
        let first_invalid = invalid.first().map(|row| rows.start + row);
        Ok(Self { rows: rows.len(), first_invalid, entries, starts: Vec::new() })
    }

    fn index(&mut self) {
        let buckets = BUCKETS_PER_ENTRY * self.entries.len();
        self.entries.sort_unstable_by_key(|entry| bucket(entry.column, buckets));
        self.starts.reserve(buckets + 1);
        for (at, entry) in self.entries.iter().enumerate() {
            self.starts.resize(bucket(entry.column, buckets) + 1, at);
        }
        self.starts.resize(buckets + 1, self.entries.len());
    }

    pub(super) fn count(panels: &[Self]) -> usize {
        panels.iter().map(|panel| panel.rows).sum()
    }

    /// Gives `add` each of its entries with each of `indexed` in the same column.
    fn join(&self, indexed: &Self, mut add: impl FnMut(&Entry, &Entry)) {
        for entry in &self.entries {
            for other in indexed.near(entry.column) {
                if other.column == entry.column {
                    add(entry, other);
                }
            }
        }
    }

    /// The entries of a column, and perhaps a few others.
    fn near(&self, column: usize) -> &[Entry] {
        let bucket = bucket(column, self.starts.len() - 1);
        &self.entries[self.starts[bucket]..self.starts[bucket + 1]]
    }
}

pub(super) struct Entry {
    pub column: usize,
    pub row: usize,
    pub amplitude: Complex64,
}

fn compressed<'a>(rows: &Rows<'a>) -> (&'a Csr, Range<usize>) {
    let Rows::Sparse(csr, rows) = rows else { unreachable!("this method is for sparse rows") };
    (csr, rows.clone())
}

impl Method for EntryProducts {
    type Block = Vec<Panel>;

    fn block_bytes(&self, rows: &Rows, count: usize) -> u128 {
        let runs = compressed(rows).0.pointers().windows(count.min(rows.count()) + 1);
        let most = runs.map(|run| run[run.len() - 1] - run[0]).max().unwrap_or(0);
        (most * (size_of::<Entry>() + BUCKETS_PER_ENTRY * size_of::<usize>())) as u128
    }

    fn prepare(&self, rows: &Rows, block: &mut Vec<Panel>) -> Result<Option<usize>> {
        let (csr, rows) = compressed(rows);
        block.clear();
        *block = threads::map(steps(rows.clone(), Target::TILE), |run| {
            let mut panel = Panel::new(csr, run)?;
            if rows.len() <= self.most_indexed_rows {
                panel.index();
            }
            Ok(panel)
        })?;
        Ok(block.iter().find_map(|panel| panel.first_invalid).map(|row| row - rows.start))
    }

    fn compare(&self, x: &Vec<Panel>, y: &Vec<Panel>, target: &Target) -> Result<()> {
        target.for_each_tile(0..Panel::count(x), Panel::count(y), |rows, columns| {
            let (x, y) = (&x[rows.start / Target::TILE], &y[columns.start / Target::TILE]);
            let mut sums = vec![Complex64::ZERO; x.rows * y.rows];
            let mut add = |a: &Entry, b: &Entry| {
                sums[a.row * y.rows + b.row] += a.amplitude.conj() * b.amplitude
            };
            if y.starts.is_empty() {
                y.join(x, |b, a| add(a, b));
            } else {
                x.join(y, add);
            }
            let fidelities = Vec::from_iter(sums.iter().map(Complex64::norm_sqr));
            target.put(rows, columns, &fidelities, y.rows);
            Ok(())
        })
    }
}
