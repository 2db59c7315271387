//! Conversions from and to `ndarray`.
//!
//! ```
//! use ketflow::{Complex64, Data, Encoding, Options};
//!
//! let columns = ndarray::array![[3.0, 0.0], [4.0, 2.0]];
//! let states = ketflow::encode(Data::try_from(columns.t())?, &Encoding::default(), &Options::default())?;
//! assert_eq!(states.amplitudes.to_ndarray::<Complex64>().unwrap()[[0, 1]].re, 0.8);
//! # Ok::<(), ketflow::Error>(())
//! ```

use ::ndarray::{ArrayView, ArrayViewD, Dimension};

use crate::{Array, Data, Element, Error, Result, Tensor, TensorView};

/// A view with gaps between its values is copied.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for Data<'a> {
    type Error = Error;

    fn try_from(view: ArrayView<'a, T, D>) -> Result<Self> {
        let Some(values) = view.to_slice_memory_order() else {
            let copy = Tensor::from_slice(&Vec::from_iter(view.iter().copied()), view.shape())?;
            return Ok(Self::Array(Array::Host(copy), None));
        };
        let strides =
            Vec::from_iter(view.strides().iter().map(|stride| stride * size_of::<T>() as isize));
        let origin = view.as_ptr().addr() - values.as_ptr().addr();
        TensorView::new(T::DTYPE, view.shape(), &strides, bytemuck::cast_slice(values), origin)
            .map(Self::View)
    }
}

impl Array {
    /// A view of the values, if they are in main memory and of type `T`.
    pub fn to_ndarray<T: Element>(&self) -> Option<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape(), self.values()?).ok()
    }
}
