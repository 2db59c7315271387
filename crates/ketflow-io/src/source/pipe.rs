//! Pipes and devices, whose writer may stay silent while Ctrl-C has to be heard.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use ketflow_runtime::interrupt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Opens any file for reading, and does not wait for a FIFO's writer.
pub fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    match rustix::fs::open(path, flags, Mode::empty()) {
        // A file server has a lease on it, which is given up while this waits.
        Err(Errno::WOULDBLOCK) => File::open(path),
        file => Ok(file?.into()),
    }
}

/// The bytes of a file from [`open`], as they come.
pub fn stream(file: File) -> impl Read + Send {
    Pipe { file, has_had_writer: false }
}

struct Pipe {
    file: File,
    /// A FIFO gives no bytes both before its writer comes and after that has gone.
    has_had_writer: bool,
}

impl Read for Pipe {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            interrupt::poll().map_err(io::Error::other)?;
            match poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&POLL_INTERVAL)) {
                Ok(ready) => self.has_had_writer |= ready > 0,
                Err(Errno::INTR) => continue,
                Err(error) => return Err(error.into()),
            }
            match self.file.read(out) {
                Ok(0) if !self.has_had_writer => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.has_had_writer = true,
                outcome => {
                    self.has_had_writer = true;
                    return outcome;
                }
            }
        }
    }
}
