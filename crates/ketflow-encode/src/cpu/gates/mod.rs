//! Any gates, their read-out and their adjoint pass.
//!
//! A state is held as vectors with the real and imaginary parts apart. Up to a few qubits each lane
//! has a row of its own. Above, the lanes are the lowest bits of one row's index.

mod blocks;
mod diagonal;
mod lanes;
mod means;
mod product_start;
mod rotation;
mod schedule;
mod simulator;
mod transfer;
mod unitary;
mod written_start;

use fearless_simd::Simd;
use ketflow_runtime::{Result, steps};
use ketflow_tensor::TensorView;

use self::schedule::Schedule;
use self::simulator::Simulator;
use super::batch::Batch;
use super::chain::{self, Chain};
use super::evaluator::Evaluator;
use super::front;
use super::level::{dispatch, in_precision};
use super::rows::floats;
use super::vector::{Real, with_output};
use crate::{Gradients, Measurement, Start};

/// Writes each row's results to `out`, and its norm to `norms` unless that is empty.
pub fn forward(
    batch: &Batch,
    measurement: &Measurement,
    mut out: &mut [u8],
    mut norms: &mut [f64],
) -> Result<()> {
    let plan = batch.plan;
    let count = batch.rows.shape()[0];
    let row_bytes = out.len() / count;
    in_precision!(plan.working_precision(), T => {
        let schedule = Schedule::new::<T>(plan, measurement);
        let step = schedule.rows_per_task();
        let tasks = steps(0..count, step).map(|rows| (front(&mut out, rows.len() * row_bytes), front(&mut norms, rows.len()), rows));
        batch.for_each_task(step, tasks, |_, (out, norms, rows)| {
            let simulator = Simulator::<T>::new(batch, &schedule, rows.clone(), false)?;
            if let Some(start) = &simulator.start {
                norms.copy_from_slice(&start.norms[..norms.len()]);
            }
            with_output(out, plan.precision, |out| dispatch!(simd => forward_task(simd, simulator, rows, out)))
        })
    })
}

fn forward_task<S: Simd, T: Real>(
    simd: S,
    mut simulator: Simulator<T>,
    rows: std::ops::Range<usize>,
    mut out: &mut [T],
) -> Result<()> {
    let mut evaluator = Evaluator::<T>::by_group(simulator.batch, rows.clone())?;
    let row_len = out.len() / rows.len();
    // Phase layers have worked out their own angles.
    let is_written = matches!(simulator.batch.plan.start, Start::PhaseLayers(_));
    for vector in steps(0..rows.len(), T::LANES) {
        let units = if is_written { &[] } else { evaluator.units(simd, vector.start) };
        for lanes in simulator.schedule.split(units, rows.start + vector.start, vector.len()) {
            simulator.run(simd, lanes)?;
            simulator.measure(simd, lanes, front(&mut out, lanes.count * row_len))?;
        }
    }
    Ok(())
}

pub fn backward(
    batch: &Batch,
    measurement: &Measurement,
    upstream: &TensorView,
    gradients: Gradients,
) -> Result<()> {
    in_precision!(batch.plan.working_precision(), T => {
        let schedule = Schedule::new::<T>(batch.plan, measurement);
        chain::for_each_task(batch, schedule.rows_per_task(), gradients, |chain| {
            let simulator = Simulator::<T>::new(batch, &schedule, chain.rows.clone(), true)?;
            dispatch!(simd => backward_task(simd, simulator, upstream, chain))
        })
    })
}

fn backward_task<S: Simd, T: Real>(
    simd: S,
    mut simulator: Simulator<T>,
    upstream: &TensorView,
    mut chain: Chain<T>,
) -> Result<Vec<f64>> {
    let rows = chain.rows.clone();
    let mut evaluator = Evaluator::<T>::by_group(simulator.batch, rows.clone())?;
    let width = upstream.shape()[1];
    let features = chain.features.len() / rows.len();
    for vector in steps(0..rows.len(), T::LANES) {
        let units = evaluator.units(simd, vector.start);
        for lanes in simulator.schedule.split(units, rows.start + vector.start, vector.len()) {
            simulator.run(simd, lanes)?;
            simulator.seed(
                simd,
                lanes,
                &floats::<T>(upstream, lanes.first * width..(lanes.first + lanes.count) * width)?,
            )?;
            let out = &mut chain.features[(lanes.first - rows.start) * features..]
                [..lanes.count * features];
            simulator.unwind(simd, lanes, out)?;
        }
        simulator.chain(simd, units, &mut chain);
        chain.end_vector(simd, evaluator.values(), vector);
    }
    Ok(chain.finish(simd, evaluator.values()))
}
