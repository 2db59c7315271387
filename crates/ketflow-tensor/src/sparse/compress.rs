//! A matrix's entries as the three arrays of compressed rows or columns, and back.

use std::sync::Arc;

use ketflow_runtime::{Result, threads};

use super::group::has_equal_neighbours;
use super::sort::Packed;
use super::{SparseTensor, TASK_ENTRIES};
use crate::{DType, Tensor};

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
            Some(packed) if !has_equal_neighbours(packed.keys.cast::<i64>())? => {
                return Compressed::from_packed(packed, self.shape[axis]);
            }
            Some(packed) => packed.into_tensor(&self.shape, &axes)?,
            None => self.reorder(&axes)?,
        };
        let summed = sorted.sum_neighbours()?;
        let indices = summed.coords.view().slice(1, 1 - axis..2 - axis).to_tensor()?;
        Ok(Compressed {
            pointers: summed.run_pointers(axis)?.into(),
            indices: indices.reshape(&[summed.nnz()])?.into(),
            values: summed.values,
        })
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
        let mut start = entries.partition_point(|entry| run_of(entry) < first);
        for (pointer, run) in pointers.iter_mut().zip(first..) {
            start += entries[start..].iter().take_while(|entry| run_of(entry) < run).count();
            *pointer = start;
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
        Ok(SparseTensor::unchecked(shape.to_vec(), coords, self.values, Some(vec![axis, 1 - axis])))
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
