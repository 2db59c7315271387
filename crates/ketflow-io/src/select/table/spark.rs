//! Spark's vectors, which one column stores as dense or sparse, row by row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int8Type, Int32Type};
use arrow_array::{Array, ArrayRef, Float64Array, ListLikeArray};
use arrow_schema::DataType;
use ketflow_runtime::Result;

use super::lists::{Fault, as_lists, item_type, ragged, require_room};

const SPARSE: i8 = 0;
const DENSE: i8 = 1;

pub fn is_vector(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let items =
        |field: usize| item_type(fields[field].data_type()).map(|(item, _)| item.data_type());
    fields.iter().map(|field| field.name()).eq(["type", "size", "indices", "values"])
        && (fields[0].data_type(), fields[1].data_type()) == (&DataType::Int8, &DataType::Int32)
        && (items(2), items(3)) == (Some(&DataType::Int32), Some(&DataType::Float64))
}

struct Vectors<'a> {
    kinds: &'a [i8],
    sizes: &'a [i32],
    indices: &'a dyn ListLikeArray,
    values: &'a dyn ListLikeArray,
}

impl<'a> Vectors<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        let fields = array.as_struct().columns();
        Self {
            kinds: fields[0].as_primitive::<Int8Type>().values(),
            sizes: fields[1].as_primitive::<Int32Type>().values(),
            indices: as_lists(&fields[2]),
            values: as_lists(&fields[3]),
        }
    }

    fn length(&self, row: usize) -> usize {
        if self.kinds[row] == SPARSE {
            self.sizes[row].max(0) as usize
        } else {
            self.values.element_range(row).len()
        }
    }
}

pub fn first_length(array: &ArrayRef) -> Option<usize> {
    (0..array.len()).find(|&row| array.is_valid(row)).map(|row| Vectors::new(array).length(row))
}

/// `length` values for each vector. A null one gives zeros.
pub fn densify(array: &ArrayRef, length: usize, fault: Fault) -> Result<ArrayRef> {
    require_room(array.len(), length)?;
    let vectors = Vectors::new(array);
    let indices = vectors.indices.values().as_primitive::<Int32Type>();
    let values = vectors.values.values().as_primitive::<Float64Type>();
    let mut dense = vec![0.0; array.len() * length];
    for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
        if vectors.length(row) != length {
            return Err(fault(row, &ragged(vectors.length(row), length)));
        }
        let out = &mut dense[row * length..][..length];
        let items = vectors.values.element_range(row);
        let damaged = || fault(row, "has a damaged Spark vector");
        if values.null_count() > 0 && items.clone().any(|item| values.is_null(item)) {
            return Err(damaged());
        }
        if vectors.kinds[row] == DENSE {
            out.copy_from_slice(&values.values()[items]);
            continue;
        }
        let places = &indices.values()[vectors.indices.element_range(row)];
        if vectors.kinds[row] != SPARSE || places.len() != items.len() {
            return Err(damaged());
        }
        for (&place, value) in places.iter().zip(&values.values()[items]) {
            *out.get_mut(place as usize).ok_or_else(damaged)? += value;
        }
    }
    Ok(Arc::new(Float64Array::from(dense)))
}
