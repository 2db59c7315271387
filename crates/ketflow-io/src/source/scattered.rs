//! Many short reads, each of which alone would cost more than its bytes.

use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::{Result, threads};
use ketflow_tensor::Buffer;

use super::{Request, Source, Spool, Storage};

/// Reading this much more costs about as much as another system call.
pub(crate) const NEAR_BYTES: usize = 3 << 10;
/// Runs that start in the same block of a file may share a read.
const BLOCK_BYTES: u64 = 256 << 10;
const RUNS_PER_TASK: usize = 256;

/// Some bytes of another storage, in memory.
struct Window {
    start: u64,
    bytes: Buffer,
    whole: Arc<dyn Storage>,
}

impl Storage for Window {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        for (start, run) in requests {
            let offset = start.checked_sub(self.start);
            match offset.and_then(|offset| self.bytes.get(offset as usize..)?.get(..run.len())) {
                Some(bytes) => run.copy_from_slice(bytes),
                None => self.whole.read(&mut std::iter::once((start, run)))?,
            }
        }
        Ok(())
    }

    fn is_remote(&self) -> bool {
        self.whole.is_remote()
    }
}

impl Source {
    /// The same bytes, of which up to `len` from `start` on are read now and kept.
    pub fn with_window(&self, start: u64, len: usize) -> Result<Self> {
        let bytes = self.read_at_most(start, len)?;
        let start = self.range.start.saturating_add(start);
        let window = Window { start, bytes, whole: self.storage.clone() };
        // With a spool of its own, its slices count no references that other threads count too.
        Ok(Self { storage: Arc::new(window), spool: Spool::default(), ..self.clone() })
    }

    /// Fills runs of one length that lie within this source, in any order and on all threads.
    pub fn read_scattered(&self, mut runs: Vec<Request<'_>>) -> Result<()> {
        // A cloud store has its own measure of what is near, and memory needs none.
        if self.is_remote() || self.held().is_some() {
            return self.read_runs(runs.into_iter());
        }
        runs.sort_unstable_by_key(|(start, _)| *start / BLOCK_BYTES);
        let mut close = Vec::new();
        let mut apart = Vec::new();
        for block in runs.chunk_by_mut(|a, b| a.0 / BLOCK_BYTES == b.0 / BLOCK_BYTES) {
            let span = span(block);
            if block.len() > 2 && span.end - span.start <= (block.len() * NEAR_BYTES) as u64 {
                close.push((block, span));
            } else {
                apart.extend(block);
            }
        }
        threads::for_each(close.into_iter(), |(block, span)| {
            let first = span.start;
            let bytes = self.read(first, span.end - first)?;
            for (start, run) in block {
                run.copy_from_slice(&bytes[(*start - first) as usize..][..run.len()]);
            }
            Ok(())
        })?;
        threads::for_each(apart.chunks_mut(RUNS_PER_TASK), |runs| {
            self.read_runs(runs.iter_mut().map(|(start, run)| (*start, &mut **run)))
        })
    }
}

/// The bytes that some runs of one length lie in.
fn span(runs: &[Request]) -> Range<u64> {
    let starts = runs.iter().map(|(start, _)| *start);
    starts.clone().min().unwrap_or(0)..starts.max().unwrap_or(0) + runs[0].1.len() as u64
}
