//! What is read out of a state.

use ketflow_runtime::{Error, Result};
use ketflow_tensor::DType;

use crate::circuit::PauliString;
use crate::{Plan, Rotation};

/// A sum of Pauli strings, each times a real number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observable(pub Vec<(f64, PauliString)>);

impl Observable {
    /// One Pauli matrix.
    pub fn pauli(qubit: usize, axis: Rotation) -> Self {
        Self(vec![(1.0, PauliString(vec![(qubit, axis)]))])
    }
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
        let check = |name: &dyn Fn() -> String, mut qubits: Vec<usize>| {
            qubits.sort_unstable();
            let fault = if let Some(qubit) = qubits.last()
                && *qubit >= plan.qubits
            {
                format!(
                    "is on qubit {qubit}, and the states have the qubits 0 to {}",
                    plan.qubits - 1
                )
            } else if let Some(pair) = qubits.windows(2).find(|pair| pair[0] == pair[1]) {
                format!("has qubit {} twice", pair[0])
            } else {
                return Ok(());
            };
            Err(Error::Argument(format!("{} {fault}", name())))
        };
        match self {
            Self::State => plan.state_bytes().map(drop),
            Self::Probabilities(qubits) => check(&|| "the measurement".into(), qubits.clone())
                .and(plan.state_bytes().map(drop)),
            Self::Means(observables) => {
                observables.iter().enumerate().try_for_each(|(number, observable)| {
                    observable.0.iter().try_for_each(|(_, paulis)| {
                        check(
                            &|| format!("observable {number}"),
                            paulis.0.iter().map(|&(qubit, _)| qubit).collect(),
                        )
                    })
                })
            }
        }
    }
}
