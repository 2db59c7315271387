//! A text that has been checked, and whose definitions are not yet unfolded.

use std::str::FromStr;
use std::sync::Arc;

use ketflow_encode::circuit::Circuit;
use ketflow_runtime::{Error, Result, memory};

use crate::angle::Angle;
use crate::library::Builtin;
use crate::{expand, inputs, parser};

/// About what a gate and its angle take in a circuit.
const GATE_BYTES: u128 = 200;

/// An OpenQASM 2 or 3 program. A fault in its text is an [`Error::Format`] that gives the line.
#[derive(Default)]
pub struct Program {
    pub(crate) qubits: usize,
    pub(crate) inputs: Vec<String>,
    /// Each with its line.
    pub(crate) statements: Vec<(usize, Statement)>,
    pub(crate) size: Size,
}

impl FromStr for Program {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parser::parse(text)
    }
}

impl Program {
    /// The names of its `input` variables, in their order.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// How many gates it applies, with those that it defines and those in their definitions.
    pub fn gates(&self) -> usize {
        self.size.gates
    }

    /// Its circuit. The inputs that `weights` names are the weights, in that order, and the others
    /// are the features, in theirs.
    ///
    /// Qiskit writes `θ[3]` as `_θ_3_`. Either names that input, and `θ` names the whole vector.
    pub fn circuit(&self, weights: &[impl AsRef<str>]) -> Result<Circuit> {
        let (inputs, weights) = inputs::expressions(&self.inputs, weights)?;
        memory::require(self.gates() as u128 * GATE_BYTES, "use fewer gates")?;
        let circuit = Circuit::new(self.qubits, &[inputs.len() - weights], &[weights])?;
        expand::statements(circuit, &self.statements, &inputs)
    }
}

pub enum Statement {
    Call(Call),
    Measure(Operand),
}

/// A qubit or a bit, or several.
#[derive(Clone)]
pub enum Operand {
    One(usize),
    Many(Arc<[usize]>),
}

impl Operand {
    pub fn all(&self) -> &[usize] {
        match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::Many(all) => all,
        }
    }

    /// Its qubit in one turn of a broadcast.
    pub fn in_turn(&self, turn: usize) -> usize {
        match self {
            Self::One(only) => *only,
            Self::Many(all) => all[turn],
        }
    }
}

/// A gate with its modifiers and arguments.
pub struct Call {
    pub callee: Callee,
    pub angles: Vec<Angle>,
    /// In a definition, they count the qubits of that gate.
    pub operands: Vec<Operand>,
    /// How often a broadcast over registers applies it.
    pub turns: usize,
    pub modifiers: Modifiers,
}

pub struct Modifiers {
    /// For each of the first operands, whether it lets the gate act at 1 or at 0.
    pub controls: Vec<bool>,
    /// A power of a built-in gate, which comes before all other modifiers.
    pub power: Option<f64>,
    pub repeats: usize,
    pub is_inverse: bool,
}

#[derive(Clone)]
pub enum Callee {
    Builtin(&'static Builtin),
    Defined(Arc<Definition>),
}

pub struct Definition {
    pub angles: usize,
    pub qubits: usize,
    pub body: Vec<Call>,
    pub size: Size,
    /// How many levels of definitions it is.
    pub depth: usize,
}

/// What unfolding takes. The counts saturate.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub gates: usize,
    pub arguments: usize,
}

impl Size {
    pub fn plus(self, other: Self) -> Self {
        Self {
            gates: self.gates.saturating_add(other.gates),
            arguments: self.arguments.saturating_add(other.arguments),
        }
    }

    fn times(self, count: usize) -> Self {
        Self {
            gates: self.gates.saturating_mul(count),
            arguments: self.arguments.saturating_mul(count),
        }
    }
}

impl Call {
    pub fn size(&self) -> Size {
        let arguments = self.operands.len() + self.angles.iter().map(Angle::steps).sum::<usize>();
        let mut size = Size { gates: 1, arguments };
        if let Callee::Defined(definition) = &self.callee {
            size = size.plus(definition.size);
        }
        size.times(self.modifiers.repeats.max(1)).times(self.turns)
    }
}
