//! Writing rows as a Parquet table.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, BooleanArray, FixedSizeListArray, StringArray, make_array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema};
use ketflow_runtime::{Error, Result, interrupt, steps, threads};
use ketflow_tensor::{Buffer, DType};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::convert::Batches;
use super::statistics;
use super::write_behind::WriteBehind;
use crate::model::{BATCH_BYTES, Batch, Header, Labels};
use crate::select::table::SHARED_TYPES;

/// Small enough to write in bounded memory, and to give a reader's threads one each.
const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// A column is encoded so many rows at a time, or a batch's worth if that is less.
const STEP_ROWS: usize = 16 << 10;
/// The rows of so few columns are too short to be transposed in runs.
const FEW_COLUMNS: usize = 32;
/// Threads take about so much of a batch's columns at a time.
const SHARE_BYTES: usize = 256 << 10;

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    // The system's own error has the number by which callers know a full disk.
    let code = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    code.map_or_else(|| io::Error::other(error), io::Error::from_raw_os_error).into()
}

/// What is to be written.
pub enum Values<'a> {
    Rows(Batches<'a>),
    /// All of each feature, for a table without labels.
    Columns(Vec<&'a [u8]>),
}

pub fn write(file: &File, header: &Header, values: Values) -> Result<()> {
    let mut types = header.labels.iter().filter_map(Labels::dtype).chain([header.dtype]);
    if header.shape.is_empty() || header.width() == 0 || types.any(|dtype| dtype.is_complex()) {
        let holds = header.describe();
        return Err(Error::Data(format!(
            "Parquet holds rows of real numbers, not {holds}; write .npy"
        )));
    }
    let mut group = RowGroup::new(header)?;
    let fields = (0..group.names.len()).map(|at| Ok(group.column(at, 0..0)?.0));
    let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_write_batch_size(STEP_ROWS)
        .set_dictionary_enabled(false);
    if statistics::covers(group.dtype) {
        properties = properties.set_statistics_enabled(EnabledStatistics::None);
        if let Some(labels) = group.names.get(group.features) {
            let labels = ColumnPath::from(labels.as_str());
            properties = properties.set_column_statistics_enabled(labels, EnabledStatistics::Page);
        }
    }
    let writer = ArrowWriter::try_new(WriteBehind::new(file), schema, Some(properties.build()));
    let (mut writer, columns) =
        writer.and_then(ArrowWriter::into_serialized_writer).map_err(failed)?;
    match values {
        Values::Rows(batches) => batches(&mut |batch| {
            let mut left = 0..batch.values.shape()[0];
            while !left.is_empty() {
                interrupt::poll()?;
                left.start += group.push(&batch, left.clone())?;
                if group.is_full() {
                    group.flush(&mut writer, &columns)?;
                }
            }
            Ok(())
        })?,
        Values::Columns(held) => {
            for rows in steps(0..header.rows(), group.capacity.max(1)) {
                group.borrow_rows(&held, rows);
                group.flush(&mut writer, &columns)?;
            }
        }
    }
    if group.rows > 0 {
        group.flush(&mut writer, &columns)?;
    }
    writer.close().map(drop).map_err(failed)
}

/// The rows that wait to be written.
///
/// Named columns stay columns. Anything else is one column of numbers, lists or tensors.
struct RowGroup<'a> {
    /// Those of the features' columns, and then that of the labels.
    names: Vec<String>,
    /// How many columns the features have.
    features: usize,
    dtype: DType,
    cell_shape: Vec<usize>,
    cell_bytes: usize,
    /// One column after another, each with room for `capacity` rows.
    values: Buffer,
    /// The features' columns instead, if they lie in memory already.
    borrowed: Option<Vec<&'a [u8]>>,
    labels: Option<Labels>,
    rows: usize,
    capacity: usize,
}

impl<'a> RowGroup<'a> {
    fn new(header: &Header) -> Result<Self> {
        let capacity = header.run_end(0, ROW_GROUP_BYTES).min(ROW_GROUP_ROWS);
        let mut names = vec!["values".to_owned()];
        let mut cell_shape = header.shape[1..].to_vec();
        if header.shape.len() == 2 && header.columns.len() == header.width() {
            names = header.columns.names().map(String::from).collect();
            cell_shape.clear();
        }
        let features = names.len();
        if header.labels.is_some() {
            let mut name = header.label_column.clone().unwrap_or_else(|| "labels".into());
            while names.contains(&name) {
                name.push('_');
            }
            names.push(name);
        }
        let dtype = header.dtype.in_numpy();
        let cell_bytes = (header.width() / features).saturating_mul(dtype.size());
        let values = Buffer::new(cell_bytes.saturating_mul(features * capacity))?;
        let labels = header.labels.clone();
        Ok(Self {
            names,
            features,
            dtype,
            cell_shape,
            cell_bytes,
            values,
            borrowed: None,
            labels,
            rows: 0,
            capacity,
        })
    }

    /// Its labels can take far more memory than its features.
    fn is_full(&self) -> bool {
        let label_bytes = match &self.labels {
            Some(Labels::Numbers { bytes, .. }) => bytes.len(),
            Some(Labels::Text(texts)) => texts.joined().len(),
            None => 0,
        };
        self.rows == self.capacity || label_bytes >= ROW_GROUP_BYTES
    }

    /// Adds as many of these rows as it has room for, and gives their number.
    fn push(&mut self, batch: &Batch, rows: Range<usize>) -> Result<usize> {
        let count = rows.len().min(self.capacity - self.rows);
        let rows = rows.start..rows.start + count;
        let values = batch.values.view().slice(0, rows.clone());
        let out = &mut self.values[self.rows * self.cell_bytes..];
        if self.features == 1 {
            values.gather(0, &mut out[..count * self.cell_bytes]);
        } else if self.features <= FEW_COLUMNS {
            let column_bytes = self.capacity * self.cell_bytes;
            let filled = count * self.cell_bytes;
            let each = SHARE_BYTES.div_ceil(filled);
            let shares = steps(0..self.features, each).zip(out.chunks_mut(each * column_bytes));
            threads::for_each(shares, |(columns, out)| {
                for (at, out) in columns.zip(out.chunks_mut(column_bytes)) {
                    values.slice(1, at..at + 1).gather(0, &mut out[..filled]);
                }
                Ok(())
            })?;
        } else {
            values.permute(&[1, 0])?.copy_rows_to(out, self.capacity)?;
        }
        if let (Some(all), Some(more)) = (&mut self.labels, &batch.labels) {
            all.append(more.slice(rows));
        }
        self.rows += count;
        Ok(count)
    }

    /// Takes these rows of whole columns, without a copy.
    fn borrow_rows(&mut self, columns: &[&'a [u8]], rows: Range<usize>) {
        let bytes = rows.start * self.cell_bytes..rows.end * self.cell_bytes;
        self.borrowed = Some(columns.iter().map(|column| &column[bytes.clone()]).collect());
        self.rows = rows.len();
    }

    /// Threads encode the columns, and each is written as soon as those before it are.
    fn flush(
        &mut self,
        file: &mut SerializedFileWriter<WriteBehind>,
        columns: &ArrowRowGroupWriterFactory,
    ) -> Result<()> {
        let columns = columns.create_column_writers(file.flushed_row_groups().len());
        let mut columns = columns.map_err(failed)?.into_iter().enumerate();
        let each = BATCH_BYTES.div_ceil(self.rows * self.cell_bytes);
        let tasks = steps(0..columns.len(), each)
            .map(|task| Vec::from_iter(columns.by_ref().take(task.len())));
        let mut group = file.next_row_group().map_err(failed)?;
        let mut waiting = BTreeMap::<usize, ArrowColumnChunk>::new();
        let mut next = 0;
        let append = Mutex::new(|at, chunk| {
            waiting.insert(at, chunk);
            while let Some(chunk) = waiting.remove(&next) {
                chunk.append_to_row_group(&mut group).map_err(failed)?;
                next += 1;
            }
            Ok(())
        });
        threads::for_each(tasks, |task| {
            task.into_iter().try_for_each(|(at, writer)| {
                let chunk = self.encode(at, writer)?;
                threads::lock(&append)(at, chunk)
            })
        })?;
        group.close().map_err(failed)?;
        self.rows = 0;
        self.labels = self.labels.as_ref().map(|labels| labels.slice(0..0));
        Ok(())
    }

    fn encode(&self, at: usize, mut writer: ArrowColumnWriter) -> Result<ArrowColumnChunk> {
        for rows in steps(0..self.rows, (BATCH_BYTES / self.cell_bytes).clamp(1, STEP_ROWS)) {
            interrupt::poll()?;
            let (field, array) = self.column(at, rows)?;
            for leaf in compute_leaves(&field, &array).map_err(failed)? {
                writer.write(&leaf).map_err(failed)?;
            }
        }
        let mut chunk = writer.close().map_err(failed)?;
        if at < self.features && statistics::covers(self.dtype) {
            let statistics = statistics::of_floats(self.dtype, self.feature(at, 0..self.rows));
            let metadata = &mut chunk.close_mut().metadata;
            let with_them = metadata.clone().into_builder().set_statistics(statistics);
            *metadata = with_them.build().map_err(failed)?;
        }
        Ok(chunk)
    }

    fn feature(&self, at: usize, rows: Range<usize>) -> &[u8] {
        let column = match &self.borrowed {
            Some(columns) => columns[at],
            None => &self.values[at * self.capacity * self.cell_bytes..],
        };
        &column[rows.start * self.cell_bytes..rows.end * self.cell_bytes]
    }

    fn column(&self, at: usize, rows: Range<usize>) -> Result<(Field, ArrayRef)> {
        let name = &self.names[at];
        let Some(labels) = self.labels.as_ref().filter(|_| at == self.features) else {
            return numbers(name, self.dtype, &self.cell_shape, self.feature(at, rows));
        };
        let labels = labels.slice(rows);
        if let Labels::Text(texts) = &labels {
            let array = StringArray::from_iter_values(texts.iter());
            return Ok((Field::new(name, DataType::Utf8, false), Arc::new(array)));
        }
        let labels = labels.to_tensor()?.expect("they are not text");
        numbers(name, labels.dtype(), &labels.shape()[1..], labels.bytes())
    }
}

fn numbers(
    name: &str,
    dtype: DType,
    row_shape: &[usize],
    bytes: &[u8],
) -> Result<(Field, ArrayRef)> {
    let shared = SHARED_TYPES.iter().find(|(shared, _)| *shared == dtype);
    let (_, data_type) = shared.expect("complex was refused");
    let mut array: ArrayRef = if *data_type == DataType::Boolean {
        Arc::new(bytes.iter().map(|&byte| byte != 0).collect::<BooleanArray>())
    } else {
        let data = ArrayData::builder(data_type.clone()).len(bytes.len() / dtype.size());
        make_array(data.add_buffer(bytes.into()).build().map_err(failed)?)
    };
    if !row_shape.is_empty() {
        let width = row_shape.iter().product::<usize>().try_into().map_err(failed)?;
        let item = Arc::new(Field::new_list_field(data_type.clone(), true));
        array = Arc::new(FixedSizeListArray::try_new(item, width, array, None).map_err(failed)?);
    }
    let mut metadata = HashMap::new();
    if row_shape.len() > 1 {
        metadata.insert("ARROW:extension:name".to_owned(), "arrow.fixed_shape_tensor".to_owned());
        metadata
            .insert("ARROW:extension:metadata".to_owned(), format!("{{\"shape\":{row_shape:?}}}"));
    }
    Ok((Field::new(name, array.data_type().clone(), false).with_metadata(metadata), array))
}
