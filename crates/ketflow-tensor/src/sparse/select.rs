//! Keeping some of the entries. Masks spare the branch that scattered ones would defeat.

use std::ops::Range;

use bytemuck::Pod;
use ketflow_runtime::{Result, steps, threads};

use super::ranks::with_rank;
use super::{SparseTensor, TASK_ENTRIES};
use crate::dtype::with_bytes;
use crate::{DType, Tensor};

pub(super) const MASK_ENTRIES: usize = u64::BITS as usize;

/// Which of a task's entries are kept.
struct Kept {
    first: usize,
    /// A bit for each entry from `first` on.
    masks: Vec<u64>,
}

impl Kept {
    fn count(&self) -> usize {
        self.masks.iter().map(|mask| mask.count_ones() as usize).sum()
    }

    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (block, &mask) in self.masks.iter().enumerate() {
            for_each_bit(mask, |bit| visit(self.first + block * MASK_ENTRIES + bit));
        }
    }
}

#[inline(always)]
pub(super) fn mask(answers: impl Iterator<Item = bool>) -> u64 {
    answers.enumerate().fold(0, |mask, (bit, answer)| mask | u64::from(answer) << bit)
}

#[inline(always)]
pub(super) fn for_each_bit(mut mask: u64, mut visit: impl FnMut(usize)) {
    while mask != 0 {
        visit(mask.trailing_zeros() as usize);
        mask &= mask - 1;
    }
}

#[inline(always)]
fn is_in_box(place: &[i64], start: &[usize], size: &[usize]) -> bool {
    let mut is_inside = true;
    for (axis, &at) in place.iter().enumerate() {
        is_inside &= (at as usize).wrapping_sub(start[axis]) < size[axis];
    }
    is_inside
}

impl SparseTensor {
    /// Those of `entries` that `keep` is true for, in order.
    pub(super) fn select(
        entries: Range<usize>,
        keep: impl Fn(usize) -> bool + Sync,
    ) -> Result<Vec<usize>> {
        let lists = threads::map(steps(entries, TASK_ENTRIES), |entries| {
            let masks = steps(entries.clone(), MASK_ENTRIES).map(|block| mask(block.map(&keep)));
            let kept = Kept { first: entries.start, masks: masks.collect() };
            let mut list = Vec::with_capacity(kept.count());
            kept.for_each(|entry| list.push(entry));
            Ok(list)
        })?;
        Ok(lists.concat())
    }

    /// Those of `entries` that lie in a tensor of `shape` whose origin is at `start`. It has axes.
    pub(super) fn select_box(
        &self,
        entries: Range<usize>,
        start: &[usize],
        shape: Vec<usize>,
    ) -> Result<Self> {
        let rank = shape.len();
        let kept = threads::map(steps(entries, TASK_ENTRIES), |entries| {
            let coords = &self.coords()[entries.start * rank..entries.end * rank];
            let mut masks = vec![0; entries.len().div_ceil(MASK_ENTRIES)];
            with_rank!(rank => {
                let start = &start[..rank];
                let size = &shape[..rank];
                for (bits, block) in masks.iter_mut().zip(coords.chunks(MASK_ENTRIES * rank)) {
                    *bits = mask(block.chunks_exact(rank).map(|at| is_in_box(at, start, size)));
                }
            });
            Ok(Kept { first: entries.start, masks })
        })?;
        let counts = Vec::from_iter(kept.iter().map(Kept::count));
        let nnz = counts.iter().sum();
        let mut coords = Tensor::for_overwrite(DType::I64, &[nnz, rank])?;
        let mut values = Tensor::for_overwrite(self.dtype(), &[nnz])?;
        let mut coords_left = coords.cast_mut::<i64>();
        let mut values_left = values.bytes_mut();
        let tasks = kept.iter().zip(counts).map(|(kept, count)| {
            let coords = coords_left.split_off_mut(..count * rank);
            let values = values_left.split_off_mut(..count * self.dtype().size());
            (kept, coords.unwrap_or_default(), values.unwrap_or_default())
        });
        // A few entries are copied before another thread could wake.
        let step = if nnz < TASK_ENTRIES / 4 { usize::MAX } else { 1 };
        threads::for_each(Vec::from_iter(tasks).chunks_mut(step), |tasks| {
            for (kept, coords, values) in tasks {
                self.copy_places(kept, start, coords);
                with_bytes!(self.dtype(), V => self.copy_values::<V>(kept, values));
            }
            Ok(())
        })?;
        Ok(self.derived(shape, coords, values, self.order.clone()))
    }

    fn copy_places(&self, kept: &Kept, start: &[usize], out: &mut [i64]) {
        let coords = self.coords();
        let rank = start.len();
        with_rank!(rank => {
            let start = &start[..rank];
            let mut next = 0;
            kept.for_each(|entry| {
                let old = &coords[entry * rank..][..rank];
                let new = &mut out[next..][..rank];
                (0..rank).for_each(|axis| new[axis] = old[axis] - start[axis] as i64);
                next += rank;
            });
        });
    }

    fn copy_values<V: Pod>(&self, kept: &Kept, out: &mut [u8]) {
        let values = self.values.cast::<V>();
        let out = bytemuck::cast_slice_mut::<u8, V>(out);
        let mut next = 0;
        kept.for_each(|entry| {
            out[next] = values[entry];
            next += 1;
        });
    }
}
