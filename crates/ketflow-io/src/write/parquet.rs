//! Writing rows as a Parquet table.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, RecordBatch, StringArray, make_array,
};
use arrow_data::ArrayData;
use arrow_schema::{Field, Schema};
use ketflow_runtime::{Error, Result, interrupt};
use ketflow_tensor::Tensor;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::table::SHARED_TYPES;
use crate::{Batch, Header, Labels};

/// Small enough to write in bounded memory, and to give a reader's threads one each.
const ROW_GROUP_BYTES: usize = 32 << 20;

pub struct ParquetWriter<'a> {
    writer: ArrowWriter<&'a File>,
    header: Header,
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    // The system's own error has the number by which callers know a full disk.
    let code = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    code.map_or_else(|| io::Error::other(error), io::Error::from_raw_os_error).into()
}

impl<'a> ParquetWriter<'a> {
    pub fn new(file: &'a File, header: &Header) -> Result<Self> {
        let label_type = header.labels.as_ref().and_then(Labels::dtype);
        if header.shape.is_empty()
            || header.width() == 0
            || [Some(header.dtype), label_type].iter().flatten().any(|dtype| dtype.kind() == 'c')
        {
            return Err(Error::Data(format!(
                "Parquet holds rows of real numbers, not {}; write .npy",
                header.describe()
            )));
        }
        let values = Tensor::for_overwrite(header.dtype, &header.batch_shape(0))?;
        let schema = records(header, Batch { values, labels: header.labels.clone() })?.schema();
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false);
        let writer =
            ArrowWriter::try_new(file, schema, Some(properties.build())).map_err(failed)?;
        Ok(Self { writer, header: header.clone() })
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        interrupt::poll()?;
        self.writer.write(&records(&self.header, batch)?).map_err(failed)?;
        if self.writer.in_progress_rows() * self.header.row_bytes() >= ROW_GROUP_BYTES {
            self.writer.flush().map_err(failed)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.writer.close().map(drop).map_err(failed)
    }
}

/// Named columns stay columns. Anything else is one column of numbers, lists or tensors.
fn records(header: &Header, Batch { values, labels }: Batch) -> Result<RecordBatch> {
    let (rows, mut columns) = (values.shape()[0], Vec::new());
    if header.shape.len() == 2 && header.columns.len() == header.width() {
        for (at, (name, _)) in header.columns.iter().enumerate() {
            columns.push(column(
                name,
                values.view().slice(1, at..at + 1).to_tensor()?.reshape(&[rows])?,
            )?);
        }
    } else {
        columns.push(column("values", values)?);
    }
    let mut name = header.label_column.clone().unwrap_or_else(|| "labels".into());
    while columns.iter().any(|(field, _)| *field.name() == name) {
        name.push('_');
    }
    let name = name.as_str();
    match labels {
        Some(Labels::Text(texts)) => {
            let array: ArrayRef = Arc::new(StringArray::from(texts));
            columns.push((Field::new(name, array.data_type().clone(), false), array));
        }
        Some(numbers) => {
            columns.extend(numbers.to_tensor()?.map(|numbers| column(name, numbers)).transpose()?)
        }
        None => {}
    }
    let (fields, arrays): (Vec<_>, _) = columns.into_iter().unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(failed)
}

fn column(name: &str, values: Tensor) -> Result<(Field, ArrayRef)> {
    let values = values.in_numpy()?;
    let (_, data_type) = SHARED_TYPES
        .iter()
        .find(|(dtype, _)| *dtype == values.dtype())
        .expect("complex was refused");
    let mut array: ArrayRef = match values.dtype().kind() {
        'b' => Arc::new(BooleanArray::from(Vec::from_iter(
            values.bytes().iter().map(|&byte| byte != 0),
        ))),
        _ => {
            let data = ArrayData::builder(data_type.clone())
                .len(values.view().len())
                .add_buffer(values.bytes().into());
            make_array(data.build().map_err(failed)?)
        }
    };
    let (row_shape, mut metadata) = (&values.shape()[1..], HashMap::new());
    if !row_shape.is_empty() {
        let width = row_shape.iter().product::<usize>().try_into().map_err(failed)?;
        let item = Arc::new(Field::new_list_field(data_type.clone(), true));
        array = Arc::new(FixedSizeListArray::try_new(item, width, array, None).map_err(failed)?);
    }
    if row_shape.len() > 1 {
        metadata.insert("ARROW:extension:name".to_owned(), "arrow.fixed_shape_tensor".to_owned());
        metadata
            .insert("ARROW:extension:metadata".to_owned(), format!("{{\"shape\":{row_shape:?}}}"));
    }
    Ok((Field::new(name, array.data_type().clone(), false).with_metadata(metadata), array))
}
