//! What can be encoded, and where its rows are.

use ketflow_encode::{Purpose, Request, Rows};

use crate::device::Input;
use crate::scaling::Scaling;
use crate::{
    Array, DType, Dataset, Encoding, Error, Labels, Layout, Options, Plan, Result, Sparse,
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
    /// A tensor on any device, and the labels of its rows.
    Array(Array, Option<Labels>),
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

/// How a stored tensor makes rows.
#[derive(Clone)]
pub(crate) struct RowShape {
    pub count: usize,
    /// The axes of one row.
    pub axes: Vec<usize>,
    pub width: usize,
    /// After any scaling.
    pub dtype: DType,
    pub layout: Option<Layout>,
    pub scaling: Option<Scaling>,
    pub is_one_row: bool,
}

impl RowShape {
    pub fn of(data: &Data, encoding: &Encoding, options: &Options) -> Result<Self> {
        let layout = options.layout.clone();
        let (stored, mut axes) = match data {
            Data::View(view) => (view.dtype(), view.shape().to_vec()),
            Data::Array(array, _) => (array.dtype(), array.shape().to_vec()),
            Data::Sparse(sparse) => (sparse.dtype(), sparse.shape()),
            Data::Dataset(dataset) => (dataset.header().dtype, dataset.header().shape.clone()),
        };
        if let Some(layout) = &layout {
            axes = layout.shape(&axes)?;
        }
        let is_one_row = axes.is_empty() || (axes.len() == 1 && *encoding != Encoding::Basis);
        let count = if is_one_row { 1 } else { axes.remove(0) };
        let width = axes.iter().fold(1usize, |width, &size| width.saturating_mul(size));
        if width > 1 << 62 {
            return Err(Error::Data(format!(
                "rows of shape {axes:?} need more than the limit of 62 qubits"
            )));
        }
        let scaling = Scaling::new(options, &axes, width)?;
        let dtype = if scaling.is_some() { Scaling::dtype(stored) } else { stored };
        let shape = Self { count, axes, width, dtype, layout, scaling, is_one_row };
        shape.check(data).map(|()| shape)
    }

    fn check(&self, data: &Data) -> Result<()> {
        let (are_in_batches, all_labels) = match data {
            Data::Dataset(dataset) => {
                (dataset.header().labels.is_some(), dataset.header().axis_labels.as_deref())
            }
            Data::Array(_, labels) => (false, labels.as_ref()),
            _ => (false, None),
        };
        let fault = match (data, all_labels) {
            (Data::Dataset(dataset), _) if self.is_one_row && dataset.files() > 1 => {
                "each file has one axis, so it is unclear what the rows are; save each with a first axis for its rows".into()
            }
            _ if self.is_one_row && (are_in_batches || all_labels.is_some()) => {
                "labels belong to axis 0, which does not count the rows here: the data has one axis, and is one row".into()
            }
            _ if are_in_batches && !self.is_as_stored() => {
                "these labels belong to axis 0, which the layout moves; give one for each row as an array or a file".into()
            }
            (Data::Dataset(_), Some(_)) if self.is_as_stored() => {
                "the labels belong to another axis than 0, and no layout puts it first".into()
            }
            (_, Some(labels)) if labels.len() != self.count => {
                format!("the tensor has {} rows, but `label` has {} labels", self.count, labels.len())
            }
            _ => return Ok(()),
        };
        Err(Error::Data(fault))
    }

    /// Whether the rows are those along axis 0 of the stored tensor.
    pub fn is_as_stored(&self) -> bool {
        !self.is_one_row && self.layout.as_ref().is_none_or(|layout| layout.axes()[0] == 0)
    }

    pub fn plan(&self, encoding: &Encoding, options: &Options, purpose: Purpose) -> Result<Plan> {
        let &Options { qubits, order, dtype: precision, .. } = options;
        let request =
            Request { width: self.width, dtype: self.dtype, qubits, order, precision, purpose };
        let plan = encoding.plan_with(&request, options.weights.as_ref())?;
        let Encoding::Circuit(circuit) = encoding else { return Ok(plan) };
        if have_other_axes(&self.axes, circuit.features()) {
            let wanted = circuit.features();
            let given = &self.axes;
            return Err(Error::Data(format!(
                "the circuit takes rows of the shape {wanted:?}, not {given:?}; see `layout`"
            )));
        }
        // Skipping would otherwise leave out every row.
        if purpose != Purpose::Measurement
            && let Some(at) = plan.weights.iter().position(|weight| !weight.is_finite())
        {
            return Err(Error::Argument(format!("weight {at} is {}", plan.weights[at])));
        }
        Ok(plan)
    }

    /// The rows of the stored tensor or, if they are [as stored](Self::is_as_stored), of a batch.
    pub fn arrange<'v>(&self, stored: TensorView<'v>) -> Result<Input<'v>> {
        Ok(Input::Host(Rows::Dense(match &self.layout {
            _ if self.is_one_row => stored.as_one_row(),
            Some(layout) => layout.apply(&stored)?,
            None => stored,
        })))
    }

    /// Turns derivatives by the scaled rows, of the type `dtype`, into those by the stored rows.
    pub fn unscale(&self, dtype: DType, derivatives: &mut [u8]) {
        if let Some(scaling) = &self.scaling {
            scaling.chain(dtype, derivatives);
        }
    }

    /// The inverse of [`Self::arrange`].
    pub fn restore(&self, rows: Tensor) -> Result<Tensor> {
        match &self.layout {
            _ if self.is_one_row => rows.reshape(&self.axes),
            Some(layout) => {
                let mut back: Vec<_> = (0..layout.axes().len()).collect();
                back.sort_by_key(|&axis| layout.axes()[axis]);
                rows.permute(&back)
            }
            None => Ok(rows),
        }
    }
}

/// Whether two shapes of as many values differ in more than flattening or axes of size 1.
pub(crate) fn have_other_axes(a: &[usize], b: &[usize]) -> bool {
    fn long_axes(shape: &[usize]) -> impl Iterator<Item = &usize> {
        shape.iter().filter(|size| **size != 1)
    }
    long_axes(a).count() > 1 && long_axes(b).count() > 1 && long_axes(a).ne(long_axes(b))
}
