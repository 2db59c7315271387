//! Arrow arrays of single values, as numbers or text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType,
};
use arrow_array::{Array, ArrayAccessor, ArrayRef, Float64Array, downcast_primitive_array};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use ketflow_tensor::DType;

use crate::model::rounding;

/// The types that both have, bit for bit but for bool.
pub const SHARED_TYPES: [(DType, DataType); 12] = [
    (DType::Bool, DataType::Boolean),
    (DType::I8, DataType::Int8),
    (DType::I16, DataType::Int16),
    (DType::I32, DataType::Int32),
    (DType::I64, DataType::Int64),
    (DType::U8, DataType::UInt8),
    (DType::U16, DataType::UInt16),
    (DType::U32, DataType::UInt32),
    (DType::U64, DataType::UInt64),
    (DType::F16, DataType::Float16),
    (DType::F32, DataType::Float32),
    (DType::F64, DataType::Float64),
];

pub fn number_type(data_type: &DataType) -> Option<DType> {
    match data_type {
        DataType::Null => Some(DType::Bool),
        _ if data_type.is_decimal() => Some(DType::F64),
        _ => SHARED_TYPES.iter().find(|(_, arrow)| arrow == data_type).map(|(dtype, _)| *dtype),
    }
}

/// Older writers store text as binary.
pub fn is_text(data_type: &DataType) -> bool {
    data_type.is_string()
        || matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// The values of an array that has a [`number_type`], with 0 for each null.
pub fn numbers(array: &ArrayRef) -> (DType, Buffer) {
    let dtype = number_type(array.data_type()).expect("the column's type was checked");
    let size = dtype.size();
    let values = match array.data_type() {
        DataType::Null => Buffer::from_vec(vec![0u8; array.len()]),
        DataType::Boolean => array.as_boolean().values().iter().map(u8::from).collect(),
        DataType::Decimal32(_, scale) => decimals::<Decimal32Type>(array, *scale),
        DataType::Decimal64(_, scale) => decimals::<Decimal64Type>(array, *scale),
        DataType::Decimal128(_, scale) => decimals::<Decimal128Type>(array, *scale),
        DataType::Decimal256(_, scale) => decimals::<Decimal256Type>(array, *scale),
        _ => {
            let data = array.to_data();
            data.buffers()[0].slice_with_length(data.offset() * size, data.len() * size)
        }
    };
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return (dtype, values);
    };
    // Old values can remain under a null.
    let mut values = values.to_vec();
    for item in (!nulls.inner()).set_indices() {
        values[item * size..][..size].fill(0);
    }
    (dtype, Buffer::from_vec(values))
}

/// An array's own bytes, if they are numbers of `dtype` and none is null.
pub fn plain_numbers(array: &ArrayRef, dtype: DType) -> Option<&[u8]> {
    let data_type = array.data_type();
    if !data_type.is_integer() && !data_type.is_floating() || number_type(data_type) != Some(dtype)
    {
        return None;
    }
    downcast_primitive_array! {
        array => (array.null_count() == 0).then(|| array.values().inner().as_slice()),
        _ => None,
    }
}

/// The position and the text of the first value that would change on its way to `wide`.
pub fn first_rounded(array: &ArrayRef, wide: DType) -> Option<(usize, String)> {
    let (dtype, values) = numbers(array);
    let text = |item| match array.data_type() {
        DataType::Decimal64(..) => array.as_primitive::<Decimal64Type>().value_as_string(item),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().value_as_string(item),
        _ => array.as_primitive::<Decimal256Type>().value_as_string(item),
    };
    match array.data_type() {
        // float64 gives back any 15 digits.
        DataType::Decimal64(16.., _)
        | DataType::Decimal128(16.., _)
        | DataType::Decimal256(16.., _) => {
            let floats = values.as_chunks().0;
            let is_kept = |at| rounding::keeps_digits(&text(at), f64::from_ne_bytes(floats[at]));
            let item = (0..array.len()).find(|&item| array.is_valid(item) && !is_kept(item))?;
            Some((item, text(item)))
        }
        _ => rounding::first_rounded(dtype, &values, wide)
            .map(|(item, value)| (item, value.to_string())),
    }
}

/// The nearest float64 to each, which a division gives only while both its operands are exact.
fn decimals<T: DecimalType<Native: std::fmt::Display>>(array: &ArrayRef, scale: i8) -> Buffer {
    use arrow_buffer::ArrowNativeType;
    let power = (0..=22).contains(&scale).then(|| 10u128.pow(scale as u32) as f64);
    let nearest = |digits: &T::Native| match (digits.to_i64(), power) {
        (Some(small), Some(power)) if small.unsigned_abs() < 1 << 53 => small as f64 / power,
        _ => format!("{digits}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN),
    };
    array.as_primitive::<T>().values().iter().map(nearest).collect()
}

/// The values of an array that has a [`number_type`], as float64 with NaN for each null.
pub fn with_nan(array: &ArrayRef, is_bool: bool) -> ArrayRef {
    let (dtype, stored) = numbers(array);
    let dtype = if is_bool { DType::Bool } else { dtype };
    let mut floats = vec![0f64; array.len()];
    dtype.widen_runs(&stored, DType::F64, bytemuck::cast_slice_mut(&mut floats), 1, 1);
    if let Some(nulls) = array.logical_nulls() {
        for item in (!nulls.inner()).set_indices() {
            floats[item] = f64::NAN;
        }
    }
    Arc::new(Float64Array::from(floats))
}

/// Gives `take` each value of an array that [`is_text`]. They need not be UTF-8.
pub fn for_each_text(array: &ArrayRef, take: impl FnMut(&[u8])) {
    fn each<A: ArrayAccessor<Item: AsRef<[u8]>>>(array: A, mut take: impl FnMut(&[u8])) {
        (0..array.len()).for_each(|row| take(array.value(row).as_ref()));
    }
    match array.data_type() {
        DataType::Utf8 => each(array.as_string::<i32>(), take),
        DataType::LargeUtf8 => each(array.as_string::<i64>(), take),
        DataType::Utf8View => each(array.as_string_view(), take),
        DataType::Binary => each(array.as_binary::<i32>(), take),
        DataType::LargeBinary => each(array.as_binary::<i64>(), take),
        _ => each(array.as_binary_view(), take),
    }
}

/// A value of an array that [`is_text`]. It need not be UTF-8.
pub fn text(array: &ArrayRef, row: usize) -> &[u8] {
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(row).as_bytes(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).as_bytes(),
        DataType::Utf8View => array.as_string_view().value(row).as_bytes(),
        DataType::Binary => array.as_binary::<i32>().value(row),
        DataType::LargeBinary => array.as_binary::<i64>().value(row),
        _ => array.as_binary_view().value(row),
    }
}
