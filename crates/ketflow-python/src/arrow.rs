//! Taking a table through the Arrow C stream interface.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, PrimitiveArray, RecordBatch, RecordBatchIterator, RecordBatchOptions,
    StructArray, downcast_integer, downcast_primitive_array, make_array,
};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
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
    let mut stream = Stream(stream);
    let outcome = detached(py, move || match stream.schema() {
        Ok(schema) => take(schema.clone(), stream.batches(&schema)?).map(Ok),
        Err(cause) => Ok(Err(cause)),
    })?;
    outcome
        .map_err(|cause| PyTypeError::new_err(format!("the Arrow stream is not a table: {cause}")))
}

/// arrow-array's own readers lose a dictionary's extension type, and give what lies under a null row.
struct Stream(FFI_ArrowArrayStream);

impl Stream {
    fn schema(&mut self) -> Result<SchemaRef, String> {
        let (Some(get_schema), Some(_)) = (self.0.get_schema(), self.0.release()) else {
            return Err("it is already released".into());
        };
        let mut exported = FFI_ArrowSchema::empty();
        // SAFETY: the stream is not released.
        let code = unsafe { get_schema(&raw mut self.0, &raw mut exported) };
        self.check(code)?;
        let field = Field::try_from(&exported).map_err(|error| error.to_string())?;
        let DataType::Struct(fields) = field.data_type() else {
            return Err(field.data_type().to_string());
        };
        let mut fields = fields.to_vec();
        for (field, child) in fields.iter_mut().zip(exported.children()) {
            // Such as pandas' periods.
            if let Some(Ok(metadata)) = child.dictionary().map(FFI_ArrowSchema::metadata) {
                *field = field.as_ref().clone().with_metadata(metadata).into();
            }
        }
        Ok(Schema::new_with_metadata(fields, field.metadata().clone()).into())
    }

    /// `schema` is its [own](Self::schema).
    fn batches(&mut self, schema: &SchemaRef) -> ketflow::Result<Vec<RecordBatch>> {
        let get_next = self.0.get_next().ok_or_else(|| failed("its stream gives no batches"))?;
        let mut batches = Vec::new();
        let mut rows = 0;
        loop {
            interrupt::poll()?;
            let mut exported = FFI_ArrowArray::empty();
            // SAFETY: the stream is not released, since it gave a schema.
            let code = unsafe { get_next(&raw mut self.0, &raw mut exported) };
            self.check(code).map_err(failed)?;
            if exported.is_released() {
                return Ok(batches);
            }
            let len = exported.len();
            // SAFETY: a stream's arrays have the type of its schema.
            let columns = unsafe { import(exported, schema.fields(), rows) }?;
            rows += len;
            let length = RecordBatchOptions::new().with_row_count(Some(len));
            let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &length);
            batches.push(batch.map_err(failed)?);
        }
    }

    /// The producer's message, unless its last call gave the `code` of success.
    fn check(&mut self, code: c_int) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: the last call has failed, and the stream is not released.
        let message = self.0.get_last_error().map(|get| unsafe { get(&raw mut self.0) });
        let Some(message) = message.filter(|message| !message.is_null()) else {
            return Err(format!("its producer failed with error {code}"));
        };
        // SAFETY: it is a C string that lives until the next call on the stream.
        let message = unsafe { CStr::from_ptr(message) };
        Err(format!("its producer failed: {}", message.to_string_lossy()))
    }
}

/// The columns of a batch that starts at row `first`.
///
/// # Safety
/// `batch` must be a struct of these `fields`.
unsafe fn import(
    batch: FFI_ArrowArray,
    fields: &Fields,
    first: usize,
) -> ketflow::Result<Vec<ArrayRef>> {
    let batch = Arc::new(batch);
    if batch.null_count() == 0 && batch.offset() == 0 && batch.num_children() == fields.len() {
        // SAFETY: each child has the type of its field.
        let plain = |(at, field): (_, &FieldRef)| unsafe { plain_numbers(&batch, at, field) };
        if let Some(columns) = fields.iter().enumerate().map(plain).collect() {
            return Ok(columns);
        }
    }
    let batch = Arc::into_inner(batch).expect("the columns that shared it are dropped");
    // SAFETY: the caller vouches for the type.
    let data = unsafe { from_ffi_and_data_type(batch, DataType::Struct(fields.clone())) };
    let (_, columns, nulls) = StructArray::from(data.map_err(failed)?).into_parts();
    if let Some(null) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
        let row = first + null;
        return Err(failed(format!("row {row} is null as a whole; drop such rows first")));
    }
    Ok(columns)
}

/// A batch's column, if it is aligned numbers without a null. arrow-array takes several times as long.
///
/// # Safety
/// That child of `batch` must have the type of `field`.
unsafe fn plain_numbers(batch: &Arc<FFI_ArrowArray>, at: usize, field: &Field) -> Option<ArrayRef> {
    let data_type = field.data_type();
    let size = data_type.primitive_width()?;
    let column = batch.child(at);
    if column.null_count() != 0 || column.len() != batch.len() || column.num_buffers() != 2 {
        return None;
    }
    let start = NonNull::new(column.buffer(1).cast_mut())?;
    if column.is_empty() || !start.addr().get().is_multiple_of(size) {
        return None;
    }
    // SAFETY: the buffer holds `len` values after `offset`, until the batch is released.
    let values = unsafe {
        let start = start.add(column.offset() * size);
        Buffer::from_custom_allocation(start, column.len() * size, batch.clone())
    };
    macro_rules! array_of {
        ($number:ty) => {
            Some(Arc::new(PrimitiveArray::<$number>::new(values.into(), None)))
        };
    }
    downcast_integer! {
        data_type => (array_of),
        DataType::Float32 => array_of!(Float32Type),
        DataType::Float64 => array_of!(Float64Type),
        _ => None,
    }
}

fn add_spans(array: &ArrayRef, spans: &mut Vec<Range<usize>>) {
    let span = |bytes: &[u8]| bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len();
    spans.extend(array.nulls().map(|nulls| span(nulls.buffer())));
    downcast_primitive_array! {
        array => return spans.push(span(array.values().inner())),
        _ => {}
    }
    let data = array.to_data();
    spans.extend(data.buffers().iter().map(|buffer| span(buffer)));
    for child in data.child_data() {
        add_spans(&make_array(child.clone()), spans);
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::format(cause).in_file("the table")
}
