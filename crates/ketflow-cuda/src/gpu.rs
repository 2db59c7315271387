//! One GPU: its streams, its compiled kernels and its memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ketflow_encode::Precision;
pub use ketflow_runtime::threads::lock;
use ketflow_runtime::{Error, Result, memory};

use crate::blas::Blas;
use crate::compiler::{self, Module};
use crate::driver::{self, Context, Current, Staging, Stream, device_count};
use crate::queue::Queue;

/// The size of each of the two pinned buffers.
pub const STAGING_BYTES: usize = 4 << 20;
/// Released memory that another library has seen waits until there is this much of it.
const RETIRED_BYTES: usize = 256 << 20;

pub struct Gpu {
    pub ordinal: usize,
    pub context: Context,
    /// Kernels run here, unless the caller has a stream for them.
    pub compute: Stream,
    /// Uploads run here, while the batch before is encoded.
    pub copy: Stream,
    pub staging: Mutex<[Staging; 2]>,
    modules: Mutex<HashMap<(Module, Precision), driver::Module>>,
    pub blas: Mutex<Option<Blas>>,
    retired: Mutex<Vec<(u64, usize)>>,
}

impl Gpu {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static GPUS: Mutex<Vec<&Gpu>> = Mutex::new(Vec::new());
        let count = device_count()?;
        if ordinal >= count {
            return Err(Error::Device(format!(
                "there is no cuda:{ordinal}: this process sees {count} GPUs, counted from 0"
            )));
        }
        let mut gpus = lock(&GPUS);
        if let Some(gpu) = gpus.iter().find(|gpu| gpu.ordinal == ordinal) {
            return Ok(gpu);
        }
        let context = Context::new(ordinal)?;
        let current = context.enter()?;
        let (compute, copy) = (current.stream()?, current.stream()?);
        let staging = [current.staging(STAGING_BYTES)?, current.staging(STAGING_BYTES)?];
        drop(current);
        let gpu = Self {
            ordinal,
            context,
            compute,
            copy,
            staging: staging.into(),
            modules: Mutex::default(),
            blas: Mutex::default(),
            retired: Mutex::default(),
        };
        gpus.push(Box::leak(Box::new(gpu)));
        Ok(gpus[gpus.len() - 1])
    }

    /// Memory that `stream` may use from now on. It is freed in the order of the queue's work.
    pub fn allocate(&'static self, queue: &Queue, bytes: u128, stream: Stream) -> Result<Memory> {
        let context = &queue.context;
        let attempt = || match isize::try_from(bytes) {
            Ok(len) => context.allocate(len as usize, stream),
            Err(_) => Err(Error::Memory(String::new())),
        };
        // Waiting also completes the frees that are still queued.
        let outcome = attempt().or_else(|_| self.reclaim(context, 0).and_then(|()| attempt()));
        if let Err(Error::Memory(_)) = outcome {
            return Err(Error::Memory(format!(
                "the result needs {bytes} bytes ({}) and cuda:{} has {} free; use fewer rows or qubits, or complex64, or free what other libraries cache",
                memory::readable(bytes),
                self.ordinal,
                memory::readable(context.memory()?.0 as u128)
            )));
        }
        let (address, len) = (outcome?, bytes as usize);
        Ok(Memory { gpu: self, address, len, stream: queue.stream, shared: false.into() })
    }

    /// Frees the retired memory if there are at least `least` bytes of it.
    ///
    /// Its consumers may have work queued on it, on streams that we cannot know or that are gone.
    /// Only waiting for the whole GPU is sure, so that is done for many buffers at once.
    fn reclaim(&self, context: &Current, least: usize) -> Result<()> {
        let mut retired = lock(&self.retired);
        if retired.iter().map(|(_, len)| len).sum::<usize>() < least {
            return Ok(());
        }
        context.finish(None)?;
        retired.drain(..).try_for_each(|(address, _)| context.free(address, self.compute))?;
        // The pool gives back what it holds beyond its threshold only at a wait.
        context.finish(Some(self.compute))
    }

    /// It is compiled on first use.
    pub fn module(&self, context: &Current, key: (Module, Precision)) -> Result<driver::Module> {
        match lock(&self.modules).entry(key) {
            Entry::Occupied(loaded) => Ok(*loaded.get()),
            Entry::Vacant(slot) => {
                let _stage = tracing::debug_span!("compile").entered();
                let compiled = compiler::compile(key.0, key.1, self.context.architecture)?;
                Ok(*slot.insert(context.load(&compiled.cubin)?))
            }
        }
    }
}

/// An allocation, which goes back to the pool after the work that its stream has so far.
pub struct Memory {
    pub gpu: &'static Gpu,
    pub address: u64,
    len: usize,
    stream: Stream,
    /// Another library has been given it.
    pub shared: AtomicBool,
}

impl Memory {
    fn release(&self) -> Result<()> {
        device_count()?;
        let context = self.gpu.context.enter()?;
        if self.shared.load(Relaxed) {
            // Many small buffers count for something too, which keeps the list short.
            lock(&self.gpu.retired).push((self.address, self.len.max(RETIRED_BYTES / 256)));
            return self.gpu.reclaim(&context, RETIRED_BYTES);
        }
        context.free(self.address, self.stream)?;
        // Only at a wait does the pool give back what is beyond its threshold.
        if self.len < RETIRED_BYTES { Ok(()) } else { context.finish(Some(self.stream)) }
    }
}

impl Drop for Memory {
    /// This can run on any thread, in a forked child or at exit, where failing is all that is left.
    fn drop(&mut self) {
        let _ = self.release();
    }
}
