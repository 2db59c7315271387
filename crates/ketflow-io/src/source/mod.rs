//! Bytes that can be read at any offset, from any thread.

mod checked;
#[cfg(feature = "cloud")]
mod cloud;
mod codec;
mod disk;
mod images;
mod local;
mod locations;
mod managed;
mod order;
mod output;
mod per_process;
#[cfg(unix)]
mod pipe;
#[cfg(not(unix))]
mod pipe {
    pub use std::convert::identity as stream;

    pub fn open(path: &std::path::Path) -> std::io::Result<std::fs::File> {
        std::fs::File::open(path)
    }
}
mod scattered;
mod spool;
mod walk;

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::{Error, Result, threads};
use ketflow_tensor::Buffer;

pub(crate) use self::codec::{Codec, PACKED_ENDINGS};
pub(crate) use self::disk::follow_links;
pub(crate) use self::images::{IMAGE_ENDINGS, is_image_name};
pub use self::locations::Locations;
pub(crate) use self::locations::{Location, names_a_source};
pub(crate) use self::order::Order;
pub(crate) use self::output::refuse_as_output;
pub(crate) use self::scattered::NEAR_BYTES;
pub(crate) use self::spool::{Spool, in_temp_dir};
pub(crate) use self::walk::{is_companion, is_marker};

const PIECE_BYTES: usize = 512 << 10;

/// A run of bytes to fill, and the offset to fill it from.
pub(crate) type Request<'a> = (u64, &'a mut [u8]);

pub(crate) trait Storage: Send + Sync {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()>;

    /// Fills a run in pieces, which threads share.
    fn read_long(&self, start: u64, run: &mut [u8]) -> Result<()> {
        let pieces = (start..).step_by(PIECE_BYTES).zip(run.chunks_mut(PIECE_BYTES));
        threads::for_each(pieces, |piece| self.read(&mut std::iter::once(piece)))
    }

    /// Whether reading twice costs twice the traffic.
    fn is_remote(&self) -> bool {
        false
    }

    /// All its bytes, if they are in memory.
    fn held(&self) -> Option<&[u8]> {
        None
    }

    /// The same bytes through a handle that stays open, if each read would open one.
    fn opened(&self) -> Result<Option<Arc<dyn Storage>>> {
        Ok(None)
    }

    /// The same bytes, if it has a checksum verified before it gives any.
    fn unchecked(&self) -> Option<&Arc<dyn Storage>> {
        None
    }
}

struct Held<T>(T);

impl<T: AsRef<[u8]> + Send + Sync> Storage for Held<T> {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        for (start, run) in requests {
            run.copy_from_slice(&self.0.as_ref()[start as usize..][..run.len()]);
        }
        Ok(())
    }

    fn held(&self) -> Option<&[u8]> {
        Some(self.0.as_ref())
    }
}

/// A file, or a stretch of one.
#[derive(Clone)]
pub(crate) struct Source {
    storage: Arc<dyn Storage>,
    range: Range<u64>,
    /// The size of the whole file as it is stored, before any compression is undone.
    stored_len: u64,
    /// Where whatever is unpacked from this source goes.
    pub spool: Spool,
}

impl Source {
    fn new(storage: Arc<dyn Storage>, range: Range<u64>, spool: &Spool) -> Self {
        Self { storage, stored_len: range.end - range.start, range, spool: spool.clone() }
    }

    /// Bytes in memory that were read or unpacked from this source.
    pub fn holding(&self, bytes: Buffer) -> Self {
        let range = 0..bytes.len() as u64;
        Self { storage: Arc::new(Held(bytes)), range, ..self.clone() }
    }

    pub fn is_remote(&self) -> bool {
        self.storage.is_remote()
    }

    /// Its bytes, if they are in memory.
    pub fn held(&self) -> Option<&[u8]> {
        Some(&self.storage.held()?[self.range.start as usize..self.range.end as usize])
    }

    /// The same bytes, for many short reads. It may hold a handle, so it is not for keeping.
    pub fn opened(&self) -> Result<Self> {
        let Some(storage) = self.storage.opened()? else { return Ok(self.clone()) };
        Ok(Self { storage, range: self.range.clone(), spool: self.spool.clone(), ..*self })
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The `len` bytes from `start` on, which the file must have.
    pub fn slice(&self, start: u64, len: u64) -> Result<Self> {
        let start = self.check(start, len)?;
        Ok(Self { range: start..start + len, ..self.clone() })
    }

    /// The `len` bytes from `start` on, which the file must have.
    pub fn read(&self, start: u64, len: u64) -> Result<Buffer> {
        self.check(start, len)?;
        let mut buffer = Buffer::new(len as usize)?;
        self.read_into(start, &mut buffer)?;
        Ok(buffer)
    }

    /// Up to `len` bytes from `start` on.
    pub fn read_at_most(&self, start: u64, len: usize) -> Result<Buffer> {
        self.read(start.min(self.len()), self.len().saturating_sub(start).min(len as u64))
    }

    /// Fills a run, which the file must have. Threads share a long one.
    pub fn read_into(&self, start: u64, run: &mut [u8]) -> Result<()> {
        self.check(start, run.len() as u64)?;
        // A cloud store cuts a read up by its own measure.
        if run.len() <= 2 * PIECE_BYTES || self.is_remote() {
            return self.read_runs([(start, run)].into_iter());
        }
        self.storage.read_long(self.range.start + start, run)
    }

    /// Fills runs that lie within this source.
    pub fn read_runs<'a>(&self, runs: impl Iterator<Item = Request<'a>>) -> Result<()> {
        self.storage.read(&mut runs.map(|(start, run)| (self.range.start + start, run)))
    }

    /// For libraries that read a stream. It is buffered by `capacity` bytes.
    pub fn stream(&self, start: u64, capacity: usize) -> io::BufReader<Cursor> {
        io::BufReader::with_capacity(capacity, Cursor { source: self.clone(), at: start })
    }

    /// The same bytes on this machine, for what has to be read more than once.
    pub fn nearby(&self) -> Result<Self> {
        if self.is_remote() { self.spool.add(self.stream(0, 1 << 20)) } else { Ok(self.clone()) }
    }

    fn in_memory(&self) -> Result<Self> {
        let mut bytes = vec![0; self.len() as usize];
        self.read_into(0, &mut bytes)?;
        Ok(Self::new(Arc::new(Held(bytes)), 0..self.len(), &self.spool))
    }

    fn check(&self, start: u64, len: u64) -> Result<u64> {
        let needed = u128::from(start) + u128::from(len);
        let has = self.len();
        if needed > has.into() {
            return Err(Error::format(format!(
                "cut short or damaged: it has {has} bytes, and its contents reach to byte {needed}"
            )));
        }
        Ok(self.range.start + start)
    }
}

pub(crate) fn changed() -> Error {
    Error::format("it changed while it was being read; try again when it is complete")
}

pub(crate) struct Cursor {
    source: Source,
    at: u64,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.source.len().saturating_sub(self.at).min(out.len() as u64) as usize;
        if len > 0 {
            self.source.read_into(self.at, &mut out[..len]).map_err(io::Error::other)?;
        }
        self.at += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(step) => self.at.checked_add_signed(step),
            SeekFrom::End(step) => self.source.len().checked_add_signed(step),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
