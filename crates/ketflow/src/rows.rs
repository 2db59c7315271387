//! Finding the rows in data of any kind.

use ketflow_io::SparseBatch;
use ketflow_tensor::Csr;

use crate::{
    DType, Dataset, Encoding, Error, Label, Labels, Layout, ReadOptions, Result, Sparse,
    SparseTensor, Tensor, TensorView,
};

/// What to encode. Axis 0 counts the rows, and the other axes are flattened in row-major order.
///
/// Data with one axis is one row, except for `basis`, which takes it as one index for each row.
pub enum Data<'a> {
    /// A tensor in memory, with any strides.
    View(TensorView<'a>),
    /// A sparse tensor in memory.
    Sparse(Sparse),
    /// A tensor on a GPU, with any strides.
    #[cfg(feature = "cuda")]
    Cuda(crate::CudaTensor),
    /// Rows that are decoded as they are needed.
    Dataset(&'a Dataset),
}

impl<'a> From<TensorView<'a>> for Data<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Self::View(view)
    }
}

impl<'a> From<&'a Tensor> for Data<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::View(tensor.view())
    }
}

impl From<&SparseTensor> for Data<'_> {
    fn from(tensor: &SparseTensor) -> Self {
        Self::Sparse(Sparse::Tensor(tensor.clone()))
    }
}

impl<'a> From<&'a Dataset> for Data<'a> {
    fn from(dataset: &'a Dataset) -> Self {
        Self::Dataset(dataset)
    }
}

/// Data whose rows have been counted.
pub(crate) struct Rows<'a> {
    data: Data<'a>,
    layout: Option<Layout>,
    pub count: usize,
    pub row_shape: Vec<usize>,
    pub width: usize,
    pub dtype: DType,
    /// The whole tensor is one row.
    one_row: bool,
    /// The rows are those along axis 0 of the data as it is stored.
    pub as_stored: bool,
    /// For sparse data: its rows, with the layout applied, and the same as dense batches.
    compressed: Option<(Csr, Dataset)>,
}

impl<'a> Rows<'a> {
    pub fn new(data: Data<'a>, encoding: &Encoding, layout: Option<&Layout>) -> Result<Self> {
        let (dtype, stored) = match &data {
            Data::View(view) => (view.dtype(), view.shape().to_vec()),
            #[cfg(feature = "cuda")]
            Data::Cuda(tensor) => (tensor.dtype(), tensor.shape().to_vec()),
            Data::Sparse(sparse) => (sparse.dtype(), sparse.shape()),
            Data::Dataset(dataset) => (dataset.header().dtype, dataset.header().shape.clone()),
        };
        let shape = layout.map_or(Ok(stored.clone()), |layout| layout.shape(&stored))?;
        let one_row = shape.len() <= usize::from(*encoding != Encoding::Basis);
        let (count, row_shape) = if one_row { (1, &shape[..]) } else { (shape[0], &shape[1..]) };
        let width = row_shape
            .iter()
            .try_fold(1usize, |width, &size| width.checked_mul(size))
            .filter(|width| *width <= 1 << 62);
        let width = width.ok_or_else(|| {
            Error::Data(format!(
                "rows of shape {row_shape:?} need more than the limit of 62 qubits"
            ))
        })?;
        let as_stored = !one_row && layout.is_none_or(|layout| layout.axes()[0] == 0);
        let rows = Self {
            data,
            layout: layout.cloned(),
            count,
            row_shape: row_shape.to_vec(),
            width,
            dtype,
            one_row,
            as_stored,
            compressed: None,
        };
        if one_row && rows.dataset().is_some_and(|dataset| dataset.files() > 1) {
            return Err(Error::Data("each file has one axis, so it is unclear what the rows are; save each with a first axis for its rows".into()));
        }
        if rows.no_labels().is_some() && !as_stored {
            return Err(Error::Data(
                "labels belong to axis 0, which does not count the rows here: the data has one axis, or the layout moves that one".into(),
            ));
        }
        Ok(rows)
    }

    /// Sorts sparse data into rows and sums its duplicates. Until then, it only has a shape.
    pub fn compress(&mut self) -> Result<()> {
        let sparse = match &self.data {
            Data::Sparse(values) => Some(SparseBatch { values: values.clone(), labels: None }),
            Data::Dataset(dataset) => dataset.sparse()?,
            _ => None,
        };
        let Some(SparseBatch { mut values, labels }) = sparse else { return Ok(()) };
        if let Some(layout) = &self.layout {
            values = Sparse::Tensor(values.to_tensor()?.transpose(layout.axes())?);
        }
        if self.one_row {
            values = Sparse::Tensor(values.to_tensor()?.reshape(&[1, self.width])?);
        }
        let (csr, options) = (
            values.to_rows()?,
            ReadOptions { label: labels.map(Label::Values), ..ReadOptions::default() },
        );
        self.compressed = Some((csr.clone(), Dataset::from_sparse(Sparse::Rows(csr), &options)?));
        Ok(())
    }

    /// The compressed rows and their labels, if the data is sparse.
    pub fn compressed(&self) -> Result<Option<(&Csr, Option<Labels>)>> {
        let Some((csr, dataset)) = &self.compressed else { return Ok(None) };
        Ok(Some((csr, dataset.sparse()?.and_then(|all| all.labels))))
    }

    /// The rows, if the data is on a GPU.
    #[cfg(feature = "cuda")]
    pub fn on_gpu(&self) -> Option<crate::CudaTensor> {
        let Data::Cuda(tensor) = &self.data else { return None };
        Some(match &self.layout {
            _ if self.one_row => tensor.as_one_row(),
            Some(layout) => tensor.permute(layout.axes()),
            None => tensor.clone(),
        })
    }

    pub fn dataset(&self) -> Option<&'a Dataset> {
        match self.data {
            Data::Dataset(dataset) => Some(dataset),
            _ => None,
        }
    }

    /// An empty list of labels of the right type, if there are labels.
    pub fn no_labels(&self) -> Option<&Labels> {
        self.dataset()?.header().labels.as_ref()
    }

    /// The data, if its batches give rows once they are [arranged](Self::arranged).
    pub fn streamed(&self) -> Option<&Dataset> {
        self.compressed
            .as_ref()
            .map(|(_, dataset)| dataset)
            .or(self.dataset().filter(|_| self.as_stored))
    }

    pub fn arranged<'v>(&self, stored: TensorView<'v>) -> Result<TensorView<'v>> {
        match &self.layout {
            _ if self.compressed.is_some() => Ok(stored),
            _ if self.one_row => Ok(stored.as_one_row()),
            Some(layout) => layout.apply(&stored),
            None => Ok(stored),
        }
    }

    /// The inverse of [`Self::arranged`].
    pub fn unarranged(&self, rows: Tensor) -> Result<Tensor> {
        match &self.layout {
            _ if self.one_row => {
                let shape = rows.shape()[1..].to_vec();
                rows.reshape(&shape)
            }
            Some(layout) => {
                let mut back: Vec<_> = (0..layout.axes().len()).collect();
                back.sort_by_key(|&axis| layout.axes()[axis]);
                rows.permute(&back)
            }
            None => Ok(rows),
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.compressed.is_some()
    }

    /// All rows of dense data. If they must be decoded or fetched, they are kept in `copy`.
    pub fn all<'v>(&'v self, copy: &'v mut Option<Tensor>) -> Result<TensorView<'v>> {
        self.arranged(match &self.data {
            Data::View(view) => view.clone(),
            Data::Dataset(dataset) => copy.insert(dataset.read()?.values).view(),
            #[cfg(feature = "cuda")]
            Data::Cuda(tensor) => copy.insert(tensor.to_host()?).view(),
            Data::Sparse(_) => unreachable!("sparse data is compressed, and then streamed"),
        })
    }

    /// Gives `take` each batch in order: its first row's number, its rows and their labels.
    pub fn for_each_batch(
        &self,
        mut take: impl FnMut(usize, TensorView, Option<Labels>) -> Result<()>,
    ) -> Result<()> {
        match self.streamed() {
            Some(dataset) => dataset.stream(|first, batch| {
                take(first, self.arranged(batch.values.view())?, batch.labels)
            }),
            None => take(0, self.all(&mut None)?, None),
        }
    }

    /// Counts the row of an error from the start of the data, not from `first`, and names its file.
    pub fn located(&self, error: Error, first: usize) -> Error {
        let Error::Row { row, cause, .. } = error else { return error };
        let place = self.dataset().map(|dataset| {
            if self.as_stored { dataset.locate(first + row) } else { dataset.name().to_owned() }
        });
        Error::Row { row: first + row, place, cause }
    }
}
