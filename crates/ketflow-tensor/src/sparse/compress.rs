//! A matrix's entries as the three arrays of compressed rows or columns, and back.

use std::sync::Arc;

use ketflow_runtime::{Result, threads};

use super::group::has_equal_neighbours;
use super::sort::Packed;
use super::{SparseTensor, TASK_ENTRIES};
use crate::{DType, Tensor};

/// The end of a run with so many entries is found sooner by bisection.
const LONG_RUN: usize = 128;

/// Runs of entries, one for each index of the outer axis.
pub(crate) struct Compressed {
    /// Where each run starts, and then the number of entries.
    pub pointers: Arc<Tensor>,
    /// Each entry's index on the other axis. They rise within a run.
    pub indices: Arc<Tensor>,
    pub values: Arc<Tensor>,
}

impl SparseTensor {
    /// A matrix's runs along `axis`, with duplicates summed.
    pub(crate) fn compress(&self, axis: usize) -> Result<Compressed> {
        let axes = [axis, 1 - axis];
        let sorted = match self.sort_packed(&axes)? {
            Some(packed)
                if self.are_distinct || !has_equal_neighbours(packed.keys.cast::<i64>())? =>
            {
                return Compressed::from_packed(packed, self.shape[axis]);
            }
            Some(packed) => packed.into_tensor(self, &axes)?,
            None => self.reorder(&axes)?,
        };
        let summed = sorted.sum_neighbours()?;
        Ok(Compressed {
            pointers: summed.run_pointers(axis)?.into(),
            indices: summed.indices(1 - axis)?.into(),
            values: summed.values,
        })
    }

    /// A matrix's coordinates on one axis.
    fn indices(&self, axis: usize) -> Result<Tensor> {
        let mut indices = Tensor::for_overwrite(DType::I64, &[self.nnz()])?;
        let places = self.coords().as_chunks::<2>().0.chunks(TASK_ENTRIES);
        let tasks = indices.cast_mut::<i64>().chunks_mut(TASK_ENTRIES).zip(places);
        threads::for_each(tasks, |(indices, places)| {
            for (index, &[row, column]) in indices.iter_mut().zip(places) {
                *index = if axis == 0 { row } else { column };
            }
            Ok(())
        })?;
        Ok(indices)
    }

    /// Where the entries with each index on `axis` start, in a matrix that is sorted by it.
    pub(super) fn run_pointers(&self, axis: usize) -> Result<Tensor> {
        run_pointers(self.coords().as_chunks::<2>().0, self.shape[axis], |place| place[axis])
    }
}

/// Where each of `runs` starts among entries that are sorted by `run_of`, and then their number.
fn run_pointers<E: Sync>(
    entries: &[E],
    runs: usize,
    run_of: impl Fn(&E) -> i64 + Sync,
) -> Result<Tensor> {
    let mut pointers = Tensor::for_overwrite(DType::I64, &[runs + 1])?;
    let step = (runs + 1).div_ceil(entries.len() / TASK_ENTRIES + 1);
    let tasks = pointers.cast_mut::<usize>().chunks_mut(step).enumerate();
    threads::for_each(tasks, |(task, pointers)| {
        let first = (task * step) as i64;
        let last = first + pointers.len() as i64 - 1;
        let start = entries.partition_point(|entry| run_of(entry) < first);
        let end = entries.partition_point(|entry| run_of(entry) < last);
        if end - start >= LONG_RUN * pointers.len() {
            for (pointer, run) in pointers.iter_mut().zip(first..) {
                *pointer = start + entries[start..end].partition_point(|entry| run_of(entry) < run);
            }
            return Ok(());
        }
        // Each entry marks the end of its run so far, which takes no branch.
        pointers.fill(start);
        for (entry, next) in entries[start..end].iter().zip(start + 1..) {
            pointers[(run_of(entry) - first) as usize + 1] = next;
        }
        let mut reached = start;
        for pointer in pointers {
            reached = reached.max(*pointer);
            *pointer = reached;
        }
        Ok(())
    })?;
    Ok(pointers)
}

impl Compressed {
    /// From a matrix's entries without duplicates. The keys become the indices in place.
    fn from_packed(packed: Packed, runs: usize) -> Result<Self> {
        let bits = packed.fastest_bits();
        let Packed { mut keys, values, .. } = packed;
        let pointers = run_pointers(keys.cast::<i64>(), runs, |key| key >> bits)?;
        threads::for_each(keys.cast_mut::<i64>().chunks_mut(TASK_ENTRIES), |keys| {
            keys.iter_mut().for_each(|key| *key &= !(-1 << bits));
            Ok(())
        })?;
        Ok(Self { pointers: pointers.into(), indices: keys.into(), values: values.into() })
    }

    /// The entries of a matrix of `shape`, whose runs along `axis` these are.
    pub fn expand(self, shape: &[usize], axis: usize) -> Result<SparseTensor> {
        let coords = places(self.pointers.cast(), self.indices.cast::<i64>(), axis)?;
        let order = Some(vec![axis, 1 - axis]);
        let tensor = SparseTensor::unchecked(shape.to_vec(), coords, self.values, order);
        Ok(SparseTensor { are_distinct: true, ..tensor })
    }
}

/// The coordinates of runs along `axis`, whose pointers rise from 0 to the number of `indices`.
pub(super) fn places<I: Copy + Into<i64> + Sync>(
    pointers: &[usize],
    indices: &[I],
    axis: usize,
) -> Result<Tensor> {
    let mut coords = Tensor::for_overwrite(DType::I64, &[indices.len(), 2])?;
    let tasks = coords.cast_mut::<[i64; 2]>().chunks_mut(TASK_ENTRIES).enumerate();
    threads::for_each(tasks, |(task, mut places)| {
        let mut entry = task * TASK_ENTRIES;
        let mut run = pointers.partition_point(|&start| start <= entry) - 1;
        while !places.is_empty() {
            let len = places.len().min(pointers[run + 1] - entry);
            let pairs =
                places.split_off_mut(..len).unwrap_or_default().iter_mut().zip(&indices[entry..]);
            if axis == 0 {
                pairs.for_each(|(place, &index)| *place = [run as i64, index.into()]);
            } else {
                pairs.for_each(|(place, &index)| *place = [index.into(), run as i64]);
            }
            entry += len;
            run += 1;
        }
        Ok(())
    })?;
    Ok(coords)
}
