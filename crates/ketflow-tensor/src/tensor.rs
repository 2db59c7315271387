use std::fmt;

use bytemuck::Pod;
use ketflow_runtime::{Error, Result};

use crate::view::Axes;
use crate::{Buffer, DType, Element, TensorView};

/// The most axes that a tensor may have, as in NumPy.
pub const MAX_RANK: usize = 64;

/// How many elements a shape holds.
///
/// Fails if the rank is above [`MAX_RANK`], or if the sizes other than 0 multiply beyond what
/// memory can address. Products of a checked shape's sizes and an element's size cannot overflow.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(Error::Data(format!("{} axes are over the limit of {MAX_RANK}", shape.len())));
    }
    let span = shape.iter().try_fold(DType::C128.size(), |n, &size| n.checked_mul(size.max(1)));
    if span.is_none_or(|bytes| bytes > isize::MAX as usize) {
        return Err(Error::Data(format!("the shape {shape:?} is too large to address")));
    }
    Ok(shape.iter().product())
}

/// A dense, row-major tensor that owns its memory.
pub struct Tensor {
    dtype: DType,
    shape: Axes<usize>,
    data: Buffer,
}

impl Tensor {
    /// Gives a type and a shape to bytes in native order. The sizes must agree.
    pub fn new(dtype: DType, shape: &[usize], data: Buffer) -> Result<Self> {
        let needed = element_count(shape)? * dtype.size();
        if needed != data.len() {
            let given = data.len();
            return Err(Error::Data(format!(
                "{dtype} {shape:?} takes {needed} bytes, not {given}"
            )));
        }
        Ok(Self { dtype, shape: Axes::from_slice(shape), data })
    }

    /// A tensor for the caller to overwrite: its values are arbitrary.
    pub fn for_overwrite(dtype: DType, shape: &[usize]) -> Result<Self> {
        let data = Buffer::new(element_count(shape)? * dtype.size())?;
        Ok(Self { dtype, shape: Axes::from_slice(shape), data })
    }

    /// Copies row-major values.
    pub fn from_slice<T: Element>(values: &[T], shape: &[usize]) -> Result<Self> {
        TensorView::from_slice(values, shape)?.to_tensor()
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values in row-major order, if they are of type `T`.
    pub fn values<T: Element>(&self) -> Option<&[T]> {
        (T::DTYPE == self.dtype).then(|| self.data.as_slice())
    }

    /// The values in row-major order, if they are of type `T`.
    pub fn values_mut<T: Element>(&mut self) -> Option<&mut [T]> {
        (T::DTYPE == self.dtype).then(|| self.data.as_mut_slice())
    }

    /// The bytes as values of `T`, whatever the element type.
    #[inline]
    pub(crate) fn cast<T: Pod>(&self) -> &[T] {
        self.data.as_slice()
    }

    pub(crate) fn cast_mut<T: Pod>(&mut self) -> &mut [T] {
        self.data.as_mut_slice()
    }

    /// The values as bytes in native order.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The values as bytes in native order.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.data
    }

    /// Borrows the tensor, to permute or slice it without a copy.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView::row_major(self.dtype, &self.shape, &self.data, 0)
    }

    /// The same values in another shape of as many elements.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        Self::new(self.dtype, shape, self.data)
    }

    /// The same bits as another type of the same size.
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        Self::new(dtype, &self.shape, self.data)
    }

    /// A copy whose axis `i` is this tensor's axis `axes[i]`.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        self.view().permute(axes)?.to_tensor()
    }

    /// A copy of these rows along axis 0, in this order.
    pub fn take_rows(&self, rows: &[usize]) -> Result<Self> {
        self.view().take_rows(rows)
    }

    /// The same with `rows` rows, no fewer than now. The caller overwrites the new ones.
    pub fn extended(self, rows: usize) -> Result<Self> {
        let mut longer = self.with_rows(rows)?;
        longer.data[..self.data.len()].copy_from_slice(&self.data);
        Ok(longer)
    }

    /// A tensor of the same type and row shape, for the caller to overwrite.
    fn with_rows(&self, rows: usize) -> Result<Self> {
        Self::for_overwrite(self.dtype, &[&[rows], &self.shape[1..]].concat())
    }

    fn row_bytes(&self) -> usize {
        self.shape[1..].iter().product::<usize>() * self.dtype.size()
    }

    /// Removes rows, given in rising order, along axis 0.
    pub fn remove_rows(&mut self, rows: &[usize]) {
        if rows.is_empty() {
            return;
        }
        let row_bytes = self.row_bytes();
        let kept = Self::close_gaps(&mut self.data, row_bytes, rows);
        self.data.truncate(kept);
        self.shape[0] -= rows.len();
    }

    /// Moves the rows of `values` other than `removed`, which rises, to the front. Gives their end.
    pub fn close_gaps<T: Copy>(values: &mut [T], width: usize, removed: &[usize]) -> usize {
        let mut end = removed.first().map_or(values.len(), |first| first * width);
        for (gap, row) in removed.iter().enumerate() {
            let next = removed.get(gap + 1).map_or(values.len(), |next| next * width);
            let run = (row + 1) * width..next;
            values.copy_within(run.clone(), end);
            end += run.len();
        }
        end
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?})", self.dtype, self.shape)
    }
}
