//! An angle as text, so that an encoding with one is still plain data.

use std::f64::consts::PI;
use std::fmt;
use std::str::FromStr;

use ketflow_runtime::{Error, Result, excerpt};

use crate::angles::{Function, Operator};
use crate::circuit::Expression;

const MAX_NESTING: usize = 256;

/// An expression in `x0`, `x1` and so on, `pi` and numbers, with Python's operators and NumPy's functions.
///
/// ```
/// let formula: ketflow_encode::Formula = "sin(x0) * (pi - x1) ** 2".parse()?;
/// assert_eq!(formula.features(), 2);
/// # Ok::<(), ketflow_runtime::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    text: String,
    features: usize,
}

impl Formula {
    /// How many features it needs there to be.
    pub fn features(&self) -> usize {
        self.features
    }

    /// Its expression, with the feature at `positions[k]` for each xk.
    pub(crate) fn of(&self, positions: &[usize]) -> Result<Expression> {
        evaluate(&self.text, &mut |k| Expression::feature(positions[k]))
    }
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut features = 0;
        evaluate(text, &mut |k| {
            features = k.saturating_add(1).max(features);
            Expression::feature(k)
        })?;
        Ok(Self { text: text.split_whitespace().collect(), features })
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn evaluate(text: &str, feature: &mut dyn FnMut(usize) -> Expression) -> Result<Expression> {
    let mut parser = Parser { rest: text, feature };
    match parser.sum(0) {
        Some(expression) if parser.rest.trim().is_empty() => Ok(expression),
        _ => Err(Error::Argument(format!("{} is no formula", excerpt(text)))),
    }
}

struct Parser<'a> {
    rest: &'a str,
    feature: &'a mut dyn FnMut(usize) -> Expression,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, symbol: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(symbol) else { return false };
        self.rest = rest;
        true
    }

    fn sum(&mut self, depth: usize) -> Option<Expression> {
        let mut sum = self.product(depth)?;
        loop {
            if self.eat("+") {
                sum = sum + self.product(depth)?;
            } else if self.eat("-") {
                sum = sum - self.product(depth)?;
            } else {
                return Some(sum);
            }
        }
    }

    fn product(&mut self, depth: usize) -> Option<Expression> {
        let mut product = self.power(depth)?;
        loop {
            if self.eat("*") {
                product = product * self.power(depth)?;
            } else if self.eat("/") {
                product = product / self.power(depth)?;
            } else {
                return Some(product);
            }
        }
    }

    fn power(&mut self, depth: usize) -> Option<Expression> {
        if depth > MAX_NESTING {
            return None;
        }
        if self.eat("-") {
            return Some(-self.power(depth + 1)?);
        }
        let base = self.atom(depth)?;
        if self.eat("**") {
            return Some(base.combine(Operator::Power, self.power(depth + 1)?));
        }
        Some(base)
    }

    fn atom(&mut self, depth: usize) -> Option<Expression> {
        let word = self.word();
        if self.eat("(") {
            let inner = self.sum(depth + 1)?;
            if !self.eat(")") {
                return None;
            }
            if word.is_empty() {
                return Some(inner);
            }
            return Some(inner.apply(word.parse::<Function>().ok()?));
        }
        if let Some(number) = word.strip_prefix('x') {
            return Some((self.feature)(number.parse().ok()?));
        }
        let value: f64 = if word == "pi" { PI } else { word.parse().ok()? };
        value.is_finite().then(|| value.into())
    }

    /// A name, or a number with its exponent.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let mut is_after_e = false;
        let end = text.find(|letter: char| {
            let is_sign = is_after_e && "+-".contains(letter);
            is_after_e = letter == 'e';
            !(letter.is_ascii_alphanumeric() || letter == '.' || is_sign)
        });
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        word
    }
}
