//! Compressed rows: the form in which sparse data is encoded.

use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::{Error, Result, memory, threads};

use super::{SparseTensor, TASK_ENTRIES, check_shape};
use crate::{Buffer, DType, Lender, Tensor, TensorView, with_element};

/// Reading indices of any integer type as int64.
pub struct Indices;

impl Indices {
    /// A copy as int64. Values from 2^63 up become negative, and so fail any check of bounds.
    pub fn all(indices: &TensorView) -> Result<Tensor> {
        Self::convert(indices, DType::I64)
    }

    /// A copy in another integer type, which the caller knows to hold them.
    pub fn convert(indices: &TensorView, dtype: DType) -> Result<Tensor> {
        let stored = indices.dtype();
        if !stored.is_integer() {
            return Err(Error::Data(format!("indices are integers, not {stored}")));
        }
        if stored == dtype {
            return indices.to_tensor();
        }
        let mut converted = Tensor::for_overwrite(dtype, indices.shape())?;
        let tasks = converted.bytes_mut().chunks_mut(TASK_ENTRIES * dtype.size());
        threads::for_each(tasks.enumerate(), |(task, out)| {
            let count = out.len() / dtype.size();
            let mut bytes = Buffer::new(count * stored.size())?;
            indices.gather(task * TASK_ENTRIES, &mut bytes);
            stored.widen_runs(&bytes, dtype, out, count, count);
            Ok(())
        })?;
        Ok(converted)
    }

    /// Pointers as int64, checked to rise from 0 to `nnz` in `runs` steps.
    pub(super) fn pointers(pointers: &TensorView, runs: usize, nnz: usize) -> Result<Tensor> {
        let pointers = Self::all(pointers)?;
        let ends = pointers.cast::<usize>();
        let has_every_end = ends.len().checked_sub(1) == Some(runs);
        if !has_every_end || ends[0] != 0 || ends[runs] != nnz || !ends.is_sorted() {
            let cause = format!("the index pointers must rise from 0 to {nnz} in {runs} steps");
            return Err(Error::Data(cause));
        }
        Ok(pointers)
    }
}

/// A sparse matrix whose rows each list their columns once, in rising order.
///
/// It can borrow another library's columns and values, and cloning it copies nothing.
#[derive(Clone)]
pub struct Csr {
    width: usize,
    pointers: Arc<Tensor>,
    columns: Arc<dyn Lender>,
    values: Arc<dyn Lender>,
}

/// The last coordinate of each entry.
struct LastAxis(Arc<Tensor>);

impl Lender for LastAxis {
    fn view(&self) -> TensorView<'_> {
        self.0.view().slice(1, 1..2)
    }
}

impl Csr {
    /// Checks the three arrays. Unsorted or repeated columns are mended, in a copy.
    pub fn new(
        shape: [usize; 2],
        pointers: &TensorView,
        columns: impl Lender,
        values: impl Lender,
    ) -> Result<Self> {
        check_shape(&shape)?;
        let checked = Indices::pointers(pointers, shape[0], columns.view().len())?;
        let csr = Self {
            width: shape[1],
            pointers: checked.into(),
            columns: Arc::new(columns),
            values: Arc::new(values),
        };
        let tidy = threads::map(csr.tasks(), |rows| {
            let ends = &csr.pointers()[rows.start..=rows.end];
            let columns = csr.columns().slice(0, csr.entries(rows));
            Ok(match columns.values::<i32>() {
                Some(columns) => is_tidy(columns, ends, csr.width),
                None => is_tidy::<i64>(Indices::all(&columns)?.cast(), ends, csr.width),
            })
        });
        if csr.values().shape() == [csr.nnz()] && !tidy?.contains(&false) {
            return Ok(csr);
        }
        Self::from_tensor(&csr.to_tensor()?)
    }

    /// Axis 0 gives the rows, and the other axes are flattened. Duplicates are summed: floats
    /// in double precision, and integers as int64 if their sum needs that.
    pub fn from_tensor(tensor: &SparseTensor) -> Result<Self> {
        let (&rows, row_shape) = tensor.shape().split_first().unwrap_or((&1, &[]));
        let width = row_shape.iter().fold(1usize, |width, &size| width.saturating_mul(size));
        if width > i64::MAX as usize {
            return Err(Error::Data(format!(
                "a row of shape {row_shape:?} has 2^63 values or more"
            )));
        }
        let matrix = tensor.reshape(&[rows, width])?;
        let matrix = match matrix.coalesce() {
            Err(Error::Data(_)) if matrix.dtype().size() < 8 => {
                matrix.widen(DType::I64)?.coalesce()
            }
            Ok(summed) if summed.nnz() < matrix.nnz() && matrix.dtype().is_inexact() => {
                matrix.widen(DType::common(&[matrix.dtype(), DType::F64]))?.coalesce()
            }
            summed => summed,
        }?;
        memory::require((rows as u128 + 1) * 8, "slice it to fewer rows")?;
        let pointers = matrix.run_pointers(0)?;
        let columns = Arc::new(LastAxis(matrix.coords));
        Ok(Self { width, pointers: pointers.into(), columns, values: matrix.values })
    }

    /// The same entries as a list of coordinates.
    pub fn to_tensor(&self) -> Result<SparseTensor> {
        let pointers = self.pointers.view();
        let columns = self.columns();
        SparseTensor::from_compressed(&pointers, &columns, &self.values(), self.shape(), true)
    }

    /// The rows and the columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.pointers().len() - 1, self.width]
    }

    /// The number of entries.
    pub fn nnz(&self) -> usize {
        self.pointers()[self.shape()[0]]
    }

    /// Where each row's entries start, and then their number.
    pub fn pointers(&self) -> &[usize] {
        self.pointers.cast()
    }

    /// The entries of some rows.
    pub fn entries(&self, rows: Range<usize>) -> Range<usize> {
        self.pointers()[rows.start]..self.pointers()[rows.end]
    }

    /// Each entry's column along axis 0, in some integer type.
    pub fn columns(&self) -> TensorView<'_> {
        self.columns.view()
    }

    /// Each entry's value.
    pub fn values(&self) -> TensorView<'_> {
        self.values.view()
    }

    /// All rows, in runs that each make a task's worth of work.
    pub fn tasks(&self) -> impl Iterator<Item = Range<usize>> + Send {
        let pointers = self.pointers();
        let mut start = 0;
        std::iter::from_fn(move || {
            let ahead = pointers.get(start + 1..).filter(|ahead| !ahead.is_empty())?;
            let fitting = ahead[..ahead.len().min(TASK_ENTRIES)]
                .partition_point(|&end| end <= pointers[start] + TASK_ENTRIES);
            let rows = start..start + fitting.max(1);
            start = rows.end;
            Some(rows)
        })
    }

    /// Some rows as a dense matrix.
    pub fn densify(&self, rows: Range<usize>) -> Result<Tensor> {
        let entries = self.entries(rows.clone());
        let values = self.values().slice(0, entries.clone()).to_tensor()?;
        self.spread(rows, &self.columns().slice(0, entries), &values)
    }

    /// These rows, in this order, as a dense matrix.
    pub fn densify_rows(&self, rows: &[usize]) -> Result<Tensor> {
        let entries: Vec<_> = rows.iter().flat_map(|&row| self.entries(row..row + 1)).collect();
        let columns = self.columns().take_rows(&entries)?;
        self.spread(rows.iter().copied(), &columns.view(), &self.values().take_rows(&entries)?)
    }

    /// `columns` and `values` are those of the entries of `rows`.
    fn spread(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
        columns: &TensorView,
        values: &Tensor,
    ) -> Result<Tensor> {
        let bytes = rows.len() as u128 * self.width as u128 * values.dtype().size() as u128;
        memory::require(bytes, "keep it sparse")?;
        let mut dense = Tensor::for_overwrite(values.dtype(), &[rows.len(), self.width])?;
        dense.bytes_mut().fill(0);
        let columns = Indices::all(columns)?;
        with_element!(values.dtype(), E => {
            let mut entries = columns.cast::<usize>().iter().zip(values.cast::<E>());
            for (row, out) in rows.zip(dense.cast_mut::<E>().chunks_mut(self.width.max(1))) {
                for (&column, &value) in entries.by_ref().take(self.entries(row..row + 1).len()) {
                    out[column] = value;
                }
            }
        });
        Ok(dense)
    }
}

/// Whether the columns of each row rise and lie within `width`. They start at entry `ends[0]`.
fn is_tidy<I: Copy + PartialOrd + Into<i64>>(columns: &[I], ends: &[usize], width: usize) -> bool {
    ends.windows(2).all(|pair| {
        let row = &columns[pair[0] - ends[0]..pair[1] - ends[0]];
        let [first, .., last] = *row else {
            return row.iter().all(|&only| (only.into() as usize) < width);
        };
        let rises =
            row.iter().zip(&row[1..]).fold(true, |rises, (left, right)| rises & (left < right));
        rises && first.into() >= 0 && (last.into() as usize) < width
    })
}
