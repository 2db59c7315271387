//! Projected kernels, from the qubits' Bloch vectors.

use ketflow_encode::Rows;
use ketflow_encode::gram::{Entries, InMemory, Matrix};

use crate::device::gram::{Destination, Gram, Side, on_cpu};
use crate::device::{Engines, Input, Place};
use crate::readout::allocate;
use crate::source::Source;
use crate::step::BatchStep;
use crate::{DType, Error, Invalid, Measurement, Precision, Result, Tensor, TensorView};

/// The [projected kernel](super::KernelKind::Projected) of what [`Readout::bloch`](crate::Readout::bloch)
/// gives, for those who keep the vectors. The matrix is float32 if `x` is, and else float64.
pub fn projected_kernel(x: &TensorView, y: Option<&TensorView>, gamma: f64) -> Result<Tensor> {
    check_gamma(gamma)?;
    let other = y.unwrap_or(x);
    let are_real = x.dtype().is_float() && other.dtype().is_float();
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
    let mut output = InMemory { out: entries.bytes_mut(), matrix };
    on_cpu(gram(x.clone(), y.cloned(), gamma, precision, Destination::Host(&mut output)))?;
    Ok(entries)
}

pub fn check_gamma(gamma: f64) -> Result<()> {
    if gamma.is_finite() && gamma >= 0.0 {
        return Ok(());
    }
    Err(Error::Argument(format!("gamma is a finite number from 0, not {gamma}")))
}

/// Rows x qubits x 3.
pub fn bloch_vectors(engines: &Engines, step: &BatchStep, source: &Source) -> Result<Tensor> {
    let plan = step.plan;
    let measurement = Measurement::bloch(plan.qubits);
    let mut vectors = allocate(measurement.dtype(plan), &[source.shape.count, plan.qubits, 3])?;
    step.walk(source, [Place::of(&mut vectors)], |rows, [out]| {
        let rows = engines.fetch(rows)?;
        Ok(((), engines.measure(plan, &rows, Invalid::Error, &measurement, out.into_bytes()?)?))
    })?;
    Ok(vectors)
}

/// The matrix for the Bloch vectors of both sides.
pub fn gram<'a>(
    x: TensorView<'a>,
    y: Option<TensorView<'a>>,
    gamma: f64,
    precision: Precision,
    output: Destination<'a>,
) -> Gram<'a> {
    let side = |vectors| Side {
        rows: Input::Host(Rows::Dense(vectors)),
        error: &|_| unreachable!("no row is rejected"),
    };
    let entries = Entries::Projected { gamma, qubits: x.shape()[1], precision };
    Gram { x: side(x), y: y.map(side), entries, memory: None, output }
}
