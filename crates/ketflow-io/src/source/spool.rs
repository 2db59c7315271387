//! Keeping bytes that can be read only once and in order: a pipe's, or a decompressor's.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ketflow_runtime::{Error, Result, interrupt};
use positioned_io::WriteAt;

use super::per_process::PerProcess;
use super::{Held, Source};

const MEMORY_BYTES: u64 = 32 << 20;
const PRELOADED_BYTES: u64 = 64 << 20;
const LARGEST_PRELOADED: u64 = 64 << 10;
const STEP_BYTES: u64 = 1 << 20;

/// Holds the first few megabytes in memory, and the rest in one nameless temporary file.
#[derive(Clone, Default)]
pub(crate) struct Spool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    in_memory: AtomicU64,
    preloaded: AtomicU64,
    /// The file, once there is one, and its length.
    disk: PerProcess<Option<(Arc<File>, u64)>>,
}

impl Spool {
    /// Whether so many bytes of a file may stay in memory, beside those that did so before.
    pub(super) fn may_preload(&self, len: u64) -> bool {
        len <= LARGEST_PRELOADED && self.0.preloaded.fetch_add(len, Relaxed) < PRELOADED_BYTES
    }

    pub fn add(&self, mut stream: impl Read) -> Result<Source> {
        let mut bytes = Vec::new();
        while self.0.in_memory.load(Relaxed) < MEMORY_BYTES {
            let added = read_step(&mut stream, &mut bytes)?;
            if added == 0 {
                let range = 0..bytes.len() as u64;
                return Ok(Source::new(Arc::new(Held(bytes)), range, self));
            }
            self.0.in_memory.fetch_add(added, Relaxed);
        }
        self.0.in_memory.fetch_sub(bytes.len() as u64, Relaxed);
        let on_disk = |error: io::Error| {
            Error::from(error).in_file(&std::env::temp_dir().display().to_string())
        };
        let mut disk = self.0.disk.lock();
        let (file, end) = match &mut *disk {
            Some(disk) => disk,
            None => disk.insert((Arc::new(tempfile::tempfile().map_err(on_disk)?), 0)),
        };
        let start = *end;
        let mut writer = file.try_clone()?;
        while read_step(&mut stream, &mut bytes)? > 0 || !bytes.is_empty() {
            writer.write_all_at(*end, &bytes).map_err(on_disk)?;
            *end += bytes.len() as u64;
            bytes.clear();
        }
        Ok(Source::new(file.clone(), start..*end, self))
    }

    /// [`Self::add`] for a decompressor, whose own failures mean that the file is damaged.
    pub fn unpack(&self, codec: &str, stream: impl Read) -> Result<Source> {
        self.add(stream).map_err(|error| match error {
            Error::Io { file: None, error } if error.raw_os_error().is_none() => {
                Error::format(format!("its {codec} data is cut short or damaged: {error}"))
            }
            other => other,
        })
    }
}

fn read_step(stream: &mut impl Read, bytes: &mut Vec<u8>) -> Result<u64> {
    interrupt::poll()?;
    Ok(stream.take(STEP_BYTES).read_to_end(bytes)? as u64)
}
