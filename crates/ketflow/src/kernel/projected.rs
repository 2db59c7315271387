//! Projected kernels, from the qubits' Bloch vectors.

use ketflow_encode::Rows;
use ketflow_encode::cpu::gram::Gaussians;
use ketflow_encode::gram::{Gram, InMemory, Matrix, Output, Side};

use crate::device::{Engine, Place};
use crate::readout::{allocate, bloch_measurement};
use crate::source::Source;
use crate::step::BatchStep;
use crate::{DType, Error, Invalid, Precision, Result, Tensor, TensorView};

/// The [projected kernel](super::KernelKind::Projected) of what [`Readout::bloch`](crate::Readout::bloch)
/// gives, for those who keep the vectors. The matrix is float32 if `x` is, and else float64.
pub fn projected_kernel(x: &TensorView, y: Option<&TensorView>, gamma: f64) -> Result<Tensor> {
    check_gamma(gamma)?;
    let other = y.unwrap_or(x);
    let are_real = x.dtype().kind() == 'f' && other.dtype().kind() == 'f';
    let shape = match (x.shape(), other.shape()) {
        (&[rows, a, 3], &[columns, b, 3]) if a == b && a > 0 && are_real => [rows, columns],
        (x, y) => {
            return Err(Error::Argument(format!(
                "Bloch vectors are real, and rows x qubits x 3 on the same qubits, not {x:?} and {y:?}"
            )));
        }
    };
    let precision =
        if x.dtype() == DType::F32 { Precision::Complex64 } else { Precision::Complex128 };
    let mut entries = allocate(precision.dtype().real(), &shape)?;
    let matrix = Matrix { shape, precision, progress: &|_| Ok(()) };
    fill(x, y, gamma, None, &mut InMemory { out: entries.bytes_mut(), matrix })?;
    Ok(entries)
}

pub fn check_gamma(gamma: f64) -> Result<()> {
    if gamma.is_finite() && gamma >= 0.0 {
        return Ok(());
    }
    Err(Error::Argument(format!("gamma is a finite number from 0, not {gamma}")))
}

/// Rows x qubits x 3.
pub fn bloch_vectors(engine: &Engine, step: &BatchStep, source: &Source) -> Result<Tensor> {
    let plan = step.plan;
    let measurement = bloch_measurement(plan.qubits);
    let mut vectors = allocate(measurement.dtype(plan), &[source.shape.count, plan.qubits, 3])?;
    step.walk(source, [Place::of(&mut vectors)], |rows, [out]| {
        Ok(((), engine.measure(plan, rows, Invalid::Error, &measurement, out.into_bytes()?)?))
    })?;
    Ok(vectors)
}

pub fn fill(
    x: &TensorView,
    y: Option<&TensorView>,
    gamma: f64,
    memory: Option<usize>,
    output: &mut dyn Output,
) -> Result<()> {
    fn side<'a>(vectors: &TensorView<'a>) -> Side<'a> {
        Side { rows: Rows::Dense(vectors.clone()), error: &|_| unreachable!("no row is rejected") }
    }
    // For qubits with the Bloch vectors a and b, the squared Frobenius distance is |a - b|² / 2.
    let method = Gaussians { width: 3 * x.shape()[1], gamma: gamma / 2.0 };
    Gram { x: side(x), y: y.map(side), memory, output }.run(&method)
}
