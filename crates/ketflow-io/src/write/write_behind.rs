//! Having the disk take a file's start while its rest is still being written.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

const STEP_BYTES: u64 = 2 << 20;

/// A file that is written from its start, and whose sync then finds little left to do.
pub struct WriteBehind<'a> {
    file: &'a File,
    at: u64,
    /// The bytes that are on their way to the disk.
    sent: u64,
}

impl<'a> WriteBehind<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, at: 0, sent: 0 }
    }
}

impl Write for WriteBehind<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = STEP_BYTES - self.at % STEP_BYTES;
        let written = self.file.write(&bytes[..bytes.len().min(room as usize)])?;
        self.at += written as u64;
        let end = self.at - self.at % STEP_BYTES;
        if end > self.sent {
            start_writeback(self.file, self.sent..end);
            self.sent = end;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for WriteBehind<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if to != SeekFrom::Current(0) {
            self.at = self.file.seek(to)?;
        }
        Ok(self.at)
    }
}

/// Linux starts to write the dirty pages that it is told are not needed, and keeps them meanwhile.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, bytes: Range<u64>) {
    let len = std::num::NonZero::new(bytes.end - bytes.start);
    // It is only a hint. A fault in writing is reported by the sync.
    let _ = rustix::fs::fadvise(file, bytes.start, len, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File, _: Range<u64>) {}
