//! The scaled copy: sum the squares, then divide, widen and pad while the row is in cache.

mod short;

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, threads};
use ketflow_tensor::{Buffer, Complex64};

use super::batch::Batch;
use super::level::dispatch;
use super::rows::{Values, fits_f32, floats};
use super::vector::{GROUP, Real, Wide, store_clipped, window};

/// Longer states are cut into pieces of this many amplitudes, for threads to share.
const PIECE: usize = 1 << 16;
/// A sum of squares in this range has lost nothing to overflow or underflow.
const SAFE_SUM: RangeInclusive<f64> = 1e-290..=1e290;
/// 2^600. Multiplying or dividing by it is exact, and brings any unsafe sum into range.
const RESCALE: f64 = f64::from_bits((1023 + 600) << 52);
/// Rows go in groups, so that their square roots and divisions overlap.
const SHORT_ROWS: usize = 32;
const SHORT_VALUES: usize = 1024;

/// What is the same for every row.
#[derive(Clone, Copy)]
struct Shape {
    complex: bool,
    /// The floats read from a row, or from a piece of it.
    floats: usize,
    /// The floats written for it.
    state_len: usize,
    pad: Complex64,
}

impl Shape {
    /// The floats of a state that come from the row.
    fn filled(&self) -> usize {
        if self.complex { self.floats } else { 2 * self.floats }
    }

    /// The floats of a row that would need no padding.
    fn padded(&self) -> usize {
        if self.complex { self.state_len } else { self.state_len / 2 }
    }

    fn padding_squares(&self) -> f64 {
        match (self.state_len - self.filled()) / 2 {
            0 => 0.0,
            padded => padded as f64 * self.pad.norm_sqr(),
        }
    }
}

pub fn run<T: Real>(
    batch: &Batch,
    pad: Complex64,
    states: &mut [T],
    norms: &mut [f64],
) -> Result<()> {
    let complex = batch.rows.dtype().is_complex();
    let floats = batch.plan.width << usize::from(complex);
    let shape = Shape { complex, floats, state_len: batch.state_len(), pad };
    let mut rows = batch.rows_per_task::<T>();
    if shape.state_len <= 2 * PIECE {
        // Column-major rows are quicker to gather in longer tasks, while there are still enough.
        rows = rows.max(batch.rows.least_gathered_rows().min(8 * rows).min(norms.len() / 8));
    }
    let tasks = states.chunks_mut(rows * shape.state_len).zip(norms.chunks_mut(rows));
    batch.for_each_task(rows, tasks, |first, (states, norms)| {
        if fits_f32(batch.rows.dtype()) {
            run_task::<f32, T>(batch, shape, first, states, norms)
        } else {
            run_task::<f64, T>(batch, shape, first, states, norms)
        }
    })
}

fn run_task<X: Real, T: Real>(
    batch: &Batch,
    shape: Shape,
    first: usize,
    states: &mut [T],
    norms: &mut [f64],
) -> Result<()> {
    let width = batch.plan.width;
    let mut at_hand = None;
    if shape.state_len > 2 * PIECE {
        norms[0] = in_pieces::<X, T>(batch, shape, first, 1.0, states)?;
    } else {
        let values = floats::<X>(batch.rows, first * width..(first + norms.len()) * width)?;
        if short::suits(shape) {
            dispatch!(simd => short::run(simd, shape, &values, states, norms));
        } else {
            dispatch!(simd => whole_rows(simd, shape, &values, states, norms));
        }
        at_hand = Some(values);
    }
    // Without an early exit, this scan is vectorised.
    if norms.iter().fold(true, |all, &norm| all & is_safe(norm)) {
        return Ok(());
    }
    let is_zero = |row: usize| {
        let Some(values) = &at_hand else { return false };
        let values = &values[row * shape.floats..][..shape.floats];
        shape.pad == Complex64::ZERO
            && values.iter().fold(true, |all, value| all & (value.to_f64() == 0.0))
    };
    let mut rejected = Vec::new();
    for (row, norm) in norms.iter_mut().enumerate().filter(|(_, norm)| !is_safe(**norm)) {
        // No factor helps these, and they are the usual invalid rows.
        if norm.is_nan() || is_zero(row) {
            rejected.push(first + row);
            continue;
        }
        let state = &mut states[row * shape.state_len..][..shape.state_len];
        let factor = rescale_factor(*norm);
        let rescaled = in_pieces::<f64, T>(batch, shape, first + row, factor, state)?;
        *norm = rescaled / factor;
        if !is_safe(rescaled) {
            rejected.push(first + row);
        }
    }
    batch.reject_all(rejected);
    Ok(())
}

fn rescale_factor(unsafe_norm: f64) -> f64 {
    if unsafe_norm < 1.0 { RESCALE } else { 1.0 / RESCALE }
}

fn is_safe(norm: f64) -> bool {
    SAFE_SUM.contains(&(norm * norm))
}

#[simd]
fn whole_rows<S: Simd, X: Real, T: Real>(
    simd: S,
    shape: Shape,
    values: &[X],
    states: &mut [T],
    norms: &mut [f64],
) {
    let group = (SHORT_VALUES / shape.floats).clamp(1, SHORT_ROWS);
    let padding = shape.padding_squares();
    let mut inverses = [0.0; SHORT_ROWS];
    for (number, norms) in norms.chunks_mut(group).enumerate() {
        let first = number * group;
        for (row, sum) in norms.iter_mut().enumerate() {
            *sum = sum_squares(simd, &values[(first + row) * shape.floats..], shape.floats);
        }
        for (norm, inverse) in norms.iter_mut().zip(&mut inverses) {
            *norm = (*norm + padding).sqrt();
            *inverse = 1.0 / *norm;
        }
        for (row, (&norm, inverse)) in (first..).zip(norms.iter().zip(inverses)) {
            let state = &mut states[row * shape.state_len..];
            divide(simd, shape, &values[row * shape.floats..], (norm, inverse), state);
        }
    }
}

/// Encodes rows of different lengths, without padding. Gives those that have no state.
#[simd]
pub fn entries_of_rows<S: Simd, X: Real, T: Real>(
    simd: S,
    complex: bool,
    pointers: &[usize],
    values: &[X],
    states: &mut [T],
    norms: &mut [f64],
) -> Vec<usize> {
    let parts = 1 + usize::from(complex);
    let mut invalid = Vec::new();
    for (row, (ends, norm)) in pointers.windows(2).zip(norms).enumerate() {
        let start = ends[0] - pointers[0];
        let len = ends[1] - ends[0];
        let shape =
            Shape { complex, floats: parts * len, state_len: 2 * len, pad: Complex64::ZERO };
        let values = &values[parts * start..];
        let state = &mut states[2 * start..];
        *norm = sum_squares(simd, values, shape.floats).sqrt();
        if is_safe(*norm) {
            divide(simd, shape, values, (*norm, 1.0 / *norm), state);
            continue;
        }
        let factor = rescale_factor(*norm);
        let scaled: Vec<f64> =
            values[..shape.floats].iter().map(|value| value.to_f64() * factor).collect();
        let rescaled = sum_squares(simd, &scaled, shape.floats).sqrt();
        divide(simd, shape, &scaled, (rescaled, 1.0 / rescaled), state);
        *norm = rescaled / factor;
        if !is_safe(rescaled) {
            invalid.push(row);
        }
    }
    invalid
}

/// Encodes one row times `factor`, a piece to a task, and gives that product's norm.
fn in_pieces<X: Real, T: Real>(
    batch: &Batch,
    shape: Shape,
    row: usize,
    factor: f64,
    state: &mut [T],
) -> Result<f64> {
    let width = batch.plan.width;
    let shape = Shape { pad: shape.pad * factor, ..shape };
    let piece = |number: usize| -> Result<Values<X>> {
        let at = |piece: usize| row * width + width.min(piece * PIECE);
        let values = floats::<X>(batch.rows, at(number)..at(number + 1))?;
        if factor == 1.0 {
            return Ok(values);
        }
        let mut scaled = Buffer::of::<X>(values.len())?;
        for (scaled, value) in scaled.as_mut_slice().iter_mut().zip(&*values) {
            *scaled = X::from_f64(value.to_f64() * factor);
        }
        Ok(Values::Copied(scaled))
    };
    let sums = threads::map(0..width.div_ceil(PIECE), |number| {
        let values = piece(number)?;
        Ok(
            dispatch!(simd => simd.vectorize(#[inline(always)] || sum_squares(simd, &values, values.len()))),
        )
    })?;
    let norm = (sums.iter().sum::<f64>() + shape.padding_squares()).sqrt();
    if is_safe(norm) {
        threads::for_each(state.chunks_mut(2 * PIECE).enumerate(), |(number, state)| {
            let values = piece(number)?;
            let shape = Shape { floats: values.len(), state_len: state.len(), ..shape };
            dispatch!(simd => simd.vectorize(#[inline(always)] || divide(simd, shape, &values, (norm, 1.0 / norm), state)));
            Ok(())
        })?;
    }
    Ok(norm)
}

/// The sum of the squares of the first `count` values.
#[inline(always)]
fn sum_squares<S: Simd, X: Real>(simd: S, values: &[X], count: usize) -> f64 {
    let zero = f64x8::splat(simd, 0.0);
    let (mut even, mut odd) = ([zero; 2], [zero; 2]);
    let (pairs, _) = values[..count].as_chunks::<16>().0.as_chunks::<2>();
    for pair in pairs {
        add_squares(&mut even, Wide::widen(simd, &pair[0]));
        add_squares(&mut odd, Wide::widen(simd, &pair[1]));
    }
    let mut at = 32 * pairs.len();
    while at < count {
        let mut rest = Wide::widen(simd, &window(values, at));
        if count - at < 16 {
            let wanted = (1 << (count - at)) - 1;
            rest.0[0] = mask64x8::from_bitmask(simd, wanted).select(rest.0[0], zero);
            rest.0[1] = mask64x8::from_bitmask(simd, wanted >> 8).select(rest.0[1], zero);
        }
        add_squares(&mut even, rest);
        at += 16;
    }
    ((even[0] + even[1]) + (odd[0] + odd[1])).reduce_sum()
}

#[inline(always)]
fn add_squares<S: Simd>(sums: &mut [f64x8<S>; 2], Wide([low, high]): Wide<S>) {
    *sums = [low.mul_add(low, sums[0]), high.mul_add(high, sums[1])];
}

/// Writes one state. Stores are whole vectors, so they may spill into the states after it.
#[inline(always)]
fn divide<S: Simd, X: Real, T: Real>(
    simd: S,
    shape: Shape,
    values: &[X],
    norm: (f64, f64),
    states: &mut [T],
) {
    if shape.complex {
        divide_values::<S, X, T, 16>(simd, shape.floats, values, norm, states);
    } else {
        divide_values::<S, X, T, 32>(simd, shape.floats, values, norm, states);
    }
    let mut at = shape.filled();
    if at < shape.state_len {
        let pad = shape.pad / norm.0;
        let part = |value| T::Vector::<S>::splat(simd, T::from_f64(value));
        let pad = part(pad.re).zip_low(part(pad.im));
        while at < shape.state_len {
            store_clipped(pad.as_slice(), &mut states[at..]);
            at = (at + 1).next_multiple_of(T::LANES);
        }
    }
}

/// Sixteen floats of a row make `N` of a state.
#[inline(always)]
fn divide_values<S: Simd, X: Real, T: Real, const N: usize>(
    simd: S,
    count: usize,
    values: &[X],
    norm: (f64, f64),
    states: &mut [T],
) {
    let inverse = Wide::splat(simd, norm.1);
    let norm = Wide::splat(simd, norm.0);
    let (whole, rest) = values[..count].as_chunks::<16>();
    for (values, state) in whole.iter().zip(states.as_chunks_mut::<N>().0) {
        quotients(Wide::widen(simd, values), norm, inverse, state);
    }
    if !rest.is_empty() {
        let mut last = [T::default(); N];
        quotients(Wide::widen(simd, &window(values, 16 * whole.len())), norm, inverse, &mut last);
        store_clipped(&last, &mut states[N * whole.len()..]);
    }
}

#[inline(always)]
fn quotients<S: Simd, T: Real, const N: usize>(
    values: Wide<S>,
    norm: Wide<S>,
    inverse: Wide<S>,
    state: &mut [T; N],
) {
    let scaled = quotient::<S, T>(values, norm, inverse);
    for (part, state) in state.chunks_exact_mut(N / T::PARTS).enumerate() {
        let vector = T::narrow(scaled, part);
        if N == GROUP {
            vector.store_slice(state);
        } else {
            let (low, high) = vector.interleave(T::default());
            low.store_slice(&mut state[..T::LANES]);
            high.store_slice(&mut state[T::LANES..]);
        }
    }
}

#[inline(always)]
fn quotient<S: Simd, T: Real>(values: Wide<S>, norm: Wide<S>, inverse: Wide<S>) -> Wide<S> {
    let mut scaled = values * inverse;
    if size_of::<T>() == size_of::<f64>() {
        // One correction gives what a division would: 3 / 5 is 0.6, where 3 * 0.2 is not.
        for (half, quotient) in scaled.0.iter_mut().enumerate() {
            let rest = quotient.mul_add(-norm.0[half], values.0[half]);
            *quotient = rest.mul_add(inverse.0[half], *quotient);
        }
    }
    scaled
}
