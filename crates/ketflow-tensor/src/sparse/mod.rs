//! Sparse tensors as lists of coordinates and values.

mod arrange;
mod blocks;
mod check;
mod compress;
mod concat;
mod csr;
mod dense;
mod group;
mod indices;
mod radix;
mod ranks;
mod rows;
mod scatter;
mod select;
mod sort;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::{Error, Result, steps, threads};

use self::check::check_places;
pub(crate) use self::compress::Compressed;
pub use self::csr::Csr;
pub use self::indices::Indices;
use self::ranks::with_rank;
pub use self::rows::take_compressed_rows;
use crate::{DType, Element, MAX_RANK, Tensor};

/// The entries that one task takes.
const TASK_ENTRIES: usize = 1 << 15;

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
    /// Whether it is known that no two entries share a place.
    are_distinct: bool,
}

fn check_shape(shape: &[usize]) -> Result<()> {
    if shape.len() > MAX_RANK || shape.iter().any(|&size| i64::try_from(size).is_err()) {
        return Err(Error::Data(format!(
            "a sparse tensor has up to {MAX_RANK} sizes below 2^63, not {shape:?}"
        )));
    }
    Ok(())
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
    if shift.iter().all(|&offset| offset == 0) {
        return new.copy_from_slice(old);
    }
    let rank = shift.len();
    with_rank!(rank => {
        let shift = &shift[..rank];
        for (new, old) in new.chunks_exact_mut(rank).zip(old.chunks_exact(rank)) {
            (0..rank).for_each(|axis| new[axis] = old[axis] + shift[axis]);
        }
    });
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
        let sequences = threads::map(steps(0..tensor.nnz(), TASK_ENTRIES), |run| {
            check_places(run.start, &tensor.coords()[run.start * rank..run.end * rank], shape)
        })?;
        Ok(tensor.noting_order(&sequences))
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
        Self { shape, coords: coords.into(), values: values.into(), order, are_distinct: false }
    }

    /// A tensor of some of these entries, each at most once. Those that were apart must stay so.
    fn derived(
        &self,
        shape: Vec<usize>,
        coords: Tensor,
        values: impl Into<Arc<Tensor>>,
        order: Option<Vec<usize>>,
    ) -> Self {
        Self { are_distinct: self.are_distinct, ..Self::unchecked(shape, coords, values, order) }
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
    ///
    /// It must keep different places apart.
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
            if old_rank == rank {
                with_rank!(rank => {
                    for (old, new) in old.chunks_exact(rank).zip(places.chunks_exact_mut(rank)) {
                        write(old, new);
                    }
                });
            } else {
                with_rank!(rank => {
                    for (entry, new) in places.chunks_exact_mut(rank).enumerate() {
                        write(&old[entry * old_rank..][..old_rank], new);
                    }
                });
            }
            Ok(())
        })?;
        Ok(self.derived(shape, coords, self.values.clone(), order))
    }
}

impl fmt::Debug for SparseTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SparseTensor({} {:?}, {} entries)", self.dtype(), self.shape, self.nnz())
    }
}
