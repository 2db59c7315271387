//! Product states. By one qubit's Bloch vector a, the slope of Π (1 + a·b) / 2 is b / 2 times the
//! other qubits' factors.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, interrupt, steps, threads};
use ketflow_tensor::TensorView;

use super::Fidelities;
use super::upstream::Upstream;
use crate::cpu::gram::groups::{GROUP, Groups};
use crate::cpu::gram::qubits::{Qubit, fidelities};
use crate::cpu::level::dispatch;
use crate::cpu::vector::{Real, window};
use crate::gram::Target;

/// The rows whose gradient one task sums.
const TASK_ROWS: usize = 4 * GROUP;
/// So many rows of y meet a group of x at once, so that their products do not wait for each other.
const PARTNERS: usize = 4;

/// Each qubit's Bloch vector over √2.
struct Side(Groups<[f64; GROUP]>);

impl Side {
    fn new(rows: &TensorView) -> Result<Self> {
        let mut groups = Groups::default();
        groups.load(rows, rows.shape()[1], FRAC_1_SQRT_2).map(|()| Self(groups))
    }

    fn of(&self, rows: &Range<usize>) -> &[Qubit] {
        self.0.of(rows).as_chunks().0
    }
}

pub struct ReadyQubits {
    x: Side,
    y: Option<Side>,
    qubits: usize,
}

impl ReadyQubits {
    pub fn new(Fidelities { x, y, .. }: &Fidelities) -> Result<Self> {
        let y = y.as_ref().map(Side::new).transpose()?;
        Ok(Self { x: Side::new(x)?, y, qubits: x.shape()[1] / 3 })
    }

    fn y(&self) -> &Side {
        self.y.as_ref().unwrap_or(&self.x)
    }

    pub fn compare(&self, target: &Target) -> Result<()> {
        target.for_each_tile(0..self.x.0.rows, self.y().0.rows, |rows, columns| {
            let tile = fidelities(self.x.of(&rows), self.y().of(&columns), self.qubits, false)?;
            target.put(rows, columns, tile.as_slice::<f64>(), Target::TILE);
            Ok(())
        })
    }

    pub fn gradient<T: Real>(&self, upstream: Upstream, out: &mut [T]) -> Result<()> {
        let by_column = upstream.transposed();
        let width = 3 * self.qubits;
        let tasks = steps(0..self.x.0.rows, TASK_ROWS).zip(out.chunks_mut(TASK_ROWS * width));
        threads::for_each(tasks, |(rows, out)| {
            let x = self.x.of(&rows);
            let mut sums = vec![Qubit::default(); x.len()];
            for columns in steps(0..self.y().0.rows, Target::TILE) {
                interrupt::poll()?;
                let y = self.y().of(&columns);
                let upstream = by_column.tile(columns, rows.clone())?;
                let tile =
                    Tile { x, y, qubits: self.qubits, upstream: &upstream, rows: rows.len() };
                dispatch!(simd => tile.add_slopes(simd, &mut sums));
            }
            for (row, out) in out.chunks_mut(width).enumerate() {
                for (out, sum) in out.iter_mut().zip(&sums.as_flattened()[row / GROUP * width..]) {
                    *out = T::from_f64(sum[row % GROUP] * FRAC_1_SQRT_2);
                }
            }
            Ok(())
        })
    }
}

struct Tile<'a> {
    x: &'a [Qubit],
    y: &'a [Qubit],
    qubits: usize,
    /// For each row of y, a value for each of the `rows` of x.
    upstream: &'a [f64],
    rows: usize,
}

/// What the way back over the qubits needs of one, for each partner.
#[derive(Clone, Copy)]
struct Step<S: Simd> {
    factors: [f64x8<S>; PARTNERS],
    /// The upstream gradient times the factors of the earlier qubits.
    before: [f64x8<S>; PARTNERS],
}

impl Tile<'_> {
    /// `sums` is laid out as x is.
    #[simd]
    fn add_slopes<S: Simd>(&self, simd: S, sums: &mut [Qubit]) {
        let zeros = [f64x8::splat(simd, 0.0); PARTNERS];
        let mut steps = vec![Step { factors: zeros, before: zeros }; self.qubits];
        let groups = self.x.chunks(self.qubits).zip(sums.chunks_mut(self.qubits));
        for (first_row, (x, sums)) in (0..).step_by(GROUP).zip(groups) {
            for (first_column, y) in (0..).step_by(GROUP).zip(self.y.chunks(self.qubits)) {
                // The columns that pad the last group lie beyond the end, and so count for nothing.
                let mut upstream = [zeros; 2];
                for (column, upstream) in (first_column..).zip(upstream.as_flattened_mut()) {
                    let values = window(self.upstream, column * self.rows + first_row);
                    *upstream = f64x8::load_array(simd, values);
                }
                add_partners::<S, 0>(simd, x, y, upstream[0], &mut steps, sums);
                add_partners::<S, PARTNERS>(simd, x, y, upstream[1], &mut steps, sums);
            }
        }
    }
}

/// Goes over the qubits and back, since dividing the product by a factor fails where that is zero.
#[inline(always)]
fn add_partners<S: Simd, const FIRST: usize>(
    simd: S,
    x: &[Qubit],
    y: &[Qubit],
    upstream: [f64x8<S>; PARTNERS],
    steps: &mut [Step<S>],
    sums: &mut [Qubit],
) {
    let mut before = upstream;
    for ((a, b), step) in x.iter().zip(y).zip(&mut *steps) {
        step.before = before;
        for partner in 0..PARTNERS {
            let mut factor = f64x8::splat(simd, 0.5);
            for axis in 0..3 {
                factor = f64x8::load_array(simd, a[axis]).mul_add(b[axis][FIRST + partner], factor);
            }
            step.factors[partner] = factor;
            before[partner] *= factor;
        }
    }
    let mut after = [f64x8::splat(simd, 1.0); PARTNERS];
    for ((sum, b), step) in sums.iter_mut().zip(y).zip(&*steps).rev() {
        let mut others = step.before;
        for partner in 0..PARTNERS {
            others[partner] *= after[partner];
            after[partner] *= step.factors[partner];
        }
        for axis in 0..3 {
            let mut total = f64x8::load_array(simd, sum[axis]);
            for partner in 0..PARTNERS {
                total = others[partner].mul_add(b[axis][FIRST + partner], total);
            }
            sum[axis] = *total;
        }
    }
}
