//! Reading out a product state from its qubits' Bloch vectors, in O(n) and in float64.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, interrupt, steps};
use ketflow_tensor::TensorView;

use super::batch::Batch;
use super::chain::{self, Chain};
use super::evaluator::Evaluator;
use super::level::dispatch;
use super::one_hot::whole_numbers;
use super::product::prepare;
use super::rows::floats;
use super::vector::{GROUP, Planes, bloch_vector, with_output};
use crate::{Gradients, Observable, Plan, Start};

const LANES: usize = 8;
const TASK_QUBITS: usize = 1 << 13;

/// X, Y and Z, with a row in each lane.
type Bloch<S> = [f64x8<S>; 3];

fn rows_per_task(plan: &Plan, observables: &[Observable]) -> usize {
    let terms: usize = observables.iter().map(|observable| observable.0.len()).sum();
    (TASK_QUBITS / (plan.qubits + terms)).max(1).next_multiple_of(GROUP)
}

pub fn means(batch: &Batch, observables: &[Observable], mut out: &mut [u8]) -> Result<()> {
    let plan = batch.plan;
    let count = batch.rows.shape()[0];
    let step = rows_per_task(plan, observables);
    let row_bytes = out.len() / count;
    let tasks =
        steps(0..count, step).map(|rows| (super::front(&mut out, rows.len() * row_bytes), rows));
    batch.for_each_task(step, tasks, |_, (out, rows)| {
        with_output(
            out,
            plan.precision,
            |out| dispatch!(simd => task_means(simd, batch, observables, rows, out)),
        )
    })
}

/// Fills in each bit's Bloch vector for some rows of the batch.
#[inline(always)]
fn find_vectors<S: Simd>(
    simd: S,
    batch: &Batch,
    rows: Range<usize>,
    units: &[Planes<f64>],
    vectors: &mut [Bloch<S>],
) -> Result<()> {
    let plan = batch.plan;
    interrupt::poll()?;
    let Start::Product(bits) = &plan.start else { return find_poles(batch, rows, vectors) };
    for (vector, factors) in vectors.iter_mut().zip(bits.iter()) {
        *vector = bloch_vector(prepare::<S, f64>(simd, factors, units));
    }
    Ok(())
}

/// The same for basis states. A string of bits may be too long for one index.
fn find_poles<S: Simd>(batch: &Batch, rows: Range<usize>, vectors: &mut [Bloch<S>]) -> Result<()> {
    let plan = batch.plan;
    let range = rows.start * plan.width..rows.end * plan.width;
    let indices = whole_numbers(batch.rows, range, plan.qubits / plan.width)?;
    for (lane, indices) in indices.chunks(plan.width).enumerate() {
        if indices.contains(&None) {
            batch.reject(rows.start + lane);
        }
        for (bit, vector) in vectors.iter_mut().enumerate() {
            let is_set = match indices {
                [index] => index.unwrap_or(0) >> bit & 1 == 1,
                _ => indices[plan.bit(bit)] == Some(1),
            };
            vector[2][lane] = if is_set { -1.0 } else { 1.0 };
        }
    }
    Ok(())
}

#[simd]
fn task_means<S: Simd>(
    simd: S,
    batch: &Batch,
    observables: &[Observable],
    rows: Range<usize>,
    out: &mut [f64],
) -> Result<()> {
    let plan = batch.plan;
    let mut evaluator = Evaluator::<f64>::new(batch, rows.clone())?;
    let mut vectors = vec![[f64x8::splat(simd, 0.0); 3]; plan.qubits];
    for lanes in steps(0..rows.len(), LANES) {
        let units = evaluator.units(simd, lanes.start);
        find_vectors(
            simd,
            batch,
            rows.start + lanes.start..rows.start + lanes.end,
            units,
            &mut vectors,
        )?;
        for (number, observable) in observables.iter().enumerate() {
            let mut mean = f64x8::splat(simd, 0.0);
            for (coefficient, paulis) in &observable.0 {
                let mut product = f64x8::splat(simd, *coefficient);
                for &(qubit, axis) in &paulis.0 {
                    product *= vectors[plan.bit(qubit)][axis as usize];
                }
                mean += product;
            }
            for (row, mean) in lanes.clone().zip(*mean) {
                out[row * observables.len() + number] = mean;
            }
        }
    }
    Ok(())
}

pub fn backward(
    batch: &Batch,
    observables: &[Observable],
    upstream: &TensorView,
    gradients: Gradients,
) -> Result<()> {
    chain::for_each_task(
        batch,
        rows_per_task(batch.plan, observables),
        gradients,
        |chain| dispatch!(simd => task_backward(simd, batch, observables, upstream, chain)),
    )
}

#[simd]
fn task_backward<S: Simd>(
    simd: S,
    batch: &Batch,
    observables: &[Observable],
    upstream: &TensorView,
    mut chain: Chain<f64>,
) -> Result<Vec<f64>> {
    let plan = batch.plan;
    let rows = chain.rows.clone();
    let upstream =
        floats::<f64>(upstream, rows.start * observables.len()..rows.end * observables.len())?;
    let mut evaluator = Evaluator::<f64>::by_group(batch, rows.clone())?;
    let zero = f64x8::splat(simd, 0.0);
    let mut vectors = vec![[zero; 3]; plan.qubits];
    let mut by_vector = vectors.clone();
    let mut before = Vec::new();
    for lanes in steps(0..rows.len(), LANES) {
        let units = evaluator.units(simd, lanes.start);
        find_vectors(
            simd,
            batch,
            rows.start + lanes.start..rows.start + lanes.end,
            units,
            &mut vectors,
        )?;
        let Start::Product(bits) = &plan.start else { continue };
        by_vector.fill([zero; 3]);
        for (number, observable) in observables.iter().enumerate() {
            let mut by_mean = zero;
            for (lane, row) in lanes.clone().enumerate() {
                by_mean[lane] = upstream[row * observables.len() + number];
            }
            for (coefficient, paulis) in &observable.0 {
                // The product of all other factors, without dividing by one that may be zero.
                let mut product = by_mean * *coefficient;
                for &(qubit, axis) in &paulis.0 {
                    before.push(product);
                    product *= vectors[plan.bit(qubit)][axis as usize];
                }
                let mut after = f64x8::splat(simd, 1.0);
                for (&(qubit, axis), before) in paulis.0.iter().zip(before.drain(..)).rev() {
                    by_vector[plan.bit(qubit)][axis as usize] += before * after;
                    after *= vectors[plan.bit(qubit)][axis as usize];
                }
            }
        }
        for ((factors, b), v) in bits.iter().zip(&vectors).zip(&by_vector) {
            // exp(-i t P) turns the Bloch vector by 2t about P's axis.
            let turns =
                [b[1] * v[2] - b[2] * v[1], b[2] * v[0] - b[0] * v[2], b[0] * v[1] - b[1] * v[0]];
            chain.add_run(
                simd,
                factors,
                units,
                &[*zero, *(turns[0] * 2.0), *(turns[1] * 2.0), *(turns[2] * 2.0)],
            );
        }
        chain.end_vector(simd, evaluator.values(), lanes);
    }
    Ok(chain.finish(simd, evaluator.values()))
}
