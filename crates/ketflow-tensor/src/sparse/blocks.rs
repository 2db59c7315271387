//! The layouts in which SciPy and torch keep sparse tensors.

use ketflow_runtime::{Error, Result, threads};

use super::check::check_places;
use super::compress::places;
use super::indices::with_indices;
use super::ranks::{vectorised, with_rank};
use super::{SparseTensor, TASK_ENTRIES, check_shape};
use crate::{DType, Element, Indices, Tensor, TensorView, element_count};

impl SparseTensor {
    /// From the entries' indices on each axis, of any integer types, and their values.
    pub fn from_axes(axes: &[TensorView], values: &TensorView, shape: &[usize]) -> Result<Self> {
        fn borrowed<'a, I: Element>(axes: &[TensorView<'a>]) -> Option<Vec<&'a [I]>> {
            axes.iter().map(TensorView::values).collect()
        }
        check_shape(shape)?;
        if axes.len() != shape.len()
            || values.shape().len() != 1
            || axes.iter().any(|axis| axis.len() != values.len())
        {
            let counts = Vec::from_iter(axes.iter().map(TensorView::len));
            return Err(Error::Data(format!(
                "{counts:?} indices and values of shape {:?} do not make a tensor of shape {shape:?}",
                values.shape()
            )));
        }
        if let Some(axes) = borrowed::<i32>(axes) {
            return Self::interleaving(&axes, values, shape);
        }
        if let Some(axes) = borrowed::<i64>(axes) {
            return Self::interleaving(&axes, values, shape);
        }
        let copies = axes.iter().map(Indices::all).collect::<Result<Vec<_>>>()?;
        Self::interleaving::<i64>(&Vec::from_iter(copies.iter().map(Tensor::cast)), values, shape)
    }

    /// Each task checks its places while they are in the cache.
    fn interleaving<I: Copy + Into<i64> + Sync>(
        axes: &[&[I]],
        values: &TensorView,
        shape: &[usize],
    ) -> Result<Self> {
        let rank = shape.len();
        let mut coords = Tensor::for_overwrite(DType::I64, &[values.len(), rank])?;
        let mut copy = Tensor::for_overwrite(values.dtype(), values.shape())?;
        let size = values.dtype().size();
        let mut coords_left = coords.cast_mut::<i64>();
        let tasks = copy.bytes_mut().chunks_mut(TASK_ENTRIES * size).map(|copy| {
            (coords_left.split_off_mut(..copy.len() / size * rank).unwrap_or_default(), copy)
        });
        let sequences = threads::map(tasks.enumerate(), |(task, (places, copy))| {
            let first = task * TASK_ENTRIES;
            values.gather(first, copy);
            interleave(axes, first, places);
            check_places(first, places, shape)
        })?;
        Ok(Self::unchecked(shape.to_vec(), coords, copy, None).noting_order(&sequences))
    }

    /// A copy of the coordinates as SciPy and torch keep them, of shape `[rank, nnz]`.
    ///
    /// They are int32 if `narrow` is set and every size fits that, and otherwise int64.
    pub fn coords_by_axis(&self, narrow: bool) -> Result<Tensor> {
        if narrow && self.shape.iter().all(|&size| size <= i32::MAX as usize) {
            return self.separated(|at| at as i32);
        }
        self.separated(|at| at)
    }

    fn separated<I: Element>(&self, convert: impl Fn(i64) -> I + Sync) -> Result<Tensor> {
        let rank = self.shape.len();
        let mut by_axis = Tensor::for_overwrite(I::DTYPE, &[rank, self.nnz()])?;
        let mut rest = Vec::from_iter(by_axis.cast_mut::<I>().chunks_mut(self.nnz().max(1)));
        let tasks = self.coords().chunks(TASK_ENTRIES * rank.max(1)).map(|places| {
            let axes = rest.iter_mut().filter_map(|axis| axis.split_off_mut(..places.len() / rank));
            (places, Vec::from_iter(axes))
        });
        threads::for_each(tasks, |(places, mut axes)| {
            with_rank!(rank => {
                for (axis, indices) in axes[..rank].iter_mut().enumerate() {
                    for (index, place) in indices.iter_mut().zip(places.chunks_exact(rank)) {
                        *index = convert(place[axis]);
                    }
                }
            });
            Ok(())
        })?;
        Ok(by_axis)
    }

    /// From `indices` of shape `[axes, nnz]`, of any integer type.
    ///
    /// If those are only the first axes of `shape`, `values` has a dense block of the others for each entry.
    pub fn from_coo(indices: &TensorView, values: &TensorView, shape: &[usize]) -> Result<Self> {
        let (&[axes, nnz], Some((&count, block))) = (indices.shape(), values.shape().split_first())
        else {
            return Err(mismatch(indices, values, shape));
        };
        if nnz != count || shape.get(axes..) != Some(block) {
            return Err(mismatch(indices, values, shape));
        }
        if block.is_empty() {
            let axes = Vec::from_iter((0..axes).map(|axis| indices.slice(0, axis..axis + 1)));
            return Self::from_axes(&axes, values, shape);
        }
        let outer = Indices::all(&indices.permute(&[1, 0])?)?;
        let outer = outer.cast::<i64>();
        let size = element_count(block)?;
        let mut coords = Tensor::for_overwrite(DType::I64, &[values.len(), shape.len()])?;
        for (element, place) in coords.cast_mut().chunks_exact_mut(shape.len()).enumerate() {
            place[..axes].copy_from_slice(&outer[element / size * axes..][..axes]);
            let mut rest = element % size;
            for (at, size) in place[axes..].iter_mut().zip(block).rev() {
                *at = (rest % size) as i64;
                rest /= size;
            }
        }
        Self::new(coords, values.to_tensor()?.reshape(&[values.len()])?, shape)
    }

    /// From compressed rows (CSR) or, if not `by_rows`, columns (CSC).
    ///
    /// `values` of shape `[nnz, r, c]` are blocks (BSR, BSC), and the indices then count blocks.
    pub fn from_compressed(
        pointers: &TensorView,
        indices: &TensorView,
        values: &TensorView,
        shape: [usize; 2],
        by_rows: bool,
    ) -> Result<Self> {
        let block = match *values.shape() {
            [_] => [1, 1],
            [_, rows @ (1..), columns @ (1..)]
                if shape[0].is_multiple_of(rows) && shape[1].is_multiple_of(columns) =>
            {
                [rows, columns]
            }
            _ => return Err(mismatch(indices, values, &shape)),
        };
        let grid = [shape[0] / block[0], shape[1] / block[1]];
        let runs = if by_rows { grid[0] } else { grid[1] };
        let pointers = Indices::pointers(pointers, runs, indices.len())?;
        let axis = usize::from(!by_rows);
        let both = with_indices!(indices, indices => places(pointers.cast(), indices, axis))?;
        if values.shape() == [indices.len()] {
            return Self::new(both, values.to_tensor()?, &shape);
        }
        let both = both.view().permute(&[1, 0])?;
        if values.shape().len() == 1 {
            return Err(mismatch(&both, values, &shape));
        }
        Self::from_coo(&both, values, &[grid, block].concat())?
            .transpose(&[0, 2, 1, 3])?
            .reshape(&shape)
    }
}

/// Fills `places` with those of the entries from `first` on.
fn interleave<I: Copy + Into<i64>>(axes: &[&[I]], first: usize, places: &mut [i64]) {
    fn each<I: Copy + Into<i64>, const RANK: usize>(
        axes: [&[I]; RANK],
        first: usize,
        places: &mut [i64],
    ) {
        vectorised(
            #[inline(always)]
            || {
                let places = places.as_chunks_mut::<RANK>().0;
                let axes: [_; RANK] =
                    std::array::from_fn(|axis| &axes[axis][first..][..places.len()]);
                for (entry, place) in places.iter_mut().enumerate() {
                    *place = std::array::from_fn(|axis| axes[axis][entry].into());
                }
            },
        );
    }
    match *axes {
        [a] => each([a], first, places),
        [a, b] => each([a, b], first, places),
        [a, b, c] => each([a, b, c], first, places),
        [a, b, c, d] => each([a, b, c, d], first, places),
        _ => {
            for (axis, indices) in axes.iter().enumerate() {
                let pairs = places.chunks_exact_mut(axes.len()).zip(&indices[first..]);
                pairs.for_each(|(place, &index)| place[axis] = index.into());
            }
        }
    }
}

fn mismatch(indices: &TensorView, values: &TensorView, shape: &[usize]) -> Error {
    let (indices, values) = (indices.shape(), values.shape());
    Error::Data(format!(
        "indices of shape {indices:?} and values of shape {values:?} do not make a tensor of shape {shape:?}"
    ))
}
