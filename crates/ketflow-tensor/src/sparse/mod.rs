//! Sparse tensors as lists of coordinates and values.

mod arrange;
mod blocks;
mod compress;
mod concat;
mod csr;
mod dense;
mod group;
mod indices;
mod radix;
mod rows;
mod sort;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::{Error, Result, steps, threads};

pub(crate) use self::compress::Compressed;
pub use self::csr::Csr;
pub use self::indices::Indices;
pub use self::rows::take_compressed_rows;
use crate::{DType, Element, MAX_RANK, Tensor};

/// The entries that one task takes.
const TASK_ENTRIES: usize = 1 << 15;

/// Evaluates an expression with a name bound to a byte array of the size of a [`DType`].
macro_rules! with_bytes {
    ($dtype:expr, $V:ident => $body:expr) => {
        with_bytes!(@match $dtype, $V, $body, 1, 2, 4, 8, 16)
    };
    (@match $dtype:expr, $V:ident, $body:expr, $($size:literal),+) => {
        match $dtype.size() {
            $($size => {
                type $V = [u8; $size];
                $body
            })+
            _ => unreachable!("no type has another size"),
        }
    };
}
use with_bytes;

/// A tensor of which only some entries are stored. Entries at the same place add up.
///
/// It never changes, and cloning it copies nothing. Each size is below 2^63, but their product
/// may be any size.
///
/// ```
/// use ketflow_tensor::SparseTensor;
///
/// let tensor = SparseTensor::from_slices(&[1, 2, 0, 1, 1, 2], &[5.0, 6.0, 7.0], &[2, 3])?;
/// assert_eq!(tensor.order(), None);
///
/// let tidy = tensor.coalesce()?;
/// assert_eq!((tidy.coords(), tidy.order()), (&[0, 1, 1, 2][..], Some(&[0, 1][..])));
/// assert_eq!(tidy.values().values(), Some(&[6.0, 12.0][..]));
/// # Ok::<(), ketflow_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct SparseTensor {
    shape: Vec<usize>,
    coords: Arc<Tensor>,
    values: Arc<Tensor>,
    order: Option<Vec<usize>>,
}

fn check_shape(shape: &[usize]) -> Result<()> {
    if shape.len() > MAX_RANK || shape.iter().any(|&size| i64::try_from(size).is_err()) {
        return Err(Error::Data(format!(
            "a sparse tensor has up to {MAX_RANK} sizes below 2^63, not {shape:?}"
        )));
    }
    Ok(())
}

/// Whether the places of the entries from `first` on are sorted. Fails if one is out of bounds.
fn check_places(first: usize, coords: &[i64], shape: &[usize]) -> Result<bool> {
    if let &[rows, columns] = shape
        && let Some(is_sorted) = check_matrix(coords.as_chunks().0, rows as i64, columns as i64)
    {
        return Ok(is_sorted);
    }
    let places = coords.chunks_exact(shape.len().max(1));
    for (entry, place) in (first..).zip(places.clone()) {
        if place.iter().zip(shape).any(|(&at, &size)| at as u64 >= size as u64) {
            let cause = format!("entry {entry} is at {place:?}, outside the shape {shape:?}");
            return Err(Error::Data(cause));
        }
    }
    Ok(places.is_sorted())
}

/// Whether a matrix's places are sorted. None if one is out of bounds.
///
/// Each test leaves its answer in a sign bit, which vector code can do on any processor.
fn check_matrix(places: &[[i64; 2]], rows: i64, columns: i64) -> Option<bool> {
    let outside = |[row, column]: [i64; 2]| {
        row | (rows - 1).wrapping_sub(row) | column | (columns - 1).wrapping_sub(column)
    };
    let Some((&first, others)) = places.split_first() else { return Some(true) };
    let mut any_outside = outside(first);
    let mut any_falls = 0;
    for (before, &place) in places.iter().zip(others) {
        let down = place[0].wrapping_sub(before[0]);
        let right = place[1].wrapping_sub(before[1]);
        any_outside |= outside(place);
        any_falls |= down | (down.wrapping_sub(1) & right);
    }
    (any_outside >= 0).then_some(any_falls >= 0)
}

/// The number of a place in row-major order, in a shape whose elements can be counted.
#[inline(always)]
fn flat_index(place: &[i64], shape: &[usize]) -> usize {
    let sizes = &shape[..place.len()];
    place.iter().zip(sizes).fold(0, |index, (&at, size)| index * size + at as usize)
}

/// Copies places, and adds `shift` to each.
fn copy_shifted(old: &[i64], shift: &[i64], new: &mut [i64]) {
    // Unlike a loop's stores, the system's copy need not read the lines that it fills.
    new.copy_from_slice(old);
    for (axis, &offset) in shift.iter().enumerate().filter(|(_, offset)| **offset != 0) {
        new.chunks_exact_mut(shift.len()).for_each(|place| place[axis] += offset);
    }
}

impl SparseTensor {
    /// `coords` is int64, of shape `[nnz, rank]` and from 0; `values` has shape `[nnz]`.
    ///
    /// Checks the bounds, and notes whether the entries are in row-major order.
    pub fn new(coords: Tensor, values: Tensor, shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        let rank = shape.len();
        let has_one_value_each = matches!(*values.shape(), [nnz] if coords.shape() == [nnz, rank]);
        if coords.dtype() != DType::I64 || !has_one_value_each {
            return Err(Error::Data(format!(
                "a tensor of rank {rank} needs int64 coords of shape [nnz, {rank}] and values of shape [nnz], not {} {:?} and {:?}",
                coords.dtype(),
                coords.shape(),
                values.shape()
            )));
        }
        let tensor = Self::unchecked(shape.to_vec(), coords, values, None);
        let sorted = threads::map(steps(0..tensor.nnz(), TASK_ENTRIES), |run| {
            check_places(run.start, &tensor.coords()[run.start * rank..run.end * rank], shape)
        })?;
        Ok(tensor.noting_order(&sorted))
    }

    /// Notes row-major order, given whether each task's entries are in it.
    fn noting_order(self, sorted: &[bool]) -> Self {
        let mut seams = (TASK_ENTRIES..self.nnz()).step_by(TASK_ENTRIES);
        if sorted.contains(&false) || seams.any(|at| self.place(at - 1) > self.place(at)) {
            return self;
        }
        Self { order: Some(self.all_axes()), ..self }
    }

    /// [`Self::new`] from copies of slices. `coords` lists one entry's coordinates after another's.
    pub fn from_slices<T: Element>(coords: &[i64], values: &[T], shape: &[usize]) -> Result<Self> {
        let coords = Tensor::from_slice(coords, &[values.len(), shape.len()])?;
        Self::new(coords, Tensor::from_slice(values, &[values.len()])?, shape)
    }

    fn unchecked(
        shape: Vec<usize>,
        coords: Tensor,
        values: impl Into<Arc<Tensor>>,
        order: Option<Vec<usize>>,
    ) -> Self {
        Self { shape, coords: coords.into(), values: values.into(), order }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    /// The number of stored entries, zeros and duplicates included.
    pub fn nnz(&self) -> usize {
        self.values.shape()[0]
    }

    /// Each entry's coordinates in turn.
    #[inline]
    pub fn coords(&self) -> &[i64] {
        self.coords.cast()
    }

    /// The coordinates as an int64 tensor of shape `[nnz, rank]`.
    pub fn coords_tensor(&self) -> &Arc<Tensor> {
        &self.coords
    }

    /// One value for each entry.
    pub fn values(&self) -> &Arc<Tensor> {
        &self.values
    }

    /// The axes that the entries are known to be sorted by, the slowest first.
    pub fn order(&self) -> Option<&[usize]> {
        self.order.as_deref()
    }

    /// One entry's coordinates.
    #[inline]
    pub fn place(&self, entry: usize) -> &[i64] {
        &self.coords()[entry * self.shape.len()..][..self.shape.len()]
    }

    /// The same entries with values of a type that is [common](DType::common) to it and theirs.
    pub fn widen(&self, wide: DType) -> Result<Self> {
        if wide == self.dtype() {
            return Ok(self.clone());
        }
        Ok(Self { values: self.values.view().to_tensor()?.widen(wide)?.into(), ..self.clone() })
    }

    fn all_axes(&self) -> Vec<usize> {
        (0..self.shape.len()).collect()
    }

    fn check_axes(&self, axes: &[usize]) -> Result<()> {
        let rank = self.shape.len();
        if axes.iter().enumerate().all(|(at, axis)| *axis < rank && !axes[..at].contains(axis)) {
            return Ok(());
        }
        Err(Error::Argument(format!("{axes:?} are not distinct axes of a tensor of rank {rank}")))
    }

    /// Those of `entries` that `keep` is true for, in order.
    fn select(entries: Range<usize>, keep: impl Fn(usize) -> bool + Sync) -> Result<Vec<usize>> {
        let kept = threads::map(steps(entries, TASK_ENTRIES), |entries| {
            let mut kept = Vec::new();
            // A mask spares the branch that scattered entries would defeat.
            for block in steps(entries, u64::BITS as usize) {
                let mut mask =
                    block.clone().rfold(0, |mask, entry| 2 * mask + u64::from(keep(entry)));
                while mask != 0 {
                    kept.push(block.start + mask.trailing_zeros() as usize);
                    mask &= mask - 1;
                }
            }
            Ok(kept)
        })?;
        Ok(kept.concat())
    }

    /// The first entry that `is_before` is false for. It must be so for all that follow.
    fn partition_point(entries: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
        let Range { mut start, mut end } = entries;
        while start < end {
            let middle = start.midpoint(end);
            if is_before(middle) {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        start
    }

    /// These entries, in this order.
    pub fn pick(&self, entries: &[usize]) -> Result<Self> {
        let coords = self.coords.take_rows(entries)?;
        Ok(Self::unchecked(self.shape.clone(), coords, self.values.take_rows(entries)?, None))
    }

    /// The same values in a tensor of `shape`, at the places that `write` makes of theirs.
    pub(crate) fn moved(
        &self,
        shape: Vec<usize>,
        order: Option<Vec<usize>>,
        write: impl Fn(&[i64], &mut [i64]) + Sync,
    ) -> Result<Self> {
        check_shape(&shape)?;
        let mut coords = Tensor::for_overwrite(DType::I64, &[self.nnz(), shape.len()])?;
        let old_rank = self.shape.len();
        let rank = shape.len().max(1);
        let tasks = coords.cast_mut().chunks_mut(TASK_ENTRIES * rank);
        threads::for_each(tasks.enumerate(), |(task, places)| {
            let old = &self.coords()[task * TASK_ENTRIES * old_rank..];
            if (old_rank, rank) == (2, 2) {
                let pairs = old.as_chunks::<2>().0.iter().zip(places.as_chunks_mut::<2>().0);
                pairs.for_each(|(old, new)| write(old, new));
            } else {
                for (entry, new) in places.chunks_exact_mut(rank).enumerate() {
                    write(&old[entry * old_rank..][..old_rank], new);
                }
            }
            Ok(())
        })?;
        Ok(Self::unchecked(shape, coords, self.values.clone(), order))
    }
}

impl fmt::Debug for SparseTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SparseTensor({} {:?}, {} entries)", self.dtype(), self.shape, self.nnz())
    }
}
