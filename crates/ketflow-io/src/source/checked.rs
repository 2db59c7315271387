//! Bytes that are given out only once their CRC-32 is verified.
//!
//! That may wait for the first read. If it is a long one, its own bytes are hashed while they are in
//! the cache, so that an array that is read whole is read only once.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crc32fast::Hasher;
use ketflow_runtime::{Error, Result, interrupt, threads};
use once_cell::race::OnceBox;

use super::{PIECE_BYTES, Request, Source, Storage};

pub(super) struct Checked {
    bytes: Source,
    checksum: u32,
    /// The hash of each piece. No thread waits for another's, so a `fork` strands none.
    pieces: Vec<OnceBox<Hasher>>,
    /// The first piece that no thread has set out to hash.
    next: AtomicUsize,
    is_verified: AtomicBool,
}

impl Source {
    /// The same bytes, of which none can be read unless all have this CRC-32.
    pub fn checked(self, checksum: u32) -> Result<Self> {
        if self.len() <= 2 * PIECE_BYTES as u64 {
            let found = match self.held() {
                Some(bytes) => crc32fast::hash(bytes),
                None => crc32fast::hash(&self.read(0, self.len())?),
            };
            return compare(found, checksum).map(|()| self);
        }
        let checked = Arc::new(Checked {
            bytes: self.clone(),
            checksum,
            pieces: (0..self.len()).step_by(PIECE_BYTES).map(|_| OnceBox::new()).collect(),
            next: AtomicUsize::new(0),
            is_verified: AtomicBool::new(false),
        });
        if self.held().is_none() && self.spool.defer(&checked) {
            return Ok(Self { storage: checked, ..self });
        }
        checked.verify().map(|()| self)
    }

    /// The same bytes, without the wait for their checksum.
    pub fn unchecked(&self) -> Self {
        Self { storage: self.storage.unchecked().unwrap_or(&self.storage).clone(), ..self.clone() }
    }
}

fn compare(found: u32, stated: u32) -> Result<()> {
    if found != stated {
        return Err(Error::format("damaged: its CRC-32 does not match its bytes"));
    }
    Ok(())
}

fn hash(bytes: &[u8]) -> Box<Hasher> {
    let mut hasher = Box::new(Hasher::new());
    hasher.update(bytes);
    hasher
}

impl Checked {
    fn span(&self, piece: usize) -> Range<u64> {
        let start = (piece * PIECE_BYTES) as u64;
        start..self.bytes.len().min(start + PIECE_BYTES as u64)
    }

    fn hash_of(&self, piece: usize) -> Result<&Hasher> {
        self.pieces[piece].get_or_try_init(|| {
            interrupt::poll()?;
            let Range { start, end } = self.span(piece);
            Ok(match self.bytes.held() {
                Some(bytes) => hash(&bytes[start as usize..end as usize]),
                None => hash(&self.bytes.read(start, end - start)?),
            })
        })
    }

    /// Threads that come here at the same time share the pieces.
    pub fn verify(&self) -> Result<()> {
        if self.is_verified.load(Relaxed) {
            return Ok(());
        }
        let unclaimed = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed))
            .take_while(|&piece| piece < self.pieces.len())
            .filter(|&piece| self.pieces[piece].get().is_none());
        threads::for_each(unclaimed, |piece| self.hash_of(piece).map(drop))?;
        let mut whole = Hasher::new();
        for piece in 0..self.pieces.len() {
            whole.combine(self.hash_of(piece)?);
        }
        compare(whole.finalize(), self.checksum)?;
        self.is_verified.store(true, Relaxed);
        Ok(())
    }
}

impl Storage for Checked {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        let mut requests = requests.skip_while(|(_, run)| run.is_empty()).peekable();
        if requests.peek().is_some() {
            self.verify()?;
        }
        self.bytes.storage.read(&mut requests)
    }

    fn read_long(&self, start: u64, mut run: &mut [u8]) -> Result<()> {
        let mut at = start - self.bytes.range.start;
        let mut parts = Vec::new();
        while !run.is_empty() {
            let piece = at as usize / PIECE_BYTES;
            let len = run.len().min((self.span(piece).end - at) as usize);
            parts.push((piece, at, run.split_off_mut(..len).unwrap_or_default()));
            at += len as u64;
        }
        threads::for_each(parts.into_iter(), |(piece, at, part)| {
            self.bytes.read_into(at, part)?;
            if self.span(piece) == (at..at + part.len() as u64) {
                self.pieces[piece].get_or_init(|| hash(part));
            }
            Ok(())
        })?;
        self.verify()
    }

    fn opened(&self) -> Result<Option<Arc<dyn Storage>>> {
        self.verify()?;
        self.bytes.storage.opened()
    }

    fn unchecked(&self) -> Option<&Arc<dyn Storage>> {
        Some(&self.bytes.storage)
    }
}
