//! Taking a table through the Arrow C stream interface.

mod plain;

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, StructArray,
    downcast_primitive_array, make_array,
};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use ketflow::{Dataset, Error, ReadOptions, SchemaRef, interrupt, threads};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::dlpack::capsule_pointer;
use crate::errors::{Raise, detached};
use crate::frame;

/// A table, and the addresses of the buffers that it borrows.
pub struct Table {
    pub dataset: Dataset,
    pub spans: Vec<Range<usize>>,
}

/// A stream whose types the package asks about, before it hands it on.
#[pyclass(frozen, module = "ketflow._native")]
pub struct ArrowStream {
    stream: Mutex<Option<Stream>>,
    #[pyo3(get)]
    holds_only_numbers: bool,
}

#[pymethods]
impl ArrowStream {
    /// It keeps the GIL, so the producer must have its schema at hand.
    #[new]
    fn new(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut stream = take_stream(capsule).ok_or_else(|| no_table("it is no capsule"))?;
        let schema = stream.take_schema().map_err(no_table)?;
        let holds_only_numbers = schema.children().all(|at| plain::number_type(at).is_some());
        stream.schema = Some(schema);
        Ok(Self { stream: Mutex::new(Some(stream)), holds_only_numbers })
    }
}

/// None unless `object` is from `__arrow_c_stream__`, or is an unused [`ArrowStream`].
pub fn take_stream(object: &Bound<'_, PyAny>) -> Option<Stream> {
    if let Ok(asked) = object.cast_exact::<ArrowStream>() {
        return threads::lock(&asked.get().stream).take();
    }
    let pointer = capsule_pointer(object, c"arrow_array_stream")?;
    // SAFETY: a capsule of this name holds a stream. It is moved out, and left marked as released.
    let exported = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
    Some(Stream { exported, schema: None })
}

/// The stream's rows as a data set.
pub fn read(py: Python<'_>, stream: Stream, options: &ReadOptions) -> PyResult<Table> {
    with_contents(py, stream, |contents| {
        if let [batch] = &contents.batches[..]
            // SAFETY: a stream's arrays have the type of its schema.
            && let Some(frame) = unsafe { plain::frame(&contents.schema, batch) }
        {
            return Ok(frame::open(frame, options)?);
        }
        let (schema, batches) = contents.import()?;
        let mut spans = Vec::with_capacity(schema.fields().len());
        for column in batches.iter().flat_map(RecordBatch::columns) {
            add_spans(column, &mut spans);
        }
        let batches = RecordBatchIterator::new(batches.into_iter().map(Ok), schema);
        Ok(Table { dataset: Dataset::from_arrow(batches, options)?, spans })
    })
}

/// The stream's schema, and all its batches.
pub fn record_batches(py: Python<'_>, stream: Stream) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    with_contents(py, stream, Contents::import)
}

/// Why a stream gives no data set.
enum Fault {
    NoTable(String),
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

fn no_table(cause: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!("the Arrow stream is not a table: {cause}"))
}

/// The GIL is released, since the producer's threads may need it.
fn with_contents<T: Send>(
    py: Python<'_>,
    mut stream: Stream,
    take: impl FnOnce(Contents) -> Result<T, Fault> + Send,
) -> PyResult<T> {
    match detached(py, move || Ok(stream.contents().and_then(take)))? {
        Ok(made) => Ok(made),
        Err(Fault::NoTable(cause)) => Err(no_table(cause)),
        Err(Fault::Other(error)) => Err(error).raise(),
    }
}

/// All that a stream has given.
struct Contents {
    schema: FFI_ArrowSchema,
    batches: Vec<Arc<FFI_ArrowArray>>,
}

impl Contents {
    /// arrow-array's own readers lose a dictionary's extension type, and give what lies under a null row.
    fn import(self) -> Result<(SchemaRef, Vec<RecordBatch>), Fault> {
        let schema = import_schema(&self.schema).map_err(Fault::NoTable)?;
        let mut batches = Vec::with_capacity(self.batches.len());
        let mut rows = 0;
        for exported in self.batches {
            interrupt::poll()?;
            let len = exported.len();
            // SAFETY: a stream's arrays have the type of its schema.
            let columns = unsafe { import_batch(exported, schema.fields(), rows) }?;
            rows += len;
            let length = RecordBatchOptions::new().with_row_count(Some(len));
            let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &length);
            batches.push(batch.map_err(failed)?);
        }
        Ok((schema, batches))
    }
}

pub struct Stream {
    exported: FFI_ArrowArrayStream,
    /// If it has been asked for already.
    schema: Option<FFI_ArrowSchema>,
}

impl Stream {
    fn take_schema(&mut self) -> Result<FFI_ArrowSchema, String> {
        if let Some(schema) = self.schema.take() {
            return Ok(schema);
        }
        let (Some(get_schema), Some(_)) = (self.exported.get_schema(), self.exported.release())
        else {
            return Err("it is already released".into());
        };
        let mut schema = FFI_ArrowSchema::empty();
        // SAFETY: the stream is not released.
        let code = unsafe { get_schema(&raw mut self.exported, &raw mut schema) };
        self.check(code)?;
        if schema.format() != "+s" {
            // Its batches may take long to come.
            import_schema(&schema)?;
        }
        Ok(schema)
    }

    fn contents(&mut self) -> Result<Contents, Fault> {
        let schema = self.take_schema().map_err(Fault::NoTable)?;
        let get_next =
            self.exported.get_next().ok_or_else(|| failed("its stream gives no batches"))?;
        let mut batches = Vec::new();
        loop {
            interrupt::poll()?;
            let mut batch = FFI_ArrowArray::empty();
            // SAFETY: the stream is not released, since it gave a schema.
            let code = unsafe { get_next(&raw mut self.exported, &raw mut batch) };
            self.check(code).map_err(failed)?;
            if batch.is_released() {
                return Ok(Contents { schema, batches });
            }
            batches.push(Arc::new(batch));
        }
    }

    /// The producer's message, unless its last call gave the `code` of success.
    fn check(&mut self, code: c_int) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: the last call has failed, and the stream is not released.
        let message =
            self.exported.get_last_error().map(|get| unsafe { get(&raw mut self.exported) });
        let Some(message) = message.filter(|message| !message.is_null()) else {
            return Err(format!("its producer failed with error {code}"));
        };
        // SAFETY: it is a C string that lives until the next call on the stream.
        let message = unsafe { CStr::from_ptr(message) };
        Err(format!("its producer failed: {}", message.to_string_lossy()))
    }
}

fn import_schema(exported: &FFI_ArrowSchema) -> Result<SchemaRef, String> {
    let field = Field::try_from(exported).map_err(|error| error.to_string())?;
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

/// The columns of a batch that starts at row `first`.
///
/// # Safety
/// `batch` must be a struct of these `fields`.
unsafe fn import_batch(
    batch: Arc<FFI_ArrowArray>,
    fields: &Fields,
    first: usize,
) -> ketflow::Result<Vec<ArrayRef>> {
    // SAFETY: each child has the type of its field.
    let plain = |(at, field): (_, &FieldRef)| unsafe { plain::array(&batch, at, field) };
    if let Some(columns) = fields.iter().enumerate().map(plain).collect() {
        return Ok(columns);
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
