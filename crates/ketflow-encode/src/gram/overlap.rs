use ketflow_tensor::Complex64;

use super::Operand;
use crate::{Layers, Pairs, Phase, Plan, Qubit, Recipe};

/// What the fidelity of two rows' states comes down to.
#[derive(Clone, Debug, PartialEq)]
pub enum Overlap {
    /// The product over the features of the fidelities of single qubits, which this plan makes.
    Qubits(Plan),
    /// Whether the rows name the same index.
    Indices,
    /// An inner product of dense states.
    Vectors(Vectors),
    /// An inner product of sparse rows, each over its norm.
    Entries,
}

/// States that have the inner products of the real ones, and may be cheaper.
#[derive(Clone, Debug, PartialEq)]
pub struct Vectors {
    /// How to make them.
    pub plan: Plan,
    /// The amplitudes from here on are zero.
    pub len: usize,
    /// Whether every imaginary part is zero.
    pub real: bool,
}

impl Overlap {
    /// The cheapest for these rows, on a device that may have no product of sparse ones.
    pub fn of(plan: &Plan, sides: [&Operand; 2], has_sparse_product: bool) -> Self {
        let qubits = |scale, qubit| {
            let recipe = Recipe::Product { scale, qubit };
            Self::Qubits(Plan { qubits: 1, width: 1, order: None, recipe })
        };
        let sparse =
            has_sparse_product && sides.iter().all(|side| matches!(side, Operand::Sparse(_)));
        match plan.recipe {
            Recipe::OneHot { .. } => Self::Indices,
            Recipe::Product { scale, qubit } => qubits(scale, qubit),
            Recipe::PhaseLayers { layers, phase: Phase::Parity { ref pairs, scale, .. } }
                if plan.qubits == 1 || *pairs == Pairs::List(Vec::new()) =>
            {
                qubits(scale, Qubit::Layered(layers))
            }
            Recipe::PhaseLayers { layers, ref phase } => {
                // The same gates at the end of both circuits cancel.
                let layers = Layers { closing_hadamard: false, ..layers };
                let recipe = Recipe::PhaseLayers { layers, phase: phase.clone() };
                let len = 1usize.unbounded_shl(plan.qubits as u32);
                Self::Vectors(Vectors { plan: Plan { recipe, ..plan.clone() }, len, real: false })
            }
            Recipe::ScaledCopy { pad } if sparse && padding(plan, pad) == 0 => Self::Entries,
            Recipe::ScaledCopy { pad } => {
                let real = pad.im == 0.0 && sides.iter().all(|side| side.dtype().kind() != 'c');
                Self::Vectors(least_padded(plan, pad, real))
            }
        }
    }
}

/// How many amplitudes beyond the row's own are not zero.
fn padding(plan: &Plan, pad: Complex64) -> usize {
    if pad == Complex64::ZERO { 0 } else { (1 << plan.qubits) - plan.width }
}

/// Only the padding's sum of squares counts, so fewer and larger values can stand for it.
fn least_padded(plan: &Plan, pad: Complex64, real: bool) -> Vectors {
    let padded = padding(plan, pad);
    let size = (plan.width + usize::from(padded > 0)).next_power_of_two().max(2);
    let pad = pad * (padded as f64 / (size - plan.width).max(1) as f64).sqrt();
    if !pad.is_finite() {
        return Vectors { plan: plan.clone(), len: 1 << plan.qubits, real };
    }
    let len = if padded > 0 { size } else { plan.width };
    let (qubits, recipe) = (size.ilog2() as usize, Recipe::ScaledCopy { pad });
    Vectors { plan: Plan { qubits, recipe, ..plan.clone() }, len, real }
}
