//! Angles as Python objects, which NumPy's functions accept in arrays of objects.

use ketflow::{Function, Operator};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::PyComplex;

use crate::keywords::parse;

/// An angle: an expression in a circuit's features and weights.
#[pyclass(frozen, module = "ketflow._native")]
pub struct Expression(pub ketflow::Expression);

/// An expression or a real number.
pub struct Operand(pub ketflow::Expression);

impl<'py> FromPyObject<'_, 'py> for Operand {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(expression) = value.cast::<Expression>() {
            return Ok(Self(expression.get().0.clone()));
        }
        if value.getattr("requires_grad").is_ok_and(|flag| flag.is_truthy().unwrap_or(false))
            && value.hasattr("detach")?
        {
            return Err(PyTypeError::new_err(
                "a tensor that requires gradients would become a constant; make it one of the circuit's weights",
            ));
        }
        // An array of one value would convert too, and so lose its axes.
        match value.getattr("ndim").and_then(|axes| axes.extract::<usize>()) {
            Ok(0) if value.hasattr("item")? => value.call_method0("item")?.extract(),
            Err(_) if !value.is_instance_of::<PyComplex>() => {
                Ok(Self(value.extract::<f64>()?.into()))
            }
            _ => Err(PyTypeError::new_err(format!(
                "an angle is a real number or an expression, not {}",
                value.get_type().name()?
            ))),
        }
    }
}

fn has_no_value(what: &str) -> PyErr {
    PyTypeError::new_err(format!(
        "{what} an expression needs its value, which is known only when a row is encoded; use NumPy's functions, and no branches"
    ))
}

impl Expression {
    fn of(&self, function: Function) -> Self {
        Self(self.0.clone().apply(function))
    }

    fn left_of(&self, operator: Operator, right: Operand) -> Self {
        Self(self.0.clone().combine(operator, right.0))
    }

    fn right_of(&self, operator: Operator, left: Operand) -> Self {
        Self(left.0.combine(operator, self.0.clone()))
    }
}

#[pymethods]
impl Expression {
    #[staticmethod]
    fn features(count: usize) -> Vec<Self> {
        (0..count).map(|at| Self(ketflow::Expression::feature(at))).collect()
    }

    #[staticmethod]
    fn weights(count: usize) -> Vec<Self> {
        (0..count).map(|at| Self(ketflow::Expression::weight(at))).collect()
    }

    /// A function or operator, by its name in `Circuit.nodes`, of expressions or numbers.
    #[staticmethod]
    #[pyo3(signature = (name, first, second=None))]
    fn apply(name: &str, first: Operand, second: Option<Operand>) -> PyResult<Self> {
        Ok(Self(match second {
            Some(second) => first.0.combine(parse(name)?, second.0),
            None => first.0.apply(parse(name)?),
        }))
    }

    fn __neg__(&self) -> Self {
        self.of(Function::Negative)
    }

    fn __abs__(&self) -> Self {
        self.of(Function::Abs)
    }

    fn fabs(&self) -> Self {
        self.of(Function::Abs)
    }

    fn sqrt(&self) -> Self {
        self.of(Function::Sqrt)
    }

    fn exp(&self) -> Self {
        self.of(Function::Exp)
    }

    fn log(&self) -> Self {
        self.of(Function::Log)
    }

    fn sin(&self) -> Self {
        self.of(Function::Sin)
    }

    fn cos(&self) -> Self {
        self.of(Function::Cos)
    }

    fn tan(&self) -> Self {
        self.of(Function::Tan)
    }

    fn arcsin(&self) -> Self {
        self.of(Function::Arcsin)
    }

    fn arccos(&self) -> Self {
        self.of(Function::Arccos)
    }

    fn arctan(&self) -> Self {
        self.of(Function::Arctan)
    }

    fn tanh(&self) -> Self {
        self.of(Function::Tanh)
    }

    fn __add__(&self, right: Operand) -> Self {
        self.left_of(Operator::Add, right)
    }

    fn __radd__(&self, left: Operand) -> Self {
        self.right_of(Operator::Add, left)
    }

    fn __sub__(&self, right: Operand) -> Self {
        self.left_of(Operator::Subtract, right)
    }

    fn __rsub__(&self, left: Operand) -> Self {
        self.right_of(Operator::Subtract, left)
    }

    fn __mul__(&self, right: Operand) -> Self {
        self.left_of(Operator::Multiply, right)
    }

    fn __rmul__(&self, left: Operand) -> Self {
        self.right_of(Operator::Multiply, left)
    }

    fn __truediv__(&self, right: Operand) -> Self {
        self.left_of(Operator::Divide, right)
    }

    fn __rtruediv__(&self, left: Operand) -> Self {
        self.right_of(Operator::Divide, left)
    }

    fn __pow__(&self, right: Operand, _modulus: Option<u64>) -> Self {
        self.left_of(Operator::Power, right)
    }

    fn __rpow__(&self, left: Operand, _modulus: Option<u64>) -> Self {
        self.right_of(Operator::Power, left)
    }

    fn __pos__(&self) -> Self {
        Self(self.0.clone())
    }

    fn conjugate(&self) -> Self {
        self.__pos__()
    }

    fn __copy__(&self) -> Self {
        self.__pos__()
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.__pos__()
    }

    fn __float__(&self) -> PyResult<f64> {
        self.0.constant().ok_or_else(|| has_no_value("making a number of"))
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(has_no_value("a branch on"))
    }

    fn __richcmp__(&self, _other: &Bound<'_, PyAny>, _operation: CompareOp) -> PyResult<bool> {
        Err(has_no_value("a branch on, or a comparison of,"))
    }

    fn __repr__(&self) -> &'static str {
        "<expression>"
    }
}
