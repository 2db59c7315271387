//! Having the disk take a file's start while its rest is still being written.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::mem;
use std::ops::Range;

const STEP_BYTES: u64 = 2 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// A file that is written from its start, and whose sync then finds little left to do.
///
/// Short writes wait in a buffer until it is flushed. A header that is still there is filled in
/// there, so a small file takes one write.
pub struct WriteBehind<'a> {
    file: &'a File,
    at: u64,
    len: u64,
    buffer: Vec<u8>,
    /// Where in the file the buffer belongs.
    start: u64,
    /// The bytes that are on their way to the disk.
    sent: u64,
}

impl<'a> WriteBehind<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, at: 0, len: 0, buffer: Vec::new(), start: 0, sent: 0 }
    }

    fn write_at(&mut self, start: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(start))?;
        self.file.write_all(bytes)?;
        let end = (start + bytes.len() as u64) / STEP_BYTES * STEP_BYTES;
        if end > self.sent {
            start_writeback(self.file, self.sent..end);
            self.sent = end;
        }
        Ok(())
    }
}

impl Write for WriteBehind<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = STEP_BYTES - self.at % STEP_BYTES;
        let bytes = &bytes[..bytes.len().min(room as usize)];
        let is_in_buffer = (self.start..=self.start + self.buffer.len() as u64).contains(&self.at);
        if !is_in_buffer || (self.at - self.start) as usize + bytes.len() > BUFFER_BYTES {
            self.flush()?;
            self.start = self.at;
        }
        if bytes.len() > BUFFER_BYTES {
            self.write_at(self.at, bytes)?;
        } else {
            let offset = (self.at - self.start) as usize;
            self.buffer.resize(self.buffer.len().max(offset + bytes.len()), 0);
            self.buffer[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        self.at += bytes.len() as u64;
        self.len = self.len.max(self.at);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut buffer = mem::take(&mut self.buffer);
        if !buffer.is_empty() {
            self.write_at(self.start, &buffer)?;
        }
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }
}

impl Seek for WriteBehind<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(step) => self.at.checked_add_signed(step),
            SeekFrom::End(step) => self.len.checked_add_signed(step),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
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
