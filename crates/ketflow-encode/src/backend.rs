//! What every device implements.

use ketflow_runtime::Result;
use ketflow_tensor::{DType, Tensor, TensorView};

use crate::gram::Gram;
use crate::{Invalid, Plan, Rows};

/// A batch of rows, for a backend whose arrays are `A`.
pub enum Input<'a, A> {
    /// In main memory.
    Host(Rows<'a>),
    /// On the device. Each row is a slab along axis 0.
    Device(&'a A),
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

    /// The gradient by each value of valid `rows`, given the `upstream` one by each amplitude.
    ///
    /// It has the shape of `rows`, and is complex128 if they are complex and otherwise float64.
    fn backward(&self, plan: &Plan, rows: &TensorView, upstream: &TensorView) -> Result<Tensor>;

    /// Fills a Gram matrix.
    fn gram(&self, plan: &Plan, gram: Gram) -> Result<()>;
}
