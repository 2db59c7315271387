//! To and from dense tensors.

use bytemuck::Pod;
use ketflow_runtime::{Error, Result, memory, steps, threads};

use super::ranks::with_rank;
use super::{SparseTensor, TASK_ENTRIES, flat_index};
use crate::dtype::with_bytes;
use crate::{Buffer, DType, Element, Tensor, TensorView, with_element};

/// So much of a dense result is filled, and then given its entries while it is in the cache.
const FILL_BYTES: usize = 256 << 10;
/// Each share of a dense result looks through all entries if they are unsorted, so there are few.
const MOST_SHARES: usize = 4;
/// Idle threads help to fill a share that is longer than this.
const SHARED_FILL_BYTES: usize = 4 << 20;

/// The elements that are not zero in a stretch of a dense tensor.
struct Found {
    /// The number of the stretch's first element.
    first: usize,
    offsets: Vec<u16>,
    values: Vec<u8>,
}

impl Found {
    fn among<E: Element>(first: usize, elements: &[E]) -> Self {
        let mut offsets = vec![0; elements.len()];
        let mut count = 0;
        for (offset, &element) in elements.iter().enumerate() {
            offsets[count] = offset as u16;
            count += usize::from(!is_zero(element));
        }
        let offsets = offsets[..count].to_vec();
        let values: Vec<_> = offsets.iter().map(|&offset| elements[usize::from(offset)]).collect();
        Self { first, offsets, values: bytemuck::cast_slice(&values).to_vec() }
    }

    /// Writes each one's coordinates in a tensor of `shape`.
    fn locate(&self, shape: &[usize], coords: &mut [i64]) {
        let Some((&width, outer)) = shape.split_last() else { return };
        let mut line = 0..0;
        let mut above = vec![0; outer.len()];
        for (&offset, place) in self.offsets.iter().zip(coords.chunks_exact_mut(shape.len())) {
            let element = self.first + usize::from(offset);
            // Dividing is slow, and most elements are in the line of the one before.
            if element >= line.end {
                let mut rest = element / width;
                line = rest * width..(rest + 1) * width;
                for (at, size) in above.iter_mut().zip(outer).rev() {
                    *at = (rest % size) as i64;
                    rest /= size;
                }
            }
            for (axis, at) in place.iter_mut().enumerate() {
                *at = above.get(axis).copied().unwrap_or((element - line.start) as i64);
            }
        }
    }
}

impl SparseTensor {
    /// The elements that are not zero.
    pub fn from_dense(dense: &TensorView) -> Result<Self> {
        let dtype = dense.dtype();
        let shape = dense.shape();
        // A view can stand for far more elements than it takes memory for.
        memory::require((dense.len() * dtype.size()) as u128, "work on fewer rows at a time")?;
        let found = threads::map(steps(0..dense.len(), TASK_ENTRIES), |elements| {
            with_element!(dtype, E => {
                if let Some(all) = dense.values::<E>() {
                    return Ok(Found::among(elements.start, &all[elements]));
                }
                let mut copy = Buffer::of::<E>(elements.len())?;
                dense.gather(elements.start, &mut copy);
                Ok(Found::among::<E>(elements.start, copy.as_slice()))
            })
        })?;
        let nnz = found.iter().map(|found| found.offsets.len()).sum();
        let mut coords = Tensor::for_overwrite(DType::I64, &[nnz, shape.len()])?;
        let mut values = Tensor::for_overwrite(dtype, &[nnz])?;
        let mut coords_left = coords.cast_mut::<i64>();
        let mut values_left = values.bytes_mut();
        let tasks = found.into_iter().map(|found| {
            let coords = coords_left.split_off_mut(..found.offsets.len() * shape.len());
            let values = values_left.split_off_mut(..found.values.len());
            (found, coords.unwrap_or_default(), values.unwrap_or_default())
        });
        threads::for_each(tasks, |(found, coords, values)| {
            found.locate(shape, coords);
            values.copy_from_slice(&found.values);
            Ok(())
        })?;
        let order = Some((0..shape.len()).collect());
        Ok(Self { are_distinct: true, ..Self::unchecked(shape.to_vec(), coords, values, order) })
    }

    /// The same tensor without its stored zeros.
    pub fn without_zeros(&self) -> Result<Self> {
        let kept = with_element!(self.dtype(), E => {
            let values = self.values.cast::<E>();
            Self::select(0..self.nnz(), |entry| !is_zero(values[entry]))
        })?;
        Ok(Self { order: self.order.clone(), ..self.pick(&kept)? })
    }

    /// Every element, with 0 where there is no entry.
    pub fn to_dense(&self) -> Result<Tensor> {
        let mut dense = self.allocate_dense(self.dtype())?;
        let is_sorted = self.order().unwrap_or_default().iter().copied().eq(0..self.shape.len());
        match (is_sorted, self.are_distinct) {
            (true, true) => self.spread(None, &mut dense),
            (true, false) => self.coalesce()?.spread(None, &mut dense),
            (false, _) => self.spread_unsorted(&mut dense),
        }?;
        Ok(dense)
    }

    /// Every element, with the single value `fill` where there is no entry, in the type common to both.
    pub fn to_dense_with(&self, fill: &TensorView) -> Result<Tensor> {
        if fill.len() != 1 {
            return Err(Error::Argument(format!("fill is one value, not {:?}", fill.shape())));
        }
        let dtype = DType::common(&[self.dtype(), fill.dtype()]);
        let fill = fill.to_tensor()?.widen(dtype)?;
        let mut dense = self.allocate_dense(dtype)?;
        self.coalesce()?.widen(dtype)?.spread(Some(&fill), &mut dense)?;
        Ok(dense)
    }

    /// A dense tensor of this shape, for the caller to overwrite.
    fn allocate_dense(&self, dtype: DType) -> Result<Tensor> {
        let sizes = self.shape.iter().map(|&size| size as u128);
        let bytes = sizes.fold(dtype.size() as u128, u128::saturating_mul);
        memory::require(bytes, "keep it sparse, or slice it first")?;
        Tensor::for_overwrite(dtype, &self.shape)
    }

    /// Writes every element, given entries that are coalesced and of the same type.
    fn spread(&self, fill: Option<&Tensor>, dense: &mut Tensor) -> Result<()> {
        threads::for_each(dense.bytes_mut().chunks_mut(FILL_BYTES).enumerate(), |(task, out)| {
            with_bytes!(self.dtype(), V => {
                match fill {
                    Some(fill) => bytemuck::cast_slice_mut::<u8, V>(out).fill(fill.cast()[0]),
                    None => out.fill(0),
                }
                self.store::<V>(task * FILL_BYTES / size_of::<V>(), bytemuck::cast_slice_mut(out));
            });
            Ok(())
        })
    }

    /// Writes every element, given entries in any order.
    fn spread_unsorted(&self, dense: &mut Tensor) -> Result<()> {
        let size = self.dtype().size();
        let shares = (self.nnz() / TASK_ENTRIES).clamp(1, threads::count()?.min(MOST_SHARES));
        let step = (dense.bytes().len() / size).div_ceil(shares).max(1);
        threads::for_each(dense.bytes_mut().chunks_mut(step * size).enumerate(), |(task, out)| {
            threads::for_each(out.chunks_mut(SHARED_FILL_BYTES), |out| {
                out.fill(0);
                Ok(())
            })?;
            self.scatter(task * step, out)
        })
    }

    /// Stores those of the sorted entries that are among the elements from number `first` on.
    fn store<V: Pod>(&self, first: usize, elements: &mut [V]) {
        let coords = self.coords();
        let values = self.values.cast::<V>();
        let shape = &self.shape[..];
        let rank = shape.len();
        let reach = |index| {
            Self::partition_point(0..values.len(), |at| flat_index(self.place(at), shape) < index)
        };
        let entries = reach(first)..reach(first + elements.len());
        if rank == 0 {
            return elements[entries].copy_from_slice(values);
        }
        with_rank!(rank => {
            let places = coords[entries.start * rank..].chunks_exact(rank);
            for (place, &value) in places.zip(&values[entries.clone()]) {
                elements[flat_index(place, shape) - first] = value;
            }
        });
    }
}

fn is_zero(value: impl Element) -> bool {
    let (_, re, im) = value.to_parts();
    (re == 0.0) & (im == 0.0)
}
