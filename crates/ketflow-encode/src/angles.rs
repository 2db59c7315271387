//! The program that turns a row into the angles of its state, and its derivative.
//!
//! It works in float64, on `N` rows at a time. Loops over them are left for the compiler to vectorise.

use std::array::from_fn;

/// Angles up to this size can be summed over all pairs of qubits and still be reduced exactly.
pub const REDUCED_ABOVE: f64 = 65536.0;
/// From here on, the rounding of a few float64 operations moves a phase by a tenth or more.
const LAST_CORRECT_DIGIT: f64 = (1u64 << 48) as f64;

/// The position of a node in its program.
pub type NodeId = usize;

/// One step of the program. Its operands come before it.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// This number.
    Constant(f64),
    /// The row's value at this position.
    Feature(usize),
    /// An operation on two nodes.
    Binary(Operator, NodeId, NodeId),
    /// A gate's angle modulo 4π, so that its half keeps its meaning too.
    Reduced {
        /// The node whose multiple it is.
        of: NodeId,
        /// The factor.
        scale: f64,
        /// A larger angle has no correct digit, and makes its row invalid.
        limit: f64,
    },
    /// A sum of reduced angles, each times a multiple of 1/2.
    Sum(Vec<(f64, NodeId)>),
}

/// An operation on two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// a - b
    Subtract,
    /// a * b
    Multiply,
}

impl Operator {
    #[inline(always)]
    fn apply<const N: usize>(self, a: &[f64; N], b: &[f64; N]) -> [f64; N] {
        match self {
            Self::Subtract => from_fn(|row| a[row] - b[row]),
            Self::Multiply => from_fn(|row| a[row] * b[row]),
        }
    }

    /// The derivatives by a and by b.
    #[inline(always)]
    fn slopes<const N: usize>(self, a: &[f64; N], b: &[f64; N]) -> [[f64; N]; 2] {
        match self {
            Self::Subtract => [[1.0; N], [-1.0; N]],
            Self::Multiply => [*b, *a],
        }
    }
}

/// The nodes that are worked out together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those that are the same for all rows.
    Shared,
    /// Those that depend on a feature.
    Row,
}

/// The program, and which of its nodes are angles.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Angles {
    nodes: Vec<(Node, Scope)>,
    outputs: Vec<NodeId>,
}

impl Angles {
    /// One of its steps.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id].0
    }

    /// The node of each angle. A stage names an angle by its position here.
    pub fn outputs(&self) -> &[NodeId] {
        &self.outputs
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn scope(&self, id: NodeId) -> Scope {
        self.nodes[id].1
    }

    pub(crate) fn push(&mut self, node: Node) -> NodeId {
        let varies = |id: &NodeId| self.scope(*id) == Scope::Row;
        let varies = match &node {
            Node::Constant(_) => false,
            Node::Feature(_) => true,
            Node::Binary(_, a, b) => varies(a) || varies(b),
            Node::Reduced { of, .. } => varies(of),
            Node::Sum(terms) => terms.iter().any(|(_, id)| varies(id)),
        };
        self.nodes.push((node, if varies { Scope::Row } else { Scope::Shared }));
        self.nodes.len() - 1
    }

    /// Adds the angle `scale * of`. Features are exact up to `exact_features`.
    pub(crate) fn reduced(&mut self, of: NodeId, scale: f64, exact_features: f64) -> NodeId {
        let is_power_of_two = scale.to_bits() << 12 == 0;
        let limit = match self.node(of) {
            Node::Feature(_) if is_power_of_two => (exact_features * scale.abs()).min(f64::MAX),
            _ => LAST_CORRECT_DIGIT,
        };
        self.push(Node::Reduced { of, scale, limit })
    }

    /// Makes a node an angle, and gives its position among those.
    pub(crate) fn output(&mut self, id: NodeId) -> usize {
        self.outputs.push(id);
        self.outputs.len() - 1
    }

    /// Works out the nodes of one scope, the shared ones first. Sets a bit for each invalid row.
    #[inline(always)]
    pub(crate) fn evaluate<const N: usize>(
        &self,
        scope: Scope,
        features: &[[f64; N]],
        values: &mut [[f64; N]],
    ) -> u32 {
        let mut invalid = 0;
        for (id, (node, _)) in self.nodes.iter().enumerate().filter(|(_, node)| node.1 == scope) {
            values[id] = match *node {
                Node::Constant(value) => [value; N],
                Node::Feature(feature) => features[feature],
                Node::Binary(operator, a, b) => operator.apply(&values[a], &values[b]),
                Node::Reduced { of, scale, limit } => {
                    let angles = values[of].map(|value| value * scale);
                    // Without an early exit, this scan is vectorised.
                    let is_small = |all, angle: &f64| all & (angle.abs() <= REDUCED_ABOVE);
                    if angles.iter().fold(true, is_small) {
                        angles
                    } else {
                        reduce(angles, limit, &mut invalid)
                    }
                }
                Node::Sum(ref terms) => {
                    let mut sum = [0.0; N];
                    for &(times, term) in terms {
                        add_product(&mut sum, &values[term], &[times; N]);
                    }
                    sum
                }
            };
        }
        invalid
    }

    /// Passes the gradient by each node of one scope on to its operands, and clears it.
    #[inline(always)]
    pub(crate) fn pull_back<const N: usize>(
        &self,
        scope: Scope,
        values: &[[f64; N]],
        by_node: &mut [[f64; N]],
        by_feature: &mut [[f64; N]],
    ) {
        let nodes = self.nodes.iter().enumerate().rev();
        for (id, (node, _)) in nodes.filter(|(_, node)| node.1 == scope) {
            let gradient = std::mem::replace(&mut by_node[id], [0.0; N]);
            match *node {
                Node::Constant(_) => {}
                Node::Feature(at) => add_product(&mut by_feature[at], &gradient, &[1.0; N]),
                Node::Binary(operator, a, b) => {
                    let [by_a, by_b] = operator.slopes(&values[a], &values[b]);
                    add_product(&mut by_node[a], &gradient, &by_a);
                    add_product(&mut by_node[b], &gradient, &by_b);
                }
                Node::Reduced { of, scale, .. } => {
                    add_product(&mut by_node[of], &gradient, &[scale; N]);
                }
                Node::Sum(ref terms) => {
                    for &(times, term) in terms {
                        add_product(&mut by_node[term], &gradient, &[times; N]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_product<const N: usize>(sum: &mut [f64; N], a: &[f64; N], b: &[f64; N]) {
    *sum = from_fn(|row| sum[row] + a[row] * b[row]);
}

#[cold]
fn reduce<const N: usize>(mut angles: [f64; N], limit: f64, invalid: &mut u32) -> [f64; N] {
    for (row, angle) in angles.iter_mut().enumerate() {
        if angle.is_nan() || angle.abs() > limit {
            *invalid |= 1 << row;
        } else if angle.abs() > REDUCED_ABOVE {
            let (sin, cos) = (*angle / 2.0).sin_cos();
            *angle = 2.0 * sin.atan2(cos);
        }
    }
    angles
}
