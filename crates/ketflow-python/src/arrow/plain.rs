//! Borrowing columns of plain numbers from Arrow's C structures. arrow-array takes several times as long.

use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, PrimitiveArray, downcast_integer};
use arrow_buffer::Buffer;
use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field};
use ketflow::{DType, Frame, Strided};

use crate::dlpack::Imported;

/// The type of a column's values, if each is one number that stands for itself.
pub fn number_type(column: &FFI_ArrowSchema) -> Option<DType> {
    let dtype = match column.format() {
        "c" => DType::I8,
        "s" => DType::I16,
        "i" => DType::I32,
        "l" => DType::I64,
        "C" => DType::U8,
        "S" => DType::U16,
        "I" => DType::U32,
        "L" => DType::U64,
        "e" => DType::F16,
        "f" => DType::F32,
        "g" => DType::F64,
        _ => return None,
    };
    // A dictionary has the format of its indices.
    if column.dictionary().is_some()
        || column.metadata().ok()?.contains_key(EXTENSION_TYPE_NAME_KEY)
    {
        return None;
    }
    Some(dtype)
}

/// Where the values of a batch's column start, if it has some, they are aligned, and none is null.
fn first_value(batch: &FFI_ArrowArray, at: usize, size: usize) -> Option<NonNull<u8>> {
    if batch.null_count() != 0 || batch.offset() != 0 || at >= batch.num_children() {
        return None;
    }
    let column = batch.child(at);
    if column.null_count() != 0 || column.len() != batch.len() || column.num_buffers() != 2 {
        return None;
    }
    let start = NonNull::new(column.buffer(1).cast_mut())?;
    if column.is_empty() || !start.addr().get().is_multiple_of(size) {
        return None;
    }
    NonNull::new(start.as_ptr().wrapping_add(column.offset() * size))
}

/// A batch as a frame, if all its columns are plain numbers.
///
/// # Safety
/// `batch` must have the type of `schema`.
pub unsafe fn frame(
    schema: &FFI_ArrowSchema,
    batch: &Arc<FFI_ArrowArray>,
) -> Option<Frame<Imported>> {
    let types: Vec<_> = schema.children().map(number_type).collect::<Option<_>>()?;
    let names = schema.children().map(|column| column.name().unwrap_or_default()).collect();
    let mut frame = Frame::new(batch.len(), names);
    for (position, dtype) in types.into_iter().enumerate() {
        let start = first_value(batch, position, dtype.size())?;
        let layout =
            Strided::row_major(dtype, &[1, batch.len()], (), start.expose_provenance().get());
        // SAFETY: the column holds so many values of this type, until the batch is released.
        let values = unsafe { Imported::from_raw(batch.clone(), layout, false) };
        frame.add_block(values, std::iter::once(position)).ok()?;
    }
    if let Some(json) = schema.metadata().ok()?.get("pandas") {
        frame.set_pandas_metadata(json);
    }
    Some(frame)
}

/// A batch's column, if it is plain numbers.
///
/// # Safety
/// That child of `batch` must have the type of `field`.
pub unsafe fn array(batch: &Arc<FFI_ArrowArray>, at: usize, field: &Field) -> Option<ArrayRef> {
    let data_type = field.data_type();
    let size = data_type.primitive_width()?;
    let start = first_value(batch, at, size)?;
    // SAFETY: the column holds so many values of this size, until the batch is released.
    let values =
        unsafe { Buffer::from_custom_allocation(start, batch.len() * size, batch.clone()) };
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
