//! Dense states: a matrix product for each tile.

use ketflow_runtime::Result;

use super::products::{fidelities, with_scalar};
use super::states::{States, Storage};
use crate::Rows;
use crate::gram::{Method, Target, Vectors};

/// The method that holds the states of a block.
pub struct VectorProducts<'a>(Storage<'a>);

impl<'a> VectorProducts<'a> {
    /// Fails if no machine could hold one state.
    pub fn new(vectors: &'a Vectors, sides: [&Rows; 2]) -> Result<Self> {
        Storage::new(vectors, sides[0].count().min(sides[1].count())).map(Self)
    }
}

impl Method for VectorProducts<'_> {
    type Block = States;

    fn block_bytes(&self, _: &Rows, count: usize) -> u128 {
        count as u128 * self.0.row_bytes() as u128
    }

    fn prepare(&self, rows: &Rows, block: &mut States) -> Result<Option<usize>> {
        self.0.fill(rows, block)
    }

    fn compare(&self, x: &States, y: &States, target: &Target) -> Result<()> {
        let Self(storage) = self;
        target.for_each_tile(0..x.rows, y.rows, |rows, columns| {
            let tile = with_scalar!(storage.element(), E => {
                let x = storage.tile::<E>(x, rows.clone());
                fidelities(&x, &storage.tile(y, columns.clone()), storage.len())?
            });
            target.put(rows, columns.clone(), &tile, columns.len());
            Ok(())
        })
    }
}
