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
pub struct EntryProducts;

/// The entries of a tile's rows, sorted into buckets by a hash of their column.
pub struct Panel {
    rows: usize,
    first_invalid: Option<usize>,
    entries: Vec<Entry>,
    /// Where each bucket starts, and then the number of entries.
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
        let complex = csr.values().dtype().kind() == 'c';
        let mut amplitudes = vec![Complex64::ZERO; range.len()];
        let mut norms = vec![0.0; rows.len()];
        let out = bytemuck::cast_slice_mut::<_, f64>(&mut amplitudes);
        let invalid =
            dispatch!(simd => entries_of_rows(simd, complex, pointers, &values, out, &mut norms));
        let columns = Indices::all(&csr.columns().slice(0, range))?;
        let owners = pointers.windows(2).enumerate();
        let owners = owners.flat_map(|(row, ends)| std::iter::repeat_n(row, ends[1] - ends[0]));
        let entries = bytemuck::cast_slice(columns.bytes()).iter().zip(owners).zip(amplitudes);
        let mut entries: Vec<_> =
            entries.map(|((&column, row), amplitude)| Entry { column, row, amplitude }).collect();
        let buckets = BUCKETS_PER_ENTRY * entries.len();
        entries.sort_unstable_by_key(|entry| bucket(entry.column, buckets));
        let mut starts = Vec::with_capacity(buckets + 1);
        for (at, entry) in entries.iter().enumerate() {
            starts.resize(bucket(entry.column, buckets) + 1, at);
        }
        starts.resize(buckets + 1, entries.len());
        let first_invalid = invalid.first().map(|row| rows.start + row);
        Ok(Self { rows: rows.len(), first_invalid, entries, starts })
    }

    /// The entries of a column, and perhaps a few others.
    fn near(&self, column: usize) -> &[Entry] {
        let bucket = bucket(column, self.starts.len() - 1);
        &self.entries[self.starts[bucket]..self.starts[bucket + 1]]
    }
}

struct Entry {
    column: usize,
    row: usize,
    amplitude: Complex64,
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
        *block = threads::map(steps(rows.clone(), Target::TILE), |run| Panel::new(csr, run))?;
        Ok(block.iter().find_map(|panel| panel.first_invalid).map(|row| row - rows.start))
    }

    fn compare(&self, x: &Vec<Panel>, y: &Vec<Panel>, target: &Target) -> Result<()> {
        let count = |panels: &[Panel]| panels.iter().map(|panel| panel.rows).sum();
        target.for_each_tile(0..count(x), count(y), |rows, columns| {
            let (x, y) = (&x[rows.start / Target::TILE], &y[columns.start / Target::TILE]);
            let mut sums = vec![Complex64::ZERO; x.rows * y.rows];
            for a in &x.entries {
                for b in y.near(a.column).iter().filter(|b| b.column == a.column) {
                    sums[a.row * y.rows + b.row] += a.amplitude.conj() * b.amplitude;
                }
            }
            let fidelities = Vec::from_iter(sums.iter().map(Complex64::norm_sqr));
            target.put(rows, columns, &fidelities, y.rows);
            Ok(())
        })
    }
}
