//! Writing rows as a Parquet table.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, RecordBatch, StringArray, make_array,
};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema};
use ketflow_runtime::{Error, Result, interrupt};
use ketflow_tensor::Tensor;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::convert::Batches;
use crate::model::{Batch, Header, Labels};
use crate::select::table::SHARED_TYPES;

/// Small enough to write in bounded memory, and to give a reader's threads one each.
const ROW_GROUP_BYTES: usize = 32 << 20;

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    // The system's own error has the number by which callers know a full disk.
    let code = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    code.map_or_else(|| io::Error::other(error), io::Error::from_raw_os_error).into()
}

pub fn write(file: &File, header: &Header, batches: Batches) -> Result<()> {
    let mut types = header.labels.iter().filter_map(Labels::dtype).chain([header.dtype]);
    if header.shape.is_empty() || header.width() == 0 || types.any(|dtype| dtype.is_complex()) {
        let holds = header.describe();
        return Err(Error::Data(format!(
            "Parquet holds rows of real numbers, not {holds}; write .npy"
        )));
    }
    let values = Tensor::for_overwrite(header.dtype, &header.batch_shape(0))?;
    let schema = records(header, Batch { values, labels: header.labels.clone() })?.schema();
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false);
    let mut writer =
        ArrowWriter::try_new(file, schema, Some(properties.build())).map_err(failed)?;
    batches(&mut |batch| {
        interrupt::poll()?;
        writer.write(&records(header, batch)?).map_err(failed)?;
        if writer.in_progress_rows() * header.row_bytes() >= ROW_GROUP_BYTES {
            writer.flush().map_err(failed)?;
        }
        Ok(())
    })?;
    writer.close().map(drop).map_err(failed)
}

/// Named columns stay columns. Anything else is one column of numbers, lists or tensors.
fn records(header: &Header, Batch { values, labels }: Batch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    if header.shape.len() == 2 && header.columns.len() == header.width() {
        for (at, (name, _)) in header.columns.iter().enumerate() {
            let cells = values.view().slice(1, at..at + 1).to_tensor()?;
            columns.push(column(name, cells.reshape(&values.shape()[..1])?)?);
        }
    } else {
        columns.push(column("values", values)?);
    }
    let mut name = header.label_column.clone().unwrap_or_else(|| "labels".into());
    while columns.iter().any(|(field, _)| *field.name() == name) {
        name.push('_');
    }
    if let Some(Labels::Text(texts)) = labels {
        let array = StringArray::from_iter_values(texts.iter());
        columns.push((Field::new(name, DataType::Utf8, false), Arc::new(array)));
    } else if let Some(labels) = labels
        && let Some(numbers) = labels.to_tensor()?
    {
        columns.push(column(&name, numbers)?);
    }
    let (fields, arrays): (Vec<_>, _) = columns.into_iter().unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(failed)
}

fn column(name: &str, values: Tensor) -> Result<(Field, ArrayRef)> {
    let values = values.in_numpy()?;
    let shared = SHARED_TYPES.iter().find(|(dtype, _)| *dtype == values.dtype());
    let (_, data_type) = shared.expect("complex was refused");
    let mut array: ArrayRef = if *data_type == DataType::Boolean {
        Arc::new(values.bytes().iter().map(|&byte| byte != 0).collect::<BooleanArray>())
    } else {
        let data = ArrayData::builder(data_type.clone()).len(values.view().len());
        make_array(data.add_buffer(values.bytes().into()).build().map_err(failed)?)
    };
    let row_shape = &values.shape()[1..];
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
