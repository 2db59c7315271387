//! Parquet. Each row group is a part, read a page of each column at a time.

mod chunks;
mod delta;
mod footer;
mod group;
mod hints;
mod hybrid;
mod lists;
mod numbers;
mod pages;
mod thrift;

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{Field, Schema};
use bytes::Bytes;
use ketflow_runtime::{Error, Result, interrupt, memory};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use self::group::Batches;
use crate::model::{Arrays, Decoder, Group, Records, Scan, damaged};
use crate::source::{Cursor, Source};

pub(super) const MAGIC: &[u8] = b"PAR1";
/// Only the headers of pages are read as a stream.
const PAGE_HEADER_BYTES: usize = 1024;
/// Decoding a column holds a page and its dictionary, each up to 1 MiB with the usual writers.
const COLUMN_BYTES: u64 = 2 << 20;
/// A row group whose columns would hold more than this is decoded a band of them at a time.
const RESIDENT_BYTES: u64 = 128 << 20;
const BAND_BYTES: u64 = 32 << 20;
/// A list takes two levels, so a tensor of the highest rank fits.
const DEEPEST_SCHEMA: usize = 128;

struct Parquet {
    source: Source,
    metadata: ArrowReaderMetadata,
}

pub(super) fn open(source: &Source) -> Result<Records> {
    let start = source.read_at_most(0, MAGIC.len())?;
    if start.starts_with(b"PARE") {
        return Err(Error::format("it is encrypted; decrypt it with the tool that wrote it"));
    }
    if !start.starts_with(MAGIC) {
        return Err(Error::format("not a Parquet file: it does not start with PAR1"));
    }
    let metadata = metadata(source)?;
    let groups = metadata.metadata().row_groups();
    for group in groups {
        for column in group.columns() {
            check_column(source, column, group.num_rows())?;
        }
    }
    let groups = Group::in_order(groups.iter().map(|group| (group.num_rows(), false)))?;
    let schema = metadata.schema().clone();
    Ok(Records { schema, groups, decoder: Box::new(Parquet { source: source.clone(), metadata }) })
}

fn metadata(source: &Source) -> Result<ArrowReaderMetadata> {
    let cut = || Error::format("cut short or damaged: its Parquet footer is missing");
    let end = source.len().checked_sub(8).ok_or_else(cut)?;
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = *source.read(end, 8)? else { return Err(cut()) };
    let len = u64::from(u32::from_le_bytes([a, b, c, d]));
    let start = end.checked_sub(len).ok_or_else(cut)?;
    // It can take many megabytes, which the pool of buffers would keep.
    let mut footer = vec![0; memory::require(len.into(), "save it in fewer row groups")?];
    source.read_into(start, &mut footer)?;
    if footer::schema_depth(&footer) > DEEPEST_SCHEMA {
        return Err(Error::format(format!(
            "its columns are nested over the limit of {DEEPEST_SCHEMA} levels; flatten them"
        )));
    }
    let metadata = ParquetMetaDataReader::decode_metadata(&footer).or_else(|error| {
        ParquetMetaDataReader::decode_metadata(&footer::hide_foreign_fields(&footer).ok_or(error)?)
    });
    let metadata = metadata.and_then(without_false_dictionaries).map_err(damaged)?;
    interrupt::poll()?;
    hints::apply(metadata).map_err(damaged)
}

/// Some writers say 0 for a column without a dictionary, where the file's magic bytes are.
fn without_false_dictionaries(metadata: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if column.dictionary_page_offset() == Some(0) {
            *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(builder.set_row_groups(groups).build())
}

fn check_column(source: &Source, column: &ColumnChunkMetaData, rows: i64) -> Result<()> {
    if column.file_path().is_some_and(|path| !path.is_empty()) {
        return Err(Error::format("it only summarises other Parquet files; read their folder"));
    }
    // `byte_range` would panic on a negative number, which here is only far out of range.
    let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
    source.slice(start as u64, column.compressed_size() as u64)?;
    if column.num_values() < rows {
        return Err(Error::format("it declares more rows than its columns have values"));
    }
    if column.num_values() > rows && column.column_descr().max_rep_level() == 0 {
        return Err(Error::format("it declares fewer rows than its columns have values"));
    }
    Ok(())
}

impl Decoder for Parquet {
    fn arrays<'a>(&'a self, Scan { group, columns, step, .. }: Scan<'a>) -> Result<Arrays<'a>> {
        let bands = self.bands(group, columns);
        if bands.len() <= 1 {
            return Ok(Box::new(Batches::new(self, group, columns, step)?));
        }
        let spooled = bands.iter().map(|band| spool(Batches::new(self, group, band, step)?));
        let mut spooled = spooled.collect::<Result<Vec<_>>>()?;
        Ok(Box::new(std::iter::from_fn(move || {
            let mut arrays = Vec::new();
            for band in &mut spooled {
                match band.next()? {
                    Ok(batch) => arrays.extend(batch.into_parts().1),
                    Err(error) => return Some(Err(damaged(error))),
                }
            }
            Some(Ok(arrays))
        })))
    }

    fn may_have_nulls(&self, group: usize, columns: &[usize]) -> bool {
        let schema = self.metadata.parquet_schema();
        let chunks = self.metadata.metadata().row_group(group).columns();
        chunks.iter().enumerate().any(|(leaf, chunk)| {
            let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
            nulls != Some(0) && columns.binary_search(&schema.get_column_root_idx(leaf)).is_ok()
        })
    }
}

impl Parquet {
    /// `columns` whole if they can be decoded together, or else in runs of about [`BAND_BYTES`].
    fn bands<'a>(&self, group: usize, columns: &'a [usize]) -> Vec<&'a [usize]> {
        let chunks = self.metadata.metadata().row_group(group).columns();
        let mut resident = vec![0; self.metadata.schema().fields().len()];
        for (leaf, chunk) in chunks.iter().enumerate() {
            let root = self.metadata.parquet_schema().get_column_root_idx(leaf);
            let bytes = (chunk.uncompressed_size() as u64).min(COLUMN_BYTES);
            // Short chunks are decoded into one buffer, which the pool keeps beside the next group's.
            resident[root] += if bytes <= chunks::SHORT_BYTES as u64 { 2 * bytes } else { bytes };
        }
        if columns.iter().map(|&column| resident[column]).sum::<u64>() <= RESIDENT_BYTES {
            return vec![columns];
        }
        let mut bytes = 0;
        let fills_band = |&column: &usize| {
            if bytes >= BAND_BYTES {
                bytes = 0;
            }
            bytes += resident[column];
            bytes >= BAND_BYTES
        };
        columns.split_inclusive(fills_band).collect()
    }
}

/// Decodes every batch into a nameless temporary file, to be read back in step with other bands.
fn spool(mut batches: Batches) -> Result<StreamReader<BufReader<File>>> {
    let first = batches.next().transpose()?;
    let field = |array: &ArrayRef| Field::new("", array.data_type().clone(), true);
    let fields = first.iter().flatten().map(field);
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let mut file = tempfile::tempfile()?;
    let mut writer = StreamWriter::try_new(BufWriter::with_capacity(1 << 20, &file), &schema)
        .map_err(std::io::Error::other)?;
    for arrays in first.map(Ok).into_iter().chain(batches) {
        interrupt::poll()?;
        let batch = RecordBatch::try_new(schema.clone(), arrays?).map_err(damaged)?;
        writer.write(&batch).map_err(std::io::Error::other)?;
    }
    writer.finish().map_err(std::io::Error::other)?;
    drop(writer);
    file.rewind()?;
    StreamReader::try_new_buffered(file, None).map_err(damaged)
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.len()
    }
}

impl ChunkReader for Source {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        // One batch of a wide table reads a page of every column, which takes long.
        interrupt::poll().map_err(passed_on)?;
        let mut stream = self.stream(start, PAGE_HEADER_BYTES);
        pages::require_room(stream.fill_buf()?).map_err(passed_on)?;
        Ok(stream)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        Ok(Bytes::from_owner(self.read(start, len as u64).map_err(passed_on)?))
    }
}

fn passed_on(error: Error) -> ParquetError {
    ParquetError::External(error.into())
}
