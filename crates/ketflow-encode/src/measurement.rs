//! What is read out of a state.

use std::fmt::Display;
use std::str::FromStr;

use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::DType;

use crate::circuit::PauliString;
use crate::{Plan, Rotation};

/// A sum of Pauli strings, each times a real number. As text: `0.5 X0 Y3 - Z1`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observable(pub Vec<(f64, PauliString)>);

impl Observable {
    /// One Pauli matrix.
    pub fn pauli(qubit: usize, axis: Rotation) -> Self {
        Self(vec![(1.0, PauliString(vec![(qubit, axis)]))])
    }
}

impl FromStr for Observable {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal = |cause: &str| {
            Error::Argument(format!(
                "{} is no observable: {cause}, as in \"0.5 X0 Y3 - Z1\"",
                excerpt(text)
            ))
        };
        let mut terms = Vec::new();
        let mut rest = text.trim();
        while terms.is_empty() || !rest.is_empty() {
            let unsigned = rest.trim_start_matches(|c: char| "+-".contains(c) || c.is_whitespace());
            let minuses = rest[..rest.len() - unsigned.len()].matches('-').count();
            let (number, after) = unsigned.split_at(number_len(unsigned));
            let (mut paulis, next) = after.split_at(after.find(['+', '-']).unwrap_or(after.len()));
            let mut coefficient: f64 = 1.0;
            if !number.is_empty() {
                coefficient = number.parse().unwrap_or(f64::NAN);
            }
            if !coefficient.is_finite() {
                return Err(refusal("each coefficient is a finite number"));
            }
            let has_star = !number.is_empty() && paulis.trim_start().starts_with('*');
            if has_star {
                paulis = &paulis.trim_start()[1..];
            }
            if paulis.trim().is_empty() && (number.is_empty() || has_star) {
                return Err(refusal("a term is missing; write a sum of Pauli strings"));
            }
            let paulis = paulis.parse().map_err(|_| {
                refusal(
                    "a term is a real number and letters X, Y or Z, each with its qubit's number",
                )
            })?;
            terms.push((if minuses % 2 == 1 { -coefficient } else { coefficient }, paulis));
            rest = next;
        }
        Ok(Self(terms))
    }
}

/// The length of the unsigned number that `text` starts with.
fn number_len(text: &str) -> usize {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let rest = match rest.strip_prefix(['e', 'E']) {
        Some(exponent) if rest.len() < text.len() => {
            let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            digits.trim_start_matches(|c: char| c.is_ascii_digit())
        }
        _ => rest,
    };
    text.len() - rest.len()
}

/// What each row's state gives. Qubits are numbered in the plan's order.
#[derive(Clone, Debug, PartialEq)]
pub enum Measurement {
    /// All its amplitudes.
    State,
    /// The mean of each observable.
    Means(Vec<Observable>),
    /// The probability of each outcome of these qubits. The first is the lowest bit of an outcome.
    Probabilities(Vec<usize>),
}

impl Measurement {
    /// The means of X, Y and Z on each qubit in turn.
    pub fn bloch(qubits: usize) -> Self {
        let axes = [Rotation::X, Rotation::Y, Rotation::Z];
        let vector = |qubit| axes.map(|axis| Observable::pauli(qubit, axis));
        Self::Means((0..qubits).flat_map(vector).collect())
    }

    /// The type of the results.
    pub fn dtype(&self, plan: &Plan) -> DType {
        let complex = plan.precision.dtype();
        if *self == Self::State { complex } else { complex.real() }
    }

    /// The number of results for each row. It must have passed [`Self::check`].
    pub fn width(&self, plan: &Plan) -> usize {
        match self {
            Self::State => 1 << plan.qubits,
            Self::Means(observables) => observables.len(),
            Self::Probabilities(qubits) => 1 << qubits.len(),
        }
    }

    /// Fails if it names a qubit that is not there, or one twice, or needs a state that cannot fit.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        self.check_qubits(plan)?;
        if matches!(self, Self::Means(_)) { Ok(()) } else { plan.state_bytes().map(drop) }
    }

    /// Fails if it names a qubit that is not there, or one twice.
    pub fn check_qubits(&self, plan: &Plan) -> Result<()> {
        match self {
            Self::State => Ok(()),
            Self::Probabilities(qubits) => check_qubits("the measurement", qubits.clone(), plan),
            Self::Means(observables) => {
                for (number, observable) in observables.iter().enumerate() {
                    for (_, paulis) in &observable.0 {
                        // The usual case takes no list to sort.
                        if matches!(paulis.0[..], [(qubit, _)] if qubit < plan.qubits) {
                            continue;
                        }
                        check_qubits(format_args!("observable {number}"), paulis.qubits(), plan)?;
                    }
                }
                Ok(())
            }
        }
    }
}

fn check_qubits(name: impl Display, mut qubits: Vec<usize>, plan: &Plan) -> Result<()> {
    qubits.sort_unstable();
    let fault = if let Some(qubit) = qubits.last()
        && *qubit >= plan.qubits
    {
        format!("is on qubit {qubit}, and the states have the qubits 0 to {}", plan.qubits - 1)
    } else if let Some(pair) = qubits.windows(2).find(|pair| pair[0] == pair[1]) {
        format!("has qubit {} twice", pair[0])
    } else {
        return Ok(());
    };
    Err(Error::Argument(format!("{name} {fault}")))
}
