//! Tensors in a GPU's memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ketflow_encode::Rows;
use ketflow_runtime::{Error, Result};
use ketflow_tensor::{DType, Strided, Tensor, TensorView};

use crate::arguments::StridedRows;
use crate::driver::{LEGACY_STREAM, device_count, ordinal_of};
use crate::gpu::{Gpu, Memory};
use crate::queue::Queue;

/// The bytes of one store, to which states are aligned.
pub(crate) const PACK_BYTES: usize = 16;
/// Sparse rows are made dense, and kept states are moved, about this much at a time.
pub(crate) const MOVE_BYTES: usize = 64 << 20;

#[derive(Clone)]
enum Owner {
    Pool(Arc<Memory>),
    Foreign {
        /// Whatever keeps another library's memory alive.
        _keep_alive: Arc<dyn Send + Sync>,
        /// All work on it is ordered before the legacy stream, which holds only just after its import.
        ordered: bool,
    },
}

/// A tensor on a GPU, with any strides. Cloning it copies nothing.
#[derive(Clone)]
pub struct CudaTensor {
    gpu: &'static Gpu,
    owner: Owner,
    /// Boxed, since options and results that could hold a tensor are moved in every CPU call too.
    layout: Box<Strided>,
}

impl std::fmt::Debug for CudaTensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CudaTensor({} {:?})", self.dtype(), self.shape())
    }
}

impl CudaTensor {
    /// Another library's tensor.
    ///
    /// # Safety
    /// All its elements are memory of GPU `ordinal` for as long as `owner` lives, and the work that
    /// writes them is ordered before whatever comes next on the legacy default stream.
    #[allow(unsafe_code)]
    pub unsafe fn from_raw(
        ordinal: usize,
        layout: Strided,
        owner: Arc<dyn Send + Sync>,
    ) -> Result<Self> {
        let size = layout.dtype().real().size();
        if !layout.origin().is_multiple_of(size)
            || layout.strides().iter().any(|stride| stride % size as isize != 0)
        {
            return Err(Error::Data(format!(
                "the tensor's values are not aligned to their {size} bytes"
            )));
        }
        let owner = Owner::Foreign { _keep_alive: owner, ordered: true };
        Ok(Self { gpu: Gpu::get(ordinal)?, owner, layout: layout.into() })
    }

    /// The GPU that managed memory was allocated for, of which DLPack says nothing.
    pub fn ordinal_of_managed(address: usize) -> Result<Option<usize>> {
        device_count()?;
        Ok(ordinal_of(address as u64))
    }

    pub(crate) fn row_major(memory: Memory, dtype: DType, shape: &[usize]) -> Self {
        let layout = Strided::row_major(dtype, shape, (), memory.address as usize);
        Self { gpu: memory.gpu, owner: Owner::Pool(memory.into()), layout: layout.into() }
    }

    /// Rows of `width` values go up in their own type, and of sparse ones only the entries.
    pub(crate) fn upload(queue: &Queue, rows: &Rows, width: usize) -> Result<Self> {
        let dtype = rows.dtype();
        let shape = [rows.count(), width];
        let size = dtype.size();
        let send = |view: &TensorView| match view.contiguous() {
            Some(bytes) if queue.context.is_pinned(bytes) => upload_pinned(queue, bytes),
            _ => queue.upload(view.len() * size, |at, out| view.gather(at / size, out)),
        };
        let (csr, rows) = match rows {
            Rows::Dense(view) => return Ok(Self::row_major(send(view)?, dtype, &shape)),
            Rows::Sparse(csr, rows) => (csr, rows),
        };
        let entries = csr.entries(rows.clone());
        let mut places = csr.columns_of(entries.clone())?;
        let row_of_each = rows.clone().flat_map(|row| csr.entries(row..row + 1).map(move |_| row));
        for (place, row) in places.iter_mut().zip(row_of_each) {
            *place += (row - rows.start) * width;
        }
        let places = queue.upload_bytes(bytemuck::cast_slice(&places))?;
        let values = send(&csr.values().slice(0, entries.clone()))?;
        let dense = queue.allocate(dtype, &shape)?;
        queue.zero(dense.address(), shape[0] * width * size)?;
        queue.launch_move(
            "scatter",
            entries.len(),
            &[&values.address, &places.address, &entries.len(), &size, &dense.address()],
        )?;
        Ok(dense)
    }

    /// The number of its GPU.
    pub fn ordinal(&self) -> usize {
        self.gpu.ordinal
    }

    pub(crate) fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.layout.dtype()
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// Where its elements lie. Another library gets the address from [`Self::share`].
    pub fn layout(&self) -> &Strided {
        &self.layout
    }

    /// The device address of its first element, to hand to another library.
    ///
    /// ketflow's own work on it is complete. The memory is from then on reused only after a wait
    /// for the whole GPU, so the other library may drop it with work still queued.
    pub fn share(&self) -> u64 {
        if let Owner::Pool(memory) = &self.owner {
            memory.shared.store(true, Relaxed);
        }
        self.address()
    }

    pub(crate) fn address(&self) -> u64 {
        self.layout.origin() as u64
    }

    /// The addresses that its elements lie in.
    pub(crate) fn span(&self) -> Range<usize> {
        self.layout.span()
    }

    pub(crate) fn is_row_major(&self) -> bool {
        self.layout.is_row_major()
    }

    /// The tensor whose axis `i` is this one's axis `axes[i]`.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        Ok(Self { layout: self.layout.permute(axes)?.into(), ..self.clone() })
    }

    /// The tensor with a new first axis of size 1.
    pub fn as_one_row(&self) -> Self {
        Self { layout: self.layout.as_one_row().into(), ..self.clone() }
    }

    /// Some rows of the same memory.
    ///
    /// # Panics
    /// If they are not all there.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        Self { layout: self.layout.slice(0, rows).into(), ..self.clone() }
    }

    pub(crate) fn strided_rows(&self) -> Result<StridedRows> {
        StridedRows::new(self.address(), self.dtype(), self.shape(), self.layout.strides())
    }

    /// Makes the queue's next kernels wait for whatever other libraries have queued on this tensor.
    pub(crate) fn await_others(&self, queue: &Queue) -> Result<()> {
        let context = &queue.context;
        match &self.owner {
            Owner::Foreign { ordered: true, .. } => {
                context.follow(queue.stream, &context.mark(LEGACY_STREAM)?)
            }
            Owner::Pool(memory) if !memory.shared.load(Relaxed) => Ok(()),
            _ => context.finish(None),
        }
    }

    /// The same tensor, for a time when its owner may have queued work on any stream.
    pub fn outlasting_the_call(mut self) -> Self {
        if let Owner::Foreign { ordered, .. } = &mut self.owner {
            *ordered = false;
        }
        self
    }

    pub(crate) fn queue(&self) -> Result<Queue> {
        let queue = Queue::new(self.gpu)?;
        self.await_others(&queue).map(|()| queue)
    }

    /// A copy in main memory.
    pub fn to_host(&self) -> Result<Tensor> {
        let mut tensor = Tensor::for_overwrite(self.dtype(), self.shape())?;
        self.copy_to(tensor.bytes_mut())?;
        Ok(tensor)
    }

    /// Copies the values, in row-major order, to `out`.
    ///
    /// # Panics
    /// Unless `out` has their size.
    pub fn copy_to(&self, out: &mut [u8]) -> Result<()> {
        assert_eq!(out.len(), self.layout.len() * self.dtype().size());
        let _stage = tracing::debug_span!("copy").entered();
        let queue = self.queue()?;
        queue.download(out, self.packed(&queue)?)
    }

    /// The address of its values in row-major order, after the queue's work so far.
    fn packed(&self, queue: &Queue) -> Result<u64> {
        if self.is_row_major() {
            return Ok(self.address());
        }
        let count = self.layout.len();
        let size = self.dtype().size();
        let packed = queue.scratch(count * size)?;
        queue.launch_move("gather", count, &[&self.strided_rows()?, &size, &packed])?;
        Ok(packed)
    }

    /// Overwrites a row-major tensor with `bytes`, which have its size.
    pub fn copy_from(&self, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.layout.len() * self.dtype().size());
        if !self.is_row_major() {
            return Err(Error::Argument("out is not C-contiguous".into()));
        }
        let queue = self.queue()?;
        for (number, piece) in bytes.chunks(MOVE_BYTES).enumerate() {
            let sent = queue.upload_bytes(piece)?;
            let to = self.address() + (number * MOVE_BYTES) as u64;
            queue.context.copy(to, sent.address, piece.len(), queue.stream)?;
        }
        queue.finish()
    }

    /// The tensor on GPU `ordinal`, which is a copy unless it is there.
    pub fn to_gpu(&self, ordinal: usize) -> Result<Self> {
        self.copied_to(&Queue::new(Gpu::get(ordinal)?)?)
    }

    /// The tensor on the queue's GPU, which is a complete copy unless it is there.
    pub(crate) fn copied_to(&self, queue: &Queue) -> Result<Self> {
        if self.ordinal() == queue.gpu.ordinal {
            return Ok(self.clone());
        }
        let _stage = tracing::debug_span!("copy").entered();
        let copy = queue.allocate(self.dtype(), self.shape())?;
        let bytes = self.layout.len() * self.dtype().size();
        if bytes == 0 {
            return Ok(copy);
        }
        let allocated = queue.mark()?;
        // On the stream for copies, so as not to wait for that GPU's own share of the work.
        let source = Queue::on(self.gpu, self.gpu.copy)?;
        self.await_others(&source)?;
        source.context.follow(source.stream, &allocated)?;
        let to = (&queue.gpu.context, copy.address());
        source.context.copy_to_peer(to, self.packed(&source)?, bytes, source.stream)?;
        source.finish().map(|()| copy)
    }

    /// `x * scale + offset` as float64 or complex128. The two lists repeat along the row-major values.
    ///
    /// # Panics
    /// Unless they have one length, which is not 0.
    pub fn affine(&self, scale: &[f64], offset: &[f64]) -> Result<Self> {
        assert!(scale.len() == offset.len() && !scale.is_empty());
        let dtype = DType::common(&[self.dtype(), DType::F64]);
        let parts = dtype.size() / size_of::<f64>();
        let queue = self.queue()?;
        let scaled = queue.allocate(dtype, self.shape())?;
        if self.layout.is_empty() {
            return Ok(scaled);
        }
        let factors = queue.upload_bytes(bytemuck::cast_slice(scale))?;
        let offsets = queue.upload_bytes(bytemuck::cast_slice(offset))?;
        let rows = self.strided_rows()?;
        queue.launch_move(
            "affine",
            self.layout.len(),
            &[&rows, &factors.address, &offsets.address, &scale.len(), &parts, &scaled.address()],
        )?;
        queue.finish().map(|()| scaled)
    }

    /// A copy of some of a matrix of states, in this order.
    pub fn take_states(&self, rows: &[usize]) -> Result<Self> {
        let queue = self.queue()?;
        let taken = self.queue_take(&queue, rows)?;
        queue.finish().map(|()| taken)
    }

    /// Moves the states other than `removed`, which rises, to the front, and zeroes the rest.
    pub fn close_gaps(&self, removed: &[usize]) -> Result<()> {
        let Some(&first_gap) = removed.first() else { return Ok(()) };
        let queue = self.queue()?;
        let row_bytes = self.shape()[1] * self.dtype().size();
        let moving = Vec::from_iter(
            (first_gap..self.shape()[0]).filter(|row| removed.binary_search(row).is_err()),
        );
        let mut end = self.address() + (first_gap * row_bytes) as u64;
        // Through a copy, because a state may move onto one that has yet to be read.
        for rows in moving.chunks((MOVE_BYTES / row_bytes).max(1)) {
            let taken = self.queue_take(&queue, rows)?;
            queue.context.copy(end, taken.address(), rows.len() * row_bytes, queue.stream)?;
            end += (rows.len() * row_bytes) as u64;
        }
        queue.zero(end, removed.len() * row_bytes)?;
        queue.finish()
    }

    fn queue_take(&self, queue: &Queue, rows: &[usize]) -> Result<Self> {
        let &[count, width] = self.shape() else {
            return Err(Error::Argument("states are a matrix".into()));
        };
        let row_bytes = width * self.dtype().size();
        if !self.is_row_major()
            || !(self.address() | row_bytes as u64).is_multiple_of(PACK_BYTES as u64)
            || rows.iter().any(|&row| row >= count)
        {
            return Err(Error::Argument(
                "these are no rows of a contiguous, aligned matrix of states".into(),
            ));
        }
        let taken = queue.allocate(self.dtype(), &[rows.len(), width])?;
        let listed = queue.upload_bytes(bytemuck::cast_slice(rows))?;
        let packs = row_bytes / PACK_BYTES;
        queue.launch_move(
            "take_states",
            rows.len() * packs,
            &[&self.address(), &listed.address, &rows.len(), &packs, &taken.address()],
        )?;
        Ok(taken)
    }
}

/// The GPU reads the bytes where they are, while it still works on the batch before.
fn upload_pinned(queue: &Queue, bytes: &[u8]) -> Result<Memory> {
    let _stage = tracing::debug_span!("copy").entered();
    let memory = queue.gpu.allocate(queue, bytes.len() as u128, queue.gpu.copy)?;
    queue.context.upload_pinned(memory.address, bytes, queue.gpu.copy)?;
    Ok(memory)
}
