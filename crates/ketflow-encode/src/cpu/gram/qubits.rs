//! Product states: two qubits with Bloch vectors a and b have the fidelity (1 + a·b) / 2.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, Complex64, TensorView};

use crate::cpu::encode;
use crate::cpu::level::dispatch;
use crate::gram::{Method, Operand, Target};
use crate::{Invalid, Layers, Plan, Precision, Recipe, Rotation};

const GROUP: usize = 8;
/// Smaller products become 0 on the way, because subnormal numbers are slow on many processors.
const NEGLIGIBLE: f64 = 1e-280;
const TASK_QUBITS: usize = 1 << 12;

/// The three coordinates of one qubit in each row of a group.
type Qubit = [[f64; GROUP]; 3];

/// The method that builds no state. It works in float64 whatever the precision.
pub struct QubitProducts<'a> {
    /// The plan of the whole rows.
    pub plan: &'a Plan,
    /// The plan of one feature.
    pub single: &'a Plan,
}

/// Each qubit's Bloch vector over √2, as `[group of 8 rows][feature][coordinate][row]`.
#[derive(Default)]
pub struct BlochVectors {
    rows: usize,
    qubits: Vec<Qubit>,
}

impl BlochVectors {
    /// The coordinates, in the layout above.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.qubits)
    }
}

impl QubitProducts<'_> {
    /// The order in which x, y and z are stored, and whether the last is always zero.
    fn axes(&self) -> ([usize; 3], bool) {
        use crate::Qubit::{Layered, Turned};
        match self.single.recipe {
            Recipe::Product { qubit: Turned(Rotation::X), .. } => ([1, 2, 0], true),
            Recipe::Product { qubit: Turned(_), .. } => ([0, 2, 1], true),
            Recipe::Product { qubit: Layered(Layers { count: 1, closing_hadamard }), .. } => {
                (if closing_hadamard { [1, 2, 0] } else { [0, 1, 2] }, true)
            }
            _ => ([0, 1, 2], false),
        }
    }

    /// Fills the groups of `rows`, the first of which is at place `lane`. Gives the first invalid row.
    fn fill(&self, rows: &TensorView, lane: usize, out: &mut [Qubit]) -> Result<Option<usize>> {
        let (width, features) = (self.plan.width, rows.to_tensor()?.reshape(&[rows.len(), 1])?);
        let mut states = Buffer::of::<[Complex64; 2]>(rows.len())?;
        let (precision, features) = (Precision::Complex128, features.view());
        let bad = encode(self.single, &features, precision, Invalid::Skip, &mut states, &mut [])?;
        let (order, _) = self.axes();
        for (row, states) in (lane..).zip(states.as_slice::<[Complex64; 2]>().chunks(width)) {
            for (qubit, [zero, one]) in out[row / GROUP * width..].iter_mut().zip(states) {
                let across = 2.0 * zero.conj() * one;
                let vector = [across.re, across.im, zero.norm_sqr() - one.norm_sqr()];
                let vector = order.map(|axis| vector[axis]);
                for (lanes, coordinate) in qubit.iter_mut().zip(vector) {
                    lanes[row % GROUP] = coordinate * FRAC_1_SQRT_2;
                }
            }
        }
        Ok(bad.first().map(|feature| feature / width))
    }
}

impl Method for QubitProducts<'_> {
    type Block = BlochVectors;

    fn block_bytes(&self, _: &Operand, count: usize) -> u128 {
        (count.div_ceil(GROUP) * size_of::<Qubit>()) as u128 * self.plan.width as u128
    }

    fn prepare(&self, rows: &Operand, range: Range<usize>, block: &mut BlochVectors) -> Result<()> {
        let width = self.plan.width;
        let step = TASK_QUBITS.div_ceil(width).next_multiple_of(GROUP);
        block.rows = range.len();
        block.qubits.resize(range.len().div_ceil(GROUP) * width, Qubit::default());
        rows.for_each_run(range, |first, rows| {
            let (lane, count) = (first % GROUP, rows.shape()[0]);
            let tasks = block.qubits[first / GROUP * width..].chunks_mut(step / GROUP * width);
            threads::for_each((0..lane + count).step_by(step).zip(tasks), |(start, out)| {
                let (run, few) = (
                    start.saturating_sub(lane)..count.min(start + step - lane),
                    TASK_QUBITS.div_ceil(width),
                );
                steps(run, few).try_for_each(|some| {
                    let (first, some) = (some.start, rows.slice(0, some));
                    match self.fill(&some, lane + first - start, out)? {
                        Some(row) => Err(self.plan.explain(rows, first + row)),
                        None => Ok(()),
                    }
                })
            })
        })
    }

    fn compare(&self, x: &BlochVectors, y: &BlochVectors, target: &Target) -> Result<()> {
        let width = self.plan.width;
        let groups =
            |rows: &Range<usize>| rows.start / GROUP * width..rows.end.div_ceil(GROUP) * width;
        target.for_each_tile(0..x.rows, y.rows, |rows, columns| {
            let (x, y) = (&x.qubits[groups(&rows)], &y.qubits[groups(&columns)]);
            let mut tile = Buffer::of::<f64>(rows.len().next_multiple_of(GROUP) * Target::TILE)?;
            match self.axes() {
                (_, true) => {
                    dispatch!(simd => products::<_, 2>(simd, x, y, width, tile.as_mut_slice()))
                }
                (_, false) => {
                    dispatch!(simd => products::<_, 3>(simd, x, y, width, tile.as_mut_slice()))
                }
            }
            target.put(rows, columns, tile.as_slice::<f64>(), Target::TILE);
            Ok(())
        })
    }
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
    let (mut products, zero) = ([f64x8::splat(simd, 1.0); 4], f64x8::splat(simd, 0.0));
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
