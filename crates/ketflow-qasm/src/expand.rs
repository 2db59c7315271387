//! Unfolding definitions, modifiers and broadcasts into a circuit.

use ketflow_encode::circuit::{Circuit, Expression, Gate};
use ketflow_runtime::{Error, Result, interrupt};

use crate::elementary::add_builtin;
use crate::program::{Call, Callee, Statement};
use crate::{MAX_CONTROLS, at_line};

const CALLS_BETWEEN_POLLS: usize = 4096;

pub fn statements(
    circuit: Circuit,
    statements: &[(usize, Statement)],
    inputs: &[Expression],
) -> Result<Circuit> {
    let mut measured_on = vec![None; circuit.qubits()];
    let mut expander = Expander { circuit, inputs, controls: Vec::new(), calls: 0 };
    for &(line, ref statement) in statements {
        match statement {
            Statement::Measure(operand) => {
                operand.all().iter().for_each(|&qubit| measured_on[qubit] = Some(line));
            }
            Statement::Call(call) => {
                expander.broadcast(call, &measured_on).map_err(|error| match error {
                    Error::Argument(cause) => at_line(line, cause),
                    other => other,
                })?;
            }
        }
    }
    Ok(expander.circuit)
}

struct Expander<'a> {
    circuit: Circuit,
    inputs: &'a [Expression],
    /// Those of all the calls that are being unfolded.
    controls: Vec<usize>,
    calls: usize,
}

impl Expander<'_> {
    fn broadcast(&mut self, call: &Call, measured_on: &[Option<usize>]) -> Result<()> {
        for turn in 0..call.turns {
            let qubits = Vec::from_iter(call.operands.iter().map(|operand| operand.in_turn(turn)));
            if let Some(line) = qubits.iter().find_map(|&qubit| measured_on[qubit]) {
                return Err(Error::Argument(format!(
                    "a gate follows the measure on line {line}; a measurement before the end is not supported"
                )));
            }
            self.call(call, &[], &qubits, false)?;
        }
        Ok(())
    }

    fn call(
        &mut self,
        call: &Call,
        parameters: &[Expression],
        qubits: &[usize],
        is_inverse: bool,
    ) -> Result<()> {
        let modifiers = &call.modifiers;
        let angles = call.angles.iter().map(|angle| angle.expression(parameters, self.inputs));
        let angles = Vec::from_iter(angles);
        let (controls, targets) = qubits.split_at(modifiers.controls.len());
        let outer = self.controls.len();
        if outer + controls.len() > MAX_CONTROLS {
            return Err(Error::Argument(format!(
                "a gate is over the limit of {MAX_CONTROLS} controls"
            )));
        }
        self.controls.extend(controls);
        self.flip_negated(controls, &modifiers.controls)?;
        for _ in 0..modifiers.repeats {
            self.apply(call, &angles, targets, is_inverse != modifiers.is_inverse)?;
        }
        self.controls.truncate(outer);
        self.flip_negated(controls, &modifiers.controls)
    }

    fn flip_negated(&mut self, controls: &[usize], acts_at_one: &[bool]) -> Result<()> {
        let mut negated = controls.iter().zip(acts_at_one).filter(|(_, at_one)| !**at_one);
        negated.try_for_each(|(&qubit, _)| self.circuit.add(Gate::X, &[], &[qubit]))
    }

    fn apply(
        &mut self,
        call: &Call,
        angles: &[Expression],
        qubits: &[usize],
        is_inverse: bool,
    ) -> Result<()> {
        self.calls += 1;
        if self.calls.is_multiple_of(CALLS_BETWEEN_POLLS) {
            interrupt::poll()?;
        }
        match &call.callee {
            Callee::Builtin(builtin) => {
                let (controls, targets) = qubits.split_at(builtin.controls);
                let controls = [&self.controls, controls].concat();
                let power = call.modifiers.power;
                add_builtin(
                    &mut self.circuit,
                    builtin,
                    angles,
                    power,
                    is_inverse,
                    &controls,
                    targets,
                )
            }
            Callee::Defined(definition) => {
                let mut body = definition.body.iter();
                while let Some(inner) = if is_inverse { body.next_back() } else { body.next() } {
                    let placed = inner.operands.iter().map(|operand| qubits[operand.in_turn(0)]);
                    self.call(inner, angles, &Vec::from_iter(placed), is_inverse)?;
                }
                Ok(())
            }
        }
    }
}
