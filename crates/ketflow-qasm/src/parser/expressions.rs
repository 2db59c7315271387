//! Arithmetic.

use ketflow_encode::angles::{Function, Operator};
use ketflow_runtime::{Result, excerpt};

use super::{Parser, Symbol, Type, Version};
use crate::MAX_NESTING;
use crate::angle::{Angle, Step};
use crate::lexer::Kind;

/// Every whole number up to this is a float64.
const MAX_INTEGER: f64 = (1u64 << 53) as f64;

fn function(name: &str) -> Option<Function> {
    Some(match name {
        "abs" => Function::Abs,
        "sqrt" => Function::Sqrt,
        "exp" => Function::Exp,
        "ln" | "log" => Function::Log,
        "sin" => Function::Sin,
        "cos" => Function::Cos,
        "tan" => Function::Tan,
        "asin" | "arcsin" => Function::Arcsin,
        "acos" | "arccos" => Function::Arccos,
        "atan" | "arctan" => Function::Arctan,
        "tanh" => Function::Tanh,
        _ => return None,
    })
}

fn joined(left: Type, right: Type) -> Type {
    if left == right { left } else { Type::Real }
}

impl Parser<'_> {
    pub(super) fn angle(&mut self) -> Result<Angle> {
        let mut angle = Angle::default();
        self.sum(&mut angle, 0)?;
        match angle.constant() {
            Some(value) if !value.is_finite() => {
                Err(self.lexer.error_behind(format!("the expression is {value}")))
            }
            _ => Ok(angle),
        }
    }

    pub(super) fn number(&mut self) -> Result<f64> {
        let constant = self.angle()?.constant();
        constant.ok_or_else(|| self.lexer.error_behind("this expression must be constant"))
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let value = self.number()?;
        if value.fract() != 0.0 || value.abs() > MAX_INTEGER {
            let cause = format!("expected a whole number up to 2^53, and found {value:?}");
            return Err(self.lexer.error_behind(cause));
        }
        Ok(value as i64)
    }

    fn sum(&mut self, angle: &mut Angle, depth: usize) -> Result<Type> {
        let mut result = self.product(angle, depth)?;
        loop {
            let operator = match self.lexer.text {
                "+" => Operator::Add,
                "-" => Operator::Subtract,
                _ => return Ok(result),
            };
            self.lexer.advance()?;
            result = joined(result, self.product(angle, depth)?);
            angle.push(Step::Binary(operator));
        }
    }

    fn product(&mut self, angle: &mut Angle, depth: usize) -> Result<Type> {
        let mut result = self.power(angle, depth)?;
        loop {
            let operator = match self.lexer.text {
                "*" => Operator::Multiply,
                "/" => Operator::Divide,
                _ => return Ok(result),
            };
            self.lexer.advance()?;
            result = joined(result, self.power(angle, depth)?);
            angle.push(Step::Binary(operator));
            if result == Type::Integer {
                angle.round_down();
            }
        }
    }

    /// With its sign, which binds less tightly.
    fn power(&mut self, angle: &mut Angle, depth: usize) -> Result<Type> {
        if depth > MAX_NESTING {
            let cause = format!("an expression is over the limit of {MAX_NESTING} levels");
            return Err(self.lexer.error(cause));
        }
        if self.lexer.eat("+")? {
            return self.power(angle, depth + 1);
        }
        if self.lexer.eat("-")? {
            let result = self.power(angle, depth + 1)?;
            angle.push(Step::Unary(Function::Negative));
            return Ok(result);
        }
        let base = self.atom(angle, depth)?;
        if !self.lexer.eat(if self.version == Version::Two { "^" } else { "**" })? {
            return Ok(base);
        }
        let exponent = self.power(angle, depth + 1)?;
        angle.push(Step::Binary(Operator::Power));
        Ok(if angle.ends_in_whole_number() { joined(base, exponent) } else { Type::Real })
    }

    fn atom(&mut self, angle: &mut Angle, depth: usize) -> Result<Type> {
        if self.lexer.eat("(")? {
            let result = self.sum(angle, depth + 1)?;
            return self.lexer.expect(")").map(|()| result);
        }
        let (step, result) = match self.lexer.kind {
            Kind::Number => self.literal()?,
            Kind::Name => {
                let name = self.lexer.advance()?;
                if self.lexer.text == "(" {
                    let Some(function) = function(name) else {
                        let cause = format!("the function {} is not supported", excerpt(name));
                        return Err(self.lexer.error_behind(cause));
                    };
                    self.atom(angle, depth)?;
                    (Step::Unary(function), Type::Real)
                } else {
                    self.variable(name)?
                }
            }
            _ => return Err(self.lexer.expected("a number or an expression")),
        };
        angle.push(step);
        Ok(result)
    }

    fn literal(&mut self) -> Result<(Step, Type)> {
        let digits = self.lexer.text.replace('_', "");
        let value = digits.parse().map_err(|_| self.lexer.expected("a decimal number"))?;
        self.lexer.advance()?;
        let is_integer = self.version == Version::Three && !digits.contains(['.', 'e', 'E']);
        Ok((Step::Constant(value), if is_integer { Type::Integer } else { Type::Real }))
    }

    fn variable(&self, name: &str) -> Result<(Step, Type)> {
        match *self.look_up(name)? {
            Symbol::Constant(value, declared) => Ok((Step::Constant(value), declared)),
            Symbol::Input(at) => Ok((Step::Input(at), Type::Real)),
            Symbol::Parameter(at) => Ok((Step::Parameter(at), Type::Real)),
            _ => Err(self.lexer.error_behind(format!("{} is no number", excerpt(name)))),
        }
    }
}
