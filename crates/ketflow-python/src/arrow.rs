//! Taking a table through the Arrow C stream interface.

use std::fmt::Display;
use std::io;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{
    Array, ArrayReader, RecordBatch, RecordBatchIterator, RecordBatchReader, new_empty_array,
};
use ketflow::Error;
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;

/// None unless `capsule` is from `__arrow_c_stream__`.
pub fn take_stream(capsule: &Bound<'_, PyAny>) -> Option<PyResult<impl RecordBatchReader + use<>>> {
    let name = c"arrow_array_stream".as_ptr();
    // SAFETY: a capsule of this name holds a stream. It is moved out, and left marked as released.
    let stream = unsafe {
        if ffi::PyCapsule_IsValid(capsule.as_ptr(), name) != 1 {
            return None;
        }
        ArrayStreamReader::from_raw(ffi::PyCapsule_GetPointer(capsule.as_ptr(), name).cast())
    };
    Some(stream.map_err(no_table).and_then(record_batches))
}

fn no_table(cause: impl Display) -> PyErr {
    PyTypeError::new_err(format!("the Arrow stream is not a table: {cause}"))
}

/// arrow-array's own reader of tables would give whatever lies under a null row.
fn record_batches(structs: ArrayStreamReader) -> PyResult<impl RecordBatchReader> {
    let (field, mut rows) = (structs.field().clone(), 0);
    let empty = new_empty_array(field.data_type());
    let empty =
        RecordBatch::from(empty.as_struct_opt().ok_or_else(|| no_table(field.data_type()))?);
    let schema = empty.schema().as_ref().clone().with_metadata(field.metadata().clone());
    let batches = structs.map(move |array| {
        let array = array?;
        if let Some(null) = array.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) {
            let cause = format!("row {} is null as a whole; drop such rows first", rows + null);
            return Err(io::Error::other(Error::format(cause)).into());
        }
        rows += array.len();
        Ok(RecordBatch::from(array.as_struct()))
    });
    Ok(RecordBatchIterator::new(batches, schema.into()))
}
