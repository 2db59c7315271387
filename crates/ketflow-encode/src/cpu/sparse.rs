//! Sparse amplitude states: the scaled copy of each row's entries.

use ketflow_runtime::{Result, threads};
use ketflow_tensor::{Csr, Tensor};

use super::level::dispatch;
use super::rows::{fits_f32, floats};
use super::scaled_copy::entries_of_rows;
use super::vector::Real;
use crate::Precision;

/// Each entry divided by its row's norm, which goes to `norms`, and the rows that have no state.
pub fn encode_sparse(
    rows: &Csr,
    precision: Precision,
    norms: &mut [f64],
) -> Result<(Tensor, Vec<usize>)> {
    let _stage = tracing::debug_span!("encode").entered();
    let mut values = Tensor::for_overwrite(precision.dtype(), &[rows.nnz()])?;
    let invalid = match (precision, fits_f32(rows.values().dtype())) {
        (Precision::Complex64, true) => run::<f32, f32>(rows, values.bytes_mut(), norms),
        (Precision::Complex64, false) => run::<f64, f32>(rows, values.bytes_mut(), norms),
        (Precision::Complex128, true) => run::<f32, f64>(rows, values.bytes_mut(), norms),
        (Precision::Complex128, false) => run::<f64, f64>(rows, values.bytes_mut(), norms),
    }?;
    Ok((values, invalid))
}

fn run<X: Real, T: Real>(csr: &Csr, out: &mut [u8], mut norms: &mut [f64]) -> Result<Vec<usize>> {
    let mut out: &mut [T] = bytemuck::cast_slice_mut(out);
    let values = csr.values();
    let complex = values.dtype().is_complex();
    let tasks = csr.tasks().map(|rows| {
        let out = out.split_off_mut(..2 * csr.entries(rows.clone()).len()).unwrap_or_default();
        (norms.split_off_mut(..rows.len()).unwrap_or_default(), out, rows)
    });
    let invalid = threads::map(tasks, |(norms, out, rows)| {
        let floats = floats::<X>(&values, csr.entries(rows.clone()))?;
        let pointers = &csr.pointers()[rows.start..=rows.end];
        let invalid =
            dispatch!(simd => entries_of_rows(simd, complex, pointers, &floats, out, norms));
        Ok(Vec::from_iter(invalid.iter().map(|row| rows.start + row)))
    })?;
    Ok(invalid.concat())
}
