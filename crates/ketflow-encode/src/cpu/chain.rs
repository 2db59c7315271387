//! The chain rule, from the gradient by a gate's generators to that by features and weights.
//!
//! With g the gradient by the state ψ after a gate, a loss changes by Im <g|P|ψ> t under exp(-i t P).
//! These four numbers, for P = I, X, Y and Z, are all that a run of one-qubit gates needs of a state.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, Complex64};

use super::batch::Batch;
use super::front;
use super::vector::{Column, GROUP, Planar, Planes, Real, load, stored, with_output};
use crate::angles::Scope;
use crate::factor::Matrix;
use crate::{Factor, Gradients, Rotation};

/// Each task keeps its own sums for the weights, so there are not many more than this.
const MOST_TASKS: usize = 256;

/// Runs `task` on runs of at least `step` rows. It gives their sum of the gradient by the weights.
pub fn for_each_task<T: Real>(
    batch: &Batch,
    step: usize,
    gradients: Gradients,
    task: impl Fn(Chain<T>) -> Result<Vec<f64>> + Sync,
) -> Result<()> {
    let plan = batch.plan;
    let count = batch.rows.shape()[0];
    let size = plan.precision.dtype().real().size();
    let row_bytes = plan.width * size * if batch.rows.dtype().is_complex() { 2 } else { 1 };
    let mut features = gradients.features.unwrap_or_default();
    let mut weights = gradients.weights_by_row.unwrap_or_default();
    let step = count.div_ceil(MOST_TASKS).next_multiple_of(step);
    let tasks = steps(0..count, step).map(|rows| {
        (
            front(&mut features, rows.len() * row_bytes),
            front(&mut weights, rows.len() * plan.weights.len() * size),
            rows,
        )
    });
    let sums = threads::map(tasks, |(features, weights, rows)| {
        with_output(features, plan.precision, |features| {
            with_output(weights, plan.precision, |weights| {
                task(Chain::new(batch, rows, features, weights)?)
            })
        })
    })?;
    for sums in sums {
        gradients.weights.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
    }
    Ok(())
}

/// One task's gradients, which it gathers a vector of rows at a time.
pub struct Chain<'a, T: Real> {
    batch: &'a Batch<'a>,
    pub rows: Range<usize>,
    /// For each of the rows. These two are empty if they are not wanted.
    pub features: &'a mut [T],
    weights: &'a mut [T],
    by_angle: Buffer,
    by_node: Buffer,
}

impl<'a, T: Real> Chain<'a, T> {
    fn new(
        batch: &'a Batch<'a>,
        rows: Range<usize>,
        features: &'a mut [T],
        weights: &'a mut [T],
    ) -> Result<Self> {
        let angles = &batch.plan.angles;
        let mut by_angle = Buffer::of::<T::Lanes>(angles.outputs().len())?;
        let mut by_node = Buffer::of::<Column>(angles.node_count())?;
        by_angle.fill(0);
        by_node.fill(0);
        features.fill(T::default());
        weights.fill(T::default());
        Ok(Self { batch, rows, features, weights, by_angle, by_node })
    }

    #[inline(always)]
    pub fn add_angle<S: Simd>(&mut self, simd: S, angle: usize, gradient: T::Vector<S>) {
        let sum = &mut self.by_angle.as_mut_slice::<T::Lanes>()[angle];
        *sum = stored::<S, T>(load::<S, T>(simd, sum) + gradient);
    }

    /// Goes back through a run of gates, given the four numbers at its end.
    #[simd]
    pub fn add_run<S: Simd>(
        &mut self,
        simd: S,
        factors: &[Factor],
        units: &[Planes<T>],
        sums: &[T::Lanes; 4],
    ) {
        let identity = load::<S, T>(simd, &sums[0]);
        let [mut x, mut y, mut z] = [
            load::<S, T>(simd, &sums[1]),
            load::<S, T>(simd, &sums[2]),
            load::<S, T>(simd, &sums[3]),
        ];
        for factor in factors.iter().rev() {
            match *factor {
                Factor::Hadamard => [x, y, z] = [z, -y, x],
                Factor::GlobalPhase(angle) => self.add_angle(simd, angle, -identity),
                Factor::Phase(angle) => {
                    self.add_angle(simd, angle, (z - identity) * T::from_f64(0.5));
                    [x, y] = turned_back(Planar::<S, T>::load(simd, &units[angle]), x, y);
                }
                Factor::Rotation(axis, angle) => {
                    let half = Planar::<S, T>::load(simd, &units[angle]);
                    let (along, first, second) = match axis {
                        Rotation::X => (x, &mut y, &mut z),
                        Rotation::Y => (y, &mut z, &mut x),
                        Rotation::Z => (z, &mut x, &mut y),
                    };
                    self.add_angle(simd, angle, along);
                    [*first, *second] = turned_back(half * half, *first, *second);
                }
                Factor::Fixed(ref matrix) => {
                    let mut turned = [x; 3];
                    for (turned, image) in turned.iter_mut().zip(images_of_axes(matrix)) {
                        *turned = x * T::from_f64(image[0])
                            + y * T::from_f64(image[1])
                            + z * T::from_f64(image[2]);
                    }
                    [x, y, z] = turned;
                }
            }
        }
    }

    /// Passes what was added for the vector of `rows`, counted within the task, on to its features.
    #[simd]
    pub fn end_vector<S: Simd>(&mut self, _: S, values: &[Column], rows: Range<usize>) {
        let angles = &self.batch.plan.angles;
        let by_node = self.by_node.as_mut_slice::<Column>();
        let first_lane = rows.start % GROUP;
        for (&node, gradient) in
            angles.outputs().iter().zip(self.by_angle.as_mut_slice::<T::Lanes>())
        {
            let gradient = std::mem::replace(gradient, T::Lanes::zeroed());
            // Lanes without a row may hold NaN.
            for (lane, (sum, gradient)) in
                by_node[node][first_lane..].iter_mut().zip(gradient.as_ref()).enumerate()
            {
                *sum += if lane < rows.len() { gradient.to_f64() } else { 0.0 };
            }
        }
        let lanes = first_lane..first_lane + rows.len();
        angles.pull_back(Scope::Row, lanes.clone(), values, by_node, |_, _| {});
        let add = |out: &mut [T], position: usize, gradient: &Column| {
            let width = out.len() / self.rows.len();
            for (row, gradient) in rows.clone().zip(&gradient[first_lane..]) {
                out[row * width + position] += T::from_f64(*gradient);
            }
        };
        if !self.features.is_empty() {
            for (position, gradient) in angles.columns().zip(by_node.iter_mut()) {
                add(self.features, position, &std::mem::take(gradient));
            }
        }
        if !self.weights.is_empty() {
            angles.pull_back(Scope::Shared, lanes, values, by_node, |position, gradient| {
                add(self.weights, position, gradient)
            });
        }
    }

    /// The sum over the task's rows of the gradient by each weight, unless each row has its own.
    #[simd]
    pub fn finish<S: Simd>(mut self, _: S, values: &[Column]) -> Vec<f64> {
        let plan = self.batch.plan;
        let mut sums = vec![0.0; plan.weights.len()];
        let add =
            |position: usize, gradient: &Column| sums[position] += gradient.iter().sum::<f64>();
        let lanes = 0..self.rows.len().min(GROUP);
        plan.angles.pull_back(Scope::Shared, lanes, values, self.by_node.as_mut_slice(), add);
        sums
    }
}

/// Two coordinates before a turn from the first axis toward the second.
#[inline(always)]
fn turned_back<S: Simd, T: Real>(
    turn: Planar<S, T>,
    first: T::Vector<S>,
    second: T::Vector<S>,
) -> [T::Vector<S>; 2] {
    let coordinates = Planar { re: first, im: second };
    [turn.dot(coordinates), turn.cross(coordinates)]
}

/// Where a gate takes the Bloch vectors of |+>, |+i> and |0>.
fn images_of_axes(matrix: &Matrix) -> [[f64; 3]; 3] {
    let root = Complex64::from(FRAC_1_SQRT_2);
    [[root, root], [root, root * Complex64::I], [Complex64::ONE, Complex64::ZERO]].map(|qubit| {
        let [zero, one] = matrix.map(|row| row[0] * qubit[0] + row[1] * qubit[1]);
        let across = 2.0 * zero.conj() * one;
        [across.re, across.im, zero.norm_sqr() - one.norm_sqr()]
    })
}
