//! The gradient of a loss that depends on a read-out.

use ketflow_encode::{Gradients, check_upstream};

use super::Readout;
use crate::device::Engines;
use crate::step::Batch;
use crate::{DType, Measurement, Result, Tensor, TensorView};

/// Derivatives, in the real type of the states' precision. Those by complex values are complex.
#[derive(Debug)]
pub struct Derivatives {
    /// By the data.
    pub features: Tensor,
    /// By a circuit's weights.
    pub weights: Tensor,
}

impl Readout<'_> {
    pub(super) fn feature_type(&self) -> DType {
        if self.source.shape.dtype.is_complex() {
            self.plan.precision.dtype()
        } else {
            self.real_type()
        }
    }

    /// One backward pass. It gives the sum over the rows of the gradient by each weight, unless that
    /// goes to `weights_by_row`.
    fn backward(
        &self,
        measurement: &Measurement,
        upstream: &TensorView,
        mut features: Option<&mut [u8]>,
        mut weights_by_row: Option<&mut [u8]>,
    ) -> Result<Vec<f64>> {
        let task = self.task(measurement)?;
        let (dtype, shape) = task.results(self.rows());
        check_upstream((upstream.dtype(), upstream.shape()), dtype, shape)?;
        let mut weights = vec![0.0; self.plan.weights.len()];
        let gradients = Gradients {
            features: features.as_deref_mut(),
            weights_by_row: weights_by_row.as_deref_mut(),
            weights: &mut weights,
        };
        let engine = Engines::new(&self.options)?;
        let rejected = self.source.with_all(|Batch { rows, .. }| {
            let rejected =
                engine.backward(&task.plan, &rows, &task.measurement, upstream, gradients)?;
            match rejected.first() {
                Some(&row) if !self.gives_nan => Err(self.step().error(row, &rows, row)),
                _ => Ok(rejected),
            }
        })?;
        if let Some(features) = &mut features {
            self.source.shape.unscale(self.feature_type(), features);
        }
        for results in [features, weights_by_row].into_iter().flatten() {
            self.fill_with_nan(results, shape[0], &rejected);
        }
        if !rejected.is_empty() {
            weights.fill(f64::NAN);
        }
        Ok(weights)
    }

    /// The gradient of a loss, given the `upstream` one by each result.
    ///
    /// That by the data has its shape, and that by the weights theirs, in float64. The gradient by a
    /// complex number z is dL/d(re z) + i dL/d(im z), as in torch.
    pub fn gradient(
        &self,
        measurement: &Measurement,
        upstream: &TensorView,
    ) -> Result<Derivatives> {
        let shape = &self.source.shape;
        let mut features = Tensor::for_overwrite(
            self.feature_type(),
            &[&[shape.count], &shape.axes[..]].concat(),
        )?;
        let weights = self.backward(measurement, upstream, Some(features.bytes_mut()), None)?;
        Ok(Derivatives {
            features: shape.restore(features)?,
            weights: Tensor::from_slice(&weights, self.encoding.weight_shape())?,
        })
    }

    /// [`Self::gradient`] by the weights alone, which takes less time.
    pub fn weight_gradient(
        &self,
        measurement: &Measurement,
        upstream: &TensorView,
    ) -> Result<Tensor> {
        Tensor::from_slice(
            &self.backward(measurement, upstream, None, None)?,
            self.encoding.weight_shape(),
        )
    }

    /// [`Self::gradient`] for each row apart: rows x the shape of a row, and rows x that of the weights.
    pub fn gradient_by_row(
        &self,
        measurement: &Measurement,
        upstream: &TensorView,
    ) -> Result<Derivatives> {
        let by_row =
            |dtype, axes: &[usize]| Tensor::for_overwrite(dtype, &[&[self.rows()], axes].concat());
        let mut features = by_row(self.feature_type(), &self.source.shape.axes)?;
        let mut weights = by_row(self.real_type(), self.encoding.weight_shape())?;
        self.backward(
            measurement,
            upstream,
            Some(features.bytes_mut()),
            Some(weights.bytes_mut()),
        )?;
        Ok(Derivatives { features, weights })
    }
}
