//! Cutting and reshaping. Slice and split follow `tf.sparse`.

use std::collections::HashMap;
use std::ops::Range;

use ketflow_runtime::{Error, Result, memory, threads};

use super::{SparseTensor, TASK_ENTRIES, copy_shifted, flat_index};
use crate::{DType, Tensor};

/// A generous guess at what a tensor without entries takes.
const EMPTY_TENSOR_BYTES: u128 = 1024;
/// For up to so many pieces, a search for each is quicker than listing their entries.
const FEW_PIECES: usize = 16;

impl SparseTensor {
    /// The box of `size` from `start`, cut off at the tensor's edges. Entries keep their order.
    pub fn slice(&self, start: &[usize], size: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if start.len() != rank || size.len() != rank {
            return Err(Error::Argument(format!(
                "start and size each need {rank} numbers, one for each axis"
            )));
        }
        let shape: Vec<_> = (0..rank)
            .map(|axis| size[axis].min(self.shape[axis].saturating_sub(start[axis])))
            .collect();
        let bounds: Vec<_> = (0..rank).map(|axis| start[axis]..start[axis] + shape[axis]).collect();
        let (run, settled) = self.run_around(&bounds);
        if (0..rank).all(|axis| settled.contains(&axis) || shape[axis] == self.shape[axis]) {
            return self.shifted_run(run, start, shape);
        }
        self.select_box(run, start, shape)
    }

    /// The entries that their order leaves room for in a box, and the axes on which all are in it.
    fn run_around(&self, bounds: &[Range<usize>]) -> (Range<usize>, &[usize]) {
        let order = self.order().unwrap_or_default();
        let mut run = 0..self.nnz();
        for (depth, &axis) in order.iter().enumerate() {
            let reach = |limit: usize| {
                Self::partition_point(run.clone(), |entry| {
                    (self.place(entry)[axis] as usize) < limit
                })
            };
            run = reach(bounds[axis].start)..reach(bounds[axis].end);
            // The next axis is sorted only where this one is the same.
            if bounds[axis].len() > 1 {
                return (run, &order[..=depth]);
            }
        }
        (run, order)
    }

    /// A run of entries, in a tensor of `shape` whose origin is at `start`.
    fn shifted_run(&self, run: Range<usize>, start: &[usize], shape: Vec<usize>) -> Result<Self> {
        let rank = shape.len();
        let shift = Vec::from_iter(start.iter().map(|&offset| (offset as i64).wrapping_neg()));
        let mut coords = Tensor::for_overwrite(DType::I64, &[run.len(), rank])?;
        let step = TASK_ENTRIES * rank.max(1);
        let old = self.coords()[run.start * rank..run.end * rank].chunks(step);
        threads::for_each(old.zip(coords.cast_mut().chunks_mut(step)), |(old, new)| {
            copy_shifted(old, &shift, new);
            Ok(())
        })?;
        let values = self.values.view().slice(0, run).to_tensor()?;
        Ok(self.derived(shape, coords, values, self.order.clone()))
    }

    fn part(&self, entries: &[usize], start: &[usize], shape: Vec<usize>) -> Result<Self> {
        self.pick(entries)?.moved(shape, self.order.clone(), |old, new| {
            (0..new.len()).for_each(|axis| new[axis] = old[axis] - start[axis] as i64);
        })
    }

    /// The slabs at distinct `indices` along `axis`, in that order.
    pub fn take(&self, axis: usize, indices: &[usize]) -> Result<Self> {
        self.check_axes(&[axis])?;
        let renumbered: HashMap<_, _> =
            indices.iter().zip(0..).map(|(&old, new)| (old as i64, new)).collect();
        let size = self.shape[axis];
        if renumbered.len() < indices.len() || indices.iter().any(|&index| index >= size) {
            return Err(Error::Argument(format!("the indices must be distinct and below {size}")));
        }
        let kept =
            Self::select(0..self.nnz(), |entry| renumbered.contains_key(&self.place(entry)[axis]))?;
        let mut shape = self.shape.clone();
        shape[axis] = indices.len();
        let order = if indices.is_sorted() { self.order.clone() } else { None };
        self.pick(&kept)?.moved(shape, order, |old, new| {
            new.copy_from_slice(old);
            new[axis] = renumbered[&old[axis]];
        })
    }

    /// `pieces` tensors along `axis`. The first `size % pieces` of them are one longer.
    pub fn split(&self, axis: usize, pieces: usize) -> Result<Vec<Self>> {
        self.check_axes(&[axis])?;
        let size = self.shape[axis];
        if !(1..=size).contains(&pieces) {
            return Err(Error::Argument(format!(
                "an axis of size {size} splits into 1 to {size} pieces, not {pieces}"
            )));
        }
        memory::require(pieces as u128 * EMPTY_TENSOR_BYTES, "split it into fewer pieces")?;
        let (short, longer) = (size / pieces, size % pieces);
        let start_of = |piece: usize| piece * short + piece.min(longer);
        let box_of = |piece: usize| {
            let mut start = vec![0; self.shape.len()];
            let mut shape = self.shape.clone();
            start[axis] = start_of(piece);
            shape[axis] = start_of(piece + 1) - start_of(piece);
            (start, shape)
        };
        if pieces <= FEW_PIECES || self.order().is_some_and(|order| order.starts_with(&[axis])) {
            return threads::map((0..pieces).map(box_of), |(start, shape)| {
                self.slice(&start, &shape)
            });
        }
        let mut entries = vec![Vec::new(); pieces];
        for entry in 0..self.nnz() {
            let at = self.place(entry)[axis] as usize;
            let piece =
                if at < start_of(longer) { at / (short + 1) } else { (at - longer) / short };
            entries[piece].push(entry);
        }
        threads::map(entries.iter().zip((0..pieces).map(box_of)), |(entries, (start, shape))| {
            self.part(entries, &start, shape)
        })
    }

    /// The tensor whose axis `i` is this one's axis `axes[i]`. Entries keep their order.
    pub fn transpose(&self, axes: &[usize]) -> Result<Self> {
        self.check_axes(axes)?;
        let rank = self.shape.len();
        if axes.len() != rank {
            return Err(Error::Argument(format!("{axes:?} is no permutation of {rank} axes")));
        }
        if axes.is_sorted() {
            return Ok(self.clone());
        }
        let renamed = |old: &usize| axes.iter().position(|axis| axis == old);
        let order = self.order().map(|order| order.iter().filter_map(renamed).collect());
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        if rank == 2 {
            return self.moved(shape, order, |old, new| new.copy_from_slice(&[old[1], old[0]]));
        }
        self.moved(shape, order, |old, new| {
            new.iter_mut().zip(axes).for_each(|(new, &axis)| *new = old[axis]);
        })
    }

    /// The same elements, in row-major order, in another shape. Entries keep their order.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if shape == self.shape {
            return Ok(self.clone());
        }
        let groups = matching_axes(&self.shape, shape).ok_or_else(|| {
            Error::Data(format!(
                "{:?} does not reshape to {shape:?}: the sizes differ, or axes that mix pass 2^128",
                self.shape
            ))
        })?;
        let order = (self.order == Some(self.all_axes())).then(|| (0..shape.len()).collect());
        // Numbers of 128 bits are several times as slow, and seldom needed.
        if shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)).is_some() {
            return self.moved(shape.to_vec(), order, |old, new| {
                let mut index = flat_index(old, &self.shape);
                for axis in (0..new.len()).rev() {
                    let above = if axis == 0 { 0 } else { index / shape[axis] };
                    new[axis] = (index - above * shape[axis]) as i64;
                    index = above;
                }
            });
        }
        self.moved(shape.to_vec(), order, |old, new| {
            for (from, to) in &groups {
                let mut index = 0;
                for axis in from.clone() {
                    index = index * self.shape[axis] as u128 + old[axis] as u128;
                }
                for axis in to.clone().rev() {
                    let above = if axis == to.start { 0 } else { index / shape[axis] as u128 };
                    new[axis] = (index - above * shape[axis] as u128) as i64;
                    index = above;
                }
            }
        })
    }
}

/// The shortest runs of old and new axes that hold the same number of elements.
fn matching_axes(old: &[usize], new: &[usize]) -> Option<Vec<(Range<usize>, Range<usize>)>> {
    if old.contains(&0) || new.contains(&0) {
        return (old.contains(&0) && new.contains(&0)).then(Vec::new);
    }
    let mut groups = Vec::new();
    let (mut from, mut to) = (0..0, 0..0);
    let (mut have, mut want) = (1u128, 1u128);
    while from.end < old.len() || to.end < new.len() {
        if to.end == new.len() || (have <= want && from.end < old.len()) {
            have = have.checked_mul(*old.get(from.end)? as u128)?;
            from.end += 1;
        } else {
            want = want.checked_mul(new[to.end] as u128)?;
            to.end += 1;
        }
        if have == want {
            groups.push((from.clone(), to.clone()));
            (from.start, to.start) = (from.end, to.end);
            (have, want) = (1, 1);
        }
    }
    (have == want).then_some(groups)
}
