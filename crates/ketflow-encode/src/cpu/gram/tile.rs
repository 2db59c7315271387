//! Storing a tile of fidelities and its transpose, clamped to [0, 1].

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::Precision;
use crate::cpu::level::{dispatch, in_precision};
use crate::cpu::prefetch;
use crate::cpu::transpose::weave;
use crate::cpu::vector::{Real, widen, window};
use crate::gram::Target;

/// The rows of the matrix that are written together.
pub const BAND: usize = 8;

pub type Band<'a> = [&'a mut [u8]; BAND];

pub struct Tile<'a, X> {
    /// Its rows are `stride` values apart.
    pub values: &'a [X],
    pub stride: usize,
    /// Its place in the matrix.
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Then only the values above the diagonal count, and that becomes ones.
    pub is_on_diagonal: bool,
}

impl<X: Real> Tile<'_, X> {
    /// Writes its rows from `first` on.
    pub fn store_rows(&self, first: usize, band: &mut Band, precision: Precision) {
        in_precision!(precision, T => dispatch!(simd => self.rows_as::<_, T>(simd, first, band)));
    }

    /// Writes its columns from `first` on, to a band of the transposed block.
    pub fn store_columns(&self, first: usize, band: &mut Band, precision: Precision) {
        in_precision!(precision, T => dispatch!(simd => self.columns_as::<_, T>(simd, first, band)));
    }

    #[simd]
    fn rows_as<S: Simd, T: Real>(&self, _: S, first: usize, band: &mut Band) {
        for (row, out) in (first..self.rows.len()).zip(band) {
            let skipped = if self.is_on_diagonal { row } else { 0 };
            let out = &mut bytemuck::cast_slice_mut::<u8, T>(out)[self.columns.clone()][skipped..];
            clamp(&self.values[row * self.stride + skipped..], out);
            if self.is_on_diagonal {
                out[0] = T::from_f64(1.0);
            }
        }
    }

    #[simd]
    fn columns_as<S: Simd, T: Real>(&self, simd: S, first: usize, band: &mut Band) {
        let band = &mut band[..BAND.min(self.columns.len() - first)];
        for out in &*band {
            prefetch::all(simd, &bytemuck::cast_slice::<u8, T>(out)[self.rows.clone()]);
        }
        let mut turned = [[0.0; Target::TILE]; BAND];
        for top in (0..self.rows.len()).step_by(BAND) {
            let mut square = [f64x8::splat(simd, 0.0); BAND];
            for (row, vector) in (top..).zip(&mut square) {
                *vector = widen(simd, &window(self.values, row * self.stride + first));
            }
            for (vector, turned) in weave(square).into_iter().zip(&mut turned) {
                vector.store_slice(&mut turned[top..][..BAND]);
            }
        }
        for ((column, out), turned) in (first..).zip(band).zip(&turned) {
            let len = if self.is_on_diagonal { column } else { self.rows.len() };
            clamp(turned, &mut bytemuck::cast_slice_mut::<u8, T>(out)[self.rows.start..][..len]);
        }
    }
}

#[inline(always)]
fn clamp<X: Real, T: Real>(values: &[X], out: &mut [T]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = T::from_f64(value.to_f64().clamp(0.0, 1.0));
    }
}
