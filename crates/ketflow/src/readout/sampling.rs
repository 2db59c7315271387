//! Read-out with the noise of a finite number of shots.

use ketflow_runtime::steps;

use super::{Readout, allocate};
use crate::device::{Engines, Place};
use crate::shots::Draws;
use crate::{
    DType, Error, Invalid, Measurement, Observable, Out, PauliString, Result, Rotation, Shots,
    Tensor, threads,
};

/// A task has as many rows as give about so many values, and at least one.
const TASK_VALUES: usize = 1 << 16;
const MOST_TASK_ROWS: usize = 256;
const MOST_OUTCOME_BITS: usize = 63;

impl Readout<'_> {
    /// [`Self::expect`] as a device would estimate it. Each Pauli string gets shots of its own.
    pub fn estimate(&self, observables: &[Observable], shots: Shots) -> Result<Tensor> {
        let (dtype, shape) = self.results(&Measurement::Means(observables.into()))?;
        let mut means = allocate(dtype, &shape)?;
        self.fill_estimates(observables, shots, Place::of(&mut means)).map(|()| means)
    }

    /// Writes [`Self::estimate`] to `out`, which is in main memory.
    pub fn estimate_into<'o>(
        &self,
        observables: &[Observable],
        shots: Shots,
        out: impl Into<Out<'o>>,
    ) -> Result<()> {
        let (dtype, shape) = self.results(&Measurement::Means(observables.into()))?;
        let out = out.into().checked("the results are", dtype, shape)?;
        self.fill_estimates(observables, shots, out)
    }

    /// Outcomes of some qubits or of all, numbered as in [`Self::probabilities`]: rows x shots, in int64.
    pub fn sample(&self, qubits: Option<Vec<usize>>, shots: Shots) -> Result<Tensor> {
        let mut samples = allocate(DType::I64, &[self.rows(), shots.count() as usize])?;
        self.fill_samples(qubits, shots, Place::of(&mut samples)).map(|()| samples)
    }

    /// Writes [`Self::sample`] to `out`, which is in main memory.
    pub fn sample_into<'o>(
        &self,
        qubits: Option<Vec<usize>>,
        shots: Shots,
        out: impl Into<Out<'o>>,
    ) -> Result<()> {
        let shape = [self.rows(), shots.count() as usize];
        self.fill_samples(qubits, shots, out.into().checked("the samples are", DType::I64, shape)?)
    }

    fn fill_estimates(&self, observables: &[Observable], shots: Shots, out: Place) -> Result<()> {
        let strings = observables.iter().flat_map(|observable| &observable.0);
        let strings = strings.map(|(_, paulis)| Observable(vec![(1.0, paulis.clone())]));
        let strings = Measurement::Means(strings.collect());
        let dtype = self.real_type();
        self.draw(&strings, shots, observables.len(), out, |means, mut draws, out| {
            let mut means = means.iter();
            for (number, observable) in observables.iter().enumerate() {
                let mut sum = 0.0;
                for ((coefficient, paulis), mean) in observable.0.iter().zip(&mut means) {
                    sum += coefficient * estimated_mean(paulis, *mean, &mut draws);
                }
                match dtype {
                    DType::F32 => bytemuck::cast_slice_mut(out)[number] = sum as f32,
                    _ => bytemuck::cast_slice_mut(out)[number] = sum,
                }
            }
            Ok(())
        })
    }

    fn fill_samples(&self, qubits: Option<Vec<usize>>, shots: Shots, out: Place) -> Result<()> {
        let measurement = self.probabilities(qubits);
        let count = shots.count() as usize;
        if let Measurement::Probabilities(qubits) = &measurement
            && self.plan.is_product()
            && self.plan.qubits > most_qubits_to_list(shots)
            && !qubits.is_empty()
        {
            measurement.check_qubits(&self.plan)?;
            if qubits.len() > MOST_OUTCOME_BITS {
                return Err(Error::Argument(format!(
                    "an outcome is an int64, which holds {MOST_OUTCOME_BITS} qubits and not {}; name fewer with `on`",
                    qubits.len()
                )));
            }
            let each_z = qubits.iter().map(|&qubit| Observable::pauli(qubit, Rotation::Z));
            let each_z = Measurement::Means(each_z.collect());
            return self.draw(&each_z, shots, count, out, |means, mut draws, out| {
                draws.independent_outcomes(means, bytemuck::cast_slice_mut(out))
            });
        }
        self.draw(&measurement, shots, count, out, |exact, mut draws, out| {
            draws.outcomes(exact, bytemuck::cast_slice_mut(out))
        })
    }

    /// Has `fill_row` turn each row's exact results, in float64, into its `out_width` values of `out`.
    fn draw(
        &self,
        measurement: &Measurement,
        shots: Shots,
        out_width: usize,
        mut out: Place,
        fill_row: impl Fn(&mut [f64], Draws, &mut [u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let task = self.task(measurement)?;
        let (dtype, [_, width]) = task.results(self.rows());
        let engine = Engines::new(&self.options)?;
        let step = (TASK_VALUES / (width + out_width).max(1)).clamp(1, MOST_TASK_ROWS);
        self.source.stream(|first, batch| {
            let tasks = steps(0..batch.rows.count(), step).map(|run| (out.front(run.len()), run));
            threads::for_each(tasks, |(mut out, run)| {
                let rows = batch.rows.slice(run.clone());
                let first = first + run.start;
                let mut exact = allocate(dtype, &[run.len(), width])?;
                let rejected = engine.measure(
                    &task.plan,
                    &rows,
                    Invalid::Error,
                    &task.measurement,
                    exact.bytes_mut(),
                )?;
                if let Some(&row) = rejected.first() {
                    return Err(self.step().error(first + row, &rows, row));
                }
                let mut exact = exact.widen(DType::F64)?;
                let exact: &mut [f64] = bytemuck::cast_slice_mut(exact.bytes_mut());
                for (number, exact) in (first..).zip(exact.chunks_mut(width.max(1))) {
                    fill_row(exact, shots.draws(&[number]), out.front(1).into_bytes()?)?;
                }
                Ok(())
            })
        })
    }
}

/// Up to here, listing a product state's probabilities takes less time than it saves the draws.
fn most_qubits_to_list(shots: Shots) -> usize {
    (shots.count().ilog2() as usize + 4).min(20)
}

/// Each shot of a Pauli string gives 1 or -1.
fn estimated_mean(paulis: &PauliString, mean: f64, draws: &mut Draws) -> f64 {
    if paulis.0.is_empty() { 1.0 } else { 2.0 * draws.frequency((1.0 + mean) / 2.0) - 1.0 }
}
