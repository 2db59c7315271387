use std::sync::Arc;

use ketflow_runtime::{Error, Result, choice};
use ketflow_tensor::{DType, TensorView};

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
    /// What is to be done with it.
    pub purpose: Purpose,
}

/// What a plan is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Dense states, so one must fit in some machine.
    States,
    /// Gram matrices or sparse states, which may do without dense ones.
    Overlaps,
    /// Read-out and gradients, which go through every gate.
    Measurement,
    /// Circuits for hardware, of any width. Such a plan only tells which rows are valid, and why not.
    Synthesis,
}

impl Request {
    /// For such rows, with the defaults.
    pub fn new(width: usize, dtype: DType) -> Self {
        Self {
            width,
            dtype,
            qubits: None,
            order: None,
            precision: Precision::default(),
            purpose: Purpose::States,
        }
    }
}

/// The values of a circuit's weights. Cloning them is cheap.
#[derive(Clone, Debug)]
pub struct Weights {
    pub(crate) values: Arc<[f64]>,
    pub(crate) shape: Vec<usize>,
}

impl Weights {
    /// Copies real numbers of any type, in the shape that the circuit declares.
    pub fn new(values: &TensorView) -> Result<Self> {
        if values.dtype().is_complex() {
            return Err(Error::Argument(format!(
                "weights are real numbers, not {}",
                values.dtype()
            )));
        }
        Ok(Self { values: values.to_f64()?, shape: values.shape().into() })
    }
}
