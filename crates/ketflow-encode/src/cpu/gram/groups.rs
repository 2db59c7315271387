//! A block whose rows are stored eight side by side, so that a vector holds a value of each.

use std::ops::Range;

use ketflow_runtime::Result;
use ketflow_tensor::TensorView;

use crate::cpu::rows::floats;

pub const GROUP: usize = 8;

/// `[group of 8 rows][width]`. Each `T` has something of every row of its group.
#[derive(Default)]
pub struct Groups<T> {
    pub rows: usize,
    width: usize,
    items: Vec<T>,
}

impl<T: Clone + Default> Groups<T> {
    pub fn bytes(rows: usize, width: usize) -> u128 {
        (rows.div_ceil(GROUP) * size_of::<T>()) as u128 * width as u128
    }

    /// Gives all the items, for the caller to fill.
    pub fn resize(&mut self, rows: usize, width: usize) -> &mut [T] {
        self.rows = rows;
        self.width = width;
        self.items.resize(rows.div_ceil(GROUP) * width, T::default());
        &mut self.items
    }

    /// The items of the groups that hold these rows.
    pub fn of(&self, rows: &Range<usize>) -> &[T] {
        &self.items[rows.start / GROUP * self.width..rows.end.div_ceil(GROUP) * self.width]
    }
}

impl Groups<[f64; GROUP]> {
    /// Puts in rows of `width` real numbers, each times `scale`.
    pub fn load(&mut self, rows: &TensorView, width: usize, scale: f64) -> Result<()> {
        let coordinates = self.resize(rows.shape()[0], width);
        let values = floats::<f64>(rows, 0..rows.len())?;
        for (row, values) in values.chunks(width).enumerate() {
            let group = &mut coordinates[row / GROUP * width..];
            for (coordinate, value) in group.iter_mut().zip(values) {
                coordinate[row % GROUP] = value * scale;
            }
        }
        Ok(())
    }
}
