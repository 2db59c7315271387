//! The backward pass of each stage, in double precision.
//!
//! For a loss L, the upstream gradient of an amplitude is g = dL/d(re) + i dL/d(im), as in torch.
//! So dL/dx = Re Σ conj(g) dψ/dx. Nothing divides by an amplitude, which may be zero.

use ketflow_runtime::{Error, Result, interrupt, threads};
use ketflow_tensor::{Complex64, DType, Tensor, TensorView};

use super::batch::Batch;
use crate::angles::Scope;
use crate::quadratic::slot;
use crate::{Factor, Invalid, Layers, Plan, Precision, Start, factor};

const TASK_AMPLITUDES: usize = 1 << 13;

pub fn gradient(plan: &Plan, rows: &TensorView, upstream: &TensorView) -> Result<Tensor> {
    let (count, size) = (rows.shape()[0], 1 << plan.qubits);
    if upstream.shape() != [count, size] {
        return Err(Error::Argument(format!(
            "the upstream gradient has the shape {:?}, and the states have {:?}",
            upstream.shape(),
            [count, size]
        )));
    }
    let parts = if rows.dtype().kind() == 'c' { 2 } else { 1 };
    let mut result = Tensor::for_overwrite([DType::F64, DType::C128][parts - 1], rows.shape())?;
    let step = (TASK_AMPLITUDES / size).max(1);
    let tasks = bytemuck::cast_slice_mut(result.bytes_mut()).chunks_mut(step * parts * plan.width);
    threads::for_each(tasks.enumerate(), |(task, out)| {
        let run = task * step..count.min((task + 1) * step);
        let rows = rows.slice(0, run.clone());
        let mut upstream = upstream.slice(0, run).to_tensor()?.widen(DType::C128)?;
        let each = complex(&mut upstream).chunks_mut(size).zip(out.chunks_mut(parts * plan.width));
        match &plan.start {
            Start::ScaledCopy { .. } => scaled_copy(plan, &rows, each),
            Start::Product(factors) => product(plan, factors, &rows, each),
            Start::PhaseLayers(layers) => phase_layers(plan, *layers, &rows, each),
            Start::OneHot { .. } => Err(Error::Argument("a basis state has no gradient".into())),
        }
    })?;
    Ok(result)
}

/// Each row's upstream gradient, which may be overwritten, and the place for its result.
trait Each<'a>: Iterator<Item = (&'a mut [Complex64], &'a mut [f64])> {}
impl<'a, I: Iterator<Item = (&'a mut [Complex64], &'a mut [f64])>> Each<'a> for I {}

fn complex(tensor: &mut Tensor) -> &mut [Complex64] {
    bytemuck::cast_slice_mut(tensor.bytes_mut())
}

fn features(rows: &TensorView) -> Result<Vec<f64>> {
    Ok(bytemuck::cast_slice(rows.to_tensor()?.widen(DType::F64)?.bytes()).to_vec())
}

/// The states and the norms.
fn forward(plan: &Plan, rows: &TensorView) -> Result<(Tensor, Vec<f64>)> {
    let count = rows.shape()[0];
    let mut states = Tensor::for_overwrite(DType::C128, &[count, 1 << plan.qubits])?;
    let mut norms = vec![0.0; if plan.normalises() { count } else { 0 }];
    let plan = Plan { precision: Precision::Complex128, ..plan.clone() };
    Batch::encode(&plan, rows, Invalid::Skip, states.bytes_mut(), &mut norms)?;
    Ok((states, norms))
}

/// The part of the upstream gradient that is not along the state, over the norm.
fn scaled_copy<'a>(plan: &Plan, rows: &TensorView, each: impl Each<'a>) -> Result<()> {
    let (mut states, norms) = forward(plan, rows)?;
    for (((upstream, out), state), norm) in
        each.zip(complex(&mut states).chunks(1 << plan.qubits)).zip(norms)
    {
        let along: f64 = state.iter().zip(&*upstream).map(|(psi, g)| (psi.conj() * g).re).sum();
        let parts = out.len() / plan.width;
        for ((out, psi), g) in out.chunks_mut(parts).zip(state).zip(&*upstream) {
            let value = (g - psi * along) / norm;
            out.copy_from_slice(&[value.re, value.im][..parts]);
        }
    }
    Ok(())
}

/// Gives `by_angle` the angles of a row, and passes the gradient that it finds on to the features.
fn through_angles(
    plan: &Plan,
    row: &[f64],
    out: &mut [f64],
    by_angle: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
) -> Result<()> {
    let program = &plan.angles;
    let mut values = vec![[0.0]; program.node_count()];
    let mut by_node = values.clone();
    values[..row.len()].copy_from_slice(row.as_chunks().0);
    for scope in [Scope::Shared, Scope::Row] {
        program.evaluate(scope, &mut values);
    }
    let angles = Vec::from_iter(program.outputs().iter().map(|&node| values[node][0]));
    for (&node, gradient) in program.outputs().iter().zip(by_angle(&angles)?) {
        by_node[node][0] += gradient;
    }
    program.pull_back(Scope::Row, &values, &mut by_node);
    out.copy_from_slice(by_node[..out.len()].as_flattened());
    Ok(())
}

/// Contracts the upstream gradient with one qubit after another, from the highest bit down.
fn product<'a>(
    plan: &Plan,
    bits: &[Vec<Factor>],
    rows: &TensorView,
    each: impl Each<'a>,
) -> Result<()> {
    let ground = [Complex64::ONE, Complex64::ZERO];
    // The product of the bits below k is at 2^k..2^(k+1).
    let mut below = vec![Complex64::ONE; 1 << plan.qubits];
    for ((rest, out), row) in each.zip(features(rows)?.chunks(plan.width)) {
        through_angles(plan, row, out, |angles| {
            let units = Vec::from_iter(angles.iter().map(|&angle| Complex64::cis(angle)));
            let apply = |factors: &[Factor], qubit| factor::apply(factors, qubit, |at| units[at]);
            let qubits = Vec::from_iter(bits.iter().map(|factors| apply(factors, ground)));
            for (bit, [zero, one]) in qubits[..plan.qubits - 1].iter().enumerate() {
                let half = 1 << bit;
                for at in half..2 * half {
                    (below[half + at], below[2 * half + at]) = (below[at] * zero, below[at] * one);
                }
            }
            rest.iter_mut().for_each(|g| *g = g.conj());
            let mut by_angle = vec![0.0; angles.len()];
            for (bit, [zero, one]) in qubits.iter().enumerate().rev() {
                let (low, high) = rest.split_at_mut(1 << bit);
                let mut sums = [Complex64::ZERO; 2];
                for ((low, high), lower) in low.iter_mut().zip(&*high).zip(&below[1 << bit..]) {
                    sums = [sums[0] + *low * lower, sums[1] + high * lower];
                    *low = *low * zero + high * one;
                }
                for (at, factor) in bits[bit].iter().enumerate() {
                    let Some(angle) = factor.angle() else { continue };
                    // A gate is linear in exp(i t), whose derivative is i exp(i t).
                    let before = apply(&bits[bit][..at], ground);
                    let with = |unit| factor::apply(&bits[bit][at..=at], before, |_| unit);
                    let (turned, fixed) =
                        (with(Complex64::I * units[angle]), with(Complex64::ZERO));
                    let slope = apply(&bits[bit][at + 1..], [0, 1].map(|k| turned[k] - fixed[k]));
                    by_angle[angle] += (sums[0] * slope[0] + sums[1] * slope[1]).re;
                }
            }
            Ok(by_angle)
        })?;
    }
    Ok(())
}

/// Undoes the layers on the state and the upstream gradient together, so no layer is stored.
fn phase_layers<'a>(
    plan: &Plan,
    layers: Layers,
    rows: &TensorView,
    each: impl Each<'a>,
) -> Result<()> {
    let after = |count| {
        let start = Start::PhaseLayers(Layers { count, closing_hadamard: false });
        forward(&Plan { start, ..plan.clone() }, rows).map(|(states, _)| states)
    };
    let size = 1 << plan.qubits;
    // The state after one layer is the diagonal over the root of its size.
    let (mut firsts, mut lasts) = (after(1)?, after(layers.count)?);
    let states = complex(&mut firsts).chunks(size).zip(complex(&mut lasts).chunks_mut(size));
    let mut by_phase = vec![0.0; size];
    for (((upstream, out), row), (first, state)) in
        each.zip(features(rows)?.chunks(plan.width)).zip(states)
    {
        if layers.closing_hadamard {
            upstream.iter_mut().for_each(|g| *g *= (size as f64).sqrt().recip());
            sums_and_differences(upstream);
        }
        by_phase.fill(0.0);
        for layer in (0..layers.count).rev() {
            interrupt::poll()?;
            for ((sum, g), psi) in by_phase.iter_mut().zip(&*upstream).zip(&*state) {
                *sum -= (g.conj() * psi).im;
            }
            if layer > 0 {
                for values in [&mut *upstream, &mut *state] {
                    values.iter_mut().zip(first).for_each(|(value, turn)| *value *= turn.conj());
                    sums_and_differences(values);
                }
            }
        }
        through_angles(plan, row, out, |angles| Ok(by_slot(&mut by_phase, angles.len())))?;
    }
    Ok(())
}

/// A Hadamard on every qubit, times the root of the size.
fn sums_and_differences(values: &mut [Complex64]) {
    let mut done = 1;
    // Two bits a pass halve the loads and stores.
    while 4 * done <= values.len() {
        for block in values.chunks_exact_mut(4 * done) {
            let (low, high) = block.split_at_mut(2 * done);
            let ((a, b), (c, d)) = (low.split_at_mut(done), high.split_at_mut(done));
            for ((a, b), (c, d)) in a.iter_mut().zip(b).zip(c.iter_mut().zip(d)) {
                let (w, x, y, z) = (*a + *b, *a - *b, *c + *d, *c - *d);
                (*a, *b, *c, *d) = (w + y, x + z, w - y, x - z);
            }
        }
        done *= 4;
    }
    let (low, high) = values.split_at_mut(done);
    low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
}

/// Adds the upper half to the lower one, and gives both.
fn fold(values: &mut [f64]) -> (&mut [f64], &mut [f64]) {
    let (low, high) = values.split_at_mut(values.len() / 2);
    low.iter_mut().zip(&*high).for_each(|(low, high)| *low += high);
    (low, high)
}

/// For each angle of a quadratic phase, the sum over the indices that have its bits set.
fn by_slot(mut by_phase: &mut [f64], slots: usize) -> Vec<f64> {
    let mut sums = vec![0.0; slots];
    for high in (0..by_phase.len().ilog2() as usize).rev() {
        let mut with_high;
        (by_phase, with_high) = fold(by_phase);
        for low in (0..high).rev() {
            let with_both;
            (with_high, with_both) = fold(with_high);
            sums[slot(high, low)] = with_both.iter().sum();
        }
        sums[slot(high, high)] = with_high[0];
    }
    sums[0] = by_phase[0];
    sums
}
