//! Amplitude states of sparse rows against dense ones: each entry meets one amplitude of each.

use std::ops::Range;

use ketflow_runtime::Result;
use ketflow_tensor::Complex64;

use super::entries::Panel;
use super::products::{Scalar, with_scalar};
use super::states::{States, Storage};
use crate::Rows;
use crate::gram::{Method, Target, Vectors};

/// With more than one value in so many, a matrix product of dense rows is faster.
const LEAST_SPARSITY: usize = 32;

/// The method for a sparse side and a dense one.
pub struct MixedProducts<'a>(Storage<'a>);

/// A side's rows, in the field for their kind.
#[derive(Default)]
pub struct Block {
    dense: States,
    sparse: Vec<Panel>,
}

impl<'a> MixedProducts<'a> {
    /// None unless one side is sparse enough, and its states are its rows over their norms.
    pub fn new(vectors: &'a Vectors, sides: [&Rows; 2]) -> Result<Option<Self>> {
        let plan = &vectors.plan;
        let ([Rows::Sparse(csr, rows), Rows::Dense(_)] | [Rows::Dense(_), Rows::Sparse(csr, rows)]) =
            sides
        else {
            return Ok(None);
        };
        let is_sparse = csr.entries(rows.clone()).len() * LEAST_SPARSITY
            <= rows.len().saturating_mul(plan.width);
        if !(is_sparse && plan.normalises() && plan.gates.is_none() && vectors.len == plan.width) {
            return Ok(None);
        }
        Ok(Some(Self(Storage::new(vectors, usize::MAX)?)))
    }

    /// The fidelities, with a row for each sparse row.
    fn fidelities<E: Scalar>(
        &self,
        sparse: &Panel,
        dense: &States,
        rows: Range<usize>,
    ) -> Vec<f64> {
        let dense = self.0.tile::<E>(dense, rows);
        let mut sums = vec![Complex64::ZERO; sparse.rows().len() * dense.rows];
        for ((columns, amplitudes), sums) in sparse.rows().zip(sums.chunks_exact_mut(dense.rows)) {
            let term = |row: usize, column: usize, amplitude: &Complex64| {
                let at = column * dense.amplitude_stride + row * dense.row_stride;
                dense.values[at].times(amplitude.conj())
            };
            let entries = columns.iter().zip(amplitudes);
            // A lone sum can stay in a register.
            if let [sum] = sums {
                *sum = entries.map(|(&column, amplitude)| term(0, column, amplitude)).sum();
                continue;
            }
            for (&column, amplitude) in entries {
                for (row, sum) in sums.iter_mut().enumerate() {
                    *sum += term(row, column, amplitude);
                }
            }
        }
        sums.iter().map(Complex64::norm_sqr).collect()
    }
}

impl Method for MixedProducts<'_> {
    type Block = Block;

    fn block_bytes(&self, rows: &Rows, count: usize) -> u128 {
        match rows {
            Rows::Dense(_) => count as u128 * self.0.row_bytes() as u128,
            Rows::Sparse(..) => Panel::block_bytes(rows, count),
        }
    }

    fn prepare(&self, rows: &Rows, block: &mut Block) -> Result<Option<usize>> {
        match rows {
            Rows::Dense(_) => self.0.fill(rows, &mut block.dense),
            Rows::Sparse(..) => Panel::each_tile(rows, &mut block.sparse, |panel| panel),
        }
    }

    fn compare(&self, x: &Block, y: &Block, target: &Target) -> Result<()> {
        let fidelities = with_scalar!(self.0.element(), E => Self::fidelities::<E>);
        let count = |block: &Block| {
            block.dense.rows + block.sparse.iter().map(|panel| panel.rows().len()).sum::<usize>()
        };
        target.for_each_tile(0..count(x), count(y), |rows, columns| {
            let tile = if y.sparse.is_empty() {
                fidelities(self, &x.sparse[rows.start / Target::TILE], &y.dense, columns.clone())
            } else {
                let turned = fidelities(
                    self,
                    &y.sparse[columns.start / Target::TILE],
                    &x.dense,
                    rows.clone(),
                );
                let lines = (0..rows.len()).map(|row| turned[row..].iter().step_by(rows.len()));
                lines.flatten().copied().collect()
            };
            target.put(rows, columns.clone(), &tile, columns.len());
            Ok(())
        })
    }
}
