//! Indices in whichever integer type another library or a file has them.

use ketflow_runtime::{Error, Result, threads};

use super::TASK_ENTRIES;
use crate::{Buffer, DType, Tensor, TensorView};

/// Evaluates an expression with a name bound to a view's indices, as a slice of int32 or of int64.
///
/// Only those of another type, or with gaps, are copied.
macro_rules! with_indices {
    ($view:expr, $indices:ident => $body:expr) => {{
        let view: &$crate::TensorView = $view;
        if let Some($indices) = view.values::<i32>() {
            $body
        } else {
            let copy;
            let $indices = match view.values::<i64>() {
                Some(indices) => indices,
                None => {
                    copy = $crate::Indices::all(view)?;
                    copy.cast()
                }
            };
            $body
        }
    }};
}
pub(super) use with_indices;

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
            let first = task * TASK_ENTRIES;
            if let (Some(narrow), DType::I64) = (indices.values::<i32>(), dtype) {
                let pairs =
                    bytemuck::cast_slice_mut::<u8, i64>(out).iter_mut().zip(&narrow[first..]);
                pairs.for_each(|(wide, &narrow)| *wide = narrow.into());
                return Ok(());
            }
            let count = out.len() / dtype.size();
            let mut bytes = Buffer::new(count * stored.size())?;
            indices.gather(first, &mut bytes);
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
