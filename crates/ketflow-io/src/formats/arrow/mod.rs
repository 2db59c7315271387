//! Arrow IPC: the file format (which is Feather v2) and the stream format.
//!
//! Writers often put a whole table in one record batch, and arrow-ipc would load all of that. So
//! only the metadata goes through it, and `stored` reads the rows that are wanted.

mod merged;
mod stored;

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::{ArrayRef, make_array};
use arrow_ipc::{DictionaryBatch, Message, MetadataVersion, root_as_message};
use arrow_schema::SchemaRef;
use ketflow_runtime::{Error, Result, interrupt, memory, steps};
use ketflow_tensor::Buffer;

use self::merged::Merged;
use self::stored::{Body, Stored};
use super::common::arrow_schema::without_wide_integers;
use crate::model::{Arrays, Decoder, Group, Records, Scan, damaged};
use crate::source::{Source, changed};

const FILE_MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xFF; 4];
/// Reading a message up to this size whole costs less than a read for each of its pieces.
const SHORT_BYTES: u64 = 32 << 10;
const WINDOW_BYTES: u64 = 256 << 10;
/// Enough for the metadata of most messages.
const METADATA_BYTES: u64 = 4 << 10;
/// Batches are merged only while they take no more than this, in the file or unpacked.
const MERGED_BYTES: u64 = 16 << 20;

/// The dictionaries in force, by their number.
type Dictionaries = HashMap<i64, ArrayRef>;

struct Ipc {
    source: Source,
    schema: SchemaRef,
    batches: Vec<StoredBatch>,
    /// Replacing a dictionary starts a new set. A delta only appends, so earlier batches share it.
    dictionaries: Vec<Dictionaries>,
}

struct StoredBatch {
    /// Its message, with the body.
    bytes: Range<u64>,
    rows: i64,
    compressed: bool,
    dictionary_set: usize,
}

/// A message's metadata and body, and where the next message starts.
struct Frame {
    metadata: Buffer,
    body: Source,
    end: u64,
}

/// Reads messages one after another, and many short ones at once.
struct Frames<'a> {
    source: &'a Source,
    window: Source,
    held: Range<u64>,
    last_len: u64,
}

pub(super) fn recognise(start: &[u8]) -> bool {
    start.starts_with(FILE_MAGIC) || start.starts_with(&CONTINUATION)
}

pub(super) fn open(source: &Source) -> Result<Records> {
    let start = source.read_at_most(0, FILE_MAGIC.len())?;
    if start.starts_with(b"FEA1") {
        return Err(Error::format(
            "it is in Feather version 1; save it again with a current pyarrow",
        ));
    }
    let ipc = if *start == *FILE_MAGIC { Ipc::file(source)? } else { Ipc::stream(source)? };
    let groups = Group::in_order(ipc.batches.iter().map(|batch| (batch.rows, !batch.compressed)))?;
    Ok(Records { schema: ipc.schema.clone(), groups, decoder: Box::new(ipc) })
}

impl Frame {
    /// None at the end of a stream.
    fn read(source: &Source, mut at: u64) -> Result<Option<Self>> {
        if at == source.len() {
            return Ok(None);
        }
        let mut len = [0; 4];
        source.read_into(at, &mut len)?;
        // Streams from before Arrow 0.15 have the bare length.
        if len == CONTINUATION {
            at += 4;
            source.read_into(at, &mut len)?;
        }
        let start = at + 4;
        let len = u64::from(u32::from_le_bytes(len));
        if len == 0 {
            return Ok(None);
        }
        let metadata = source.read(start, len)?;
        let body = source.slice(start + len, message(&metadata)?.bodyLength() as u64)?;
        Ok(Some(Self { metadata, end: start + len + body.len(), body }))
    }
}

impl<'a> Frames<'a> {
    fn new(source: &'a Source) -> Self {
        Self { source, window: source.clone(), held: 0..0, last_len: u64::MAX }
    }

    fn read(&mut self, at: u64) -> Result<Option<Frame>> {
        if at < self.held.start || at.saturating_add(METADATA_BYTES) > self.held.end {
            let len = if self.last_len <= SHORT_BYTES { WINDOW_BYTES } else { METADATA_BYTES };
            self.window = self.source.with_window(at, len as usize)?;
            self.held = at..at.saturating_add(len);
        }
        let frame = Frame::read(&self.window, at)?;
        self.last_len = frame.as_ref().map_or(0, |frame| frame.end - at);
        Ok(frame)
    }
}

fn message(metadata: &[u8]) -> Result<Message<'_>> {
    root_as_message(metadata)
        .map_err(|_| Error::format("not an Arrow file, or a damaged one: a message cannot be read"))
}

fn no_batch(offset: u64) -> Error {
    Error::format(format!("the message at byte {offset} is no record batch"))
}

impl Ipc {
    fn new(source: &Source, schema: Option<arrow_ipc::Schema>) -> Result<Self> {
        let schema = schema
            .filter(|schema| schema.endianness().equals_to_target_endianness())
            .ok_or_else(|| Error::format("it has no Arrow schema, or a big-endian one"))?;
        Ok(Self {
            source: source.clone(),
            schema: arrow_ipc::convert::try_fb_to_schema(schema).map_err(damaged)?.into(),
            batches: Vec::new(),
            dictionaries: vec![Dictionaries::new()],
        })
    }

    fn file(source: &Source) -> Result<Self> {
        let cut = || Error::format("cut short or damaged: its Arrow footer is missing");
        let end = source.len().checked_sub(10).ok_or_else(cut)?;
        let mut tail = [0; 10];
        source.read_into(end, &mut tail)?;
        let len = arrow_ipc::reader::read_footer_length(tail).map_err(|_| cut())? as u64;
        let bytes = source.read(end.checked_sub(len).ok_or_else(cut)?, len)?;
        let footer = arrow_ipc::root_as_footer(&bytes).map_err(|_| cut())?;
        let mended = without_wide_integers(&bytes, footer.schema());
        let footer = arrow_ipc::root_as_footer(&mended).map_err(|_| cut())?;
        let mut ipc = Self::new(source, footer.schema())?;
        let mut frames = Frames::new(source);
        for block in footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten() {
            let offset = block.offset() as u64;
            ipc.index(&mut frames, offset)?.ok_or_else(|| no_batch(offset))?;
        }
        Ok(ipc)
    }

    fn stream(source: &Source) -> Result<Self> {
        let first = Frame::read(source, 0)?.ok_or_else(|| Error::format("not an Arrow file"))?;
        let schema = message(&first.metadata)?.header_as_schema();
        let mended = without_wide_integers(&first.metadata, schema);
        let mut ipc = Self::new(source, message(&mended)?.header_as_schema())?;
        let mut end = first.end;
        let mut frames = Frames::new(source);
        while let Some(next) = ipc.index(&mut frames, end)? {
            end = next;
        }
        // The end marker may be followed by padding.
        if source.read_at_most(end, 64)?.iter().skip(CONTINUATION.len()).any(|&byte| byte != 0) {
            return Err(Error::format(format!(
                "its stream ends at byte {end}, and more follows; save one stream to a file, so that no row is lost"
            )));
        }
        Ok(ipc)
    }

    /// Records the message at `offset`, and gives the offset after it.
    fn index(&mut self, frames: &mut Frames, offset: u64) -> Result<Option<u64>> {
        interrupt::poll()?;
        let Some(frame) = frames.read(offset)? else { return Ok(None) };
        let message = message(&frame.metadata)?;
        if let Some(batch) = message.header_as_dictionary_batch() {
            self.add_dictionary(batch, &frame.body, message.version())?;
            return Ok(Some(frame.end));
        }
        let batch = message.header_as_record_batch().ok_or_else(|| no_batch(offset))?;
        let rows = batch.length();
        let compressed = batch.compression().is_some();
        if !compressed && rows as u64 / 8 > frame.body.len() && !self.may_be_empty() {
            return Err(Error::format("a record batch declares more rows than it has bytes for"));
        }
        let first_column = batch.nodes().and_then(|nodes| nodes.iter().next());
        if first_column.is_some_and(|column| column.length() != rows) {
            let cause = "a record batch and its first column differ in their number of rows";
            return Err(Error::format(cause));
        }
        let dictionary_set = self.dictionaries.len() - 1;
        self.batches.push(StoredBatch {
            bytes: offset..frame.end,
            rows,
            compressed,
            dictionary_set,
        });
        Ok(Some(frame.end))
    }

    fn add_dictionary(
        &mut self,
        batch: DictionaryBatch,
        body: &Source,
        version: MetadataVersion,
    ) -> Result<()> {
        let unpacked = batch.data().map_or(Ok(0), |data| stored::unpacked_len(data, body))?;
        body.check_expansion(unpacked)?;
        memory::require(2 * u128::from(unpacked), "save it without dictionaries")?;
        let body = bytes::Bytes::from_owner(body.read(0, body.len())?).into();
        let mut set = self.dictionaries.pop().unwrap_or_default();
        if !batch.isDelta() && set.contains_key(&batch.id()) {
            self.dictionaries.push(set.clone());
        }
        arrow_ipc::reader::read_dictionary(&body, batch, &self.schema, &mut set, &version)
            .map_err(damaged)?;
        self.dictionaries.push(set);
        Ok(())
    }

    /// Some columns of the batch in `frame`.
    fn stored(&self, frame: &Frame, batch: &StoredBatch, columns: &[usize]) -> Result<Vec<Stored>> {
        let message = message(&frame.metadata)?;
        let header = message.header_as_record_batch().ok_or_else(changed)?;
        let dictionaries = &self.dictionaries[batch.dictionary_set];
        Body::new(header, message.version(), frame.body.clone(), dictionaries)
            .columns(&self.schema, columns)
    }

    /// Whether every column is of a type whose rows can take no bytes at all.
    fn may_be_empty(&self) -> bool {
        use arrow_schema::DataType::{FixedSizeList, Null, RunEndEncoded};
        self.schema.fields().iter().all(|field| {
            matches!(field.data_type(), Null | RunEndEncoded(..) | FixedSizeList(_, 0))
        })
    }
}

impl Decoder for Ipc {
    fn arrays<'a>(&'a self, Scan { group, rows, columns, step }: Scan<'a>) -> Result<Arrays<'a>> {
        let batch = &self.batches[group];
        let len = batch.bytes.end - batch.bytes.start;
        let len = if len <= WINDOW_BYTES { len } else { METADATA_BYTES };
        let window = self.source.opened()?.with_window(batch.bytes.start, len as usize)?;
        let stored = self.stored(&batch.frame(&window)?, batch, columns)?;
        Ok(Box::new(steps(rows, step).map(move |rows| {
            stored.iter().map(|column| Ok(make_array(column.load(rows.clone())?))).collect()
        })))
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merged(&self, groups: Range<usize>, columns: &[usize]) -> Result<Option<Vec<ArrayRef>>> {
        let batches = &self.batches[groups];
        let start = batches[0].bytes.start;
        let len = batches[batches.len() - 1].bytes.end.wrapping_sub(start);
        // Longer batches mostly hold columns that are not wanted.
        if len > MERGED_BYTES.min(batches.len() as u64 * WINDOW_BYTES) {
            return Ok(None);
        }
        let window = self.source.with_window(start, len as usize)?;
        let mut merged: Vec<_> = columns.iter().map(|_| Merged::default()).collect();
        let mut unpacked = 0u64;
        for batch in batches.iter().filter(|batch| batch.rows > 0) {
            let frame = batch.frame(&window)?;
            if batch.compressed {
                let header =
                    message(&frame.metadata)?.header_as_record_batch().ok_or_else(changed)?;
                unpacked = unpacked.saturating_add(stored::unpacked_len(header, &frame.body)?);
                if unpacked > MERGED_BYTES {
                    return Ok(None);
                }
            }
            for (merged, stored) in merged.iter_mut().zip(self.stored(&frame, batch, columns)?) {
                merged.push(&stored, batch.rows as usize)?;
            }
        }
        merged.into_iter().map(Merged::finish).collect::<Result<_>>().map(Some)
    }
}

impl StoredBatch {
    fn frame(&self, source: &Source) -> Result<Frame> {
        Frame::read(source, self.bytes.start)?.ok_or_else(changed)
    }
}
