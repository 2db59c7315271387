//! Compressed rows: the form in which sparse data is encoded.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use ketflow_runtime::{Error, Result, memory, steps, threads};

use super::indices::with_indices;
use super::ranks::vectorised;
use super::{SparseTensor, TASK_ENTRIES, check_shape};
use crate::dtype::with_bytes;
use crate::{DType, Indices, Lender, Tensor, TensorView};

/// Dense rows of fewer bytes are made before another thread could wake.
const DENSE_TASK_BYTES: usize = 1 << 20;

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
        let column_view = columns.view();
        let value_view = values.view();
        let checked = Indices::pointers(pointers, shape[0], column_view.len())?;
        let are_lists = column_view.shape().len() == 1 && value_view.shape() == column_view.shape();
        let is_usable = are_lists && are_tidy(checked.cast(), &column_view, shape[1])?;
        drop((column_view, value_view));
        let csr = Self {
            width: shape[1],
            pointers: checked.into(),
            columns: Arc::new(columns),
            values: Arc::new(values),
        };
        if is_usable {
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

    /// The columns of some entries, as positions.
    pub fn columns_of(&self, entries: Range<usize>) -> Result<Vec<usize>> {
        let columns = self.columns().slice(0, entries);
        Ok(with_indices!(&columns, columns => columns.iter().map(|&at| at as usize).collect()))
    }

    /// The same entries with other values.
    ///
    /// # Panics
    /// Unless there is one for each entry.
    pub fn with_values(&self, values: Tensor) -> Self {
        assert_eq!(values.shape(), [self.nnz()]);
        Self { values: Arc::new(values), ..self.clone() }
    }

    /// Each entry's value.
    pub fn values(&self) -> TensorView<'_> {
        self.values.view()
    }

    /// All rows, in runs that each make a task's worth of work.
    pub fn tasks(&self) -> impl Iterator<Item = Range<usize>> + Send {
        tasks(self.pointers())
    }

    /// Some rows as a dense matrix.
    pub fn densify(&self, rows: Range<usize>) -> Result<Tensor> {
        self.spread(&self.pointers()[rows.start..=rows.end], &self.columns(), &self.values())
    }

    /// These rows, in this order, as a dense matrix.
    pub fn densify_rows(&self, rows: &[usize]) -> Result<Tensor> {
        let mut entries = Vec::new();
        let mut ends = vec![0];
        for &row in rows {
            entries.extend(self.entries(row..row + 1));
            ends.push(entries.len());
        }
        let columns = self.columns().take_rows(&entries)?;
        self.spread(&ends, &columns.view(), &self.values().take_rows(&entries)?.view())
    }

    /// The dense rows whose entries lie between `ends`.
    fn spread(&self, ends: &[usize], columns: &TensorView, values: &TensorView) -> Result<Tensor> {
        let rows = ends.len() - 1;
        let dtype = values.dtype();
        let bytes = rows as u128 * self.width as u128 * dtype.size() as u128;
        memory::require(bytes, "keep it sparse")?;
        let mut dense = Tensor::for_overwrite(dtype, &[rows, self.width])?;
        let row_bytes = (self.width * dtype.size()).max(1);
        let step = DENSE_TASK_BYTES.div_ceil(row_bytes);
        let tasks = steps(0..rows, step).zip(dense.bytes_mut().chunks_mut(step * row_bytes));
        threads::for_each(tasks, |(rows, out)| {
            // Threads share a long row.
            threads::for_each(out.chunks_mut(2 * DENSE_TASK_BYTES), |out| {
                out.fill(0);
                Ok(())
            })?;
            let entries = ends[rows.start]..ends[rows.end];
            let values = values.slice(0, entries.clone());
            let copy;
            let values = match values.contiguous() {
                Some(values) => values,
                None => {
                    copy = values.to_tensor()?;
                    copy.bytes()
                }
            };
            let ends = &ends[rows.start..=rows.end];
            with_indices!(&columns.slice(0, entries), columns => with_bytes!(dtype, V => {
                store::<_, V>(ends, columns, bytemuck::cast_slice(values), bytemuck::cast_slice_mut(out));
            }));
            Ok(())
        })?;
        Ok(dense)
    }
}

/// [`Csr::tasks`] for the rows between these pointers.
fn tasks(pointers: &[usize]) -> impl Iterator<Item = Range<usize>> + Send {
    let rows = pointers.len() - 1;
    let is_one = pointers[rows].max(rows) <= TASK_ENTRIES;
    let mut start = 0;
    let tasks = std::iter::from_fn(move || {
        let ahead = pointers.get(start + 1..).filter(|ahead| !ahead.is_empty())?;
        let fitting = ahead[..ahead.len().min(TASK_ENTRIES)]
            .partition_point(|&end| end <= pointers[start] + TASK_ENTRIES);
        let rows = start..start + fitting.max(1);
        start = rows.end;
        Some(rows)
    });
    // A loop that knows of its one task leaves the pool alone.
    tasks.take(if is_one { 1 } else { usize::MAX })
}

/// Stores the entries of the rows between `ends`. `columns` and `values` start at entry `ends[0]`.
fn store<I: Copy + Into<i64>, V: Pod>(ends: &[usize], columns: &[I], values: &[V], out: &mut [V]) {
    let width = out.len() / (ends.len() - 1);
    for (pair, out) in ends.windows(2).zip(out.chunks_exact_mut(width)) {
        let row = pair[0] - ends[0]..pair[1] - ends[0];
        for (&column, &value) in columns[row.clone()].iter().zip(&values[row]) {
            out[column.into() as usize] = value;
        }
    }
}

/// Whether the columns of each row rise and lie within `width`.
fn are_tidy(pointers: &[usize], columns: &TensorView, width: usize) -> Result<bool> {
    let are_tidy = AtomicBool::new(true);
    with_indices!(columns, columns => threads::for_each(tasks(pointers), |rows| {
        let ends = &pointers[rows.start..=rows.end];
        are_tidy.fetch_and(is_tidy(&columns[ends[0]..pointers[rows.end]], ends, width), Relaxed);
        Ok(())
    }))?;
    Ok(are_tidy.into_inner())
}

/// [`are_tidy`] for some rows, whose columns start at entry `ends[0]`.
fn is_tidy<I: Copy + Ord + Into<i64>>(columns: &[I], ends: &[usize], width: usize) -> bool {
    // Counting over all rows at once is vector code, however short they are.
    let falls = steps(1..columns.len().max(1), TASK_ENTRIES).map(|run| {
        let pairs = columns[run.start - 1..].iter().zip(&columns[run]);
        vectorised(
            #[inline(always)]
            || pairs.map(|(left, right)| u32::from(left >= right)).sum::<u32>() as usize,
        )
    });
    let mut falls_between_rows = 0;
    let mut are_inside = true;
    for pair in ends.windows(2).filter(|pair| pair[0] < pair[1]) {
        let start = pair[0] - ends[0];
        let last = columns[pair[1] - ends[0] - 1];
        falls_between_rows += usize::from(start > 0 && columns[start - 1] >= columns[start]);
        are_inside &= (columns[start].into() >= 0) & ((last.into() as usize) < width);
    }
    are_inside && falls.sum::<usize>() == falls_between_rows
}
