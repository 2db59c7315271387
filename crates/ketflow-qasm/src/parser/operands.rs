//! Qubits and bits, and selections of them.

use ketflow_runtime::{Result, excerpt};

use super::{Parser, Symbol, Version, Wires};
use crate::lexer::Kind;
use crate::program::Operand;

impl Parser<'_> {
    pub(super) fn operand(&mut self, wires: Wires) -> Result<Operand> {
        let is_global = self.locals.is_none();
        let may_be_physical = is_global && wires == Wires::Qubits && self.version == Version::Three;
        if self.lexer.kind == Kind::Physical && may_be_physical {
            let qubit: u32 = self.lexer.text[1..]
                .parse()
                .map_err(|_| self.lexer.expected("a qubit's number"))?;
            self.lexer.advance()?;
            self.grow_to((qubit as usize).saturating_add(1), true)?;
            return Ok(Operand::One(qubit as usize));
        }
        let name = self.lexer.name()?;
        let is_in_reach = self.locals.as_ref().is_none_or(|locals| locals.contains_key(name));
        let mut operand = match self.look_up(name)? {
            Symbol::Register(holds, all) if *holds == wires && is_in_reach => all.clone(),
            _ => {
                let what = if wires == Wires::Bits { "bit" } else { "qubit" };
                let of = if is_global { "or register of them" } else { "of this gate" };
                return Err(self
                    .lexer
                    .error_behind(format!("{} is no {what} {of}", excerpt(name))));
            }
        };
        while self.lexer.eat("[")? {
            let Operand::Many(all) = operand else {
                return Err(self.lexer.error_behind(format!("{} has no index", excerpt(name))));
            };
            operand = self.selection(&all)?;
            self.lexer.expect("]")?;
        }
        Ok(operand)
    }

    /// `2`, `{0, 2}`, `0:2` or `0:2:4`. A range includes its end, and has its step in the middle.
    fn selection(&mut self, all: &[usize]) -> Result<Operand> {
        if self.lexer.eat("{")? {
            let listed = self.list("}", |parser| parser.index(all.len()))?;
            self.lexer.expect("}")?;
            return Ok(Operand::Many(listed.iter().map(|&at| all[at]).collect()));
        }
        let first = if self.lexer.text == ":" { None } else { Some(self.index(all.len())?) };
        if let Some(only) = first
            && self.lexer.text != ":"
        {
            return Ok(Operand::One(all[only]));
        }
        self.lexer.advance()?;
        let mut step = 1;
        let mut last = self.optional_integer()?;
        if self.lexer.eat(":")? {
            step = last.unwrap_or(1);
            last = self.optional_integer()?;
        }
        let last = last.map(|last| self.position(last, all.len())).transpose()?;
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let range = low.unwrap_or(0)..high.map_or(all.len(), |high| high + 1);
        let Some(within) = all.get(range).filter(|within| !within.is_empty() && step != 0) else {
            return Err(self.lexer.error_behind("the range is empty"));
        };
        self.count_arguments(within.len())?;
        let mut ordered = within.to_vec();
        if step < 0 {
            ordered.reverse();
        }
        Ok(Operand::Many(ordered.into_iter().step_by(step.unsigned_abs() as usize).collect()))
    }

    fn optional_integer(&mut self) -> Result<Option<i64>> {
        if matches!(self.lexer.text, ":" | "]") { Ok(None) } else { self.integer().map(Some) }
    }

    fn index(&mut self, size: usize) -> Result<usize> {
        let index = self.integer()?;
        self.position(index, size)
    }

    /// In version 3, a negative index counts from the end.
    fn position(&self, index: i64, size: usize) -> Result<usize> {
        let is_from_end = index < 0 && self.version == Version::Three;
        match usize::try_from(if is_from_end { index + size as i64 } else { index }) {
            Ok(position) if position < size => Ok(position),
            _ => Err(self
                .lexer
                .error_behind(format!("the index {index} is outside a register of {size}"))),
        }
    }

    /// `let name = a ++ b[0:1]`, or Qiskit's `let name = {a, b[0]}`.
    pub(super) fn alias(&mut self) -> Result<()> {
        self.lexer.advance()?;
        let name = self.lexer.name()?;
        self.lexer.expect("=")?;
        let is_listed = self.lexer.eat("{")?;
        let wires = match self.globals.get(self.lexer.text) {
            Some(Symbol::Register(wires, _)) => *wires,
            _ => Wires::Qubits,
        };
        let mut parts = vec![self.operand(wires)?];
        while self.lexer.eat(if is_listed { "," } else { "++" })? {
            parts.push(self.operand(wires)?);
        }
        if is_listed {
            self.lexer.expect("}")?;
        }
        self.count_arguments(parts.iter().map(|part| part.all().len()).sum())?;
        let all = match &parts[..] {
            [only] if !is_listed => only.clone(),
            _ => Operand::Many(parts.iter().flat_map(Operand::all).copied().collect()),
        };
        self.declare(name, Symbol::Register(wires, all))
    }
}
