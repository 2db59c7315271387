//! To and from dense tensors.

use ketflow_runtime::{Error, Result, memory};

use super::SparseTensor;
use crate::{DType, Element, Tensor, TensorView, with_element};

impl SparseTensor {
    /// The elements that are not zero.
    pub fn from_dense(dense: &TensorView) -> Result<Self> {
        let flat = dense.to_tensor()?.reshape(&[dense.len()])?;
        let kept = non_zero(&flat);
        let coords = Tensor::from_slice::<i64>(bytemuck::cast_slice(&kept), &[kept.len(), 1])?;
        let values = flat.take_rows(&kept)?;
        Self::unchecked(vec![dense.len()], coords, values, Some(vec![0])).reshape(dense.shape())
    }

    /// The same tensor without its stored zeros.
    pub fn without_zeros(&self) -> Result<Self> {
        Ok(Self { order: self.order.clone(), ..self.pick(&non_zero(&self.values))? })
    }

    /// Every element, with 0 where there is no entry.
    pub fn to_dense(&self) -> Result<Tensor> {
        self.to_dense_with(&TensorView::from_slice(&[crate::Bool(0)], &[])?)
    }

    /// Every element, with the single value `fill` where there is no entry, in the type common to both.
    pub fn to_dense_with(&self, fill: &TensorView) -> Result<Tensor> {
        if fill.len() != 1 {
            return Err(Error::Argument(format!("fill is one value, not {:?}", fill.shape())));
        }
        let dtype = DType::common(&[self.dtype(), fill.dtype()]);
        let sizes = self.shape.iter().map(|&size| size as u128);
        let bytes = sizes.fold(dtype.size() as u128, u128::saturating_mul);
        memory::require(bytes, "keep it sparse, or slice it first")?;
        let summed = self.coalesce()?.widen(dtype)?;
        let fill = fill.to_tensor()?.widen(dtype)?;
        let mut dense = Tensor::for_overwrite(dtype, &self.shape)?;
        with_element!(dtype, E => {
            let out = dense.cast_mut::<E>();
            out.fill(fill.cast()[0]);
            for (entry, &value) in summed.values.cast().iter().enumerate() {
                let axes = summed.place(entry).iter().zip(&self.shape);
                out[axes.fold(0, |index, (&at, size)| index * size + at as usize)] = value;
            }
        });
        Ok(dense)
    }
}

fn non_zero(values: &Tensor) -> Vec<usize> {
    with_element!(values.dtype(), E => {
        let values = values.cast::<E>();
        (0..values.len()).filter(|&at| !matches!(values[at].to_parts(), (_, 0.0, 0.0))).collect()
    })
}
