use std::sync::Arc;

use ketflow_tensor::Complex64;

use crate::circuit::Circuit;
use crate::{PauliMap, Rotation};

/// A way to turn a row into a state. Each is one framework's state exactly, global phase included.
///
/// Below, b_k is qubit k's bit, z_k = 1 - 2 b_k, H is a Hadamard on every qubit and
/// D = diag(exp(i θ)). The text form is the same in Rust, Python and the shell:
///
/// ```
/// use ketflow_encode::{Encoding, Pairs};
///
/// let encoding: Encoding = "Qiskit-ZZ: reps=3, entanglement=linear".parse()?;
/// assert_eq!(encoding, Encoding::QiskitZz { reps: 3, entanglement: Pairs::Chain, alpha: 2.0 });
/// assert_eq!(encoding.to_string(), "qiskit-zz:reps=3,entanglement=linear,alpha=2");
/// # Ok::<(), ketflow_runtime::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Encoding {
    /// The row, padded to a power of two and divided by its 2-norm.
    Amplitude {
        /// The value of the added entries.
        pad_with: Complex64,
    },
    /// 1 at the index that the row holds.
    Basis,
    /// ⊗ (cos x_k, sin x_k).
    Angle,
    /// ⊗ (1, exp(i x_k)) / √2.
    Phase,
    /// H D H |0>, θ = Σ x_k b_k + Σ w_jk b_j b_k. The row is x, then w for (0,1), (0,2), ...
    Iqp,
    /// H D H |0>, θ = Σ x_k b_k.
    IqpZ,
    /// PennyLane's `AngleEmbedding`: wire k is turned by x_k, and further wires stay |0>.
    PennylaneAngle {
        /// The axis of the turn.
        rotation: Rotation,
    },
    /// PennyLane's `BasisEmbedding`: 1 at the row's bit string.
    PennylaneBasis,
    /// PennyLane's `IQPEmbedding`: (D H)^n_repeats |0>, θ = -(Σ x_k z_k + Σ x_j x_k z_j z_k) / 2.
    PennylaneIqp {
        /// The number of layers.
        n_repeats: u32,
        /// The coupled wires.
        pattern: Pairs,
    },
    /// Qiskit's `z_feature_map`: (D H)^reps |0>, θ = alpha Σ x_k b_k.
    QiskitZ {
        /// The number of layers.
        reps: u32,
        /// The factor on every phase.
        alpha: f64,
    },
    /// Qiskit's `zz_feature_map`: (D H)^reps |0>,
    /// θ = alpha (Σ x_k b_k + Σ (π - x_j)(π - x_k)(b_j xor b_k)).
    QiskitZz {
        /// The number of layers.
        reps: u32,
        /// The coupled qubits.
        entanglement: Pairs,
        /// The factor on every phase.
        alpha: f64,
    },
    /// Qiskit's `pauli_feature_map`.
    QiskitPauli(PauliMap),
    /// Any feature map. Its text is a summary, which cannot be parsed.
    Circuit(Arc<Circuit>),
}

impl From<Circuit> for Encoding {
    fn from(circuit: Circuit) -> Self {
        Self::Circuit(circuit.into())
    }
}

impl Encoding {
    /// Every named encoding, with its framework's defaults.
    pub const ALL: &[Self] = &[
        Self::Amplitude { pad_with: Complex64::ZERO },
        Self::Basis,
        Self::Angle,
        Self::Phase,
        Self::Iqp,
        Self::IqpZ,
        Self::PennylaneAngle { rotation: Rotation::X },
        Self::PennylaneBasis,
        Self::PennylaneIqp { n_repeats: 1, pattern: Pairs::All },
        Self::QiskitZ { reps: 2, alpha: 2.0 },
        Self::QiskitZz { reps: 2, entanglement: Pairs::All, alpha: 2.0 },
        Self::QiskitPauli(PauliMap::DEFAULT),
    ];

    /// The name that starts the text form.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Amplitude { .. } => "amplitude",
            Self::Basis => "basis",
            Self::Angle => "angle",
            Self::Phase => "phase",
            Self::Iqp => "iqp",
            Self::IqpZ => "iqp-z",
            Self::PennylaneAngle { .. } => "pennylane-angle",
            Self::PennylaneBasis => "pennylane-basis",
            Self::PennylaneIqp { .. } => "pennylane-iqp",
            Self::QiskitZ { .. } => "qiskit-z",
            Self::QiskitZz { .. } => "qiskit-zz",
            Self::QiskitPauli(_) => "qiskit-pauli",
            Self::Circuit(_) => "circuit",
        }
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self::Amplitude { pad_with: Complex64::ZERO }
    }
}

/// The qubits that a phase layer couples. The terms commute, so their order does not matter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pairs {
    /// Every two qubits.
    All,
    /// Neighbours.
    Chain,
    /// Neighbours and, above two qubits, the last with the first.
    Ring,
    /// These pairs. One that is repeated counts twice.
    List(Vec<(usize, usize)>),
}

impl Pairs {
    /// The pairs on so many qubits.
    pub fn listed(&self, qubits: usize) -> Vec<(usize, usize)> {
        let chain = (1..qubits).map(|k| (k - 1, k));
        match self {
            Self::All => (0..qubits).flat_map(|j| (j + 1..qubits).map(move |k| (j, k))).collect(),
            Self::Ring if qubits > 2 => chain.chain([(0, qubits - 1)]).collect(),
            Self::Chain | Self::Ring => chain.collect(),
            Self::List(pairs) => pairs.clone(),
        }
    }
}
