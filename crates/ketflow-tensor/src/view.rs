use std::ops::Range;

use ketflow_runtime::{Error, Result, steps, threads};
use smallvec::SmallVec;

use crate::{DType, Element, Tensor, element_count, gather, transpose};

/// A number for each axis. A small call makes many views, so the usual ranks need no allocation.
pub(crate) type Axes<T> = SmallVec<[T; 3]>;

/// Where a tensor's elements lie in memory `M` or, without one, at which addresses of a device.
pub struct Strided<M = ()> {
    dtype: DType,
    shape: Axes<usize>,
    strides: Axes<isize>,
    pub(crate) memory: M,
    origin: usize,
}

/// Borrowed values with any strides: negative, zero, overlapping or unaligned.
pub type TensorView<'a> = Strided<&'a [u8]>;

impl<M: Copy> Clone for Strided<M> {
    /// `SmallVec`'s own clone goes item by item.
    #[inline]
    fn clone(&self) -> Self {
        let shape = Axes::from_slice(&self.shape);
        let strides = Axes::from_slice(&self.strides);
        Self { shape, strides, ..*self }
    }
}

impl Strided {
    /// Element `index` starts at `address + Σ index[i] * strides[i]`.
    #[inline]
    pub fn at(address: usize, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Self::reach(dtype, shape, strides)?;
        let shape = Axes::from_slice(shape);
        let strides = Axes::from_slice(strides);
        Ok(Self { dtype, shape, strides, memory: (), origin: address })
    }

    /// The elements in `bytes`, which stand for the [span](Self::span).
    ///
    /// # Panics
    /// If they are not as long as that.
    #[inline]
    pub fn over<'a>(&self, bytes: &'a [u8]) -> TensorView<'a> {
        let span = self.span();
        assert_eq!(bytes.len(), span.len());
        TensorView {
            dtype: self.dtype,
            shape: Axes::from_slice(&self.shape),
            strides: Axes::from_slice(&self.strides),
            memory: bytes,
            origin: self.origin - span.start,
        }
    }
}

#[inline]
fn row_major_strides(dtype: DType, shape: &[usize]) -> Axes<isize> {
    let mut strides = Axes::from_elem(0, shape.len());
    let mut inner = dtype.size();
    for (stride, size) in strides.iter_mut().zip(shape).rev() {
        *stride = inner as isize;
        inner *= size;
    }
    strides
}

/// [`Strided::reach`] for a checked shape. None if it overflows.
#[inline]
fn checked_reach(dtype: DType, shape: &[usize], strides: &[isize]) -> Option<Range<isize>> {
    if shape.contains(&0) {
        return Some(0..0);
    }
    let mut reach = 0..dtype.size() as isize;
    for (&size, &stride) in shape.iter().zip(strides) {
        let step = stride.checked_mul(size as isize - 1)?;
        let end = if step < 0 { &mut reach.start } else { &mut reach.end };
        *end = end.checked_add(step)?;
    }
    Some(reach)
}

impl<M: Copy> Strided<M> {
    /// Elements in row-major order from byte `origin` on, in a shape that has passed [`element_count`].
    pub fn row_major(dtype: DType, shape: &[usize], memory: M, origin: usize) -> Self {
        let strides = row_major_strides(dtype, shape);
        Self { dtype, shape: Axes::from_slice(shape), strides, memory, origin }
    }

    /// The byte strides of a row-major tensor whose shape has passed [`element_count`].
    pub fn row_major_strides(dtype: DType, shape: &[usize]) -> Vec<isize> {
        row_major_strides(dtype, shape).into_vec()
    }

    /// The bytes that such a view touches, counted from its first element.
    pub fn reach(dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Range<isize>> {
        let unusable =
            || Error::Data(format!("strides {strides:?} do not suit the shape {shape:?}"));
        if shape.len() != strides.len() {
            return Err(unusable());
        }
        element_count(shape)?;
        checked_reach(dtype, shape, strides).ok_or_else(unusable)
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The bytes from one element to the next along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The byte at which the first element starts.
    pub fn origin(&self) -> usize {
        self.origin
    }

    /// The bytes that the elements lie in.
    pub fn span(&self) -> Range<usize> {
        let reach = checked_reach(self.dtype, &self.shape, &self.strides);
        let Range { start, end } = reach.expect("every constructor has checked the reach");
        self.origin.wrapping_add_signed(start)..self.origin.wrapping_add_signed(end)
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_row_major(&self) -> bool {
        let mut inner = self.dtype.size();
        for (&size, &stride) in self.shape.iter().zip(&self.strides).rev() {
            if size > 1 && stride != inner as isize {
                return self.is_empty();
            }
            inner *= size;
        }
        true
    }

    /// The fewest rows to gather at a time. It is above 1 where each column is contiguous.
    pub fn least_gathered_rows(&self) -> usize {
        let size = self.dtype.size();
        if self.strides.first() == Some(&(size as isize)) && !self.is_row_major() {
            transpose::RUN_BYTES / size
        } else {
            1
        }
    }

    /// The view whose axis `i` is this one's axis `axes[i]`.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(Error::Data(format!("{axes:?} is no permutation of {rank} axes")));
        }
        Ok(Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            ..*self
        })
    }

    /// The part with `range` along `axis`.
    ///
    /// # Panics
    /// If the range is outside that axis.
    pub fn slice(&self, axis: usize, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.shape[axis]);
        let mut part = self.clone();
        part.shape[axis] = range.len();
        if !part.is_empty() {
            part.origin = self.origin.strict_add_signed(range.start as isize * self.strides[axis]);
        }
        part
    }

    /// The view with a new first axis of size 1.
    pub fn as_one_row(&self) -> Self {
        let mut row = self.clone();
        row.shape.insert(0, 1);
        row.strides.insert(0, 0);
        row
    }
}

impl<'a> TensorView<'a> {
    /// Element `index` starts at byte `origin + Σ index[i] * strides[i]`, and must lie in `bytes`.
    pub fn new(
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        bytes: &'a [u8],
        origin: usize,
    ) -> Result<Self> {
        let reach = Self::reach(dtype, shape, strides)?;
        let inside = |offset| origin.checked_add_signed(offset).is_some_and(|at| at <= bytes.len());
        if !inside(reach.start) || !inside(reach.end) {
            return Err(Error::Data(format!(
                "{dtype} {shape:?} with strides {strides:?} from byte {origin} reaches outside its {} bytes",
                bytes.len()
            )));
        }
        let shape = Axes::from_slice(shape);
        let strides = Axes::from_slice(strides);
        Ok(Self { dtype, shape, strides, memory: bytes, origin })
    }

    /// Borrows row-major values.
    pub fn from_slice<T: Element>(values: &'a [T], shape: &[usize]) -> Result<Self> {
        if element_count(shape)? != values.len() {
            return Err(Error::Data(format!("{} values do not make {shape:?}", values.len())));
        }
        Ok(Self::row_major(T::DTYPE, shape, bytemuck::cast_slice(values), 0))
    }

    /// The values' bytes, if they lie in row-major order without gaps.
    #[inline]
    pub fn contiguous(&self) -> Option<&'a [u8]> {
        self.is_row_major().then(|| &self.memory[self.origin..][..self.len() * self.dtype.size()])
    }

    /// The values, if they are of type `T`, [contiguous](Self::contiguous) and aligned.
    pub fn values<T: Element>(&self) -> Option<&'a [T]> {
        if self.dtype == T::DTYPE {
            bytemuck::try_cast_slice(self.contiguous()?).ok()
        } else {
            None
        }
    }

    /// Fills `out` with the elements from number `first` on, counted in row-major order.
    ///
    /// # Panics
    /// If fewer elements are left than `out` holds.
    pub fn gather(&self, first: usize, out: &mut [u8]) {
        let size = self.dtype.size();
        assert!(out.len().is_multiple_of(size) && first + out.len() / size <= self.len());
        match self.contiguous() {
            Some(bytes) => out.copy_from_slice(&bytes[first * size..][..out.len()]),
            None => gather::copy(self, first, out),
        }
    }

    /// Copies each row to the start of the next `stride` elements of `out`, on all threads.
    ///
    /// # Panics
    /// If it has no axes, or `out` is too short.
    pub fn copy_rows_to(&self, out: &mut [u8], stride: usize) -> Result<()> {
        const TASK_BYTES: usize = 256 << 10;
        const LINE_BYTES: usize = 64;
        if self.is_empty() {
            return Ok(());
        }
        let rows = self.shape[0];
        let size = self.dtype.size();
        let share = rows.div_ceil(threads::count()?).max(LINE_BYTES / size);
        let step =
            (TASK_BYTES / (self.len() / rows * size)).max(self.least_gathered_rows().min(share));
        assert!(out.len() >= ((rows - 1) * stride + self.len() / rows) * size);
        let tasks = steps(0..rows, step).zip(out.chunks_mut(step * stride * size));
        threads::for_each(tasks, |(rows, out)| {
            gather::copy_spaced(&self.slice(0, rows), out, stride);
            Ok(())
        })
    }

    /// A row-major copy, made on all threads.
    pub fn to_tensor(&self) -> Result<Tensor> {
        const TASK_BYTES: usize = 4 << 20;
        let mut tensor = Tensor::for_overwrite(self.dtype, &self.shape)?;
        if self.least_gathered_rows() > 1 && tensor.bytes().len() > TASK_BYTES {
            self.copy_rows_to(tensor.bytes_mut(), self.len() / self.shape[0])?;
            return Ok(tensor);
        }
        threads::for_each(tensor.bytes_mut().chunks_mut(TASK_BYTES).enumerate(), |(task, out)| {
            self.gather(task * TASK_BYTES / self.dtype.size(), out);
            Ok(())
        })?;
        Ok(tensor)
    }

    /// A row-major copy of these rows along axis 0, in this order.
    pub fn take_rows(&self, rows: &[usize]) -> Result<Tensor> {
        /// A copy of a known size is one load and one store.
        fn take<const N: usize>(from: &[u8], rows: &[usize], out: &mut [u8]) {
            let from = from.as_chunks::<N>().0;
            for (out, &row) in out.as_chunks_mut::<N>().0.iter_mut().zip(rows) {
                *out = from[row];
            }
        }
        const TASK_BYTES: usize = 512 << 10;
        let row_shape = &self.shape[1..];
        let mut taken = Tensor::for_overwrite(self.dtype, &[&[rows.len()], row_shape].concat())?;
        let width: usize = row_shape.iter().product();
        let size = (width * self.dtype.size()).max(1);
        let step = TASK_BYTES.div_ceil(size);
        let tasks = taken.bytes_mut().chunks_mut(step * size).zip(rows.chunks(step));
        threads::for_each(tasks, |(out, rows)| {
            match (self.contiguous(), size) {
                (Some(from), 1) => take::<1>(from, rows, out),
                (Some(from), 4) => take::<4>(from, rows, out),
                (Some(from), 8) => take::<8>(from, rows, out),
                (Some(from), 16) => take::<16>(from, rows, out),
                (Some(from), 24) => take::<24>(from, rows, out),
                (Some(from), 32) => take::<32>(from, rows, out),
                (Some(from), _) => {
                    for (out, row) in out.chunks_mut(size).zip(rows) {
                        out.copy_from_slice(&from[row * size..][..size]);
                    }
                }
                (None, _) => gather::copy_rows(self, rows, out),
            }
            Ok(())
        })?;
        Ok(taken)
    }
}

/// Anything that owns a tensor's memory and can give other threads a view of it.
pub trait Lender: Send + Sync + 'static {
    /// The same tensor at every call.
    fn view(&self) -> TensorView<'_>;
}

impl Lender for Tensor {
    fn view(&self) -> TensorView<'_> {
        self.view()
    }
}
