//! A matrix's entries as the three arrays of compressed rows or columns, and back.

use std::sync::Arc;

use ketflow_runtime::{Result, threads};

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
        if let Some(runs) = self.compress_by_counting(axis)? {
            return Ok(runs);
        }
        let summed = self.reorder(&[axis, 1 - axis])?.sum_neighbours()?;
        let indices = summed.coords.view().slice(1, 1 - axis..2 - axis).to_tensor()?;
        Ok(Compressed {
            pointers: summed.run_pointers(axis)?.into(),
            indices: indices.reshape(&[summed.nnz()])?.into(),
            values: summed.values,
        })
    }

    /// Where the entries with each index on `axis` start, in a matrix that is sorted by it.
    pub(super) fn run_pointers(&self, axis: usize) -> Result<Tensor> {
        let places = self.coords().as_chunks::<2>().0;
        let runs = self.shape[axis] + 1;
        let mut pointers = Tensor::for_overwrite(DType::I64, &[runs])?;
        let step = runs.div_ceil(self.nnz() / TASK_ENTRIES + 1);
        let tasks = pointers.cast_mut::<usize>().chunks_mut(step).enumerate();
        threads::for_each(tasks, |(task, pointers)| {
            let first = (task * step) as i64;
            let mut entry = places.partition_point(|place| place[axis] < first);
            for (pointer, index) in pointers.iter_mut().zip(first..) {
                entry += places[entry..].iter().take_while(|place| place[axis] < index).count();
                *pointer = entry;
            }
            Ok(())
        })?;
        Ok(pointers)
    }
}

impl Compressed {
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
