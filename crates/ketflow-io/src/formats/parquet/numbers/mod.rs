//! Decoding the usual column: numbers, or lists of one length, that are stored as they are or
//! through a dictionary, and have no null.
//!
//! The parquet crate takes microseconds to start on a column, and nanoseconds for each item of a
//! list. This accepts only what is plainly sound, and leaves all else for the crate to decode or refuse.

mod chunk;
mod header;
mod page;

use std::ops::Range;

use arrow_array::ArrayRef;
use bytes::Bytes;
use ketflow_runtime::{Error, Result, threads};
use ketflow_tensor::Buffer;

pub use self::chunk::Chunk;
pub use self::header::decompress;
use super::chunks::{SHORT_BYTES, read_together};
use crate::model::damaged;
use crate::source::Source;

/// Several batches are decoded at once, up to these limits, since threads take time to start and meet.
const ROUND_BYTES: usize = 4 << 20;
const ROUND_BATCHES: usize = 8;
const CACHE_LINE: usize = 64;

/// Some columns of a row group, a batch at a time.
///
/// An [`Error::Format`] only means that the crate must take over.
pub struct Numbers<'a> {
    source: &'a Source,
    shares: Vec<Share<'a>>,
    step: usize,
    round_rows: usize,
    rows_left: usize,
    /// The latest round's columns, one after another, and its rows that are still to be given.
    decoded: arrow_buffer::Buffer,
    ready: Range<usize>,
}

/// A thread's task: one long chunk, or short ones that are read together.
struct Share<'a> {
    chunks: Vec<Chunk<'a>>,
    short_span: Option<Range<u64>>,
    /// That span, once the first round has read it.
    window: Option<Source>,
}

fn unusual() -> Error {
    Error::format("a page is damaged, or of an unusual kind")
}

impl<'a> Numbers<'a> {
    pub fn new(source: &'a Source, chunks: Vec<Chunk<'a>>, rows: usize, step: usize) -> Self {
        let row_bytes = chunks.iter().map(Chunk::row_bytes).fold(0, usize::saturating_add);
        let held = |chunk: &Chunk| SHORT_BYTES.min(chunk.metadata.uncompressed_size() as usize);
        // Short chunks are decoded whole, unless that takes more memory than their pages do.
        let round_rows = if rows.saturating_mul(row_bytes) <= chunks.iter().map(held).sum() {
            rows
        } else {
            step * (ROUND_BYTES / step.saturating_mul(row_bytes)).clamp(1, ROUND_BATCHES)
        };
        let mut shares = Vec::new();
        let mut chunks = chunks.into_iter();
        while chunks.len() > 0 {
            let short = read_together(chunks.as_slice().iter().map(|chunk| chunk.metadata));
            let count = short.as_ref().map_or(1, |(count, _)| *count);
            shares.push(Share {
                chunks: chunks.by_ref().take(count).collect(),
                short_span: short.map(|(_, span)| span),
                window: None,
            });
        }
        let decoded = arrow_buffer::Buffer::default();
        Self { source, shares, step, round_rows, rows_left: rows, decoded, ready: 0..0 }
    }

    pub fn next_batch(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        if self.ready.is_empty() {
            if self.rows_left == 0 {
                return Ok(None);
            }
            self.decode_round()?;
        }
        let first = self.ready.start;
        let rows = self.step.min(self.ready.len());
        self.ready.start += rows;
        let mut start = 0;
        let array = |chunk: &Chunk| {
            let row_bytes = chunk.row_bytes();
            let values =
                self.decoded.slice_with_length(start + first * row_bytes, rows * row_bytes);
            start += room(chunk, self.ready.end);
            chunk.array(values, rows).map_err(damaged)
        };
        self.chunks().map(array).collect::<Result<_>>().map(Some)
    }

    fn chunks(&self) -> impl Iterator<Item = &Chunk<'a>> {
        self.shares.iter().flat_map(|share| &share.chunks)
    }

    fn decode_round(&mut self) -> Result<()> {
        let rows = self.round_rows.min(self.rows_left);
        self.rows_left -= rows;
        // The last round's memory is still in the cache, if its arrays are gone.
        self.decoded = arrow_buffer::Buffer::default();
        let len = self.chunks().map(|chunk| room(chunk, rows)).fold(0, usize::saturating_add);
        let mut decoded = Buffer::new(len)?;
        let mut rest = &mut decoded[..];
        let tasks = self.shares.iter_mut().map(|share| {
            let len: usize = share.chunks.iter().map(|chunk| room(chunk, rows)).sum();
            (share, rest.split_off_mut(..len).unwrap_or_default())
        });
        threads::for_each(tasks, |(share, out)| {
            share.fill(self.source, rows, out)?;
            if self.rows_left == 0 {
                share.window = None;
            }
            Ok(())
        })?;
        self.decoded = Bytes::from_owner(decoded).into();
        self.ready = 0..rows;
        Ok(())
    }
}

impl Share<'_> {
    fn fill(&mut self, source: &Source, rows: usize, mut out: &mut [u8]) -> Result<()> {
        let source = if let Some(span) = self.short_span.take() {
            let stored = source.slice(span.start, span.end - span.start)?;
            let held = stored.holding(stored.read(0, stored.len())?);
            self.chunks.iter_mut().for_each(|chunk| chunk.count_bytes_from(span.start));
            // Reading their later pages again saves memory, but from a cloud store it takes long.
            self.window = Some(if stored.is_remote() { held.clone() } else { stored });
            held
        } else {
            self.window.as_ref().unwrap_or(source).opened()?
        };
        for chunk in &mut self.chunks {
            let room = out.split_off_mut(..room(chunk, rows)).unwrap_or_default();
            let len = rows * chunk.row_bytes();
            chunk.fill(&source, &mut room[..len])?;
        }
        Ok(())
    }
}

/// An odd number of cache lines, so that the columns of one row do not compete for a set of the cache.
fn room(chunk: &Chunk, rows: usize) -> usize {
    (rows.saturating_mul(chunk.row_bytes()).div_ceil(CACHE_LINE) | 1).saturating_mul(CACHE_LINE)
}
