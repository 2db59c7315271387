//! A block whose rows are stored eight side by side, so that a vector holds a value of each.

use std::ops::Range;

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
