//! Keeping bytes that can be read only once and in order: a pipe's, or a decompressor's.

use std::fs::File;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use ketflow_runtime::{Error, Result, interrupt, threads};
use ketflow_tensor::Buffer;
use positioned_io::{ReadAt, WriteAt};

use super::checked::Checked;
use super::per_process::PerProcess;
use super::{Held, Request, Source, Storage};

const MEMORY_BYTES: u64 = 32 << 20;
const PRELOADED_BYTES: u64 = 64 << 20;
const LARGEST_PRELOADED: u64 = 64 << 10;
/// One huge page.
const STEP_BYTES: usize = 2 << 20;

/// Holds the first few megabytes in memory, and the rest in one nameless temporary file.
#[derive(Clone, Default)]
pub(crate) struct Spool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    in_memory: AtomicU64,
    preloaded: AtomicU64,
    /// The file, once there is one, and its length.
    disk: PerProcess<Option<(Arc<File>, u64)>>,
    /// The zip members whose checksums wait for a read. None if none may wait.
    deferred: Option<Mutex<Vec<Weak<Checked>>>>,
}

/// A long stream. It is kept in steps, since a vector that grows is copied and needs fresh pages.
struct Stepped {
    /// Its first steps.
    head: Vec<u8>,
    rest: Vec<Step>,
}

enum Step {
    InMemory(Buffer),
    /// At this offset. Other streams' steps may lie in between.
    OnDisk(Arc<File>, u64),
}

impl Spool {
    /// For a data set of one file, whose array may be read whole and its checksum taken on the way.
    pub fn for_one_file() -> Self {
        Self(Arc::new(Shared { deferred: Some(Mutex::default()), ..Shared::default() }))
    }

    /// Whether so many bytes of a file may stay in memory, beside those that did so before.
    pub(super) fn may_preload(&self, len: u64) -> bool {
        len <= LARGEST_PRELOADED && self.0.preloaded.fetch_add(len, Relaxed) < PRELOADED_BYTES
    }

    /// Whether a checksum may be left to the first read, or to [`Self::verify_checksums`].
    pub(super) fn defer(&self, checked: &Arc<Checked>) -> bool {
        let Some(deferred) = &self.0.deferred else { return false };
        threads::lock(deferred).push(Arc::downgrade(checked));
        true
    }

    pub fn verify_checksums(&self) -> Result<()> {
        let Some(deferred) = &self.0.deferred else { return Ok(()) };
        let deferred = threads::lock(deferred).clone();
        deferred.iter().filter_map(Weak::upgrade).try_for_each(|checked| checked.verify())
    }

    pub fn add(&self, stream: impl Read + Send) -> Result<Source> {
        self.add_expecting(stream, 0)
    }

    /// If it has the `expected` length, and there is room, it is [held](Source::held) as one run.
    fn add_expecting(&self, mut stream: impl Read + Send, expected: u64) -> Result<Source> {
        let expected = if expected <= self.room() { expected as usize } else { 0 };
        let mut head = Vec::with_capacity(expected);
        while head.len() <= expected && self.room() > 0 {
            interrupt::poll()?;
            let added = stream.by_ref().take(STEP_BYTES as u64).read_to_end(&mut head)?;
            self.0.in_memory.fetch_add(added as u64, Relaxed);
            if added < STEP_BYTES {
                head.shrink_to_fit();
                let range = 0..head.len() as u64;
                return Ok(Source::new(Arc::new(Held(head)), range, self));
            }
        }
        let mut len = head.len() as u64;
        let mut rest = Vec::new();
        let mut next = Some(read_step(&mut stream)?);
        while let Some(step) = next.take() {
            len += step.len() as u64;
            let has_more = step.len() == STEP_BYTES;
            let mut read_next = || {
                next = if has_more { Some(read_step(&mut stream)?) } else { None };
                Ok(())
            };
            if self.room() > 0 {
                self.0.in_memory.fetch_add(STEP_BYTES as u64, Relaxed);
                rest.push(Step::InMemory(step));
                read_next()?;
            } else {
                let mut write = || self.write(&step).map(|written| rest.push(written));
                let both: [&mut (dyn FnMut() -> Result<()> + Send); 2] =
                    [&mut read_next, &mut write];
                threads::for_each(both.into_iter(), |task| task())?;
            }
        }
        Ok(Source::new(Arc::new(Stepped { head, rest }), 0..len, self))
    }

    /// Adds up to `len` bytes from a decompressor, whose own failures mean that the file is damaged.
    pub fn unpack(&self, codec: &str, stream: impl Read + Send, len: u64) -> Result<Source> {
        self.add_expecting(stream.take(len), len).map_err(|error| match error {
            Error::Io { file: None, error } if error.raw_os_error().is_none() => {
                Error::format(format!("its {codec} data is cut short or damaged: {error}"))
            }
            other => other,
        })
    }

    fn room(&self) -> u64 {
        MEMORY_BYTES.saturating_sub(self.0.in_memory.load(Relaxed))
    }

    fn write(&self, bytes: &[u8]) -> Result<Step> {
        let mut disk = self.0.disk.lock();
        let (file, end) = match &mut *disk {
            Some(disk) => disk,
            None => disk.insert((Arc::new(tempfile::tempfile().map_err(in_temp_dir)?), 0)),
        };
        let start = *end;
        file.try_clone()?.write_all_at(start, bytes).map_err(in_temp_dir)?;
        *end += bytes.len() as u64;
        Ok(Step::OnDisk(file.clone(), start))
    }
}

impl Storage for Stepped {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        for (start, mut run) in requests {
            let mut at = start as usize;
            while !run.is_empty() {
                let within = at % STEP_BYTES;
                let len = run.len().min(STEP_BYTES - within);
                let part = run.split_off_mut(..len).unwrap_or_default();
                match at.checked_sub(self.head.len()).map(|at| &self.rest[at / STEP_BYTES]) {
                    None => part.copy_from_slice(&self.head[at..][..len]),
                    Some(Step::InMemory(step)) => part.copy_from_slice(&step[within..][..len]),
                    Some(Step::OnDisk(file, start)) => {
                        file.read_exact_at(start + within as u64, part)?;
                    }
                }
                at += len;
            }
        }
        Ok(())
    }
}

/// The error of a nameless temporary file, under the name of its folder.
pub(crate) fn in_temp_dir(error: io::Error) -> Error {
    Error::from(error).in_file(&std::env::temp_dir().display().to_string())
}

/// It is short only at the end of the stream.
fn read_step(stream: &mut impl Read) -> Result<Buffer> {
    let mut step = Buffer::new(STEP_BYTES)?;
    let mut len = 0;
    while len < STEP_BYTES {
        interrupt::poll()?;
        match stream.read(&mut step[len..])? {
            0 => break,
            added => len += added,
        }
    }
    step.truncate(len);
    Ok(step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_that_overflow_side_by_side_keep_their_bytes() {
        let spool = Spool::default();
        spool.0.in_memory.store(MEMORY_BYTES - 3 * STEP_BYTES as u64, Relaxed);
        let lens = [4 * STEP_BYTES + 5, 2 * STEP_BYTES, 0, 7];
        threads::for_each(lens.into_iter(), |len| {
            let mut bytes = vec![0; len];
            fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
            let source = spool.add(&bytes[..])?;
            let start = len.min(3);
            assert!(*source.read_at_most(start as u64, usize::MAX)? == bytes[start..]);
            Ok(())
        })
        .unwrap();
    }
}
