//! Runs of sorted entries that agree: summing duplicates, and grouping.

use std::ops::Range;

use ketflow_runtime::{Error, Result, steps, threads};

use super::{SparseTensor, TASK_ENTRIES};
use crate::{Complex64, DType, Element, Tensor, with_element};

impl SparseTensor {
    /// The entries in row-major order, with those at one place summed. For bool that is "or".
    ///
    /// Floats are summed in float64. A sum of integers that does not fit their type is an error.
    pub fn coalesce(&self) -> Result<Self> {
        self.reorder(&self.all_axes())?.sum_neighbours()
    }

    /// [`Self::coalesce`] for entries that are sorted by all axes, in any order of those.
    pub(super) fn sum_neighbours(self) -> Result<Self> {
        if self.are_distinct || !self.has_duplicates()? {
            return Ok(Self { are_distinct: true, ..self });
        }
        let starts = self.run_starts(&self.all_axes())?;
        let dtype = self.dtype();
        let mut sums = Tensor::for_overwrite(dtype, &[starts.len()])?;
        let tasks = sums.bytes_mut().chunks_mut(TASK_ENTRIES * dtype.size()).enumerate();
        threads::for_each(tasks, |(task, sums)| {
            let runs = runs(&starts[task * TASK_ENTRIES..], self.nnz());
            with_element!(dtype, E => {
                let values = self.values.cast::<E>();
                for (total, run) in bytemuck::cast_slice_mut::<u8, E>(sums).iter_mut().zip(runs) {
                    *total = sum(&values[run.clone()]).ok_or_else(|| self.overflow(run.start))?;
                }
            });
            Ok(())
        })?;
        let coords = self.coords.take_rows(&starts)?.into();
        Ok(Self { coords, values: sums.into(), are_distinct: true, ..self })
    }

    /// The error for the sum at an entry's place.
    pub(super) fn overflow(&self, entry: usize) -> Error {
        Error::Data(format!(
            "the entries at {:?} add up to more than {} holds; use a wider type",
            self.place(entry),
            self.dtype()
        ))
    }

    /// The entries sorted by `axes`, and each run of them that agrees on those axes.
    pub fn group(&self, axes: &[usize]) -> Result<(Self, Vec<Range<usize>>)> {
        let sorted = self.reorder(axes)?;
        let groups = runs(&sorted.run_starts(axes)?, sorted.nnz()).collect();
        Ok((sorted, groups))
    }

    /// Tells whether an entry agrees with the one before it on `axes`.
    fn ties(&self, axes: &[usize]) -> impl Fn(usize) -> bool + Sync {
        let coords = self.coords();
        let rank = self.shape.len();
        move |entry| {
            let (before, place) = coords[(entry - 1) * rank..].split_at(rank);
            axes.iter().fold(true, |ties, &axis| ties & (before[axis] == place[axis]))
        }
    }

    fn run_starts(&self, axes: &[usize]) -> Result<Vec<usize>> {
        if (self.shape.len(), axes.len()) == (2, 2) {
            let places = self.coords().as_chunks::<2>().0;
            return Self::select(0..self.nnz(), |at| at == 0 || places[at - 1] != places[at]);
        }
        let ties = self.ties(axes);
        Self::select(0..self.nnz(), |entry| entry == 0 || !ties(entry))
    }

    /// Whether an entry is at the place of the one before it.
    fn has_duplicates(&self) -> Result<bool> {
        if self.shape.len() == 2 {
            return has_equal_neighbours(self.coords().as_chunks::<2>().0);
        }
        let axes = self.all_axes();
        any_after_first(self.nnz(), |mut entries| entries.any(self.ties(&axes)))
    }
}

pub(super) fn has_equal_neighbours<T: PartialEq + Sync>(items: &[T]) -> Result<bool> {
    any_after_first(items.len(), |run| {
        let pairs = items[run.start - 1..].iter().zip(&items[run]);
        pairs.fold(false, |found, (before, item)| found | (before == item))
    })
}

/// Whether `find` is true for any task's share of `1..count`.
fn any_after_first(count: usize, find: impl Fn(Range<usize>) -> bool + Sync) -> Result<bool> {
    Ok(threads::map(steps(1..count.max(1), TASK_ENTRIES), |run| Ok(find(run)))?.contains(&true))
}

fn runs(starts: &[usize], end: usize) -> impl Iterator<Item = Range<usize>> {
    let ends = starts.iter().copied().skip(1).chain([end]);
    starts.iter().zip(ends).map(|(&start, end)| start..end)
}

/// None if it overflows an integer type.
pub(super) fn sum<E: Element>(values: &[E]) -> Option<E> {
    let exact = |value: &E| match E::DTYPE {
        DType::U64 => i128::from(value.to_parts().0 as u64),
        _ => i128::from(value.to_parts().0),
    };
    match (values, E::DTYPE.kind()) {
        ([only], _) => Some(*only),
        (_, 'f' | 'c') => {
            let parts = values.iter().map(|value| value.to_parts());
            let total: Complex64 = parts.map(|(_, re, im)| Complex64::new(re, im)).sum();
            Some(E::from_parts((0, total.re, total.im)))
        }
        (_, kind) => {
            let total: i128 = values.iter().map(exact).sum();
            let narrowed = E::from_parts((total as i64, 0.0, 0.0));
            (kind == 'b' || exact(&narrowed) == total).then_some(narrowed)
        }
    }
}
