//! The program that turns a row into the angles of its state, and its derivative.
//!
//! It works in float64, on up to 64 rows at a time. Loops over those are left for the compiler to
//! vectorise.

mod node;

use std::ops::Range;

pub use self::node::{Function, Node, NodeId, Operator};

/// Angles up to this size can be summed over all pairs of qubits and still be reduced exactly.
pub const REDUCED_ABOVE: f64 = 65536.0;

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
    /// For each scope, its nodes after the features.
    steps: [Vec<NodeId>; 2],
    /// The real numbers of a row that it reads. A complex value is two.
    columns: Range<usize>,
    outputs: Vec<NodeId>,
}

impl Angles {
    pub(crate) fn new(columns: Range<usize>) -> Self {
        let mut angles = Self { columns, ..Self::default() };
        angles.nodes.extend((0..angles.feature_count()).map(|at| (Node::Feature(at), Scope::Row)));
        angles
    }

    /// The real numbers of a row that its features are. A complex value is two.
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// One of its steps.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id].0
    }

    /// The node of each angle. A stage names an angle by its position here.
    pub fn outputs(&self) -> &[NodeId] {
        &self.outputs
    }

    /// The number of its steps.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Features are loaded eight at a time, so there are nodes for a multiple of that.
    pub(crate) fn feature_count(&self) -> usize {
        self.columns.len().next_multiple_of(8)
    }

    /// The steps of one scope.
    #[inline(always)]
    fn steps(&self, scope: Scope) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        self.steps[scope as usize].iter().map(|&id| (id, self.node(id)))
    }

    pub(crate) fn scope(&self, id: NodeId) -> Scope {
        self.nodes[id].1
    }

    pub(crate) fn push(&mut self, node: Node) -> NodeId {
        let varies = node.operands().iter().any(|&id| self.scope(id) == Scope::Row);
        let scope = if varies { Scope::Row } else { Scope::Shared };
        self.steps[scope as usize].push(self.nodes.len());
        self.nodes.push((node, scope));
        self.nodes.len() - 1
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
    pub(crate) fn evaluate<const N: usize>(
        &self,
        scope: Scope,
        weights: &[f64],
        values: &mut [[f64; N]],
    ) -> u64 {
        let mut invalid = 0;
        for (id, node) in self.steps(scope) {
            let (operands, rest) = values.split_at_mut(id);
            let value = &mut rest[0];
            match *node {
                Node::Feature(_) => {}
                Node::Constant(constant) => value.fill(constant),
                Node::Weight(at) => value.fill(weights[at]),
                Node::Unary(function, of) => function.apply(&operands[of], value),
                Node::Binary(operator, a, b) => operator.apply(&operands[a], &operands[b], value),
                Node::Reduced { of, scale, limit } => {
                    let mut are_small = true;
                    for (angle, of) in value.iter_mut().zip(&operands[of]) {
                        *angle = of * scale;
                        are_small &= angle.abs() <= REDUCED_ABOVE;
                    }
                    if !are_small {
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
    ///
    /// That by a feature stays in `by_node`, and that by a weight goes to `by_weight`. Nothing
    /// flows from outside `rows`, where a slope may be infinite.
    #[inline(always)]
    pub(crate) fn pull_back<const N: usize>(
        &self,
        scope: Scope,
        rows: Range<usize>,
        values: &[[f64; N]],
        by_node: &mut [[f64; N]],
        mut by_weight: impl FnMut(usize, &[f64; N]),
    ) {
        for (id, node) in self.steps(scope).rev() {
            let gradient = std::mem::replace(&mut by_node[id], [0.0; N]);
            match *node {
                Node::Constant(_) | Node::Feature(_) => {}
                Node::Weight(at) => by_weight(at, &gradient),
                Node::Unary(function, of) => {
                    add_chained(&mut by_node[of], &gradient, &rows, |row| {
                        function.slope(values[of][row], values[id][row])
                    });
                }
                Node::Binary(operator, a, b) => {
                    let slopes = |row: usize| operator.slopes(values[a][row], values[b][row]);
                    add_chained(&mut by_node[a], &gradient, &rows, |row| slopes(row)[0]);
                    add_chained(&mut by_node[b], &gradient, &rows, |row| slopes(row)[1]);
                }
                Node::Reduced { of, scale, .. } => {
                    add_chained(&mut by_node[of], &gradient, &rows, |_| scale)
                }
                Node::Sum(ref terms) => {
                    for &(times, term) in terms {
                        add_chained(&mut by_node[term], &gradient, &rows, |_| times);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_chained<const N: usize>(
    sum: &mut [f64; N],
    gradient: &[f64; N],
    rows: &Range<usize>,
    slope: impl Fn(usize) -> f64,
) {
    for row in 0..N {
        let product = gradient[row] * slope(row);
        sum[row] += if rows.contains(&row) { product } else { 0.0 };
    }
}

/// Gives a bit for each angle that is invalid.
#[cold]
pub(crate) fn reduce(angles: &mut [f64], limit: f64) -> u64 {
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
