//! Why a row has no state. Kernels only say which row; the words are found here, once, afterwards.

use ketflow_runtime::Result;
use ketflow_tensor::{DType, Element, Indices, Tensor, with_element};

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
    /// What is wrong with a single row, which a backend has found to have no state.
    pub fn explain(&self, row: &Rows) -> Result<String> {
        match row {
            Rows::Sparse(csr, row) => {
                let entries = csr.entries(row.clone());
                let columns = Indices::all(&csr.columns().slice(0, entries.clone()))?;
                let columns: &[usize] = bytemuck::cast_slice(columns.bytes());
                Ok(self.cause(&csr.values().slice(0, entries).to_tensor()?, |at| columns[at]))
            }
            Rows::Dense(view) => Ok(self.cause(&view.to_tensor()?, |at| at)),
        }
    }

    /// `feature` gives the number of the feature that a value is.
    fn cause(&self, row: &Tensor, feature: impl Fn(usize) -> usize) -> String {
        let dtype = row.dtype();
        let parts = dtype.size() / dtype.real().size();
        let find = |wanted: &dyn Fn(f64) -> bool| {
            with_element!(dtype.real(), T => {
                let values = bytemuck::cast_slice::<u8, T>(row.bytes()).iter();
                values.map(|value| value.to_f64()).enumerate().find(|(_, value)| wanted(*value))
            })
        };
        if let Some((at, value)) = find(&|value| !value.is_finite()) {
            return format!("is not finite: feature {} is {value}", feature(at / parts));
        }
        match self.start {
            Start::ScaledCopy { .. } => "is all zero, so it cannot be normalised".into(),
            Start::OneHot { bits: true } => {
                let (at, value) = find(&|value| value != 0.0 && value != 1.0).unwrap_or_default();
                format!("is no bit string: feature {} is {value}", feature(at))
            }
            Start::OneHot { bits: false } => {
                let (_, value) = find(&|_| true).unwrap_or_default();
                if exact_limit(dtype).is_some_and(|limit| value >= limit as f64) {
                    format!(
                        "holds {value:?}, which {dtype} may have rounded (store indices as integers)"
                    )
                } else {
                    let (qubits, last) = (self.qubits, (1u64 << self.qubits) - 1);
                    format!(
                        "holds {value}, and an index on {qubits} qubits is a whole number from 0 to {last}"
                    )
                }
            }
            _ => {
                "is so large that float64 leaves a phase no correct digit (scale the features down)"
                    .into()
            }
        }
    }
}
