//! Sparse data behind the interface of a file.

use std::ops::Range;

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{Csr, SparseTensor};
use once_cell::sync::OnceCell;

use crate::model::{Batches, Header, Opened, Reader, Sparse, SparseBatch, single};

/// Gives dense batches to whoever does not ask for the entries.
pub(crate) struct SparseReader {
    values: Sparse,
    rows: OnceCell<Csr>,
    header: Header,
}

impl SparseReader {
    pub fn open(values: Sparse) -> Box<dyn Reader> {
        let entries = match &values {
            Sparse::Tensor(tensor) => tensor.nnz(),
            Sparse::Rows(rows) => rows.nnz(),
        };
        let header =
            Header { entries: Some(entries), ..Header::new(values.dtype(), values.shape()) };
        Box::new(Self { values, rows: OnceCell::new(), header })
    }

    /// A file's tensor, where a fault in making it is a fault of the file.
    pub fn of_file(tensor: Result<SparseTensor>) -> Opened {
        Ok(Self::open(Sparse::Tensor(tensor.map_err(as_fault_of_file)?)))
    }

    /// Compressing widens the sums of duplicates, and batches must have the header's type.
    fn compress(&self) -> Result<Csr> {
        let rows = self.values.to_rows()?;
        if rows.values().dtype() == self.header.dtype {
            return Ok(rows);
        }
        Csr::from_tensor(&self.values.to_tensor()?.coalesce()?)
    }
}

fn as_fault_of_file(error: Error) -> Error {
    match error {
        Error::Data(cause) | Error::Argument(cause) => Error::format(cause),
        other => other,
    }
}

impl Reader for SparseReader {
    fn header(&self) -> &Header {
        &self.header
    }

    fn has_random_access(&self) -> bool {
        true
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        single(move || {
            let rows = self.rows.get_or_try_init(|| self.compress().map_err(as_fault_of_file))?;
            rows.densify(part.clone())?.reshape(&self.header.batch_shape(part.len()))
        })
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        Ok(Some(SparseBatch { values: self.values.clone(), labels: None }))
    }
}
