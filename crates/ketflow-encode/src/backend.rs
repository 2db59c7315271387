//! What every device implements.

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{DType, TensorView};

use crate::gram::Gram;
use crate::{Invalid, Measurement, Plan, Rows};

/// A batch of rows, for a backend whose arrays are `A`.
pub enum Input<'a, A> {
    /// In main memory.
    Host(Rows<'a>),
    /// On the device. Each row is a slab along axis 0.
    Device(&'a A),
}

/// Where a backward pass writes. The bytes hold real numbers of the plan's precision.
pub struct Gradients<'a> {
    /// For each row, the gradient by each value, which has two parts if the values are complex.
    pub features: Option<&'a mut [u8]>,
    /// For each row, the gradient by each weight.
    pub weights_by_row: Option<&'a mut [u8]>,
    /// Otherwise, that gradient's sum over the rows is added here, in an order that they alone decide.
    pub weights: &'a mut [f64],
}

/// Runs plans on one device, a batch at a time. Any number of threads may call it at once.
pub trait Backend: Sync {
    /// A tensor in the device's memory.
    type Array;
    /// Row-major memory of the device for a result. It is the caller's.
    type Out<'a>;

    /// An array for the caller to overwrite.
    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Self::Array>;

    /// Writes each row's state to `states`, and its norm to `norms` if the plan normalises.
    ///
    /// Gives the rows that have no state, in rising order; their places hold rubbish. With
    /// [`Invalid::Error`] it may stop at the first.
    ///
    /// # Panics
    /// If the sizes disagree with the plan, or `states` is not aligned for its type.
    fn encode(
        &self,
        plan: &Plan,
        rows: Input<Self::Array>,
        invalid: Invalid,
        states: Self::Out<'_>,
        norms: &mut [f64],
    ) -> Result<Vec<usize>>;

    /// Writes each row's results to `out`. Gives the invalid rows, as [`Self::encode`] does.
    ///
    /// The plan is one for [`Purpose::Measurement`](crate::Purpose), and the measurement is checked.
    fn measure(
        &self,
        plan: &Plan,
        rows: Input<Self::Array>,
        invalid: Invalid,
        measurement: &Measurement,
        out: Self::Out<'_>,
    ) -> Result<Vec<usize>>;

    /// Turns the `upstream` gradient by each of the measurement's results into `gradients`.
    ///
    /// For a complex number z that is dL/d(re z) + i dL/d(im z). Gives the invalid rows.
    fn backward(
        &self,
        plan: &Plan,
        rows: Input<Self::Array>,
        measurement: &Measurement,
        upstream: &TensorView,
        gradients: Gradients,
    ) -> Result<Vec<usize>>;

    /// Fills a Gram matrix.
    fn gram(&self, gram: Gram) -> Result<()>;
}

/// Fails unless an upstream gradient suits results of this type and shape.
pub fn check_upstream(given: (DType, &[usize]), dtype: DType, shape: [usize; 2]) -> Result<()> {
    let (given_type, given_shape) = given;
    if given_shape == shape && given_type.is_complex() == dtype.is_complex() {
        return Ok(());
    }
    Err(Error::Argument(format!(
        "the upstream gradient is {given_type} {given_shape:?}, and the results are {dtype} {shape:?}"
    )))
}
