//! Running the CPU backend, and judging what it gives.

use std::sync::{Mutex, PoisonError};

use ketflow_encode::cpu::{Cpu, SimdLevel};
use ketflow_encode::{Backend, Gradients, Input, Invalid, Measurement, Plan, Precision, Rows};
use ketflow_tensor::{Complex64, DType, Tensor, TensorView};

/// Runs `check` at each level of this processor. The level is the whole process's.
pub fn at_every_level(mut check: impl FnMut(SimdLevel)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for &level in SimdLevel::ALL.iter().rev().filter(|level| level.is_available()) {
        level.select().unwrap();
        check(level);
    }
}

pub fn view<'a>(plan: &Plan, rows: &'a [f64]) -> TensorView<'a> {
    TensorView::from_slice(rows, &[rows.len() / plan.width, plan.width]).unwrap()
}

/// The states, one after another, and the rows that have none.
pub fn encode(plan: &Plan, rows: &[f64]) -> (Vec<Complex64>, Vec<usize>) {
    let count = rows.len() / plan.width;
    let mut states = Cpu.allocate(plan.precision.dtype(), &[count, 1 << plan.qubits]).unwrap();
    let mut norms = vec![0.0; plan.norm_count(count)];
    let rows = Input::Host(Rows::Dense(view(plan, rows)));
    let rejected = Cpu.encode(plan, rows, Invalid::Skip, states.bytes_mut(), &mut norms).unwrap();
    (states.widen(DType::C128).unwrap().values().unwrap().to_vec(), rejected)
}

/// The results, one row after another. A complex one is two numbers.
pub fn measure(plan: &Plan, rows: &[f64], measurement: &Measurement) -> Vec<f64> {
    if *measurement == Measurement::State {
        return bytemuck::cast_slice(&encode(plan, rows).0).to_vec();
    }
    let shape = [rows.len() / plan.width, measurement.width(plan)];
    let mut results = Cpu.allocate(measurement.dtype(plan), &shape).unwrap();
    let rows = Input::Host(Rows::Dense(view(plan, rows)));
    Cpu.measure(plan, rows, Invalid::Error, measurement, results.bytes_mut()).unwrap();
    wide(results)
}

/// The gradients by the rows and by the weights, given that by the results of [`measure`].
pub fn backward(
    plan: &Plan,
    rows: &[f64],
    measurement: &Measurement,
    upstream: &[f64],
) -> (Vec<f64>, Vec<f64>) {
    let rows = view(plan, rows);
    let shape = [rows.shape()[0], measurement.width(plan)];
    let upstream = match measurement {
        Measurement::State => {
            TensorView::from_slice::<Complex64>(bytemuck::cast_slice(upstream), &shape)
        }
        _ => TensorView::from_slice(upstream, &shape),
    };
    let mut features = Cpu.allocate(plan.precision.dtype().real(), rows.shape()).unwrap();
    let mut weights = vec![0.0; plan.weights.len()];
    let gradients = Gradients {
        features: Some(features.bytes_mut()),
        weights_by_row: None,
        weights: &mut weights,
    };
    let rows = Input::Host(Rows::Dense(rows));
    assert_eq!(Cpu.backward(plan, rows, measurement, &upstream.unwrap(), gradients).unwrap(), []);
    (wide(features), weights)
}

fn wide(numbers: Tensor) -> Vec<f64> {
    numbers.widen(DType::F64).unwrap().values().unwrap().to_vec()
}

pub fn tolerance(precision: Precision) -> f64 {
    if precision == Precision::Complex64 { 5e-6 } else { 1e-11 }
}

/// The largest 2-norm of the difference of two states. It is NaN if any is.
pub fn error(qubits: usize, got: &[Complex64], want: &[Complex64]) -> f64 {
    assert_eq!(got.len(), want.len());
    let squares = Vec::from_iter(got.iter().zip(want).map(|(got, want)| (got - want).norm_sqr()));
    let errors = squares.chunks(1 << qubits).map(|state| state.iter().sum::<f64>().sqrt());
    errors.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap()
}

pub fn angles(random: &mut fastrand::Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| 6.0 * random.f64() - 3.0).collect()
}
