//! One call's work on one stream.

use std::cell::{Cell, RefCell};

use ketflow_encode::Precision;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::DType;

use crate::CudaTensor;
use crate::arguments::Argument;
use crate::blas::{Blas, InnerProducts};
use crate::compiler::{self, Module};
use crate::driver::{Current, Event, Stream, THREADS};
use crate::gpu::{Gpu, Memory, STAGING_BYTES, lock};
use crate::tensor::PACK_BYTES;

const FILL_TASK_BYTES: usize = 256 << 10;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;

/// Dropping it waits for the stream, since kernels may be at work on memory that the caller lets go.
pub struct Queue {
    pub gpu: &'static Gpu,
    pub stream: Stream,
    /// The address and the length of what is left of the caller's workspace.
    workspace: Cell<(u64, usize)>,
    temporaries: RefCell<Vec<Memory>>,
    waits: bool,
    pub context: Current<'static>,
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.temporaries.get_mut().clear();
        if self.waits {
            let _ = self.finish();
        }
    }
}

impl Queue {
    /// On ketflow's own stream.
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        Self::on(gpu, gpu.compute)
    }

    pub fn on(gpu: &'static Gpu, stream: Stream) -> Result<Self> {
        let context = gpu.context.enter()?;
        Ok(Self {
            gpu,
            stream,
            workspace: Cell::default(),
            temporaries: RefCell::default(),
            waits: true,
            context,
        })
    }

    /// For a caller who keeps all memory until the stream is done with it. Dropping it does not wait.
    pub fn without_waiting(gpu: &'static Gpu, stream: Stream) -> Result<Self> {
        let mut queue = Self::on(gpu, stream)?;
        queue.waits = false;
        Ok(queue)
    }

    pub fn working_in(self, workspace: Option<&CudaTensor>) -> Result<Self> {
        if let Some(workspace) = workspace {
            workspace.await_others(&self)?;
            self.workspace.set((workspace.address(), workspace.span().len()));
        }
        Ok(self)
    }

    pub fn finish(&self) -> Result<()> {
        self.context.finish(Some(self.stream))
    }

    /// Unlike [`Self::finish`] or a download, this wait ends on Ctrl-C.
    pub fn finish_interruptibly(&self) -> Result<()> {
        self.context.wait(&self.mark()?)
    }

    pub fn mark(&self) -> Result<Event> {
        self.context.mark(self.stream)
    }

    pub fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<CudaTensor> {
        let bytes = shape.iter().fold(dtype.size() as u128, |bytes, &size| bytes * size as u128);
        Ok(CudaTensor::row_major(self.gpu.allocate(self, bytes, self.stream)?, dtype, shape))
    }

    /// The address of memory that lasts as long as the queue.
    pub fn scratch(&self, len: usize) -> Result<u64> {
        let len = len.next_multiple_of(PACK_BYTES);
        let (address, left) = self.workspace.get();
        if len <= left {
            self.workspace.set((address + len as u64, left - len));
            return Ok(address);
        }
        Ok(self.keep(self.gpu.allocate(self, len as u128, self.stream)?))
    }

    fn keep(&self, memory: Memory) -> u64 {
        let address = memory.address;
        self.temporaries.borrow_mut().push(memory);
        address
    }

    pub fn zero(&self, address: u64, len: usize) -> Result<()> {
        self.context.zero(address, len, self.stream)
    }

    /// New memory with `len` bytes that `fill` writes, given their offset. Kernels wait for it.
    pub fn upload(&self, len: usize, fill: impl Fn(usize, &mut [u8]) + Sync) -> Result<Memory> {
        let _stage = tracing::debug_span!("copy").entered();
        let Self { gpu, context, .. } = self;
        let memory = gpu.allocate(self, len as u128, gpu.copy)?;
        let mut staging = lock(&gpu.staging);
        let sent = steps(0..len, STAGING_BYTES).try_for_each(|piece| {
            staging.swap(0, 1);
            let to = memory.address + piece.start as u64;
            context.upload(&mut staging[0], piece.len(), to, gpu.copy, |bytes| {
                threads::for_each(bytes.chunks_mut(FILL_TASK_BYTES).enumerate(), |(task, bytes)| {
                    fill(piece.start + task * FILL_TASK_BYTES, bytes);
                    Ok(())
                })
            })
        });
        // After a failure too, so that the memory is freed only once the copies are over.
        context.follow(self.stream, &context.mark(gpu.copy)?)?;
        sent.map(|()| memory)
    }

    pub fn upload_bytes(&self, bytes: &[u8]) -> Result<Memory> {
        self.upload(bytes.len(), |start, out| out.copy_from_slice(&bytes[start..][..out.len()]))
    }

    /// The address of a copy that lasts as long as the queue.
    pub fn upload_table(&self, bytes: &[u8]) -> Result<u64> {
        if bytes.is_empty() { Ok(0) } else { Ok(self.keep(self.upload_bytes(bytes)?)) }
    }

    /// Fills `out` after the work so far.
    pub fn download(&self, out: &mut [u8], from: u64) -> Result<()> {
        if out.is_empty() { Ok(()) } else { self.context.download(out, from, self.stream) }
    }

    /// Gives `take` `len` bytes in pieces of `step`, each with its offset, while the next comes down.
    pub fn download_in_pieces(
        &self,
        from: u64,
        len: usize,
        step: usize,
        mut take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let _stage = tracing::debug_span!("copy").entered();
        let request = |staging: &mut _, start: usize| {
            self.context.request(staging, step.min(len - start), from + start as u64, self.stream)
        };
        let mut staging = lock(&self.gpu.staging);
        request(&mut staging[1], 0)?;
        steps(0..len, step).try_for_each(|piece| {
            staging.swap(0, 1);
            if piece.end < len {
                request(&mut staging[1], piece.end)?;
            }
            take(piece.start, &self.context.settled(&mut staging[0])?[..piece.len()])
        })
    }

    pub fn multiply(&self, products: &InnerProducts) -> Result<()> {
        match &mut *lock(&self.gpu.blas) {
            Some(blas) => blas.queue(self, products),
            none => none.insert(Blas::new(self)?).queue(self, products),
        }
    }

    /// `kernel` is without the ending for the precision. `blocks` could work at once, and fewer will do.
    pub fn launch(
        &self,
        module: (Module, Precision),
        kernel: &str,
        blocks: usize,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let blocks = blocks.clamp(1, BLOCKS_PER_MULTIPROCESSOR * self.gpu.context.multiprocessors);
        let kernel = format!("{kernel}_{}", compiler::suffix(module.1));
        let module = self.gpu.module(&self.context, module)?;
        self.context.launch(module, &kernel, blocks as u32, arguments, self.stream)
    }

    /// Launches a kernel of `moves.cu`, with a thread for each of `items`.
    pub fn launch_move(
        &self,
        kernel: &str,
        items: usize,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let module = (Module::Moves, Precision::default());
        self.launch(module, kernel, items.div_ceil(THREADS), arguments)
    }
}
