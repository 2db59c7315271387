//! Why a row has no state. Kernels only say which row; the words are found here, once, afterwards.

use ketflow_runtime::Result;
use ketflow_tensor::{Complex64, DType, Element, Tensor, with_element};

use crate::angles::{Node, Operator, Scope};
use crate::{Plan, Rows, Start};

/// The magnitude from which a float type skips whole numbers, so that an index may be rounded.
pub fn exact_limit(dtype: DType) -> Option<u64> {
    match dtype {
        DType::BF16 => Some(1 << 8),
        DType::F16 => Some(1 << 11),
        DType::F32 => Some(1 << 24),
        DType::F64 => Some(1 << 53),
        _ => None,
    }
}

impl Plan {
    /// Whether all of one row's angles are valid. `column` gives its real numbers, two for a complex value.
    pub fn has_valid_angles(&self, column: impl Fn(usize) -> f64) -> bool {
        let mut values = vec![[0.0]; self.angles.node_count()];
        for (value, at) in values.iter_mut().zip(self.angles.columns()) {
            *value = [column(at)];
        }
        [Scope::Shared, Scope::Row]
            .into_iter()
            .all(|scope| self.angles.evaluate(scope, &self.weights, &mut values) == 0)
    }

    /// What is wrong with a single row, which a backend has found to have no state.
    pub fn explain(&self, row: &Rows) -> Result<String> {
        match row {
            Rows::Sparse(csr, row) => {
                let entries = csr.entries(row.clone());
                let columns = csr.columns_of(entries.clone())?;
                Ok(self.cause(&csr.values().slice(0, entries).to_tensor()?, |at| columns[at]))
            }
            Rows::Dense(view) => Ok(self.cause(&view.to_tensor()?, |at| at)),
        }
    }

    /// `feature` gives the number of the feature that a value is.
    fn cause(&self, row: &Tensor, feature: impl Fn(usize) -> usize) -> String {
        let dtype = row.dtype();
        let parts = dtype.size() / dtype.real().size();
        let values: Vec<f64> = with_element!(dtype.real(), T => {
            bytemuck::cast_slice::<u8, T>(row.bytes()).iter().map(|value| value.to_f64()).collect()
        });
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            return format!("is not finite: feature {} is {}", feature(at / parts), values[at]);
        }
        let start = match self.bits {
            0 => self.of_start(),
            width => Self { start: Start::OneHot { bits: true }, width, ..self.clone() },
        };
        let count = (0..values.len()).take_while(|at| feature(at / parts) < start.width).count();
        start
            .start_fault(dtype, &values[..count], feature)
            .unwrap_or_else(|| self.angle_fault().into())
    }

    fn start_fault(
        &self,
        dtype: DType,
        values: &[f64],
        feature: impl Fn(usize) -> usize,
    ) -> Option<String> {
        match self.start {
            Start::ScaledCopy { pad } => {
                let is_padded = pad != Complex64::ZERO && self.width >> self.qubits == 0;
                let is_zero = !is_padded && values.iter().all(|&value| value == 0.0);
                is_zero.then(|| "is all zero, so it cannot be normalised".into())
            }
            Start::OneHot { bits: true } => {
                let at = values.iter().position(|&value| value != 0.0 && value != 1.0)?;
                Some(format!("is no bit string: feature {} is {}", feature(at), values[at]))
            }
            Start::OneHot { bits: false } => {
                let value = *values.first()?;
                let qubits = self.qubits;
                let last = (1u64 << qubits) - 1;
                if exact_limit(dtype).is_some_and(|limit| value >= limit as f64) {
                    Some(format!(
                        "holds {value:?}, which {dtype} may have rounded (store indices as integers)"
                    ))
                } else if value < 0.0 || value.fract() != 0.0 || value as u64 > last {
                    Some(format!(
                        "holds {value}, and an index on {qubits} qubits is a whole number from 0 to {last}"
                    ))
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    fn angle_fault(&self) -> &'static str {
        let has_domain = |id| {
            matches!(
                self.angles.node(id),
                Node::Unary(..) | Node::Binary(Operator::Divide | Operator::Power, ..)
            )
        };
        if self.weights.iter().any(|weight| !weight.is_finite()) {
            "has no state, since a weight is not finite"
        } else if (0..self.angles.node_count()).any(has_domain) {
            "makes an angle NaN, infinite, or so large that it has no correct digit (scale the features to suit the circuit)"
        } else {
            "is so large that float64 leaves a phase no correct digit (scale the features down)"
        }
    }
}
