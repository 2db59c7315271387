//! One column of a row group, from its pages to Arrow arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, FixedSizeListArray, LargeListArray, ListArray, PrimitiveArray, downcast_primitive,
};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};
use ketflow_runtime::{Result, interrupt, threads};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::header::{Content, Header, can_decompress};
use super::page::{Decode, Page};
use super::unusual;
use crate::source::Source;

/// A column chunk of numbers, or of lists of them that have one length.
pub struct Chunk<'a> {
    pub metadata: &'a ColumnChunkMetaData,
    data_type: &'a DataType,
    /// The values of a row.
    length: usize,
    /// The bytes of a value in the file, and in an array.
    stored_size: usize,
    size: usize,
    decode: Decode,
    /// The bytes of the pages that are still to be read.
    rest: Range<u64>,
    /// The values in the pages before those.
    passed: usize,
    dictionary: Vec<u8>,
    /// The page that the last rows ended in, if it has more.
    page: Option<Page>,
}

impl<'a> Chunk<'a> {
    /// None if its metadata shows that it is the parquet crate's to decode.
    pub fn new(
        metadata: &'a ColumnChunkMetaData,
        data_type: &'a DataType,
        rows: usize,
    ) -> Option<Self> {
        use DataType::*;
        let values = metadata.num_values() as usize;
        let length = values.checked_div(rows).filter(|length| length * rows == values)?;
        let item = match (data_type, metadata.column_descr().max_rep_level()) {
            (List(item) | LargeList(item), 1) => item.data_type(),
            (FixedSizeList(item, fixed), 1) if *fixed as usize == length => item.data_type(),
            (_, 0) => data_type,
            _ => return None,
        };
        let (stored_size, decode): (_, Decode) = match (metadata.column_type(), item) {
            (Type::DOUBLE, Float64) | (Type::INT64, Int64 | UInt64) => (8, Page::decode::<8, 8>),
            (Type::FLOAT, Float32) | (Type::INT32, Int32 | UInt32) => (4, Page::decode::<4, 4>),
            (Type::INT32, Int16 | UInt16) => (4, Page::decode::<4, 2>),
            (Type::INT32, Int8 | UInt8) => (4, Page::decode::<4, 1>),
            (Type::FIXED_LEN_BYTE_ARRAY, Float16) if metadata.column_descr().type_length() == 2 => {
                (2, Page::decode::<2, 2>)
            }
            _ => return None,
        };
        let nulls = metadata.statistics().and_then(|statistics| statistics.null_count_opt());
        if nulls.is_some_and(|nulls| nulls > 0)
            || !can_decompress(metadata.compression())
            || !metadata.encodings().all(is_usual)
        {
            return None;
        }
        let (start, len) = metadata.byte_range();
        Some(Self {
            metadata,
            data_type,
            length,
            stored_size,
            size: item.primitive_width()?,
            decode,
            rest: start..start + len,
            passed: 0,
            dictionary: Vec::new(),
            page: None,
        })
    }

    pub fn row_bytes(&self) -> usize {
        self.length.saturating_mul(self.size)
    }

    /// It is to be read from a source that starts at this byte of the file.
    pub fn count_bytes_from(&mut self, start: u64) {
        self.rest = self.rest.start - start..self.rest.end - start;
    }

    /// Fills `out` with the next rows.
    pub fn fill(&mut self, source: &Source, mut out: &mut [u8]) -> Result<()> {
        if let Some(page) = self.page.take() {
            let part = self.take_part(&mut out, page.left);
            self.page = self.decoded(page, part)?;
        }
        while !out.is_empty() {
            let pages = self.next_pages(source, &mut out)?;
            let mut unfinished = threads::map(pages.into_iter(), |(header, first, part)| {
                let bytes = header.unpack(source, self.metadata.compression())?;
                let column = self.metadata.column_descr();
                let page = Page::new(&header, bytes, column, self.length, first);
                self.decoded(page.ok_or_else(unusual)?, part)
            })?;
            self.page = unfinished.pop().flatten();
        }
        if self.page.is_none() && self.passed == self.metadata.num_values() as usize {
            self.dictionary = Vec::new();
            // More pages would be rows that are not declared.
            if !self.rest.is_empty() {
                return Err(unusual());
            }
        }
        Ok(())
    }

    /// The headers of the next data pages, each with the number of its first value and its part of `out`.
    fn next_pages<'o>(
        &mut self,
        source: &Source,
        out: &mut &'o mut [u8],
    ) -> Result<Vec<(Header, usize, &'o mut [u8])>> {
        let mut pages = Vec::new();
        // A cloud store reads ahead only while it is read in order.
        let most = if source.is_remote() { 1 } else { 64 };
        while !out.is_empty() && pages.len() < most {
            interrupt::poll()?;
            let is_first = self.rest.end - self.rest.start == self.metadata.byte_range().1;
            let header = Header::read(source, &self.rest)?;
            self.rest.start = header.body.end;
            if header.content == Content::Dictionary {
                self.dictionary = header.unpack(source, self.metadata.compression())?;
                let len = header.count.saturating_mul(self.stored_size);
                if !is_first || self.dictionary.len() < len {
                    return Err(unusual());
                }
                self.dictionary.truncate(len);
                continue;
            }
            if header.count > self.metadata.num_values() as usize - self.passed {
                return Err(unusual());
            }
            let first = self.passed;
            self.passed += header.count;
            let part = self.take_part(out, header.count);
            pages.push((header, first, part));
        }
        Ok(pages)
    }

    /// The start of `out`, up to the room for so many values.
    fn take_part<'o>(&self, out: &mut &'o mut [u8], values: usize) -> &'o mut [u8] {
        let len = out.len().min(values.saturating_mul(self.size));
        out.split_off_mut(..len).unwrap_or_default()
    }

    /// Fills `out` from the page, and gives that back if it has more.
    fn decoded(&self, mut page: Page, out: &mut [u8]) -> Result<Option<Page>> {
        (self.decode)(&mut page, &self.dictionary, out).ok_or_else(unusual)?;
        Ok((page.left > 0).then_some(page))
    }

    /// Rows that it has filled in, as an array of the column's type.
    pub fn array(&self, values: Buffer, rows: usize) -> Result<ArrayRef, ArrowError> {
        Ok(match self.data_type {
            DataType::List(item) => {
                let offsets = OffsetBuffer::from_repeated_length(self.length, rows);
                let values = numbers(item.data_type(), values);
                Arc::new(ListArray::try_new(item.clone(), offsets, values, None)?)
            }
            DataType::LargeList(item) => {
                let offsets = OffsetBuffer::from_repeated_length(self.length, rows);
                let values = numbers(item.data_type(), values);
                Arc::new(LargeListArray::try_new(item.clone(), offsets, values, None)?)
            }
            DataType::FixedSizeList(item, length) => {
                let values = numbers(item.data_type(), values);
                Arc::new(FixedSizeListArray::try_new(item.clone(), *length, values, None)?)
            }
            single => numbers(single, values),
        })
    }
}

#[allow(deprecated, reason = "writers list BIT_PACKED for the levels that a column does not have")]
fn is_usual(encoding: Encoding) -> bool {
    use Encoding::*;
    matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED)
}

fn numbers(data_type: &DataType, values: Buffer) -> ArrayRef {
    macro_rules! array_of {
        ($number:ty) => {
            Arc::new(PrimitiveArray::<$number>::new(values.into(), None))
        };
    }
    downcast_primitive! {
        data_type => (array_of),
        _ => unreachable!("the column's type was checked"),
    }
}
