//! A page's header, and unpacking the bytes that follow it.

use std::cell::RefCell;
use std::ops::Range;

use ketflow_runtime::{Result, memory};
use parquet::basic::Compression;
use zstd::bulk::Decompressor;

use super::unusual;
use crate::formats::parquet::thrift;
use crate::source::Source;

/// Three times what a header takes with the statistics of numbers.
const HEADER_BYTES: usize = 256;

// The format's numbers for the types of page, and for encodings.
const DATA_PAGE: usize = 0;
const DICTIONARY_PAGE: usize = 2;
const DATA_PAGE_V2: usize = 3;
const PLAIN: usize = 0;
const PLAIN_DICTIONARY: usize = 2;
const RLE: usize = 3;
const RLE_DICTIONARY: usize = 8;

// Its numbers for the fields of a header. Each type of page has a struct of its own.
const CHECKSUM: u8 = 4;
const DATA_STRUCT: u8 = 5;
const DICTIONARY_STRUCT: u8 = 7;
const DATA_V2_STRUCT: u8 = 8;
const IS_COMPRESSED: u8 = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Dictionary,
    /// Into the dictionary.
    Indices,
    Values,
}

/// How a page holds its repetition levels, and after them its definition levels.
#[derive(Clone, Copy)]
pub enum Levels {
    /// Each kind starts with its length, if it is stored in runs.
    Prefixed { are_runs: [bool; 2] },
    /// They take so many bytes, and are not compressed.
    Sized([usize; 2]),
}

pub struct Header {
    pub content: Content,
    pub count: usize,
    pub levels: Levels,
    /// Where the page's bytes are in the source.
    pub body: Range<u64>,
    unpacked_len: usize,
    is_compressed: bool,
    checksum: Option<u32>,
}

impl Header {
    /// That of the first page in these bytes of a column chunk.
    pub fn read(source: &Source, rest: &Range<u64>) -> Result<Self> {
        let mut bytes = [0; HEADER_BYTES];
        let bytes = &mut bytes[..(rest.end - rest.start).min(HEADER_BYTES as u64) as usize];
        source.read_into(rest.start, bytes)?;
        let header = Self::parse(bytes, rest.start);
        header.filter(|header| header.body.end <= rest.end).ok_or_else(unusual)
    }

    fn parse(bytes: &[u8], start: u64) -> Option<Self> {
        // Its own fields, and those of the struct for its type of page, by their numbers.
        let mut outer = [None; 4];
        let mut inner = [None; 7];
        let mut inner_struct = 0;
        let mut checksum = None;
        let mut is_compressed = true;
        let len = thrift::walk(bytes, |field| {
            match *field.path {
                [number @ 1..=3] => outer[usize::from(number)] = field.count(),
                [CHECKSUM] => checksum = field.integer().map(|checksum| checksum as u32),
                [number @ (DATA_STRUCT..)] => inner_struct = number,
                [_, number @ 1..=6] => inner[usize::from(number)] = field.count(),
                [DATA_V2_STRUCT, IS_COMPRESSED] => is_compressed = field.kind != thrift::FALSE,
                _ => {}
            }
            // The crate takes a field without a type as the end of its struct.
            field.kind != 0
        })?;
        let [_, page_type, unpacked_len, stored_len] = outer;
        let data = |encoding| match encoding {
            Some(PLAIN) => Some(Content::Values),
            Some(PLAIN_DICTIONARY | RLE_DICTIONARY) => Some(Content::Indices),
            _ => None,
        };
        let (content, levels) = match (page_type?, inner_struct, inner) {
            (DATA_PAGE, DATA_STRUCT, [_, _, encoding, definition, repetition, ..]) => {
                let are_runs = [repetition, definition].map(|encoding| encoding == Some(RLE));
                (data(encoding)?, Levels::Prefixed { are_runs })
            }
            (DICTIONARY_PAGE, DICTIONARY_STRUCT, [_, _, Some(PLAIN | PLAIN_DICTIONARY), ..]) => {
                (Content::Dictionary, Levels::Sized([0, 0]))
            }
            (
                DATA_PAGE_V2,
                DATA_V2_STRUCT,
                [_, _, nulls, rows, encoding, definition, repetition],
            ) if nulls == Some(0) && rows.is_some() => {
                (data(encoding)?, Levels::Sized([repetition?, definition?]))
            }
            _ => return None,
        };
        let start = start + len as u64;
        Some(Self {
            content,
            count: inner[1]?,
            levels,
            body: start..start.checked_add(stored_len? as u64)?,
            unpacked_len: unpacked_len?,
            is_compressed,
            checksum,
        })
    }

    /// The page's levels and values.
    pub fn unpack(&self, source: &Source, compression: Compression) -> Result<Vec<u8>> {
        let read;
        let stored = match source.held() {
            Some(all) => &all[self.body.start as usize..self.body.end as usize],
            None => {
                read = source.read(self.body.start, self.body.end - self.body.start)?;
                &read
            }
        };
        if self.checksum.is_some_and(|checksum| checksum != crc32fast::hash(stored)) {
            return Err(unusual());
        }
        let compression = if self.is_compressed { compression } else { Compression::UNCOMPRESSED };
        let uncompressed = match self.levels {
            Levels::Prefixed { .. } => 0,
            Levels::Sized([repetition, definition]) => repetition.saturating_add(definition),
        };
        memory::require(self.unpacked_len as u128, "").map_err(|_| unusual())?;
        decompress(compression, stored, uncompressed, self.unpacked_len).ok_or_else(unusual)
    }
}

pub fn can_decompress(compression: Compression) -> bool {
    use Compression::*;
    matches!(compression, UNCOMPRESSED | SNAPPY | ZSTD(_) | LZ4_RAW)
}

/// None unless it comes to `len` bytes, of which the first `uncompressed` are stored as they are.
pub fn decompress(
    compression: Compression,
    stored: &[u8],
    uncompressed: usize,
    len: usize,
) -> Option<Vec<u8>> {
    thread_local! {
        // Making one costs more than unpacking a short page.
        static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
    }
    if compression == Compression::UNCOMPRESSED {
        return (stored.len() == len).then(|| stored.to_vec());
    }
    let (levels, packed) = stored.split_at_checked(uncompressed)?;
    let mut page = vec![0; len];
    let (front, rest) = page.split_at_mut_checked(uncompressed)?;
    front.copy_from_slice(levels);
    let written = match compression {
        Compression::SNAPPY => snap::raw::Decoder::new().decompress(packed, rest).ok(),
        Compression::LZ4_RAW => lz4_flex::block::decompress_into(packed, rest).ok(),
        Compression::ZSTD(_) => {
            ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(packed, rest)).ok()
        }
        _ => None,
    };
    (written? == rest.len()).then_some(page)
}
