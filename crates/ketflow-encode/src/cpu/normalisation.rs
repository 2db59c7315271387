//! The backward pass of the scaled copy: the part of the gradient that is not along the state, over
//! the norm.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::Result;
use ketflow_tensor::TensorView;

use super::batch::Batch;
use super::level::{dispatch, in_precision};
use super::rows::floats;
use super::vector::{GROUP, Real, Wide};
use crate::Gradients;

pub fn backward(batch: &Batch, upstream: &TensorView, gradients: Gradients) -> Result<()> {
    let Some(out) = gradients.features else { return Ok(()) };
    in_precision!(batch.plan.precision, T => run::<T>(batch, upstream, bytemuck::cast_slice_mut(out)))
}

fn run<T: Real>(batch: &Batch, upstream: &TensorView, out: &mut [T]) -> Result<()> {
    let rows = batch.rows_per_task::<T>();
    let size = 1 << batch.plan.qubits;
    let row_len = out.len() / batch.rows.shape()[0];
    let is_complex = batch.rows.dtype().is_complex();
    batch.for_each_task(rows, out.chunks_mut(rows * row_len), |first, out| {
        let rows = first..first + out.len() / row_len;
        let (states, norms) = batch.states_of(batch.plan, rows.clone())?;
        let upstream = floats::<T>(upstream, rows.start * size..rows.end * size)?;
        let rows = Normalised {
            states: states.as_slice(),
            norms: &norms,
            width: batch.plan.width,
            is_complex,
        };
        dispatch!(simd => rows.pull_back(simd, &upstream, out));
        Ok(())
    })
}

/// The states that the first `width` values of some rows have given.
pub struct Normalised<'a, T> {
    pub states: &'a [T],
    pub norms: &'a [f64],
    pub width: usize,
    pub is_complex: bool,
}

impl<T: Real> Normalised<'_, T> {
    /// Writes the gradient by those values to the front of each row of `out`.
    #[simd]
    pub fn pull_back<S: Simd>(&self, simd: S, upstream: &[T], out: &mut [T]) {
        let state_len = self.states.len() / self.norms.len();
        let row_len = out.len() / self.norms.len();
        let rows = self.states.chunks_exact(state_len).zip(upstream.chunks_exact(state_len));
        for (((state, upstream), norm), out) in
            rows.zip(self.norms).zip(out.chunks_exact_mut(row_len))
        {
            let along = dot(simd, state, upstream);
            let inverse = norm.recip();
            let across = |psi: T, g: T| T::from_f64((g.to_f64() - psi.to_f64() * along) * inverse);
            if self.is_complex {
                for (out, (&psi, &g)) in
                    out[..2 * self.width].iter_mut().zip(state.iter().zip(upstream))
                {
                    *out = across(psi, g);
                }
            } else {
                let amplitudes = state.as_chunks::<2>().0.iter().zip(upstream.as_chunks::<2>().0);
                for (out, (psi, g)) in out[..self.width].iter_mut().zip(amplitudes) {
                    *out = across(psi[0], g[0]);
                }
            }
        }
    }
}

#[inline(always)]
fn dot<S: Simd, T: Real>(simd: S, a: &[T], b: &[T]) -> f64 {
    if a.len() < GROUP {
        return a.iter().zip(b).map(|(a, b)| a.to_f64() * b.to_f64()).sum();
    }
    let mut sums = Wide::splat(simd, 0.0).0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let (a, b) = (Wide::widen(simd, a).0, Wide::widen(simd, b).0);
        sums = [a[0].mul_add(b[0], sums[0]), a[1].mul_add(b[1], sums[1])];
    }
    (sums[0] + sums[1]).reduce_sum()
}
