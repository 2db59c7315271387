//! Gram matrices of fidelities: the cheapest exact way for each recipe, as any device follows it.
//!
//! A device [prepares](Method::prepare) blocks of rows, and [compares](Method::compare) two at a time.

mod operand;
mod overlap;
mod target;

use std::ops::Range;

use ketflow_runtime::{Result, memory};

pub use self::operand::Operand;
pub use self::overlap::{Overlap, Vectors};
pub use self::target::{Progress, Target};

/// One device's way to follow an [`Overlap`].
pub trait Method {
    /// Some rows, in the form in which they are compared.
    type Block: Default;

    /// The device's memory that is not in use.
    fn free_bytes(&self) -> Result<usize> {
        Ok(memory::available().try_into().unwrap_or(usize::MAX))
    }

    /// The most working space that a block of `count` of these rows takes.
    fn block_bytes(&self, rows: &Operand, count: usize) -> u128;

    /// The working space for each pair of rows of two blocks.
    fn pair_bytes(&self) -> usize {
        0
    }

    /// Puts rows in `block`, in place of as many or more. An error numbers its row within all `rows`.
    fn prepare(&self, rows: &Operand, range: Range<usize>, block: &mut Self::Block) -> Result<()>;

    /// [`Self::prepare`] for a new block.
    fn block(&self, rows: &Operand, range: Range<usize>) -> Result<Self::Block> {
        let mut block = Self::Block::default();
        self.prepare(rows, range, &mut block).map(|()| block)
    }

    /// Gives `target` the fidelity of each row of `x` with each of `y`.
    fn compare(&self, x: &Self::Block, y: &Self::Block, target: &Target) -> Result<()>;
}
