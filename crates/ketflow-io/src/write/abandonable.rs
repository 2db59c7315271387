//! Dropping a zip writer completes its file, and prints to stderr if that fails, as on a full disk.

use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A file that only pretends to take bytes once a write has failed, or its [`Abandon`] is dropped.
pub struct Abandonable<W> {
    file: W,
    abandoned: Arc<AtomicBool>,
}

pub struct Abandon(Arc<AtomicBool>);

impl<W> Abandonable<W> {
    pub fn new(file: W) -> (Self, Abandon) {
        let abandoned = Arc::<AtomicBool>::default();
        (Self { file, abandoned: abandoned.clone() }, Abandon(abandoned))
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }
}

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<W: Write + Seek> Write for Abandonable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_abandoned() {
            self.file.seek_relative(bytes.len() as i64)?;
        } else {
            self.file.write_all(bytes).inspect_err(|_| self.abandoned.store(true, Relaxed))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.is_abandoned() {
            return Ok(());
        }
        self.file.flush().inspect_err(|_| self.abandoned.store(true, Relaxed))
    }
}

impl<W: Seek> Seek for Abandonable<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match to {
            // The real end lacks the pretended bytes, and the zip writer subtracts from it.
            SeekFrom::End(step) if self.is_abandoned() => self.file.seek(SeekFrom::Current(step)),
            _ => self.file.seek(to),
        }
    }
}
