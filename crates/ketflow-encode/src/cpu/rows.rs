//! Any type and any strides, as the plain floats that kernels read.

use std::ops::Range;

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ketflow_runtime::Result;
use ketflow_tensor::{Buffer, DType, Element, TensorView, f16, with_element};

use super::level::dispatch;
use super::vector::Real;

/// Values in row-major order: the caller's own memory where that will do.
pub enum Values<'a, X> {
    Borrowed(&'a [X]),
    Copied(Buffer),
}

impl<X: Element> std::ops::Deref for Values<'_, X> {
    type Target = [X];

    fn deref(&self) -> &[X] {
        match self {
            Self::Borrowed(values) => values,
            Self::Copied(buffer) => buffer.as_slice(),
        }
    }
}

/// A range of a view's elements, whose type (or that of its parts) is `X`.
pub fn native<'a, X: Element>(view: &TensorView<'a>, range: Range<usize>) -> Result<Values<'a, X>> {
    let size = view.dtype().size();
    let bytes = view.contiguous().map(|bytes| &bytes[range.start * size..range.end * size]);
    if let Some(Ok(values)) = bytes.map(bytemuck::try_cast_slice) {
        return Ok(Values::Borrowed(values));
    }
    let _stage = tracing::debug_span!("copy").entered();
    let mut buffer = Buffer::new(range.len() * size)?;
    view.gather(range.start, &mut buffer);
    Ok(Values::Copied(buffer))
}

/// Whether float32 holds every value of the type, or of its parts, exactly.
pub fn fits_f32(dtype: DType) -> bool {
    dtype.real() == DType::F32 || dtype.size() <= 2
}

/// A range of a view's elements as floats, two for each complex one.
pub fn floats<'a, X: Real>(view: &TensorView<'a>, range: Range<usize>) -> Result<Values<'a, X>> {
    if view.dtype().real() == X::DTYPE {
        return native(view, range);
    }
    let _stage = tracing::debug_span!("copy").entered();
    let mut buffer =
        Buffer::of::<X>(range.len() * view.dtype().size() / view.dtype().real().size())?;
    if view.dtype() == DType::F16 && X::DTYPE == DType::F32 {
        use ketflow_tensor::HalfFloatSliceExt;
        native::<f16>(view, range)?.convert_to_f32_slice(buffer.as_mut_slice());
    } else {
        with_element!(view.dtype().real(), E => {
            let values = native::<E>(view, range)?;
            dispatch!(simd => convert::<_, E, X>(simd, &values, buffer.as_mut_slice()));
        });
    }
    Ok(Values::Copied(buffer))
}

#[simd]
fn convert<S: Simd, E: Element, X: Real>(_: S, values: &[E], floats: &mut [X]) {
    for (float, value) in floats.iter_mut().zip(values) {
        *float = X::from_f64(value.to_f64());
    }
}
