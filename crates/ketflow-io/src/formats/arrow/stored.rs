//! Reading some rows of a record batch, without the rest.

use std::ops::Range;
use std::vec;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow_data::{ArrayData, BufferSpec, layout};
use arrow_ipc::{CompressionType, FieldNode, MetadataVersion, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use ketflow_runtime::{Error, Result};

use super::Dictionaries;
use crate::model::damaged;
use crate::source::{Source, Spool};

/// A record batch's arrays and buffers, which are listed depth first.
pub struct Body<'a> {
    bytes: Source,
    nodes: vec::IntoIter<FieldNode>,
    buffers: vec::IntoIter<arrow_ipc::Buffer>,
    variadic_counts: vec::IntoIter<i64>,
    version: MetadataVersion,
    codec: Option<CompressionType>,
    /// The bytes of all the buffers that are unpacked so far.
    unpacked: u64,
    dictionaries: &'a Dictionaries,
    /// Its own, so that what is unpacked goes when the batch is done.
    spool: Spool,
}

/// An array whose buffers are still in the file.
pub struct Stored {
    pub data_type: DataType,
    len: usize,
    validity: Option<Source>,
    buffers: Vec<Source>,
    /// The text of a string view array, to which any row may point.
    shared: Vec<Buffer>,
    children: Vec<Stored>,
    dictionary: Option<ArrayRef>,
}

fn inconsistent() -> Error {
    Error::format("a record batch does not agree with the schema or with itself")
}

impl<'a> Body<'a> {
    pub fn new(
        batch: RecordBatch,
        version: MetadataVersion,
        bytes: Source,
        dictionaries: &'a Dictionaries,
    ) -> Self {
        Self {
            bytes,
            nodes: Vec::from_iter(batch.nodes().into_iter().flatten().copied()).into_iter(),
            buffers: Vec::from_iter(batch.buffers().into_iter().flatten().copied()).into_iter(),
            variadic_counts: Vec::from_iter(batch.variadicBufferCounts().into_iter().flatten())
                .into_iter(),
            version,
            codec: batch.compression().map(|compression| compression.codec()),
            unpacked: 0,
            dictionaries,
            spool: Spool::default(),
        }
    }

    /// The arrays at the rising positions `wanted`.
    pub fn columns(mut self, schema: &Schema, wanted: &[usize]) -> Result<Vec<Stored>> {
        let mut columns = Vec::new();
        for (position, field) in schema.fields().iter().enumerate() {
            let is_wanted = wanted.get(columns.len()) == Some(&position);
            let array = self.array(field, is_wanted)?;
            if is_wanted {
                columns.push(array);
            }
        }
        Ok(columns)
    }

    fn array(&mut self, field: &Field, wanted: bool) -> Result<Stored> {
        use DataType::*;
        let node = self.nodes.next().ok_or_else(inconsistent)?;
        let data_type = field.data_type();
        let layout = layout(data_type);
        let has_nulls = wanted && node.null_count() > 0;
        // Before Arrow 1.0, unions had a validity buffer too.
        let has_validity = layout.can_contain_null_mask
            || (matches!(data_type, Union(..)) && self.version < MetadataVersion::V5);
        let validity = if has_validity { Some(self.buffer(has_nulls)?) } else { None };
        let buffers = layout.buffers.iter().map(|_| self.buffer(wanted)).collect::<Result<_>>()?;
        let mut shared = Vec::new();
        if layout.variadic {
            for _ in 0..self.variadic_counts.next().ok_or_else(inconsistent)? {
                let text = self.buffer(wanted)?;
                if wanted {
                    shared.push(read(&text, 0..text.len() as usize, 1)?);
                }
            }
        }
        let children: Vec<&Field> = match data_type {
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
            FixedSizeList(item, _) | Map(item, _) => vec![item],
            Struct(fields) => fields.iter().map(AsRef::as_ref).collect(),
            Union(fields, _) => fields.iter().map(|(_, field)| field.as_ref()).collect(),
            RunEndEncoded(ends, values) => vec![ends, values],
            _ => Vec::new(),
        };
        let children = children.into_iter().map(|child| self.array(child, wanted));
        let children = children.collect::<Result<_>>()?;
        #[allow(deprecated, reason = "nothing else tells which dictionary a stored field uses")]
        let dictionary = match data_type {
            Dictionary(_, values) => {
                let found = field.dict_id().and_then(|id| self.dictionaries.get(&id)).cloned();
                Some(found.unwrap_or_else(|| arrow_array::new_empty_array(values)))
            }
            _ => None,
        };
        Ok(Stored {
            data_type: data_type.clone(),
            len: node.length().try_into().map_err(|_| inconsistent())?,
            validity: validity.filter(|_| has_nulls),
            buffers,
            shared,
            children,
            dictionary,
        })
    }

    /// The next buffer, which is unpacked if it is `wanted`.
    fn buffer(&mut self, wanted: bool) -> Result<Source> {
        let place = self.buffers.next().ok_or_else(inconsistent)?;
        let stored = self.bytes.slice(place.offset() as u64, place.length() as u64)?;
        let Some(codec) = self.codec.filter(|_| wanted && stored.len() > 0) else {
            return Ok(stored);
        };
        let Some(size) = stated_size(&stored)? else { return stored.slice(8, stored.len() - 8) };
        self.unpacked = self.unpacked.saturating_add(size);
        stored.check_expansion(self.unpacked)?;
        let packed = stored.stream(8, stored.len().min(256 << 10) as usize);
        match codec {
            CompressionType::LZ4_FRAME => {
                self.spool.unpack("LZ4", lz4_flex::frame::FrameDecoder::new(packed), size)
            }
            CompressionType::ZSTD => {
                self.spool.unpack("zstd", zstd::Decoder::with_buffer(packed)?, size)
            }
            _ => Err(Error::format("it is compressed with an unknown codec")),
        }
    }
}

/// What a buffer of a compressed batch unpacks to. None if it was not worth compressing.
fn stated_size(buffer: &Source) -> Result<Option<u64>> {
    let mut size = [0; 8];
    buffer.read_into(0, &mut size)?;
    match i64::from_le_bytes(size) {
        -1 => Ok(None),
        size => size.try_into().map(Some).map_err(|_| inconsistent()),
    }
}

/// What all the compressed buffers of a batch are said to unpack to.
pub fn unpacked_len(batch: RecordBatch, body: &Source) -> Result<u64> {
    let places = batch.compression().and(batch.buffers()).into_iter().flatten();
    places.filter(|place| place.length() > 0).try_fold(0u64, |sum, place| {
        let size = stated_size(&body.slice(place.offset() as u64, place.length() as u64)?)?;
        Ok(sum.saturating_add(size.unwrap_or(0)))
    })
}

/// The items of `size` bytes in a range.
fn read(source: &Source, items: Range<usize>, size: usize) -> Result<Buffer> {
    let bytes = |items: usize| (items as u64).saturating_mul(size as u64);
    let wanted = source.slice(bytes(items.start), bytes(items.len()))?;
    if wanted.held().is_some_and(|held| held.as_ptr().addr().is_multiple_of(align_of::<i128>())) {
        return Ok(Bytes::from_owner(InMemory(wanted)).into());
    }
    Ok(Bytes::from_owner(wanted.read(0, wanted.len())?).into())
}

/// A source that is [held](Source::held), as what was unpacked mostly is.
struct InMemory(Source);

impl AsRef<[u8]> for InMemory {
    fn as_ref(&self) -> &[u8] {
        self.0.held().unwrap_or_default()
    }
}

fn read_bits(source: &Source, bits: Range<usize>) -> Result<BooleanBuffer> {
    let bytes = read(source, bits.start / 8..bits.end.div_ceil(8), 1)?;
    Ok(BooleanBuffer::new(bytes, bits.start % 8, bits.len()))
}

/// Offsets or sizes of 4 or 8 bytes.
fn read_counts(source: &Source, items: Range<usize>, size: usize) -> Result<Vec<usize>> {
    let bytes = read(source, items, size)?;
    let counts: Result<_, _> = match size {
        4 => bytes.typed_data::<i32>().iter().map(|&count| count.try_into()).collect(),
        _ => bytes.typed_data::<i64>().iter().map(|&count| count.try_into()).collect(),
    };
    counts.map_err(|_| inconsistent())
}

/// Offsets counted from `base`, in `size` bytes each.
fn rebased(offsets: &[usize], base: usize, size: usize) -> Buffer {
    let mut buffer = MutableBuffer::new(offsets.len() * size);
    for offset in offsets {
        buffer.extend_from_slice(&(offset - base).to_le_bytes()[..size]);
    }
    buffer.into()
}

impl Stored {
    /// Its values and the size of each, if it has at least `rows` numbers and no null.
    pub fn plain_numbers(&self, rows: usize) -> Option<(&Source, usize)> {
        let size = self.data_type.primitive_width()?;
        let values = self.buffers.first()?;
        let has_all = rows <= self.len && rows as u64 <= values.len() / size as u64;
        (has_all && self.validity.is_none()).then_some((values, size))
    }

    pub fn load(&self, rows: Range<usize>) -> Result<ArrayData> {
        use DataType::*;
        if rows.end > self.len {
            return Err(inconsistent());
        }
        if rows.is_empty() {
            return Ok(ArrayData::new_empty(&self.data_type));
        }
        let size = match layout(&self.data_type).buffers.first() {
            Some(BufferSpec::FixedWidth { byte_width, .. }) => *byte_width,
            _ => 0,
        };
        let mut buffers = Vec::new();
        let mut items = rows.clone();
        match &self.data_type {
            RunEndEncoded(..) => return self.load_runs(rows),
            Null | Struct(_) => {}
            Boolean => buffers.push(read_bits(&self.buffers[0], rows.clone())?.sliced()),
            FixedSizeList(_, length) => {
                let at = |row: usize| row.checked_mul(*length as usize).ok_or_else(inconsistent);
                items = at(rows.start)?..at(rows.end)?;
            }
            List(_) | LargeList(_) | Utf8 | LargeUtf8 | Binary | LargeBinary => {
                let offsets = read_counts(&self.buffers[0], rows.start..rows.end + 1, size)?;
                if !offsets.is_sorted() {
                    return Err(inconsistent());
                }
                items = offsets[0]..offsets[rows.len()];
                buffers.push(rebased(&offsets, items.start, size));
                if let Some(text) = self.buffers.get(1) {
                    buffers.push(read(text, items.clone(), 1)?);
                }
            }
            ListView(_) | LargeListView(_) => {
                let offsets = read_counts(&self.buffers[0], rows.clone(), size)?;
                let sizes = read_counts(&self.buffers[1], rows.clone(), size)?;
                let ends = offsets.iter().zip(&sizes).map(|(offset, size)| offset + size);
                items = offsets.iter().copied().min().unwrap_or(0)..ends.max().unwrap_or(0);
                buffers = vec![rebased(&offsets, items.start, size), rebased(&sizes, 0, size)];
            }
            _ => {
                let values = self.buffers.first().ok_or_else(inconsistent)?;
                buffers.push(read(values, rows.clone(), size)?);
            }
        }
        buffers.extend(self.shared.iter().cloned());
        let children = self.children.iter().map(|child| child.load(items.clone()));
        let mut children = children.collect::<Result<Vec<_>>>()?;
        children.extend(self.dictionary.as_ref().map(|values| values.to_data()));
        let validity =
            self.validity.as_ref().map(|bits| read_bits(bits, rows.clone())).transpose()?;
        let builder = ArrayData::builder(self.data_type.clone())
            .len(rows.len())
            .nulls(validity.map(NullBuffer::new));
        builder.buffers(buffers).child_data(children).build().map_err(damaged)
    }

    /// A run-length array is small, and is read whole.
    fn load_runs(&self, rows: Range<usize>) -> Result<ArrayData> {
        let children =
            self.children.iter().map(|child| child.load(0..child.len)).collect::<Result<_>>()?;
        let builder = ArrayData::builder(self.data_type.clone()).offset(rows.start).len(rows.len());
        builder.child_data(children).build().map_err(damaged)
    }
}
