//! Basis states are equal or orthogonal.

use ketflow_runtime::Result;
use ketflow_tensor::TensorView;

use crate::cpu::basis_indices;
use crate::gram::{Method, Target};
use crate::{Plan, Rows, Start};

/// The method for a one-hot plan. A block holds a few words for each row.
pub struct IndexEquality<'a>(pub &'a Plan);

impl IndexEquality<'_> {
    /// The 64-bit words of one index.
    fn words(&self) -> usize {
        self.0.qubits.div_ceil(64)
    }

    /// None for an invalid row's.
    fn word(&self, rows: &TensorView, word: usize) -> Result<Vec<Option<u64>>> {
        let count = rows.shape()[0];
        if self.0.start != (Start::OneHot { bits: true }) {
            return basis_indices(self.0, rows, 0..count);
        }
        let bits = 64 * word..self.0.width.min(64 * word + 64);
        let plan = Plan { qubits: bits.len(), width: bits.len(), ..self.0.clone() };
        basis_indices(&plan, &rows.slice(1, bits), 0..count)
    }
}

impl Method for IndexEquality<'_> {
    type Block = Vec<u64>;

    fn block_bytes(&self, _: &Rows, count: usize) -> u128 {
        8 * count as u128 * (self.words() + self.0.width) as u128
    }

    fn prepare(&self, rows: &Rows, block: &mut Vec<u64>) -> Result<Option<usize>> {
        let flat =
            rows.with_dense(|rows| rows.to_tensor()?.reshape(&[rows.shape()[0], self.0.width]))?;
        let words = (0..self.words()).map(|word| self.word(&flat.view(), word));
        let words = words.collect::<Result<Vec<_>>>()?;
        block.clear();
        for row in 0..rows.count() {
            for word in &words {
                let Some(word) = word[row] else { return Ok(Some(row)) };
                block.push(word);
            }
        }
        Ok(None)
    }

    fn compare(&self, x: &Vec<u64>, y: &Vec<u64>, target: &Target) -> Result<()> {
        let words = self.words();
        target.for_each_tile(0..x.len() / words, y.len() / words, |rows, columns| {
            let y = &y[columns.start * words..columns.end * words];
            let mut equal = Vec::with_capacity(rows.len() * columns.len());
            for x in x[rows.start * words..rows.end * words].chunks(words) {
                match x {
                    [x] => equal.extend(y.iter().map(|y| f32::from(x == y))),
                    _ => equal.extend(y.chunks(words).map(|y| f32::from(x == y))),
                }
            }
            target.put(rows, columns.clone(), &equal, columns.len());
            Ok(())
        })
    }
}
