//! Gates on one qubit as constant matrices.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, PI, TAU};

use ketflow_encode::circuit::{Expression, Gate};
use ketflow_tensor::Complex64;

/// By rows.
pub type Matrix = [Complex64; 4];

/// None for a gate on several qubits, or one whose angles are not constant.
pub fn of(gate: Gate, angles: &[Expression]) -> Option<Matrix> {
    let angles: Vec<f64> = angles.iter().map(Expression::constant).collect::<Option<_>>()?;
    let phase = |angle| u(0.0, 0.0, angle, 0.0);
    Some(match gate {
        Gate::H => [1.0, 1.0, 1.0, -1.0].map(|sign| (sign * FRAC_1_SQRT_2).into()),
        Gate::X => [0.0, 1.0, 1.0, 0.0].map(Complex64::from),
        Gate::Y => [Complex64::ZERO, -Complex64::I, Complex64::I, Complex64::ZERO],
        Gate::Z => [1.0, 0.0, 0.0, -1.0].map(Complex64::from),
        Gate::S => phase(FRAC_PI_2),
        Gate::Sdg => phase(-FRAC_PI_2),
        Gate::T => phase(FRAC_PI_4),
        Gate::Tdg => phase(-FRAC_PI_4),
        Gate::Sx => [0.5, -0.5, -0.5, 0.5].map(|imaginary| Complex64::new(0.5, imaginary)),
        Gate::Sxdg => adjoint(of(Gate::Sx, &[])?),
        Gate::P => phase(angles[0]),
        Gate::Rx => u(angles[0], -FRAC_PI_2, FRAC_PI_2, 0.0),
        Gate::Ry => u(angles[0], 0.0, 0.0, 0.0),
        Gate::Rz => u(0.0, 0.0, angles[0], -angles[0] / 2.0),
        Gate::U => u(angles[0], angles[1], angles[2], angles[3]),
        _ => return None,
    })
}

fn u(theta: f64, phi: f64, lambda: f64, gamma: f64) -> Matrix {
    let (sin, cos) = (theta / 2.0).sin_cos();
    let [phi, lambda, gamma] = [phi, lambda, gamma].map(Complex64::cis);
    [cos * gamma, -sin * lambda * gamma, sin * phi * gamma, cos * phi * lambda * gamma]
}

pub fn adjoint([a, b, c, d]: Matrix) -> Matrix {
    [a, c, b, d].map(|entry| entry.conj())
}

/// The principal power. As in Qiskit, the cut is just past -1, so that rounding cannot cross it.
pub fn power(matrix: Matrix, exponent: f64) -> Matrix {
    // The matrix is exp(i mean) (cos(half) + sin(half) K), where K has the eigenvalues ±i.
    let mean = (matrix[0] * matrix[3] - matrix[1] * matrix[2]).arg() / 2.0;
    let [a, b, c, d] = matrix.map(|entry| entry * Complex64::cis(-mean));
    let cos = (a + d).re / 2.0;
    let diagonal = (a - d) / 2.0;
    let sin = diagonal.norm().hypot(b.norm());
    let half = sin.atan2(cos);
    let [upper, lower] = [mean + half, mean - half].map(|angle| {
        let turns = ((angle - PI * (1.0 + 1e-12)) / TAU).ceil();
        Complex64::cis(exponent * (angle - turns * TAU))
    });
    let even = (upper + lower) / 2.0;
    let odd = if sin > 0.0 { (upper - lower) / Complex64::new(0.0, 2.0) } else { Complex64::ZERO };
    let [diagonal, b, c] = [diagonal, b, c].map(|entry| entry / sin.max(f64::MIN_POSITIVE) * odd);
    [even + diagonal, b, c, even - diagonal]
}
