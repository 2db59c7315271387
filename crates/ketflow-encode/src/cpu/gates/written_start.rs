//! A start that is no product: written for all of a task's rows at once, then moved into lanes.

use std::ops::Range;

use fearless_simd::Simd;
use ketflow_runtime::Result;
use ketflow_tensor::{Buffer, Complex64};

use super::lanes::Lanes;
use super::transfer::Indices;
use crate::cpu::batch::Batch;
use crate::cpu::normalisation::Normalised;
use crate::cpu::vector::{Planes, Real};
use crate::{Plan, Start};

pub struct WrittenStart {
    plan: Plan,
    first_row: usize,
    is_complex: bool,
    states: Buffer,
    /// Empty unless the rows are normalised.
    pub norms: Vec<f64>,
    /// Its qubits are the lowest bits.
    indices: Indices,
}

impl WrittenStart {
    /// Rejects the rows that have no state.
    pub fn new<T: Real>(batch: &Batch, rows: Range<usize>) -> Result<Self> {
        let plan = Plan { precision: batch.plan.working_precision(), ..batch.plan.of_start() };
        let (states, norms) = match &plan.start {
            Start::Constant(amplitudes) => (repeated::<T>(amplitudes, rows.len())?, Vec::new()),
            _ => batch.states_of(&plan, rows.clone())?,
        };
        let indices = Indices::new((0..plan.qubits).map(|bit| 1 << bit));
        let is_complex = batch.rows.dtype().is_complex();
        Ok(Self { plan, first_row: rows.start, is_complex, states, norms, indices })
    }

    fn states_of<T: Real>(&self, lanes: Lanes<T>) -> &[T] {
        let len = 2 << self.plan.qubits;
        &self.states.as_slice()[(lanes.first - self.first_row) * len..][..lanes.count * len]
    }

    pub fn load<S: Simd, T: Real>(&self, simd: S, lanes: Lanes<T>, state: &mut [Planes<T>]) {
        self.indices.load(simd, lanes, self.states_of(lanes), state);
    }

    /// For an amplitude start, writes the gradient by the values that it takes to `features`.
    pub fn pull_back<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        gradient: &[Planes<T>],
        features: &mut [T],
    ) -> Result<()> {
        if features.is_empty() || !self.plan.normalises() {
            return Ok(());
        }
        let states = self.states_of(lanes);
        let mut upstream = Buffer::of::<T>(states.len())?;
        self.indices.unload(simd, lanes, gradient, upstream.as_mut_slice());
        let norms = &self.norms[lanes.first - self.first_row..][..lanes.count];
        let rows =
            Normalised { states, norms, width: self.plan.width, is_complex: self.is_complex };
        rows.pull_back(simd, upstream.as_slice(), features);
        Ok(())
    }
}

/// The same state for each of so many rows.
fn repeated<T: Real>(amplitudes: &[Complex64], rows: usize) -> Result<Buffer> {
    let mut states = Buffer::of::<[T; 2]>(rows * amplitudes.len())?;
    for (out, amplitude) in states.as_mut_slice().iter_mut().zip(amplitudes.iter().cycle()) {
        *out = [T::from_f64(amplitude.re), T::from_f64(amplitude.im)];
    }
    Ok(states)
}
