//! Handing the column chunks of a row group to the parquet crate.
//!
//! Left alone, it reads each page and its header apart, and keeps a decompressor for every column
//! to the end. For short chunks that is nearly all the time and memory. So they are read together
//! and unpacked at once.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::vec;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use ketflow_runtime::{Result, interrupt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::numbers::decompress;
use super::{PAGE_HEADER_BYTES, pages, passed_on};
use crate::model::damaged;
use crate::source::{NEAR_BYTES, Source};

/// About what a zstd decompressor takes.
pub const SHORT_BYTES: usize = 160 << 10;
/// The most that short chunks are read together.
const READ_BYTES: u64 = 512 << 10;

/// The leaves of the schema that make up these rising columns.
pub fn leaves(metadata: &ArrowReaderMetadata, columns: &[usize]) -> Vec<usize> {
    let schema = metadata.parquet_schema();
    let is_chosen =
        |&leaf: &usize| columns.binary_search(&schema.get_column_root_idx(leaf)).is_ok();
    (0..schema.num_columns()).filter(is_chosen).collect()
}

/// Decodes some columns of a row group, `step` rows at a time.
pub fn reader(
    source: &Source,
    metadata: &ArrowReaderMetadata,
    group: usize,
    columns: &[usize],
    step: usize,
) -> Result<ParquetRecordBatchReader> {
    let leaves = leaves(metadata, columns);
    let mask = ProjectionMask::leaves(metadata.parquet_schema(), leaves.iter().copied());
    let types = Some(metadata.schema().fields());
    let levels =
        parquet_to_arrow_field_levels(metadata.parquet_schema(), mask, types).map_err(damaged)?;
    let group = metadata.metadata().row_group(group);
    let unpacked = RefCell::new(unpack_short(source, group, &leaves)?);
    let chunks = Chunks { source, metadata: metadata.metadata(), group, leaves, unpacked };
    // The crate sets aside room for a whole batch. One row more shows any that are not declared.
    let step = step.min(chunks.num_rows().saturating_add(1));
    ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunks, step, None).map_err(damaged)
}

/// The pages of each leaf whose chunk is short and sound.
fn unpack_short(
    source: &Source,
    group: &RowGroupMetaData,
    leaves: &[usize],
) -> Result<Vec<Option<Vec<Page>>>> {
    let mut unpacked = Vec::with_capacity(leaves.len());
    let mut left = leaves;
    while !left.is_empty() {
        let Some((count, span)) = read_together(left.iter().map(|&leaf| group.column(leaf))) else {
            unpacked.push(None);
            left = &left[1..];
            continue;
        };
        interrupt::poll()?;
        let bytes = Bytes::from_owner(source.read(span.start, span.end - span.start)?);
        let held = Arc::new(Held { start: span.start, bytes, page_size: AtomicUsize::new(0) });
        unpacked.extend(left[..count].iter().map(|&leaf| unpack(&held, group.column(leaf))));
        left = &left[count..];
    }
    Ok(unpacked)
}

/// How many of the first chunks are short neighbours, and the bytes that hold them. None if the first is long.
pub fn read_together<'a>(
    mut chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
) -> Option<(usize, Range<u64>)> {
    let mut span = short_range(chunks.next()?)?;
    let mut count = 1;
    while let Some(next) = chunks.next().and_then(short_range)
        && (span.end..=span.end + NEAR_BYTES as u64).contains(&next.start)
        && next.end - span.start <= READ_BYTES
    {
        span.end = next.end;
        count += 1;
    }
    Some((count, span))
}

fn short_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let (start, len) = chunk.byte_range();
    (len.max(chunk.uncompressed_size() as u64) <= SHORT_BYTES as u64).then_some(start..start + len)
}

/// None if it is longer than it says, or has a fault, which reading it page by page will report.
fn unpack(held: &Arc<Held>, chunk: &ColumnChunkMetaData) -> Option<Vec<Page>> {
    let is_zstd = matches!(chunk.compression(), Compression::ZSTD(_));
    let as_stored;
    let chunk = if is_zstd {
        let builder = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
        as_stored = builder.build().ok()?;
        &as_stored
    } else {
        chunk
    };
    pages::unless_it_panics(|| {
        let mut room = SHORT_BYTES;
        let take = |page: ParquetResult<Page>| {
            let mut page = page.ok()?;
            let size = held.page_size.load(Relaxed);
            room = room.checked_sub(size)?;
            if is_zstd {
                unpack_zstd(&mut page, size)?;
            }
            Some(page)
        };
        SerializedPageReader::new(held.clone(), chunk, 0, None).ok()?.map(take).collect()
    })?
}

/// The crate makes a decompressor for each chunk, which costs more than unpacking a short one.
fn unpack_zstd(page: &mut Page, size: usize) -> Option<()> {
    let (bytes, levels) = match page {
        Page::DataPageV2 { is_compressed: false, .. } => return Some(()),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    *bytes = decompress(Compression::ZSTD(ZstdLevel::default()), bytes, levels, size)?.into();
    Some(())
}

/// A stretch of the file, in memory.
struct Held {
    start: u64,
    bytes: Bytes,
    /// What the page whose header was last read unpacks to.
    page_size: AtomicUsize,
}

impl Length for Held {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Held {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let rest = self.get_bytes(start, self.len().saturating_sub(start) as usize)?;
        let header = &rest[..rest.len().min(PAGE_HEADER_BYTES)];
        self.page_size.store(pages::require_room(header).map_err(passed_on)?, Relaxed);
        Ok(rest.reader())
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        self.bytes.get_bytes(start.wrapping_sub(self.start), len)
    }
}

struct Chunks<'a> {
    source: &'a Source,
    metadata: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    leaves: Vec<usize>,
    /// For each of the leaves, until the crate takes them.
    unpacked: RefCell<Vec<Option<Vec<Page>>>>,
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let at = self.leaves.binary_search(&leaf).ok();
        let pages: Box<dyn PageReader> =
            match at.and_then(|at| self.unpacked.borrow_mut()[at].take()) {
                Some(pages) => Box::new(Unpacked(pages.into_iter())),
                None => {
                    let source = Arc::new(self.source.clone());
                    let chunk = self.group.column(leaf);
                    Box::new(SerializedPageReader::new(source, chunk, self.num_rows(), None)?)
                }
            };
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

struct Unpacked(vec::IntoIter<Page>);

impl Iterator for Unpacked {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageReader for Unpacked {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.next())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Ok(self.0.as_slice().first().map(|page| PageMetadata {
            num_rows: match page {
                Page::DataPageV2 { num_rows, .. } => Some(*num_rows as usize),
                _ => None,
            },
            num_levels: page.is_data_page().then_some(page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0.next();
        Ok(())
    }
}
