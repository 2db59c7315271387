//! One GPU: its streams, its compiled kernels and its memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ketflow_encode::Precision;
use ketflow_runtime::{Error, Result, memory, threads};

use crate::blas::{Blas, InnerProducts};
use crate::compiler;
use crate::driver::{self, Context, Current, Staging, Stream, device_count};
use crate::plan::{Launch, Module};

/// The size of each of the two pinned buffers.
pub const STAGING_BYTES: usize = 4 << 20;
const FILL_TASK_BYTES: usize = 256 << 10;
/// Released memory that another library has seen waits until there is this much of it.
const RETIRED_BYTES: usize = 256 << 20;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;

pub struct Card {
    pub ordinal: usize,
    pub context: Context,
    /// Kernels run here, and all memory is freed here.
    pub compute: Stream,
    /// Uploads run here, while the batch before is encoded.
    pub copy: Stream,
    /// A finished batch's verdict is fetched here, where it waits for no later batch.
    pub verdicts: Stream,
    staging: Mutex<[Staging; 2]>,
    modules: Mutex<HashMap<(Module, Precision), driver::Module>>,
    blas: Mutex<Option<Blas>>,
    retired: Mutex<Vec<(u64, usize)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Card {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static CARDS: Mutex<Vec<&Card>> = Mutex::new(Vec::new());
        let count = device_count()?;
        if ordinal >= count {
            return Err(Error::Device(format!(
                "there is no cuda:{ordinal}: this process sees {count} GPUs, counted from 0"
            )));
        }
        let mut cards = lock(&CARDS);
        if let Some(card) = cards.iter().find(|card| card.ordinal == ordinal) {
            return Ok(card);
        }
        let context = Context::new(ordinal)?;
        let gpu = context.enter()?;
        let (compute, copy, verdicts, staging) = (
            gpu.stream()?,
            gpu.stream()?,
            gpu.stream()?,
            [gpu.staging(STAGING_BYTES)?, gpu.staging(STAGING_BYTES)?],
        );
        drop(gpu);
        let card = Self {
            ordinal,
            context,
            compute,
            copy,
            verdicts,
            staging: staging.into(),
            modules: Mutex::default(),
            blas: Mutex::default(),
            retired: Mutex::default(),
        };
        cards.push(Box::leak(Box::new(card)));
        Ok(cards[cards.len() - 1])
    }

    /// Memory that `stream` may use from now on.
    pub fn allocate(&'static self, gpu: &Current, bytes: u128, stream: Stream) -> Result<Memory> {
        let attempt = || match usize::try_from(bytes) {
            Ok(len) if len <= isize::MAX as usize => {
                gpu.allocate(len, stream).map(|address| (address, len))
            }
            _ => Err(Error::Memory(String::new())),
        };
        // Waiting also completes the frees that are still queued.
        match attempt().or_else(|_| self.reclaim(gpu, 0).and_then(|()| attempt())) {
            Ok((address, len)) => {
                Ok(Memory { card: self, address, len, shared: AtomicBool::new(false) })
            }
            Err(Error::Memory(_)) => Err(Error::Memory(format!(
                "the result needs {bytes} bytes ({}) and cuda:{} has {} free; use fewer rows or qubits, or complex64, or free what other libraries cache",
                memory::readable(bytes),
                self.ordinal,
                memory::readable(gpu.memory()?.0 as u128)
            ))),
            Err(error) => Err(error),
        }
    }

    /// Frees the retired memory if there are at least `least` bytes of it.
    ///
    /// Its consumers may have work queued on it, on streams that we cannot know or that are gone.
    /// Only waiting for the whole GPU is sure, so that is done for many buffers at once.
    fn reclaim(&self, gpu: &Current, least: usize) -> Result<()> {
        let mut retired = lock(&self.retired);
        if retired.iter().map(|(_, len)| len).sum::<usize>() < least {
            return Ok(());
        }
        gpu.finish(None)?;
        retired.drain(..).try_for_each(|(address, _)| gpu.free(address, self.compute))?;
        // The pool gives back what it holds beyond its threshold only at a wait.
        gpu.finish(Some(self.compute))
    }

    /// New memory with `len` bytes that `fill` writes, given their offset. Kernels wait for it.
    pub fn upload(
        &'static self,
        gpu: &Current,
        len: usize,
        fill: impl Fn(usize, &mut [u8]) + Sync,
    ) -> Result<Memory> {
        let _stage = tracing::debug_span!("copy").entered();
        let memory = self.allocate(gpu, len as u128, self.copy)?;
        let mut staging = lock(&self.staging);
        let sent = (0..len).step_by(STAGING_BYTES).try_for_each(|start| {
            staging.swap(0, 1);
            gpu.upload(
                &mut staging[0],
                STAGING_BYTES.min(len - start),
                memory.address + start as u64,
                self.copy,
                |bytes| {
                    threads::for_each(
                        bytes.chunks_mut(FILL_TASK_BYTES).enumerate(),
                        |(task, bytes)| {
                            fill(start + task * FILL_TASK_BYTES, bytes);
                            Ok(())
                        },
                    )
                },
            )
        });
        // After a failure too, so that the memory is freed only once the copies are over.
        gpu.follow(self.compute, &gpu.mark(self.copy)?)?;
        sent.map(|()| memory)
    }

    pub fn upload_bytes(&'static self, gpu: &Current, bytes: &[u8]) -> Result<Memory> {
        self.upload(gpu, bytes.len(), |start, out| {
            out.copy_from_slice(&bytes[start..][..out.len()])
        })
    }

    /// Gives `take` `len` bytes in pieces of `step`, each with its offset, while the next comes down.
    pub fn download(
        &self,
        gpu: &Current,
        from: u64,
        len: usize,
        step: usize,
        mut take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let _stage = tracing::debug_span!("copy").entered();
        let (mut staging, size) = (lock(&self.staging), |start| step.min(len - start));
        gpu.request(&mut staging[1], size(0), from, self.compute)?;
        (0..len).step_by(step).try_for_each(|start| {
            staging.swap(0, 1);
            if let Some(next) = Some(start + step).filter(|next| *next < len) {
                gpu.request(&mut staging[1], size(next), from + next as u64, self.compute)?;
            }
            take(start, &gpu.received(&staging[0])?[..size(start)])
        })
    }

    pub fn multiply(&self, gpu: &Current, products: &InnerProducts) -> Result<()> {
        let mut slot = lock(&self.blas);
        let blas = slot.take().map_or_else(|| Blas::new(gpu, self.compute), Ok)?;
        slot.insert(blas).queue(gpu, products)
    }

    pub fn launch(&self, gpu: &Current, launch: &Launch, precision: Precision) -> Result<()> {
        let module = match lock(&self.modules).entry((launch.module, precision)) {
            Entry::Occupied(loaded) => *loaded.get(),
            Entry::Vacant(slot) => {
                let _stage = tracing::debug_span!("compile").entered();
                let compiled =
                    compiler::compile(launch.module, precision, self.context.architecture)?;
                *slot.insert(gpu.load(&compiled.cubin)?)
            }
        };
        let blocks =
            launch.blocks.clamp(1, BLOCKS_PER_MULTIPROCESSOR * self.context.multiprocessors);
        let kernel = format!("{}_{}", launch.kernel, compiler::suffix(precision));
        gpu.launch(module, &kernel, blocks as u32, launch.params, self.compute)
    }
}

/// An allocation, which goes back to the pool after the kernels that have been launched so far.
pub struct Memory {
    card: &'static Card,
    pub address: u64,
    len: usize,
    /// Another library has been given it.
    pub shared: AtomicBool,
}

impl Drop for Memory {
    /// This can run on any thread, in a forked child or at exit, where failing is all that is left.
    fn drop(&mut self) {
        let Ok(gpu) = device_count().and_then(|_| self.card.context.enter()) else { return };
        let _ = if self.shared.load(Relaxed) {
            // Many small buffers count for something too, which keeps the list short.
            lock(&self.card.retired).push((self.address, self.len.max(RETIRED_BYTES / 256)));
            self.card.reclaim(&gpu, RETIRED_BYTES)
        } else {
            // Only at a wait does the pool give back what is beyond its threshold.
            let wait = || {
                if self.len < RETIRED_BYTES { Ok(()) } else { gpu.finish(Some(self.card.compute)) }
            };
            gpu.free(self.address, self.card.compute).and_then(|()| wait())
        };
    }
}
