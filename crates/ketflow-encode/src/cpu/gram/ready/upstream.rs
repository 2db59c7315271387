//! The gradient of a loss by each fidelity, a tile at a time.

use std::ops::Range;

use ketflow_runtime::Result;
use ketflow_tensor::{Buffer, TensorView};

use crate::cpu::rows::{Values, floats};

pub struct Upstream<'a> {
    view: TensorView<'a>,
    transposed: TensorView<'a>,
    /// Both sides are the same rows, so a pair has two entries.
    is_symmetric: bool,
}

impl<'a> Upstream<'a> {
    pub fn new(view: TensorView<'a>, is_symmetric: bool) -> Result<Self> {
        Ok(Self { transposed: view.permute(&[1, 0])?, view, is_symmetric })
    }

    pub fn transposed(self) -> Self {
        Self { view: self.transposed, transposed: self.view, ..self }
    }

    /// The gradient by the fidelity of each of these pairs, row by row.
    pub fn tile(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Values<'a, f64>> {
        let len = rows.len() * columns.len();
        let tile_of = |view: &TensorView<'a>| {
            floats::<f64>(&view.slice(0, rows.clone()).slice(1, columns.clone()), 0..len)
        };
        let tile = tile_of(&self.view)?;
        if !self.is_symmetric {
            return Ok(tile);
        }
        let mirrored = tile_of(&self.transposed)?;
        let mut sums = Buffer::of::<f64>(len)?;
        for (sum, (a, b)) in sums.as_mut_slice::<f64>().iter_mut().zip(tile.iter().zip(&*mirrored))
        {
            *sum = a + b;
        }
        Ok(Values::Copied(sums))
    }
}
