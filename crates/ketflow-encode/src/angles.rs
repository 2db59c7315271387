//! The program that turns a row into the angles of its state, and its derivative.
//!
//! It works in float64, on up to 64 rows at a time. Loops over those are left for the compiler to
//! vectorise.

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
    fn apply<const N: usize>(self, a: &[f64; N], b: &[f64; N], out: &mut [f64; N]) {
        let rows = out.iter_mut().zip(a.iter().zip(b));
        match self {
            Self::Subtract => rows.for_each(|(out, (a, b))| *out = a - b),
            Self::Multiply => rows.for_each(|(out, (a, b))| *out = a * b),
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

/// The program, and which of its nodes are angles. Its first nodes are the features, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Angles {
    nodes: Vec<(Node, Scope)>,
    features: usize,
    outputs: Vec<NodeId>,
}

impl Angles {
    /// Features are loaded eight at a time, so there are nodes for a multiple of that.
    pub(crate) fn new(width: usize) -> Self {
        let features = width.next_multiple_of(8);
        let nodes = (0..features).map(|at| (Node::Feature(at), Scope::Row)).collect();
        Self { nodes, features, outputs: Vec::new() }
    }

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

    pub(crate) fn feature_count(&self) -> usize {
        self.features
    }

    /// The steps of one scope.
    #[inline(always)]
    fn steps(&self, scope: Scope) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        let steps = self.nodes.iter().enumerate().skip(self.features);
        steps.filter(move |(_, node)| node.1 == scope).map(|(id, node)| (id, &node.0))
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

    /// Works out the nodes of one scope, the shared ones first. `values` has the features filled in.
    ///
    /// Gives a bit for each row that has an invalid angle.
    #[inline(always)]
    pub(crate) fn evaluate<const N: usize>(&self, scope: Scope, values: &mut [[f64; N]]) -> u64 {
        let mut invalid = 0;
        for (id, node) in self.steps(scope) {
            let (operands, rest) = values.split_at_mut(id);
            let value = &mut rest[0];
            match *node {
                Node::Feature(_) => {}
                Node::Constant(constant) => value.fill(constant),
                Node::Binary(operator, a, b) => operator.apply(&operands[a], &operands[b], value),
                Node::Reduced { of, scale, limit } => {
                    // Magnitudes compare as their bits do, and NaN's are the largest.
                    let mut largest = 0;
                    for (angle, of) in value.iter_mut().zip(&operands[of]) {
                        *angle = of * scale;
                        largest = largest.max(angle.abs().to_bits() as i64);
                    }
                    if largest > REDUCED_ABOVE.to_bits() as i64 {
                        invalid |= reduce(value, limit);
                    }
                }
                Node::Sum(ref terms) => {
                    let mut sum = [0.0; N];
                    for &(times, term) in terms {
                        sum.iter_mut()
                            .zip(&operands[term])
                            .for_each(|(sum, term)| *sum += times * term);
                    }
                    *value = sum;
                }
            }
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
    ) {
        for (id, node) in self.steps(scope).rev() {
            let gradient = std::mem::replace(&mut by_node[id], [0.0; N]);
            match *node {
                Node::Constant(_) | Node::Feature(_) => {}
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

/// Gives a bit for each angle that is invalid.
#[cold]
fn reduce(angles: &mut [f64], limit: f64) -> u64 {
    let mut invalid = 0;
    for (row, angle) in angles.iter_mut().enumerate() {
        if angle.is_nan() || angle.abs() > limit {
            invalid |= 1 << row;
        } else if angle.abs() > REDUCED_ABOVE {
            let (sin, cos) = (*angle / 2.0).sin_cos();
            *angle = 2.0 * sin.atan2(cos);
        }
    }
    invalid
}
