use std::ops::Range;

use ketflow_runtime::Result;
use ketflow_tensor::{Csr, DType, TensorView};

/// Rows in main memory.
#[derive(Clone)]
pub enum Rows<'a> {
    /// Each is a slab along axis 0.
    Dense(TensorView<'a>),
    /// Some rows of a sparse matrix.
    Sparse(&'a Csr, Range<usize>),
}

impl Rows<'_> {
    /// The number of rows.
    pub fn count(&self) -> usize {
        match self {
            Self::Dense(view) => view.shape()[0],
            Self::Sparse(_, rows) => rows.len(),
        }
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Dense(view) => view.dtype(),
            Self::Sparse(csr, _) => csr.values().dtype(),
        }
    }

    /// Some of them.
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Dense(view) => Self::Dense(view.slice(0, range)),
            Self::Sparse(csr, rows) => {
                Self::Sparse(csr, rows.start + range.start..rows.start + range.end)
            }
        }
    }

    /// Gives `take` every value of the rows, which for sparse ones takes a copy.
    pub fn with_dense<T>(&self, take: impl FnOnce(&TensorView) -> Result<T>) -> Result<T> {
        match self {
            Self::Dense(view) => take(view),
            Self::Sparse(csr, rows) => take(&csr.densify(rows.clone())?.view()),
        }
    }
}
