//! From an encoding to a plan, in passes over plain data.
//!
//! Gates become a few [primitives](primitive), and ladders of CNOTs around a phase
//! [fall away](ladders). What is left is [recognised as phase layers](phase_layers), or else
//! [fused](fuse) into a product state and layers of gates, which [become stages](stages).

mod fuse;
mod ladders;
mod phase_layers;
mod primitive;
mod program;
mod stages;

use std::f64::consts::PI;
use std::sync::Arc;

use ketflow_runtime::{Error, Result, interrupt};

use self::primitive::Primitive;
use self::program::Program;
use crate::angles::{Function, Operator};
use crate::cache::PlanCache;
use crate::circuit::{Circuit, Expression, Gate, Initial};
use crate::plan::state_bytes;
use crate::{Encoding, Order, Plan, Purpose, Request, Start, Weights};

/// Measuring phase layers takes a second copy of the state, which counts above this.
const MOST_MEASURED_AS_LAYERS: usize = 22;

impl Encoding {
    /// Checks that the rows suit this encoding, and lowers it. The latest plans are kept.
    pub fn plan(&self, request: &Request) -> Result<Plan> {
        static NAMED: PlanCache<(Encoding, Request)> = PlanCache::new();
        match self {
            Self::Circuit(circuit) => circuit.plans.get(*request, || self.lower(request)),
            _ => NAMED.get((self.clone(), *request), || self.lower(request)),
        }
    }

    /// [`Self::plan`] with the weights that a circuit needs.
    pub fn plan_with(&self, request: &Request, weights: Option<&Weights>) -> Result<Plan> {
        let wanted = self.weight_shape();
        let count: usize = wanted.iter().product();
        let given = weights.map_or(0, |weights| weights.values.len());
        let fault = match weights {
            _ if count == 0 && given == 0 => return self.plan(request),
            None => format!("the circuit needs `weights`, of the shape {wanted:?}"),
            Some(_) if count == 0 => format!("{self} takes no weights, and is given {given}"),
            Some(Weights { shape, .. }) if shape != wanted => {
                format!(
                    "the circuit takes {count} weights of the shape {wanted:?}, not {given} of the shape {shape:?}"
                )
            }
            Some(Weights { values, .. }) => {
                return Ok(Plan { weights: values.clone(), ..self.plan(request)? });
            }
        };
        Err(Error::Argument(fault))
    }

    /// The shape of the weights that it takes.
    pub fn weight_shape(&self) -> &[usize] {
        if let Self::Circuit(circuit) = self { circuit.weights() } else { &[0] }
    }

    fn lower(&self, request: &Request) -> Result<Plan> {
        let Request { width, precision, .. } = *request;
        self.check()?;
        if let (Self::PennylaneBasis, 1, Some(qubits @ 2..)) = (self, width, request.qubits) {
            return lower_integer(qubits, request);
        }
        let qubits = self.qubits(width, request.qubits)?;
        if request.dtype.is_complex() && !self.takes_complex_rows() {
            return Err(Error::Data(format!(
                "{} takes real values, and the data is {}",
                self.name(),
                request.dtype
            )));
        }
        let may_do_without_states = request.purpose == Purpose::Synthesis
            || (request.purpose != Purpose::States && !self.entangles());
        if !may_do_without_states {
            state_bytes(qubits, width, precision)?;
        }
        let order = self.order().map(|default| request.order.unwrap_or(default));
        let plan = Plan {
            qubits,
            width,
            order,
            precision,
            weights: Arc::default(),
            angles: Arc::default(),
            bits: 0,
            start: self.start(),
            gates: None,
            phase_layers: None,
        };
        match self.circuit(width, qubits)? {
            Some(circuit) => lower_circuit(&circuit, request, plan),
            None => Ok(plan),
        }
    }

    /// The stage of an encoding that is a start.
    fn start(&self) -> Start {
        match *self {
            Self::Amplitude { pad_with } => Start::ScaledCopy { pad: pad_with },
            _ => Start::OneHot { bits: *self == Self::PennylaneBasis },
        }
    }

    fn takes_complex_rows(&self) -> bool {
        let Self::Circuit(circuit) = self else { return matches!(self, Self::Amplitude { .. }) };
        let Initial::Row { encoding, width, .. } = circuit.initial() else { return false };
        encoding.takes_complex_rows() && program::first_feature(circuit) >= *width
    }
}

/// `pennylane-basis` of one integer, whose highest bit is qubit 0.
fn lower_integer(qubits: usize, request: &Request) -> Result<Plan> {
    let index = Encoding::Basis.lower(request)?;
    if request.order != Some(Order::Little) {
        return Ok(Plan { order: Some(Order::Big), ..index });
    }
    let mut circuit = Circuit::new(qubits, &[1], &[0])?.with_order(Order::Big);
    circuit.start_with(&Encoding::Basis)?;
    Encoding::from(circuit).lower(request)
}

/// Fills in the angles and stages of `plan`.
fn lower_circuit(circuit: &Circuit, request: &Request, mut plan: Plan) -> Result<Plan> {
    let _stage = tracing::debug_span!("lower").entered();
    let (primitives, first_bits) = primitive::decompose(circuit, plan.order == Some(Order::Big));
    interrupt::poll()?;
    let primitives = ladders::merge(primitives, plan.qubits);
    interrupt::poll()?;
    let mut program = Program::new(circuit, request.dtype);
    let placed = |qubits: &[usize]| Vec::from_iter(qubits.iter().map(|&qubit| first_bits[qubit]));
    let start = match circuit.initial() {
        Initial::Zero => None,
        Initial::Row { encoding, width, qubits } => {
            Some((encoding.start(), *width, placed(qubits)))
        }
        Initial::Constant { amplitudes, qubits } => {
            Some((Start::Constant(amplitudes.clone()), 0, placed(qubits)))
        }
    };
    if request.purpose == Purpose::Synthesis {
        stages::build_for_checks(&primitives, start, &mut program, &mut plan);
        return Ok(Plan { angles: program.finish().into(), ..plan });
    }
    let entangles = primitives.iter().any(Primitive::entangles);
    if !entangles && let Some((Start::OneHot { bits: true }, bits, _)) = start {
        return lower_circuit(&with_bits_as_gates(circuit)?, request, Plan { bits, ..plan });
    }
    if entangles || start.is_some() {
        plan.state_bytes()?;
    }
    if entangles && start.is_none() {
        let mut program = Program::new(circuit, request.dtype);
        if let Some(layers) = phase_layers::recognise(&primitives, plan.qubits, &mut program) {
            let angles = program.finish().into();
            if request.purpose != Purpose::Measurement {
                return Ok(Plan { start: Start::PhaseLayers(layers), angles, ..plan });
            } else if plan.qubits <= MOST_MEASURED_AS_LAYERS {
                plan.phase_layers = Some((layers, angles));
            }
        }
    }
    let fused = fuse::fuse(primitives, plan.qubits, start.is_none());
    interrupt::poll()?;
    stages::build(fused, start, &mut program, &mut plan);
    Ok(Plan { angles: program.finish().into(), ..plan })
}

/// The same circuit from |0...0>, with a turn by 0 or π in place of each bit of its start.
fn with_bits_as_gates(circuit: &Circuit) -> Result<Circuit> {
    let mut turned = circuit.emptied();
    if let Initial::Row { qubits, .. } = circuit.initial() {
        // 0^|d| is 1 where d is 0, and else 0. Like the start, it has no slope.
        let is_zero = |difference: Expression| {
            Expression::from(0.0).combine(Operator::Power, difference.apply(Function::Abs))
        };
        for (feature, &qubit) in qubits.iter().enumerate() {
            let [zero, one] = [0.0, 1.0].map(|bit| is_zero(Expression::feature(feature) - bit));
            // Any other value makes this NaN, and so its row invalid.
            let bit = one.clone() / (zero + one);
            turned.add(Gate::Ry, &[bit * PI], &[qubit])?;
        }
    }
    turned.append(circuit, &Vec::from_iter(0..circuit.qubits())).map(|()| turned)
}
