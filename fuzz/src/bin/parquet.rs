//! Alters the pages of a sound file. What ketflow then reads must be what the parquet crate reads.

#![no_main]

use std::io::Write;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, FixedSizeListArray, Float64Array, Int16Array, RecordBatch};
use arrow_schema::{ArrowError, Field};
use bytes::Bytes;
use ketflow_io::{Dataset, ReadOptions};
use ketflow_runtime::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterVersion};

const ROWS: usize = 48;
const MAGIC_BYTES: usize = 4;

static FILES: [OnceLock<Vec<u8>>; 256] = [const { OnceLock::new() }; 256];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, edits @ ..] = input else { return };
    let mut bytes = FILES[usize::from(*kind)].get_or_init(|| sound_file(*kind)).clone();
    let footer = u32::from_le_bytes(*bytes[bytes.len() - 8..].first_chunk().unwrap()) as usize;
    let end = bytes.len() - 8 - footer;
    let pages = &mut bytes[MAGIC_BYTES..end];
    for &[low, high, byte] in edits.as_chunks().0 {
        pages[usize::from(u16::from_le_bytes([low, high])) % pages.len()] = byte;
    }
    match read_with_ketflow(&bytes) {
        Ok(values) => match read_with_crate(bytes) {
            // The crate also checks the encoding of levels that a column does not have.
            Err(error) if error.to_string().to_lowercase().contains("encoding") => {}
            theirs => assert_eq!(values, theirs.unwrap()),
        },
        Err(Error::Format { file: Some(_), .. } | Error::Memory(_)) if !edits.is_empty() => {}
        Err(error) => panic!("an error of the wrong kind: {error:?}"),
    }
});

/// One column in three pages. Each bit of `kind` makes a choice about how it is stored.
fn sound_file(kind: u8) -> Vec<u8> {
    let has = |bit: u8| kind >> bit & 1 == 1;
    let length = if has(0) { 3 } else { 1 };
    // A dictionary's indices then come both packed and in runs.
    let numbers = (0..ROWS * length).map(|at| if at < 12 { 5 } else { at as i16 % 7 });
    let mut column: ArrayRef = if has(1) {
        Arc::new(Int16Array::from_iter_values(numbers))
    } else {
        Arc::new(Float64Array::from_iter_values(numbers.map(f64::from)))
    };
    if length > 1 {
        let item = Arc::new(Field::new_list_field(column.data_type().clone(), true));
        column = Arc::new(FixedSizeListArray::new(item, length as i32, column, None));
    }
    let batch = RecordBatch::try_from_iter_with_nullable([("x", column, has(2))]).unwrap();
    let compression = match kind >> 5 {
        0 => Compression::SNAPPY,
        1 => Compression::LZ4_RAW,
        2 => Compression::ZSTD(ZstdLevel::default()),
        _ => Compression::UNCOMPRESSED,
    };
    let version = if has(3) { WriterVersion::PARQUET_2_0 } else { WriterVersion::PARQUET_1_0 };
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_encoding(Encoding::PLAIN)
        .set_dictionary_enabled(has(4))
        .set_compression(compression)
        .set_write_batch_size(ROWS / 3)
        .set_data_page_row_count_limit(ROWS / 3);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn read_with_ketflow(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut file = tempfile::NamedTempFile::with_suffix(".parquet").unwrap();
    file.write_all(bytes).unwrap();
    Ok(Dataset::open(file.path(), &ReadOptions::default())?.read()?.values.bytes().to_vec())
}

fn read_with_crate(bytes: Vec<u8>) -> Result<Vec<u8>, ArrowError> {
    let mut batches = ParquetRecordBatchReader::try_new(Bytes::from(bytes), ROWS).unwrap();
    let column = batches.next().unwrap()?.column(0).to_data();
    let numbers = column.child_data().first().unwrap_or(&column);
    assert_eq!(column.null_count() + numbers.null_count(), 0);
    Ok(numbers.buffers()[0].to_vec())
}
