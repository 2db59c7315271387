use std::ops::Range;

use ketflow_runtime::{Error, Result, steps};
use ketflow_tensor::{Csr, DType, TensorView};

/// Sparse rows are made dense about this many values at a time.
const DENSE_VALUES: usize = 1 << 19;

/// The rows on one side of a Gram matrix.
pub enum Operand<'a> {
    /// Each is a slab along axis 0.
    Dense(TensorView<'a>),
    /// Each has only some entries.
    Sparse(&'a Csr),
}

impl Operand<'_> {
    /// The number of rows.
    pub fn count(&self) -> usize {
        match self {
            Self::Dense(view) => view.shape()[0],
            Self::Sparse(csr) => csr.shape()[0],
        }
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Dense(view) => view.dtype(),
            Self::Sparse(csr) => csr.values().dtype(),
        }
    }

    /// Gives `take` a range of rows in dense runs, each with its place in that range.
    ///
    /// An error from `take` numbers its row within the run, and one from here within all rows.
    pub fn for_each_run(
        &self,
        range: Range<usize>,
        mut take: impl FnMut(usize, &TensorView) -> Result<()>,
    ) -> Result<()> {
        let mut run = |first: usize, rows: &TensorView| {
            take(first - range.start, rows).map_err(|error| match error {
                Error::Row { row, place, cause } => Error::Row { row: first + row, place, cause },
                other => other,
            })
        };
        match self {
            Self::Dense(view) => run(range.start, &view.slice(0, range.clone())),
            Self::Sparse(csr) => {
                let step = DENSE_VALUES.div_ceil(csr.shape()[1]);
                steps(range.clone(), step)
                    .try_for_each(|rows| run(rows.start, &csr.densify(rows)?.view()))
            }
        }
    }
}
