//! Finding one type for several, and converting to it.

use std::sync::Arc;

use ketflow_runtime::Result;

use crate::{DType, Element, Tensor, TensorView, with_element};

impl DType {
    /// The smallest type that holds all of `types`, as NumPy's `result_type` gives it.
    ///
    /// ```
    /// use ketflow_tensor::DType;
    ///
    /// assert_eq!(DType::common(&[DType::I8, DType::U8]), DType::I16);
    /// assert_eq!(DType::common(&[DType::I32, DType::F32]), DType::F64);
    /// ```
    pub fn common(types: &[Self]) -> Self {
        use DType::*;
        let rising = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64, C64];
        let holds_all = |wide: &Self| types.iter().all(|&narrow| wide.holds(narrow));
        rising.into_iter().find(holds_all).unwrap_or(C128)
    }

    fn holds(self, other: Self) -> bool {
        let (size, other_size) = (self.real().size(), other.real().size());
        match (self.kind(), other.kind()) {
            _ if self == other => true,
            (_, 'b') => true,
            ('i', 'i' | 'u') | ('u', 'u') | ('f', 'f') => size > other_size,
            ('f' | 'c', 'i' | 'u') => size > other_size || size == 8,
            ('c', 'f' | 'c') => size >= other_size,
            _ => false,
        }
    }

    /// Converts values of this type to `wide`, which is [common](Self::common) to both.
    ///
    /// Each run of `run` values goes to the start of the next `stride` values of `out`, so that
    /// columns can be put side by side. `out` must be aligned for `wide`.
    pub fn widen_runs(self, values: &[u8], wide: Self, out: &mut [u8], run: usize, stride: usize) {
        if run > 0 {
            with_element!(self, E => with_element!(wide, W => {
                widen_runs::<E, W>(values, bytemuck::cast_slice_mut(out), run, stride);
            }));
        }
    }
}

fn widen_runs<E: Element, W: Element>(values: &[u8], out: &mut [W], run: usize, stride: usize) {
    let widen = |bytes: &[u8]| -> W {
        let value: E = bytemuck::pod_read_unaligned(bytes);
        if E::DTYPE == W::DTYPE {
            bytemuck::pod_read_unaligned(bytes)
        } else {
            W::from_parts(value.to_parts())
        }
    };
    if run == 1 {
        let column = out.iter_mut().step_by(stride);
        for (value, out) in values.chunks_exact(size_of::<E>()).zip(column) {
            *out = widen(value);
        }
        return;
    }
    for (values, out) in values.chunks_exact(run * size_of::<E>()).zip(out.chunks_mut(stride)) {
        for (value, out) in values.chunks_exact(size_of::<E>()).zip(out) {
            *out = widen(value);
        }
    }
}

impl TensorView<'_> {
    /// A copy of real values, in row-major order.
    pub fn to_f64(&self) -> Result<Arc<[f64]>> {
        if let Some(values) = self.values::<f64>() {
            return Ok(values.into());
        }
        if let Some(values) = self.values::<f32>() {
            return Ok(values.iter().map(|&value| value.into()).collect());
        }
        Ok(self.to_tensor()?.widen(DType::F64)?.cast::<f64>().into())
    }
}

impl Tensor {
    /// The same values in a type that is [common](DType::common) to it and this tensor's own.
    pub fn widen(self, wide: DType) -> Result<Self> {
        if wide == self.dtype() {
            return Ok(self);
        }
        let mut out = Self::for_overwrite(wide, self.shape())?;
        let count = self.view().len();
        self.dtype().widen_runs(self.bytes(), wide, out.bytes_mut(), count, count);
        Ok(out)
    }

    /// Real values, rounded to float32.
    pub fn into_f32(self) -> Result<Self> {
        if self.dtype() == DType::F32 {
            return Ok(self);
        }
        let wide = self.widen(DType::F64)?;
        let mut narrow = Self::for_overwrite(DType::F32, wide.shape())?;
        for (narrow, wide) in narrow.cast_mut::<f32>().iter_mut().zip(wide.cast::<f64>()) {
            *narrow = *wide as f32;
        }
        Ok(narrow)
    }

    /// The same values in the type that [`DType::in_numpy`] gives.
    pub fn in_numpy(self) -> Result<Self> {
        let dtype = self.dtype().in_numpy();
        self.widen(dtype)
    }
}
