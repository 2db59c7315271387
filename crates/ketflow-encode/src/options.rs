use ketflow_runtime::choice;
use ketflow_tensor::DType;

choice! {
    /// The type of the amplitudes.
    #[derive(Default)]
    Precision for "dtype" {
        /// Two float32 values. Half the memory, but Qiskit rejects many such states as unnormalised.
        Complex64 = "complex64",
        /// Two float64 values.
        #[default]
        Complex128 = "complex128",
    }
}

impl Precision {
    /// The element type of a tensor of states.
    pub fn dtype(self) -> DType {
        match self {
            Self::Complex64 => DType::C64,
            Self::Complex128 => DType::C128,
        }
    }
}

choice! {
    /// Which bit of the basis index is qubit 0.
    Order for "order" {
        /// The lowest, as in Qiskit and Mahout QDP.
        Little = "little",
        /// The highest, as in PennyLane.
        Big = "big",
    }
}

choice! {
    /// What to do with a row that has no state: not finite, all zero or no valid index.
    #[derive(Default)]
    Invalid for "invalid" {
        /// Fail, naming the first such row.
        #[default]
        Error = "error",
        /// Leave the row out.
        Skip = "skip",
    }
}

/// What a plan is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The number of values in a row.
    pub width: usize,
    /// Their type.
    pub dtype: DType,
    /// None: as many as the width implies.
    pub qubits: Option<usize>,
    /// None: the order of the encoding's own framework.
    pub order: Option<Order>,
    /// The type of the amplitudes.
    pub precision: Precision,
}

impl Request {
    /// For such rows, with the defaults.
    pub fn new(width: usize, dtype: DType) -> Self {
        Self { width, dtype, qubits: None, order: None, precision: Precision::default() }
    }
}
