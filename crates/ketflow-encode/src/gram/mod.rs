//! Gram matrices of fidelities: the cheapest exact way for each plan, as any backend follows it.
//!
//! A backend [prepares](Method::prepare) blocks of rows, and [compares](Method::compare) two at a time.

mod blocks;
mod output;
mod overlap;
mod target;

use ketflow_runtime::{Error, Result, memory};

pub use self::blocks::Blocks;
pub use self::output::{Compare, InMemory, Matrix, Mirror, Output, Region};
pub use self::overlap::{Overlap, Vectors};
pub use self::target::{Progress, Target};
use crate::{Plan, Precision, Rows};

/// A matrix to fill. By default its rows and its output are in main memory.
pub struct Gram<'a, R = Rows<'a>, O = &'a mut dyn Output> {
    /// Its rows.
    pub x: Side<'a, R>,
    /// Its columns. None for `x` again, of which one triangle is then worked out.
    pub y: Option<Side<'a, R>>,
    /// What its entries are.
    pub entries: Entries<'a>,
    /// The most bytes of workspace on each device. None leaves the choice to the backend.
    pub memory: Option<usize>,
    /// Where it goes.
    pub output: O,
}

impl<R, O> Gram<'_, R, O> {
    /// The rows of x and of y.
    pub fn sides(&self) -> [&R; 2] {
        [&self.x.rows, &self.y.as_ref().unwrap_or(&self.x).rows]
    }
}

/// The rows on one side of a Gram matrix.
#[derive(Clone)]
pub struct Side<'a, R = Rows<'a>> {
    /// All of them.
    pub rows: R,
    /// The error for one that has no state.
    pub error: &'a dyn Fn(usize) -> Error,
}

impl<'a, R> Side<'a, R> {
    /// The same side, with its rows in another form.
    pub fn with_rows<S>(&self, rows: S) -> Side<'a, S> {
        Side { rows, error: self.error }
    }
}

/// What the entries of a Gram matrix are.
#[derive(Clone, Copy)]
pub enum Entries<'a> {
    /// Of the states that this plan makes of the rows.
    Fidelities(&'a Plan),
    /// exp(-gamma Σ |a - b|² / 2), where each row is the Bloch vectors of its qubits.
    #[allow(missing_docs)]
    Projected { gamma: f64, qubits: usize, precision: Precision },
}

/// One backend's way to follow an [`Overlap`].
pub trait Method {
    /// Some rows, in the form in which they are compared.
    type Block: Default;

    /// The device's memory that is not in use.
    fn free_bytes(&self) -> Result<usize> {
        Ok(memory::available().try_into().unwrap_or(usize::MAX))
    }

    /// The most workspace that a block of `count` of these rows takes.
    fn block_bytes(&self, rows: &Rows, count: usize) -> u128;

    /// The workspace for each pair of rows of two blocks.
    fn pair_bytes(&self) -> usize {
        0
    }

    /// Puts rows in `block`, in place of as many or more. Gives the first that has no state.
    fn prepare(&self, rows: &Rows, block: &mut Self::Block) -> Result<Option<usize>>;

    /// Gives `target` the fidelity of each row of `x` with each of `y`.
    fn compare(&self, x: &Self::Block, y: &Self::Block, target: &Target) -> Result<()>;
}
