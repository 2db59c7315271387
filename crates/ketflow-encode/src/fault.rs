//! Why a row has no state. Kernels only say which row; the words are found here, once, afterwards.

use ketflow_runtime::Error;
use ketflow_tensor::{Csr, DType, Element, Indices, Tensor, TensorView, with_element};

use crate::{Plan, Recipe};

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
    /// How the cause of every error about a row ends.
    pub const SKIP_HINT: &str = "set `invalid` to \"skip\" to leave such rows out";

    /// The error for row `row` of `rows`, which a kernel has found to have no state.
    pub fn explain(&self, rows: &TensorView, row: usize) -> Error {
        self.error(row, &rows.slice(0, row..row + 1), |at| at)
    }

    /// The same for a sparse row.
    pub fn explain_sparse(&self, rows: &Csr, row: usize) -> Error {
        let entries = rows.entries(row..row + 1);
        match Indices::all(&rows.columns().slice(0, entries.clone())) {
            Ok(columns) => self.error(row, &rows.values().slice(0, entries), |at| {
                bytemuck::cast_slice(columns.bytes())[at]
            }),
            Err(error) => error,
        }
    }

    /// `feature` gives the number of the feature that a value is.
    fn error(&self, row: usize, values: &TensorView, feature: impl Fn(usize) -> usize) -> Error {
        match values.to_tensor() {
            Ok(values) => {
                let cause = format!("{}; {}", self.cause(&values, feature), Self::SKIP_HINT);
                Error::Row { row, place: None, cause }
            }
            Err(error) => error,
        }
    }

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
        match self.recipe {
            Recipe::ScaledCopy { .. } => "is all zero, so it cannot be normalised".into(),
            Recipe::OneHot { bits: true } => {
                let (at, value) = find(&|value| value != 0.0 && value != 1.0).unwrap_or_default();
                format!("is no bit string: feature {at} is {value}")
            }
            Recipe::OneHot { bits: false } => {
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
                "is so large that a phase is not finite in float64 (scale the features down)".into()
            }
        }
    }
}
