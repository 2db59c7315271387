//! Angles as expressions in features, weights and constants.

use std::collections::HashMap;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use crate::angles::{Function, Node, NodeId, Operator};

/// An angle. Cloning it is cheap, and what is made of constants alone is a constant.
///
/// ```
/// use ketflow_encode::angles::Function;
/// use ketflow_encode::circuit::Expression;
///
/// let angle = Expression::weight(0) * Expression::feature(3).apply(Function::Arccos) + 0.5;
/// assert_eq!(angle.constant(), None);
/// assert_eq!((Expression::from(3.0) / 2.0).constant(), Some(1.5));
/// ```
#[derive(Clone)]
pub struct Expression(Arc<Term>);

struct Term {
    /// Its own operands are placeholders.
    node: Node,
    operands: Vec<Expression>,
    extent: Extent,
}

/// How deep an expression is, and how many features and weights it needs there to be.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub depth: usize,
    pub features: usize,
    pub weights: usize,
}

impl Drop for Term {
    /// Without recursion, since a long sum is as deep as it is long.
    fn drop(&mut self) {
        while let Some(operand) = self.operands.pop() {
            if let Some(mut term) = Arc::into_inner(operand.0) {
                self.operands.append(&mut term.operands);
            }
        }
    }
}

impl Expression {
    fn new(node: Node, operands: Vec<Self>) -> Self {
        let mut extent = match node {
            Node::Feature(at) => Extent { features: at.saturating_add(1), ..Extent::default() },
            Node::Weight(at) => Extent { weights: at.saturating_add(1), ..Extent::default() },
            _ => Extent::default(),
        };
        for operand in operands.iter().map(Self::extent) {
            extent.depth = extent.depth.max(operand.depth + 1);
            extent.features = extent.features.max(operand.features);
            extent.weights = extent.weights.max(operand.weights);
        }
        Self(Arc::new(Term { node, operands, extent }))
    }

    /// The value at this position of the flattened row.
    pub fn feature(position: usize) -> Self {
        Self::new(Node::Feature(position), Vec::new())
    }

    /// The value at this position of the flattened weights.
    pub fn weight(position: usize) -> Self {
        Self::new(Node::Weight(position), Vec::new())
    }

    /// Its value, if that depends on nothing.
    pub fn constant(&self) -> Option<f64> {
        if let Node::Constant(value) = self.0.node { Some(value) } else { None }
    }

    /// A function of it.
    pub fn apply(self, function: Function) -> Self {
        let Some(value) = self.constant() else {
            return Self::new(Node::Unary(function, 0), vec![self]);
        };
        let mut result = [0.0];
        function.apply(&[value], &mut result);
        result[0].into()
    }

    /// An operation with it on the left.
    pub fn combine(self, operator: Operator, right: Self) -> Self {
        match (self.constant(), operator, right.constant()) {
            (Some(a), _, Some(b)) => {
                let mut result = [0.0];
                operator.apply(&[a], &[b], &mut result);
                result[0].into()
            }
            (_, Operator::Power, Some(2.0)) => self.clone() * self,
            (_, Operator::Multiply | Operator::Divide | Operator::Power, Some(1.0))
            | (_, Operator::Add | Operator::Subtract, Some(0.0)) => self,
            (Some(1.0), Operator::Multiply, _) | (Some(0.0), Operator::Add, _) => right,
            _ => Self::new(Node::Binary(operator, 0, 0), vec![self, right]),
        }
    }

    pub(super) fn extent(&self) -> Extent {
        self.0.extent
    }
}

impl From<f64> for Expression {
    fn from(value: f64) -> Self {
        Self::new(Node::Constant(value), Vec::new())
    }
}

impl Neg for Expression {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Function::Negative)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident),+) => {$(
        impl<R: Into<Expression>> $trait<R> for Expression {
            type Output = Self;

            fn $method(self, right: R) -> Self {
                self.combine(Operator::$operator, right.into())
            }
        }
    )+};
}
operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

/// A circuit's expressions as nodes, of which no two are equal.
#[derive(Clone, Default)]
pub(super) struct Graph {
    pub nodes: Vec<Node>,
    ids: HashMap<Node, NodeId>,
    /// By their address, which holding them keeps from being reused.
    added: HashMap<usize, (Expression, NodeId)>,
}

impl Graph {
    pub fn add(&mut self, expression: &Expression) -> NodeId {
        let mut pending = vec![(expression, false)];
        let mut done = Vec::new();
        while let Some((expression, has_operands)) = pending.pop() {
            let Term { node, operands, extent } = &*expression.0;
            let address = Arc::as_ptr(&expression.0).addr();
            if let Some(&(_, id)) = self.added.get(&address) {
                done.push(id);
            } else if !has_operands && !operands.is_empty() {
                pending.push((expression, true));
                pending.extend(operands.iter().rev().map(|operand| (operand, false)));
            } else {
                let node = node.with_operands(&done.split_off(done.len() - operands.len()));
                let id = *self.ids.entry(node.clone()).or_insert(self.nodes.len());
                if id == self.nodes.len() {
                    self.nodes.push(node);
                }
                // Going through a shallow one again costs less than keeping it.
                if extent.depth > 3 {
                    self.added.insert(address, (expression.clone(), id));
                }
                done.push(id);
            }
        }
        done[0]
    }

    /// An expression for each node.
    pub fn expressions(&self) -> Vec<Expression> {
        let mut expressions: Vec<Expression> = Vec::new();
        for node in &self.nodes {
            let operands = node.operands().iter().map(|&id| expressions[id].clone()).collect();
            expressions.push(Expression::new(node.clone(), operands));
        }
        expressions
    }
}
