//! The structs that kernels take. `common.cuh` has their twins. Addresses are the device's.

use bytemuck::{Pod, Zeroable};
use ketflow_encode::angles::{Node, NodeId, Operator};
use ketflow_encode::{Angles, Factor};
use ketflow_runtime::{Error, Result};
use ketflow_tensor::{Complex64, DType};

const MOST_AXES: usize = 8;
/// The numbers that a thread holds while it works out an angle.
const STACK: usize = 4;

/// One argument of a kernel: a number of eight bytes, an address, or a struct from here.
pub trait Argument {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod> Argument for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

/// Rows with any type and strides.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StridedRows {
    address: u64,
    pub count: usize,
    pub width: usize,
    /// In bytes, as are `strides`.
    row_stride: isize,
    dtype: u64,
    /// How many of `sizes` and `strides` describe a row.
    pub axes: usize,
    sizes: [usize; MOST_AXES],
    strides: [isize; MOST_AXES],
}

impl StridedRows {
    /// Neighbouring axes that step as one are made one.
    pub fn new(address: u64, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut rows = Self {
            address,
            count: shape[0],
            width: shape[1..].iter().product(),
            row_stride: strides[0],
            dtype: dtype as u64,
            ..Self::zeroed()
        };
        for (&size, &stride) in shape.iter().zip(strides).skip(1).filter(|(size, _)| **size != 1) {
            if rows.axes > 0
                && stride.checked_mul(size as isize) == Some(rows.strides[rows.axes - 1])
            {
                rows.sizes[rows.axes - 1] *= size;
            } else if rows.axes < MOST_AXES {
                rows.sizes[rows.axes] = size;
                rows.axes += 1;
            } else {
                return Err(Error::Data(format!(
                    "on a GPU, a row has up to {MOST_AXES} axes with strides of their own; make the tensor contiguous"
                )));
            }
            rows.strides[rows.axes - 1] = stride;
        }
        Ok(rows)
    }

    pub fn dtype(&self) -> DType {
        DType::ALL[self.dtype as usize]
    }
}

/// Where the results of some rows go.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Results {
    pub states: u64,
    pub qubits: usize,
    pub norms: u64,
    /// A byte for each row, which is set if it has no state.
    pub invalid: u64,
    /// A word that is set if any has none.
    pub any_invalid: u64,
}

/// One step of an angle, for a machine with a stack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instruction {
    operation: u64,
    feature: usize,
    number: f64,
    limit: f64,
}

enum Operation {
    Constant,
    Feature,
    Subtract,
    Multiply,
    Reduce,
    AddMultiple,
}

/// The instructions of each angle. A thread works out a whole one, and stores nothing between.
pub fn instructions(angles: &Angles) -> Result<Vec<Vec<Instruction>>> {
    angles.outputs().iter().map(|&node| postfix(angles, node, STACK)).collect()
}

/// The error for what only the CPU does.
pub fn only_on_the_cpu(what: &str) -> Error {
    Error::Device(format!("{what} only on the CPU; use device=\"cpu\""))
}

fn postfix(angles: &Angles, node: NodeId, room: usize) -> Result<Vec<Instruction>> {
    let step = |operation, number| Instruction {
        operation: operation as u64,
        number,
        ..Instruction::zeroed()
    };
    let binary = |operation, a, b| {
        Ok([postfix(angles, a, room)?, postfix(angles, b, room - 1)?, vec![step(operation, 0.0)]]
            .concat())
    };
    match *angles.node(node) {
        Node::Constant(value) if room > 0 => Ok(vec![step(Operation::Constant, value)]),
        Node::Feature(feature) if room > 0 => {
            Ok(vec![Instruction { feature, ..step(Operation::Feature, 0.0) }])
        }
        Node::Binary(Operator::Subtract, a, b) if room > 1 => binary(Operation::Subtract, a, b),
        Node::Binary(Operator::Multiply, a, b) if room > 1 => binary(Operation::Multiply, a, b),
        Node::Reduced { of, scale, limit } => Ok([
            postfix(angles, of, room)?,
            vec![Instruction { limit, ..step(Operation::Reduce, scale) }],
        ]
        .concat()),
        Node::Sum(ref terms) if room > 1 => {
            let mut steps = vec![step(Operation::Constant, 0.0)];
            for &(times, term) in terms {
                steps.extend(postfix(angles, term, room - 1)?);
                steps.push(step(Operation::AddMultiple, times));
            }
            Ok(steps)
        }
        _ => Err(only_on_the_cpu("this encoding's angles are worked out")),
    }
}

/// A one-qubit gate, as [`Factor::matrices`] gives it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Gate {
    matrices: [[[Complex64; 2]; 2]; 3],
    /// The position of its angle, or -1.
    angle: i64,
    /// Keeps the next gate's matrices aligned.
    padding: i64,
}

impl From<&Factor> for Gate {
    fn from(factor: &Factor) -> Self {
        Self {
            matrices: factor.matrices(),
            angle: factor.angle().map_or(-1, |at| at as i64),
            padding: 0,
        }
    }
}

/// Lists, one after another.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Lists {
    pub items: u64,
    /// Where each starts, and then the number of items.
    pub starts: u64,
}
