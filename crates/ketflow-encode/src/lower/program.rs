//! Building a plan's angle program from a circuit's expressions.

use std::collections::{BTreeMap, HashMap};
use std::f64::consts::TAU;

use ketflow_tensor::DType;

use super::primitive::Angle;
use crate::Angles;
use crate::angles::{Node, NodeId, reduce};
use crate::circuit::{Circuit, Initial};

/// From here on, the rounding of a few float64 operations moves a phase by a tenth or more.
const LAST_CORRECT_DIGIT: f64 = (1u64 << 48) as f64;
/// A larger integer may have been rounded on its way to float64.
const LAST_EXACT_INTEGER: f64 = ((1u64 << 53) - 1) as f64;

/// A phase: a constant, and multiples of reduced angles.
#[derive(Clone, Default, PartialEq)]
pub struct PhaseSum {
    constant: f64,
    terms: BTreeMap<NodeId, f64>,
}

impl PhaseSum {
    pub fn is_zero(&self) -> bool {
        self.constant == 0.0 && self.terms.is_empty()
    }

    /// A phase that `count` times is this one.
    pub fn divided(mut self, count: f64) -> Self {
        self.terms.values_mut().for_each(|times| *times /= count);
        Self { constant: self.constant / count, ..self }
    }
}

/// The first feature that an angle uses, or the number of features.
pub fn first_feature(circuit: &Circuit) -> usize {
    let features = circuit
        .nodes()
        .iter()
        .filter_map(|node| if let Node::Feature(at) = node { Some(*at) } else { None });
    features.min().unwrap_or(circuit.width())
}

pub struct Program<'a> {
    source: &'a [Node],
    /// For each of the circuit's nodes, the program's.
    translated: Vec<Option<NodeId>>,
    angles: Angles,
    ids: HashMap<Node, NodeId>,
    positions: HashMap<NodeId, usize>,
    dtype: DType,
    /// Whether each feature is an angle, which finds out if it is not finite.
    is_checked: Vec<bool>,
}

impl<'a> Program<'a> {
    pub fn new(circuit: &'a Circuit, dtype: DType) -> Self {
        let first = match circuit.initial() {
            Initial::Row { width, .. } => first_feature(circuit).min(*width),
            _ => 0,
        };
        let parts = dtype.size() / dtype.real().size();
        let angles = Angles::new(parts * first..parts * circuit.width());
        Self {
            source: circuit.nodes(),
            translated: vec![None; circuit.nodes().len()],
            is_checked: vec![false; angles.columns().len()],
            angles,
            ids: HashMap::new(),
            positions: HashMap::new(),
            dtype,
        }
    }

    fn push(&mut self, node: Node) -> NodeId {
        *self.ids.entry(node).or_insert_with_key(|node| self.angles.push(node.clone()))
    }

    fn translate(&mut self, root: NodeId) -> NodeId {
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let node = &self.source[id];
            let operands: Option<Vec<_>> =
                node.operands().iter().map(|&of| self.translated[of]).collect();
            let Some(operands) = operands else {
                pending.extend(
                    node.operands().into_iter().filter(|&of| self.translated[of].is_none()),
                );
                continue;
            };
            self.translated[id] = Some(match *node {
                Node::Feature(at) => {
                    at * self.dtype.size() / self.dtype.real().size() - self.angles.columns().start
                }
                _ => self.push(node.with_operands(&operands)),
            });
            pending.pop();
        }
        self.translated[root].expect("it was pending")
    }

    /// The node of an angle that is not constant, modulo 4π.
    fn reduced(&mut self, of: NodeId, scale: f64) -> NodeId {
        let of = self.translate(of);
        let is_integer = matches!(self.dtype, DType::I64 | DType::U64);
        let is_power_of_two = scale.to_bits() << 12 == 0;
        let limit = match self.angles.node(of) {
            Node::Feature(_) if is_power_of_two && is_integer => LAST_EXACT_INTEGER * scale.abs(),
            Node::Feature(_) | Node::Weight(_) if is_power_of_two => f64::MAX,
            _ => LAST_CORRECT_DIGIT,
        };
        if let Some(is_checked) = self.is_checked.get_mut(of) {
            *is_checked = true;
        }
        self.push(Node::Reduced { of, scale, limit })
    }

    /// Adds `times` an angle to a phase.
    pub fn add(&mut self, sum: &mut PhaseSum, times: f64, angle: Angle) {
        let Some(of) = angle.of else {
            let mut reduced = [angle.scale];
            reduce(&mut reduced, f64::MAX);
            sum.constant = (sum.constant + times * reduced[0]) % TAU;
            return;
        };
        let node = self.reduced(of, angle.scale);
        let total = sum.terms.entry(node).or_default();
        *total += times;
        if *total == 0.0 {
            sum.terms.remove(&node);
        }
    }

    fn node_of(&mut self, sum: &PhaseSum) -> NodeId {
        let mut terms = Vec::from_iter(sum.terms.iter().map(|(&node, &times)| (times, node)));
        if sum.constant != 0.0 {
            terms.push((sum.constant, self.push(Node::Constant(1.0))));
        }
        if let [(1.0, only)] = terms[..] { only } else { self.push(Node::Sum(terms)) }
    }

    /// Makes a phase the program's next angle.
    pub fn next_angle(&mut self, sum: &PhaseSum) {
        let node = self.node_of(sum);
        self.angles.output(node);
    }

    /// The position of a phase among the program's angles.
    pub fn position(&mut self, sum: &PhaseSum) -> usize {
        let node = self.node_of(sum);
        *self.positions.entry(node).or_insert_with(|| self.angles.output(node))
    }

    /// The position of a single angle.
    pub fn position_of(&mut self, angle: Angle) -> usize {
        let mut sum = PhaseSum::default();
        self.add(&mut sum, 1.0, angle);
        self.position(&sum)
    }

    /// Every feature must be finite, and real, whether or not an angle shows it.
    pub fn finish(mut self) -> Angles {
        for of in (0..self.is_checked.len()).filter(|&of| !self.is_checked[of]) {
            let is_imaginary = self.dtype.is_complex() && of % 2 == 1;
            let scale = if is_imaginary { f64::MAX } else { 0.0 };
            self.angles.push(Node::Reduced { of, scale, limit: 0.0 });
        }
        self.angles
    }
}
