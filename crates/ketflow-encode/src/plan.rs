//! What a backend is asked to do, as plain data.

use std::sync::Arc;

use ketflow_runtime::{Error, Result};
use ketflow_tensor::Complex64;

use crate::{Angles, Factor, Order, Precision};

/// Rounding adds up over layers. Beyond this many, float32 would break the promised accuracy.
const MOST_NARROW_LAYERS: usize = 4;
/// The same for stages of any gates, whose states are promised fewer digits.
const MOST_NARROW_STAGES: usize = 1000;
/// Above this size the promised accuracy does not apply, and a wide copy of the state could be too large.
const MOST_WIDENED_QUBITS: usize = 20;

/// Everything that a backend needs to make the states of rows of one width. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The number of qubits.
    pub qubits: usize,
    /// The number of values in a row.
    pub width: usize,
    /// None where the index is a position, with no qubits to order.
    pub order: Option<Order>,
    /// The type of the amplitudes.
    pub precision: Precision,
    /// The values that the angles may use beside a row's.
    pub weights: Arc<[f64]>,
    /// How a row gives the angles that the stages name.
    pub angles: Arc<Angles>,
    /// So many of the row's first values must be 0 or 1, which the angles find out.
    pub bits: usize,
    /// The stage that writes a state.
    pub start: Start,
    /// The stages that then act on it, if there are any.
    pub gates: Option<Arc<Gates>>,
    /// The same states as phase layers, with their angles. Those are faster, but cannot be undone.
    pub phase_layers: Option<(Layers, Arc<Angles>)>,
}

/// What follows a start. The amplitudes stay where they are stored, and only at the end get their
/// places in the state.
#[derive(Clone, Debug, PartialEq)]
pub struct Gates {
    /// The start is a little-endian state of so many of the lowest bits.
    pub start_qubits: usize,
    /// It takes so many of the row's first values.
    pub start_width: usize,
    /// In order.
    pub stages: Vec<Stage>,
    /// Where each bit of the state's index is at the end.
    pub frame: Vec<Axis>,
}

/// Where a qubit is in the stored index, which CNOTs have mixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// Flipping these bits flips this qubit and no other.
    pub flip: u64,
    /// The qubit is the parity of these bits.
    pub parity: u64,
}

impl Axis {
    /// Those of qubits that are each one bit.
    pub fn identity(qubits: usize) -> Vec<Self> {
        (0..qubits).map(Self::of_bit).collect()
    }

    /// That of a qubit that is one bit.
    pub fn of_bit(bit: usize) -> Self {
        Self { flip: 1 << bit, parity: 1 << bit }
    }
}

/// One pass over a state. It can apply itself, undo itself and give the gradient by its angles.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// A run of gates on one qubit.
    Gate {
        /// That qubit.
        axis: Axis,
        /// The gates, in order.
        factors: Vec<Factor>,
    },
    /// For each mask and angle t, exp(i t) where the masked bits' parity is even, and else exp(-i t).
    ///
    /// The masks rise.
    Diagonal(Vec<(u64, usize)>),
    /// A constant matrix.
    Unitary {
        /// By rows. The first target is the lowest bit of its index.
        matrix: Arc<[Complex64]>,
        /// The qubits that it acts on.
        targets: Vec<Axis>,
        /// It acts only where the parities of these masks are all odd.
        controls: Vec<u64>,
    },
}

impl Stage {
    /// The qubits that it may flip.
    pub fn axes(&self) -> &[Axis] {
        match self {
            Self::Gate { axis, .. } => std::slice::from_ref(axis),
            Self::Diagonal(_) => &[],
            Self::Unitary { targets, .. } => targets,
        }
    }
}

/// Where the angle on the bits `low <= high` is among those of [`Start::PhaseLayers`].
#[inline(always)]
pub(crate) fn slot(high: usize, low: usize) -> usize {
    1 + high * (high + 1) / 2 + low
}

/// The ways to write a state.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    /// The row and its padding, divided by their 2-norm.
    ScaledCopy {
        /// The value of the added entries.
        pad: Complex64,
    },
    /// 1 at one index.
    OneHot {
        /// Whether the row holds the index bit by bit, rather than as one number.
        bits: bool,
    },
    /// For each bit of the index, the gates that act on its |0>.
    Product(Arc<[Vec<Factor>]>),
    /// Hadamards on every qubit, alternating with a diagonal whose phase is quadratic in the bits.
    ///
    /// The plan's angles are the constant, and then for each bit its couplings to the lower ones
    /// and its own angle.
    PhaseLayers(Layers),
    /// These amplitudes. Gates always follow.
    Constant(Arc<[Complex64]>),
}

/// (D H)^count |0>, perhaps followed by one more H.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layers {
    /// How often the diagonal is applied.
    pub count: u32,
    /// Whether a Hadamard ends the circuit.
    pub closing_hadamard: bool,
}

impl Layers {
    /// The factor to put in the diagonal, so that the Hadamards can be bare sums and differences.
    pub fn diagonal_scale(self, qubits: usize) -> f64 {
        let hadamards = self.count + u32::from(self.closing_hadamard);
        (-0.5 * qubits as f64 * f64::from(hadamards) / f64::from(self.count)).exp2()
    }
}

impl Plan {
    /// The bit of the basis index that belongs to a qubit, and the other way round.
    pub fn bit(&self, qubit: usize) -> usize {
        if self.order == Some(Order::Big) { self.qubits - 1 - qubit } else { qubit }
    }

    /// Whether the rows are divided by their norms, which are then reported.
    pub fn normalises(&self) -> bool {
        matches!(self.start, Start::ScaledCopy { .. })
    }

    /// How many norms it reports for so many rows.
    pub fn norm_count(&self, rows: usize) -> usize {
        if self.normalises() { rows } else { 0 }
    }

    /// Whether its states are products, whose means come from their qubits' Bloch vectors.
    pub fn is_product(&self) -> bool {
        self.gates.is_none() && matches!(self.start, Start::Product(_) | Start::OneHot { .. })
    }

    /// Whether it needs whole states, with a qubit for each feature.
    pub(crate) fn doubles_with_each_feature(&self) -> bool {
        self.qubits == self.width && !self.is_product() && !self.normalises()
    }

    /// The precision that the states are worked out in, on any device.
    pub fn working_precision(&self) -> Precision {
        let layers = match &self.start {
            Start::Product(bits) => bits.iter().map(|factors| factors.len() / 2).max().unwrap_or(0),
            Start::PhaseLayers(layers) => layers.count as usize,
            _ => 0,
        };
        let is_deep = match &self.gates {
            Some(gates) => gates.stages.len() + layers > MOST_NARROW_STAGES,
            None => layers > MOST_NARROW_LAYERS,
        };
        if is_deep && self.qubits <= MOST_WIDENED_QUBITS {
            Precision::Complex128
        } else {
            self.precision
        }
    }

    /// A faster plan for the same states, if there is one. It has no backward pass.
    pub(crate) fn as_phase_layers(&self) -> Option<Self> {
        let (layers, angles) = self.phase_layers.clone()?;
        Some(Self {
            start: Start::PhaseLayers(layers),
            angles,
            gates: None,
            phase_layers: None,
            ..self.clone()
        })
    }

    /// The plan of the start alone, for the row's first values.
    pub fn of_start(&self) -> Self {
        let Some(gates) = &self.gates else { return self.clone() };
        let (qubits, width) = (gates.start_qubits, gates.start_width);
        Self { qubits, width, order: Some(Order::Little), gates: None, ..self.clone() }
    }

    /// The bytes of one dense state. Fails if no machine could hold it.
    pub fn state_bytes(&self) -> Result<usize> {
        state_bytes(self.qubits, self.width, self.precision)
    }
}

pub(crate) const FEWER_FEATURES: &str =
    "this encoding takes a qubit per feature, so use fewer features or \"amplitude\"";

pub(crate) fn state_bytes(qubits: usize, width: usize, precision: Precision) -> Result<usize> {
    let bits = qubits.saturating_add(precision.dtype().size().ilog2() as usize);
    if bits <= usize::BITS as usize - 6 {
        return Ok(1 << bits);
    }
    let way_out = if qubits == width { FEWER_FEATURES } else { "use fewer qubits" };
    let exact = if bits < 128 { format!(" = {}", 1u128 << bits) } else { String::new() };
    Err(Error::Memory(format!(
        "one state of {qubits} qubits needs 2^{bits}{exact} bytes; {way_out}"
    )))
}
