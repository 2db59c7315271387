//! Questions about numbers of any type, given as bytes at any alignment.

use ketflow_tensor::{DType, Element, with_element};

fn floats<T: Element>(bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.chunks_exact(size_of::<T>()).map(|item| bytemuck::pod_read_unaligned::<T>(item).to_f64())
}

/// The position of the first value that is NaN, or has such a part.
pub(crate) fn first_nan(dtype: DType, bytes: &[u8]) -> Option<usize> {
    if !dtype.is_inexact() {
        return None;
    }
    let part = with_element!(dtype.real(), T => {
        // Without an early exit, the usual case runs in vectors.
        if !floats::<T>(bytes).fold(false, |found, part| found | part.is_nan()) {
            return None;
        }
        floats::<T>(bytes).position(f64::is_nan)?
    });
    Some(part * dtype.real().size() / dtype.size())
}

/// Whether it could stand in a column of identifiers: a whole number, or NaN for a missing one.
pub(crate) fn is_whole(number: f64) -> bool {
    number.fract() == 0.0 || number.is_nan()
}

/// [`is_whole`] for each value. Truth values and complex numbers are not.
pub(crate) fn are_whole(dtype: DType, bytes: &[u8]) -> bool {
    dtype.is_integer()
        || (dtype.is_float() && with_element!(dtype, T => floats::<T>(bytes).all(is_whole)))
}
