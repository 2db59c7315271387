//! Sparse amplitude states: only the columns that two rows share count.

use std::ops::Range;

use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Complex64, Csr, Indices};

use crate::Plan;
use crate::cpu::level::dispatch;
use crate::cpu::rows::floats;
use crate::cpu::scaled_copy::entries_of_rows;
use crate::gram::{Method, Operand, Target};

/// The method for two sparse operands. It works in float64 whatever the precision.
pub struct EntryProducts<'a>(pub &'a Plan);

/// The entries of a tile's rows, sorted into buckets by a hash of their column.
pub struct Panel {
    rows: usize,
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
    fn new(rows: usize, mut entries: Vec<Entry>) -> Self {
        let buckets = BUCKETS_PER_ENTRY * entries.len();
        entries.sort_unstable_by_key(|entry| bucket(entry.column, buckets));
        let mut starts = Vec::with_capacity(buckets + 1);
        for (at, entry) in entries.iter().enumerate() {
            starts.resize(bucket(entry.column, buckets) + 1, at);
        }
        starts.resize(buckets + 1, entries.len());
        Self { rows, entries, starts }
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

fn compressed<'a>(rows: &Operand<'a>) -> &'a Csr {
    let Operand::Sparse(csr) = rows else { unreachable!("this method is chosen for sparse rows") };
    csr
}

impl EntryProducts<'_> {
    fn panel(&self, csr: &Csr, rows: Range<usize>) -> Result<Panel> {
        let (range, pointers) = (csr.entries(rows.clone()), &csr.pointers()[rows.start..=rows.end]);
        let (values, complex) =
            (floats::<f64>(&csr.values(), range.clone())?, csr.values().dtype().kind() == 'c');
        let (mut amplitudes, mut norms) =
            (vec![Complex64::ZERO; range.len()], vec![0.0; rows.len()]);
        let out = bytemuck::cast_slice_mut::<_, f64>(&mut amplitudes);
        let bad =
            dispatch!(simd => entries_of_rows(simd, complex, pointers, &values, out, &mut norms));
        if let Some(row) = bad.first() {
            return Err(self.0.explain_sparse(csr, rows.start + row));
        }
        let columns = Indices::all(&csr.columns().slice(0, range))?;
        let owners = pointers.windows(2).enumerate();
        let owners = owners.flat_map(|(row, ends)| std::iter::repeat_n(row, ends[1] - ends[0]));
        let entries = bytemuck::cast_slice(columns.bytes()).iter().zip(owners).zip(amplitudes);
        let entries = entries.map(|((&column, row), amplitude)| Entry { column, row, amplitude });
        Ok(Panel::new(rows.len(), entries.collect()))
    }
}

impl Method for EntryProducts<'_> {
    type Block = Vec<Panel>;

    fn block_bytes(&self, rows: &Operand, count: usize) -> u128 {
        let pointers = compressed(rows).pointers();
        let runs = pointers.windows(count.min(rows.count()) + 1);
        let most = runs.map(|run| run[run.len() - 1] - run[0]).max().unwrap_or(0);
        (most * (size_of::<Entry>() + BUCKETS_PER_ENTRY * size_of::<usize>())) as u128
    }

    fn prepare(&self, rows: &Operand, range: Range<usize>, block: &mut Vec<Panel>) -> Result<()> {
        block.clear();
        *block = threads::map(steps(range, Target::TILE), |run| self.panel(compressed(rows), run))?;
        Ok(())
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
            target.put(
                rows,
                columns,
                &Vec::from_iter(sums.iter().map(Complex64::norm_sqr)),
                y.rows,
            );
            Ok(())
        })
    }
}
