//! The steps of an angle program, with their formulas and derivatives.

use std::hash::{Hash, Hasher};

use ketflow_runtime::choice;

/// The position of a node in its program.
pub type NodeId = usize;

/// One step of a program. Its operands come before it.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// This number.
    Constant(f64),
    /// The row's value at this position.
    Feature(usize),
    /// The weight at this position.
    Weight(usize),
    /// A function of a node.
    Unary(Function, NodeId),
    /// An operation on two nodes.
    Binary(Operator, NodeId, NodeId),
    /// A gate's angle modulo 4π, so that its half keeps its meaning too. Only lowering makes these.
    Reduced {
        /// The node whose multiple it is.
        of: NodeId,
        /// The factor.
        scale: f64,
        /// A larger angle has no correct digit, and makes its row invalid.
        limit: f64,
    },
    /// A sum of multiples of reduced angles. Only lowering makes these.
    Sum(Vec<(f64, NodeId)>),
}

impl Node {
    /// The nodes that it reads.
    pub fn operands(&self) -> Vec<NodeId> {
        match *self {
            Self::Constant(_) | Self::Feature(_) | Self::Weight(_) => Vec::new(),
            Self::Unary(_, of) | Self::Reduced { of, .. } => vec![of],
            Self::Binary(_, a, b) => vec![a, b],
            Self::Sum(ref terms) => terms.iter().map(|&(_, term)| term).collect(),
        }
    }

    /// The same function or operation, on other nodes.
    pub(crate) fn with_operands(&self, operands: &[NodeId]) -> Self {
        match *self {
            Self::Unary(function, _) => Self::Unary(function, operands[0]),
            Self::Binary(operator, ..) => Self::Binary(operator, operands[0], operands[1]),
            _ => self.clone(),
        }
    }
}

/// A node with NaN is unequal to itself, which only keeps it from being shared.
impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Adding zero makes the two zeros, which are equal, one.
        let bits = |number: f64| (number + 0.0).to_bits();
        std::mem::discriminant(self).hash(state);
        match *self {
            Self::Constant(value) => bits(value).hash(state),
            Self::Feature(at) | Self::Weight(at) => at.hash(state),
            Self::Unary(function, of) => (function, of).hash(state),
            Self::Binary(operator, a, b) => (operator, a, b).hash(state),
            Self::Reduced { of, scale, .. } => (of, bits(scale)).hash(state),
            Self::Sum(ref terms) => {
                terms.iter().for_each(|&(times, of)| (bits(times), of).hash(state))
            }
        }
    }
}

choice! {
    /// A function of one number, under its name in NumPy.
    #[allow(missing_docs)]
    Function for "a function" {
        Negative = "negative",
        Abs = "abs",
        Sqrt = "sqrt",
        Exp = "exp",
        Log = "log",
        Sin = "sin",
        Cos = "cos",
        Tan = "tan",
        Arcsin = "arcsin",
        Arccos = "arccos",
        Arctan = "arctan",
        Tanh = "tanh",
    }
}

impl Function {
    #[inline(always)]
    pub(crate) fn apply<const N: usize>(self, values: &[f64; N], out: &mut [f64; N]) {
        let rows = out.iter_mut().zip(values);
        let function = match self {
            Self::Negative => return rows.for_each(|(out, x)| *out = -x),
            Self::Abs => return rows.for_each(|(out, x)| *out = x.abs()),
            Self::Sqrt => return rows.for_each(|(out, x)| *out = x.sqrt()),
            Self::Exp => f64::exp,
            Self::Log => f64::ln,
            Self::Sin => f64::sin,
            Self::Cos => f64::cos,
            Self::Tan => f64::tan,
            Self::Arcsin => f64::asin,
            Self::Arccos => f64::acos,
            Self::Arctan => f64::atan,
            Self::Tanh => f64::tanh,
        };
        rows.for_each(|(out, &x)| *out = function(x));
    }

    /// The derivative at `x`, where the function is `y`.
    #[inline(always)]
    pub(crate) fn slope(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Negative => -1.0,
            Self::Abs if x == 0.0 => 0.0,
            Self::Abs => x.signum(),
            Self::Sqrt => 0.5 / y,
            Self::Exp => y,
            Self::Log => x.recip(),
            Self::Sin => x.cos(),
            Self::Cos => -x.sin(),
            Self::Tan => 1.0 + y * y,
            Self::Arcsin => ((1.0 - x) * (1.0 + x)).sqrt().recip(),
            Self::Arccos => -((1.0 - x) * (1.0 + x)).sqrt().recip(),
            Self::Arctan => (1.0 + x * x).recip(),
            Self::Tanh => 1.0 - y * y,
        }
    }
}

choice! {
    /// An operation on two numbers, under its sign in Python.
    #[allow(missing_docs)]
    Operator for "an operator" {
        Add = "+",
        Subtract = "-",
        Multiply = "*",
        Divide = "/",
        Power = "**",
    }
}

impl Operator {
    #[inline(always)]
    pub(crate) fn apply<const N: usize>(self, a: &[f64; N], b: &[f64; N], out: &mut [f64; N]) {
        let rows = out.iter_mut().zip(a.iter().zip(b));
        match self {
            Self::Add => rows.for_each(|(out, (a, b))| *out = a + b),
            Self::Subtract => rows.for_each(|(out, (a, b))| *out = a - b),
            Self::Multiply => rows.for_each(|(out, (a, b))| *out = a * b),
            Self::Divide => rows.for_each(|(out, (a, b))| *out = a / b),
            Self::Power => rows.for_each(|(out, (a, b))| *out = a.powf(*b)),
        }
    }

    /// The derivatives by a and by b.
    #[inline(always)]
    pub(crate) fn slopes(self, a: f64, b: f64) -> [f64; 2] {
        match self {
            Self::Add => [1.0, 1.0],
            Self::Subtract => [1.0, -1.0],
            Self::Multiply => [b, a],
            Self::Divide => [b.recip(), -a / b / b],
            Self::Power => [
                if b == 0.0 { 0.0 } else { b * a.powf(b - 1.0) },
                if a == 0.0 { 0.0 } else { a.powf(b) * a.ln() },
            ],
        }
    }
}
