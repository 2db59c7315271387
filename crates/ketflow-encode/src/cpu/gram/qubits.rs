//! Product states: two qubits with Bloch vectors a and b have the fidelity (1 + a·b) / 2.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, Complex64};

use super::groups::{GROUP, Groups};
use crate::cpu::batch::Batch;
use crate::cpu::evaluator::Evaluator;
use crate::cpu::level::dispatch;
use crate::cpu::product::prepare;
use crate::cpu::vector::bloch_vector;
use crate::gram::{Method, Target};
use crate::{Factor, Invalid, Plan, Rows, factor};

/// Smaller products become 0 on the way, because subnormal numbers are slow on many processors.
const NEGLIGIBLE: f64 = 1e-280;
const TASK_QUBITS: usize = 1 << 12;

/// The three coordinates of one qubit in each row of a group.
pub type Qubit = [[f64; GROUP]; 3];

/// The method that builds no state. It works in float64 whatever the precision.
pub struct QubitProducts<'a> {
    plan: &'a Plan,
    factors: &'a [Vec<Factor>],
    /// For each qubit, the axis whose coordinate is always zero, if there is one. It is stored last.
    flat_axes: Vec<Option<usize>>,
}

/// Each qubit's Bloch vector over √2.
type BlochVectors = Groups<Qubit>;

/// Coordinates are polynomials in the sines of the angles, so only zero ones vanish at arbitrary angles.
fn flat_axis(factors: &[Factor]) -> Option<usize> {
    let samples = [0.7, 1.9, 4.3].map(|seed: f64| {
        let unit = |angle| Complex64::cis(seed * (angle as f64 + 2.0).sqrt());
        let [zero, one] = factor::apply(factors, [Complex64::ONE, Complex64::ZERO], unit);
        let across = zero.conj() * one;
        [across.re, across.im, zero.norm_sqr() - one.norm_sqr()]
    });
    (0..3).find(|&axis| samples.iter().all(|vector| vector[axis].abs() < 1e-15))
}

impl<'a> QubitProducts<'a> {
    /// For a plan that starts and ends with the product of these `factors`.
    pub fn new(plan: &'a Plan, factors: &'a [Vec<Factor>]) -> Self {
        Self { plan, factors, flat_axes: factors.iter().map(|gates| flat_axis(gates)).collect() }
    }

    #[simd]
    fn fill<S: Simd>(&self, simd: S, batch: &Batch, out: &mut [Qubit]) -> Result<()> {
        let mut evaluator = Evaluator::<f64>::new(batch, 0..batch.rows.shape()[0])?;
        for (group, out) in out.chunks_mut(self.plan.qubits).enumerate() {
            let units = evaluator.units(simd, group * GROUP);
            for ((out, factors), flat_axis) in out.iter_mut().zip(self.factors).zip(&self.flat_axes)
            {
                let mut vector = bloch_vector(prepare::<S, f64>(simd, factors, units));
                vector.swap(flat_axis.unwrap_or(2), 2);
                *out = vector.map(|coordinate| *(coordinate * FRAC_1_SQRT_2));
            }
        }
        Ok(())
    }
}

impl Method for QubitProducts<'_> {
    type Block = BlochVectors;

    fn block_bytes(&self, _: &Rows, count: usize) -> u128 {
        BlochVectors::bytes(count, self.plan.qubits)
    }

    fn prepare(&self, rows: &Rows, block: &mut BlochVectors) -> Result<Option<usize>> {
        let qubits = self.plan.qubits;
        let step = TASK_QUBITS.div_ceil(qubits).next_multiple_of(2 * GROUP);
        let vectors = block.resize(rows.count(), qubits);
        let tasks = steps(0..rows.count(), step).zip(vectors.chunks_mut(step / GROUP * qubits));
        let rejected = threads::map(tasks, |(run, out)| {
            let fill = |batch: &Batch| dispatch!(simd => self.fill(simd, batch, out));
            let rows = rows.slice(run.clone());
            let rejected =
                rows.with_dense(|rows| Batch::run(self.plan, rows, Invalid::Error, fill))?;
            Ok(rejected.first().map(|row| run.start + row))
        })?;
        Ok(rejected.into_iter().flatten().next())
    }

    fn compare(&self, x: &BlochVectors, y: &BlochVectors, target: &Target) -> Result<()> {
        let width = self.plan.qubits;
        let is_flat = self.flat_axes.iter().all(Option::is_some);
        target.for_each_tile(0..x.rows, y.rows, |rows, columns| {
            let tile = fidelities(x.of(&rows), y.of(&columns), width, is_flat)?;
            target.put(rows, columns, tile.as_slice::<f64>(), Target::TILE);
            Ok(())
        })
    }
}

/// Those of a tile's groups of `width` qubits, in rows that are [`Target::TILE`] apart.
///
/// If it `is_flat`, every qubit's last coordinate is zero.
pub fn fidelities(x: &[Qubit], y: &[Qubit], width: usize, is_flat: bool) -> Result<Buffer> {
    let mut tile = Buffer::of::<f64>(x.len() / width * GROUP * Target::TILE)?;
    if is_flat {
        dispatch!(simd => products::<_, 2>(simd, x, y, width, tile.as_mut_slice()));
    } else {
        dispatch!(simd => products::<_, 3>(simd, x, y, width, tile.as_mut_slice()));
    }
    Ok(tile)
}

#[simd]
fn products<S: Simd, const AXES: usize>(
    simd: S,
    x: &[Qubit],
    y: &[Qubit],
    width: usize,
    tile: &mut [f64],
) {
    for (x, tile) in x.chunks(width).zip(tile.chunks_mut(GROUP * Target::TILE)) {
        for (group, y) in y.chunks(width).enumerate() {
            let halves = [four_rows::<S, AXES, 0>(simd, x, y), four_rows::<S, AXES, 4>(simd, x, y)];
            for (row, product) in halves.as_flattened().iter().enumerate() {
                product.store_slice(&mut tile[row * Target::TILE + group * GROUP..][..GROUP]);
            }
        }
    }
}

/// Four rows of one group against all of another, which is what sixteen registers hold.
#[inline(always)]
fn four_rows<S: Simd, const AXES: usize, const FIRST: usize>(
    simd: S,
    x: &[Qubit],
    y: &[Qubit],
) -> [f64x8<S>; 4] {
    let mut products = [f64x8::splat(simd, 1.0); 4];
    let zero = f64x8::splat(simd, 0.0);
    for (x, y) in x.chunks(16).zip(y.chunks(16)) {
        for (a, b) in x.iter().zip(y) {
            for (row, product) in products.iter_mut().enumerate() {
                let mut factor = f64x8::splat(simd, 0.5);
                for axis in 0..AXES {
                    factor = f64x8::load_array(simd, b[axis]).mul_add(a[axis][FIRST + row], factor);
                }
                *product *= factor;
            }
        }
        for product in &mut products {
            *product = product.simd_lt(NEGLIGIBLE).select(zero, *product);
        }
    }
    products
}
