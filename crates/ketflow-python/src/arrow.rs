//! Taking a table through the Arrow C stream interface.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{
    Array, ArrayReader, ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, make_array,
};
use arrow_schema::{DataType, Schema};
use ketflow::{Dataset, Error, ReadOptions, SchemaRef, interrupt};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::dlpack::capsule_pointer;
use crate::errors::detached;

/// A table, and the addresses of the buffers that it borrows.
pub struct Table {
    pub dataset: Dataset,
    pub spans: Vec<Range<usize>>,
}

/// None unless `capsule` is from `__arrow_c_stream__`.
pub fn take_stream(capsule: &Bound<'_, PyAny>) -> Option<FFI_ArrowArrayStream> {
    let stream = capsule_pointer(capsule, c"arrow_array_stream")?;
    // SAFETY: a capsule of this name holds a stream. It is moved out, and left marked as released.
    Some(unsafe { FFI_ArrowArrayStream::from_raw(stream.cast().as_ptr()) })
}

/// The stream's rows as a data set.
pub fn read(
    py: Python<'_>,
    stream: FFI_ArrowArrayStream,
    options: &ReadOptions,
) -> PyResult<Table> {
    with_batches(py, stream, |schema, batches| {
        let mut spans = Vec::with_capacity(schema.fields().len());
        for column in batches.iter().flat_map(RecordBatch::columns) {
            add_spans(column, &mut spans);
        }
        let batches = RecordBatchIterator::new(batches.into_iter().map(Ok), schema);
        Ok(Table { dataset: Dataset::from_arrow(batches, options)?, spans })
    })
}

/// The stream's schema, and all its batches.
pub fn record_batches(
    py: Python<'_>,
    stream: FFI_ArrowArrayStream,
) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    with_batches(py, stream, |schema, batches| Ok((schema, batches)))
}

/// The GIL is released, since the producer's threads may need it.
fn with_batches<T: Send>(
    py: Python<'_>,
    stream: FFI_ArrowArrayStream,
    take: impl FnOnce(SchemaRef, Vec<RecordBatch>) -> ketflow::Result<T> + Send,
) -> PyResult<T> {
    let outcome = detached(py, || match open(stream) {
        Ok((structs, schema)) => take(schema.clone(), as_batches(structs, &schema)?).map(Ok),
        Err(cause) => Ok(Err(cause)),
    })?;
    outcome
        .map_err(|cause| PyTypeError::new_err(format!("the Arrow stream is not a table: {cause}")))
}

fn as_batches(structs: ArrayStreamReader, schema: &SchemaRef) -> ketflow::Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    let mut rows = 0;
    for array in structs {
        interrupt::poll()?;
        let array = array.map_err(failed)?;
        // arrow-array's own reader of tables would give whatever lies under a null row.
        if let Some(null) = array.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) {
            let row = rows + null;
            return Err(failed(format!("row {row} is null as a whole; drop such rows first")));
        }
        rows += array.len();
        let length = RecordBatchOptions::new().with_row_count(Some(array.len()));
        let columns = array.as_struct().columns().to_vec();
        let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &length);
        batches.push(batch.map_err(failed)?);
    }
    Ok(batches)
}

/// The stream's reader, and its schema.
fn open(mut stream: FFI_ArrowArrayStream) -> Result<(ArrayStreamReader, SchemaRef), String> {
    let mut exported = FFI_ArrowSchema::empty();
    if let (Some(get_schema), Some(_)) = (stream.get_schema(), stream.release()) {
        // SAFETY: the stream is not released. If this fails, so does the reader's own request.
        unsafe { get_schema(&raw mut stream, &raw mut exported) };
    }
    let structs = ArrayStreamReader::try_new(stream).map_err(|error| error.to_string())?;
    let field = structs.field();
    let DataType::Struct(fields) = field.data_type() else {
        return Err(field.data_type().to_string());
    };
    // arrow-schema drops the extension type of a dictionary's values, such as pandas' periods.
    let mut fields = fields.to_vec();
    for (field, child) in fields.iter_mut().zip(exported.children()) {
        if let Some(Ok(metadata)) = child.dictionary().map(FFI_ArrowSchema::metadata) {
            *field = field.as_ref().clone().with_metadata(metadata).into();
        }
    }
    let schema = Schema::new(fields).with_metadata(field.metadata().clone());
    Ok((structs, schema.into()))
}

fn add_spans(array: &ArrayRef, spans: &mut Vec<Range<usize>>) {
    let data = array.to_data();
    for buffer in data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer())) {
        let start = buffer.as_ptr().addr();
        spans.push(start..start + buffer.len());
    }
    for child in data.child_data() {
        add_spans(&make_array(child.clone()), spans);
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::format(cause).in_file("the table")
}
