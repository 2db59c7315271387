use ketflow_tensor::{Complex64, DType};

use super::Gram;
use crate::{Factor, Layers, Plan, Rows, Start};

/// What the fidelity of two rows' states comes down to.
pub enum Overlap<'a> {
    /// The product of the fidelities of single qubits, which these gates make.
    Qubits(&'a [Vec<Factor>]),
    /// Whether the rows name the same index.
    Indices,
    /// An inner product of states.
    Vectors(Vectors),
}

/// States that have the inner products of the real ones, and may be cheaper.
pub struct Vectors {
    /// How to make them.
    pub plan: Plan,
    /// The amplitudes from here on are zero.
    pub len: usize,
    /// Whether every imaginary part is zero.
    pub real: bool,
    /// Whether they are sparse rows, each over its norm.
    pub sparse: bool,
}

impl<'a> Overlap<'a> {
    /// The cheapest for the rows of this matrix.
    pub fn of(plan: &'a Plan, gram: &Gram) -> Self {
        let sides = gram.sides();
        let are_sparse = matches!(sides, [Rows::Sparse(..), Rows::Sparse(..)]);
        Self::of_types(plan, sides.map(Rows::dtype), are_sparse)
    }

    /// The cheapest for two sides with these types, which may both be sparse.
    pub fn of_types(plan: &'a Plan, dtypes: [DType; 2], are_sparse: bool) -> Self {
        let dense = |plan: Plan| {
            Self::Vectors(Vectors { len: 1 << plan.qubits, plan, real: false, sparse: false })
        };
        match plan.start {
            _ if plan.gates.is_some() => dense(plan.clone()),
            Start::Constant(_) => dense(plan.clone()),
            Start::OneHot { .. } => Self::Indices,
            Start::Product(ref factors) => Self::Qubits(factors),
            Start::PhaseLayers(layers) => {
                // The same gates at the end of both circuits cancel.
                let start = Start::PhaseLayers(Layers { closing_hadamard: false, ..layers });
                dense(Plan { start, ..plan.clone() })
            }
            Start::ScaledCopy { pad } => {
                let real = pad.im == 0.0 && dtypes.iter().all(|dtype| !dtype.is_complex());
                let sparse = are_sparse && padding(plan, pad) == 0;
                let (plan, len) = least_padded(plan, pad);
                Self::Vectors(Vectors { plan, len, real, sparse })
            }
        }
    }
}

/// How many amplitudes beyond the row's own are not zero.
fn padding(plan: &Plan, pad: Complex64) -> usize {
    if pad == Complex64::ZERO { 0 } else { (1 << plan.qubits) - plan.width }
}

/// Only the padding's sum of squares counts, so fewer and larger values can stand for it.
fn least_padded(plan: &Plan, pad: Complex64) -> (Plan, usize) {
    let padded = padding(plan, pad);
    let size = (plan.width + usize::from(padded > 0)).next_power_of_two().max(2);
    let pad = pad * (padded as f64 / (size - plan.width).max(1) as f64).sqrt();
    if !pad.is_finite() {
        return (plan.clone(), 1 << plan.qubits);
    }
    let len = if padded > 0 { size } else { plan.width };
    (Plan { qubits: size.ilog2() as usize, start: Start::ScaledCopy { pad }, ..plan.clone() }, len)
}
