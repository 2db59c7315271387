//! From a matrix's rows to its columns, or back, by one counting sort.

use std::ops::Range;

use bytemuck::Pod;
use ketflow_runtime::{Result, steps, threads};

use super::{Compressed, SparseTensor, TASK_ENTRIES, with_bytes};
use crate::{DType, Tensor};

/// With more, the scatter leaves the last-level cache, and the radix sort is faster.
const MOST_ENTRIES: usize = 1 << 21;
/// Each task looks at every entry, so more would not help.
const MOST_TASKS: usize = 8;
/// A task picks its entries from so many at a time.
const BLOCK_ENTRIES: usize = 1024;

impl SparseTensor {
    /// A matrix's runs along `axis`, if it is sorted by the other one and has no duplicates.
    ///
    /// None also where sorting its entries would be faster.
    pub(super) fn compress_by_counting(&self, axis: usize) -> Result<Option<Compressed>> {
        if self.order() != Some(&[1 - axis, axis])
            || !(self.shape[axis]..=MOST_ENTRIES).contains(&self.nnz())
            || self.has_equal_neighbours()?
        {
            return Ok(None);
        }
        with_bytes!(self.dtype(), V => self.counting_sort::<V>(axis)).map(Some)
    }

    /// Each task fills the runs of some indices.
    fn counting_sort<V: Pod + Send + Sync>(&self, axis: usize) -> Result<Compressed> {
        let places = self.coords().as_chunks::<2>().0;
        let stored = self.values.cast::<V>();
        let tasks = threads::count()?.min(MOST_TASKS).min(self.nnz() / TASK_ENTRIES + 1);
        let pointers = count_runs(places, axis, self.shape[axis], tasks)?;
        let starts = pointers.cast::<usize>();
        let mut indices = Tensor::for_overwrite(DType::I64, &[self.nnz()])?;
        let mut values = Tensor::for_overwrite(self.dtype(), &[self.nnz()])?;
        let mut indices_left = indices.cast_mut::<i64>();
        let mut values_left = values.cast_mut::<V>();
        let boundary = |task| starts.partition_point(|&start| start < self.nnz() * task / tasks);
        let shares = (0..tasks).map(|task| {
            let runs = boundary(task)..boundary(task + 1);
            let len = starts[runs.end] - starts[runs.start];
            let indices = indices_left.split_off_mut(..len).unwrap_or_default();
            (runs, indices, values_left.split_off_mut(..len).unwrap_or_default())
        });
        threads::for_each(shares, |(runs, indices, values)| {
            let first = runs.start;
            let next = starts[runs.clone()].iter().map(|start| (start - starts[first]) as u32);
            let mut next = Vec::from_iter(next);
            let next = &mut next[..];
            for_each_within(places, axis, runs, move |entry| {
                let place = places[entry];
                let slot = &mut next[place[axis] as usize - first];
                indices[*slot as usize] = place[1 - axis];
                values[*slot as usize] = stored[entry];
                *slot += 1;
            });
            Ok(())
        })?;
        Ok(Compressed { pointers: pointers.into(), indices: indices.into(), values: values.into() })
    }
}

/// Where the entries with each of `size` indices on `axis` would start if they were sorted by it.
fn count_runs(places: &[[i64; 2]], axis: usize, size: usize, tasks: usize) -> Result<Tensor> {
    // Separate counts pay only for a task that has more entries than that.
    let step = places.len().div_ceil(tasks).max(size).max(1);
    let counts = threads::map(places.chunks(step), |places| {
        let mut counts = vec![0u32; size];
        places.iter().for_each(|place| counts[place[axis] as usize] += 1);
        Ok(counts)
    })?;
    let mut pointers = Tensor::for_overwrite(DType::I64, &[size + 1])?;
    let starts = pointers.cast_mut::<usize>();
    starts[0] = 0;
    for index in 0..size {
        let count: u32 = counts.iter().map(|counts| counts[index]).sum();
        starts[index + 1] = starts[index] + count as usize;
    }
    Ok(pointers)
}

/// Gives `visit` each entry whose index on `axis` is in `range`, with no branch to mispredict.
fn for_each_within(
    places: &[[i64; 2]],
    axis: usize,
    range: Range<usize>,
    mut visit: impl FnMut(usize),
) {
    let mut within = [0; BLOCK_ENTRIES];
    for block in steps(0..places.len(), BLOCK_ENTRIES) {
        let mut count = 0;
        for (entry, place) in (block.start as u32..).zip(&places[block]) {
            // The remainder changes nothing, and spares a check of bounds.
            within[count % BLOCK_ENTRIES] = entry;
            count += usize::from((place[axis] as usize).wrapping_sub(range.start) < range.len());
        }
        within[..count].iter().for_each(|&entry| visit(entry as usize));
    }
}
