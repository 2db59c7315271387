//! An expression whose parameters and inputs are filled in later.

use ketflow_encode::angles::{Function, Operator};
use ketflow_encode::circuit::Expression;

/// Steps in postfix order. What is made of constants alone is one step.
#[derive(Clone, Default)]
pub struct Angle(Vec<Step>);

#[derive(Clone, Copy)]
pub enum Step {
    Constant(f64),
    /// Of the gate that is being defined.
    Parameter(usize),
    Input(usize),
    Unary(Function),
    Binary(Operator),
}

impl Angle {
    pub fn push(&mut self, step: Step) {
        let (operands, result) = match (&self.0[..], step) {
            (&[.., Step::Constant(of)], Step::Unary(function)) => {
                (1, Expression::from(of).apply(function).constant())
            }
            (&[.., Step::Constant(a), Step::Constant(b)], Step::Binary(operator)) => {
                (2, Expression::from(a).combine(operator, b.into()).constant())
            }
            _ => (0, None),
        };
        self.0.truncate(self.0.len() - operands);
        self.0.push(result.map_or(step, Step::Constant));
    }

    /// Rounds the constant that was just worked out, as a quotient of integers is.
    pub fn round_down(&mut self) {
        if let Some(Step::Constant(value)) = self.0.last_mut() {
            *value = value.floor();
        }
    }

    pub fn ends_in_whole_number(&self) -> bool {
        matches!(self.0.last(), Some(Step::Constant(value)) if value.fract() == 0.0)
    }

    pub fn constant(&self) -> Option<f64> {
        if let [Step::Constant(value)] = self.0[..] { Some(value) } else { None }
    }

    pub fn steps(&self) -> usize {
        self.0.len()
    }

    pub fn expression(&self, parameters: &[Expression], inputs: &[Expression]) -> Expression {
        let mut stack: Vec<Expression> = Vec::new();
        let pop = |stack: &mut Vec<Expression>| stack.pop().expect("operands come first");
        for step in &self.0 {
            let value = match *step {
                Step::Constant(value) => value.into(),
                Step::Parameter(at) => parameters[at].clone(),
                Step::Input(at) => inputs[at].clone(),
                Step::Unary(function) => pop(&mut stack).apply(function),
                Step::Binary(operator) => {
                    let right = pop(&mut stack);
                    pop(&mut stack).combine(operator, right)
                }
            };
            stack.push(value);
        }
        pop(&mut stack)
    }
}
