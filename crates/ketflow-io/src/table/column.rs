//! One Arrow column as numbers of a fixed shape, or as labels.

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::{DType, TensorView, element_count};
use serde_json::Value;

use super::lists::{self, Lists};
use super::{leaves, spark};
use crate::{Labels, Nulls};

pub struct Column {
    pub name: String,
    /// Its place among the columns that are read.
    pub slot: usize,
    /// None for text.
    pub dtype: Option<DType>,
    /// The length of its lists at each depth, once that is known.
    lengths: Vec<Option<usize>>,
    /// For a tensor column: the stored shape, and which stored axis each logical one is.
    tensor: Option<(Vec<usize>, Vec<usize>)>,
}

impl Column {
    pub fn new(field: &Field, slot: usize, is_label: bool) -> Result<Self> {
        let (mut lengths, mut leaf) = (Vec::new(), lists::plain_type(field.data_type()));
        while let Some((inner, length)) = lists::item_type(leaf) {
            lengths.push(length);
            leaf = lists::plain_type(inner);
        }
        if lengths.is_empty() && spark::is_vector(leaf) {
            (lengths, leaf) = (vec![None], &DataType::Float64);
        }
        let (name, dtype) = (field.name().clone(), leaves::number_type(leaf));
        let way_out = match (dtype, leaves::is_text(leaf) && lengths.is_empty(), is_label) {
            (Some(_), ..) | (_, true, true) => None,
            (_, true, false) => Some("name it as the `label` or leave it out of `columns`"),
            (_, false, false) => Some("leave it out of `columns`"),
            (_, false, true) => Some("labels are numbers or text"),
        };
        if let Some(way_out) = way_out {
            let (name, holds) = (excerpt(&name), excerpt(&field.data_type().to_string()));
            return Err(Error::format(format!(
                "column {name} is not numeric but {holds}; {way_out}"
            )));
        }
        let mut column = Self { name, slot, dtype, lengths, tensor: None };
        if field.extension_type_name() == Some("arrow.fixed_shape_tensor") {
            let damaged = || {
                Error::format(format!(
                    "column {} has damaged tensor metadata",
                    excerpt(field.name())
                ))
            };
            column.tensor = Some(column.tensor_axes(field).ok_or_else(damaged)?);
        }
        Ok(column)
    }

    /// Read here because arrow-schema refuses the key `permutation`, which pyarrow writes.
    fn tensor_axes(&self, field: &Field) -> Option<(Vec<usize>, Vec<usize>)> {
        let json: Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
        let numbers = |key| serde_json::from_value::<Option<Vec<usize>>>(json[key].clone()).ok();
        let shape = numbers("shape")??;
        let axes = numbers("permutation")?.or(numbers("permutations")?);
        let axes = axes.unwrap_or_else(|| (0..shape.len()).collect());
        let valid = self.lengths == [element_count(&shape).ok()]
            && axes.len() == shape.len()
            && (0..shape.len()).all(|axis| axes.contains(&axis));
        valid.then_some((shape, axes))
    }

    pub fn is_measured(&self) -> bool {
        !self.lengths.contains(&None)
    }

    /// Takes the lengths that are still unknown from the first lists in `array` that are not null.
    pub fn measure(&mut self, mut array: ArrayRef) -> Result<()> {
        if spark::is_vector(lists::plain_type(array.data_type())) {
            self.lengths[0] = self.lengths[0].or(spark::first_length(&lists::plain(&array)?));
            return Ok(());
        }
        for length in &mut self.lengths {
            let plain = lists::plain(&array)?;
            let lists = Lists::new(&plain);
            let Some(first) = (0..plain.len()).find(|&row| plain.is_valid(row)) else { break };
            let items = lists.items(first);
            length.get_or_insert(items.len());
            array = lists.values.slice(items.start, items.len());
        }
        // An empty list leaves nothing to measure below it.
        if let Some(empty) = self.lengths.iter().position(|length| *length == Some(0)) {
            self.lengths[empty..].iter_mut().for_each(|length| *length = length.or(Some(0)));
        }
        Ok(())
    }

    /// The shape of one row.
    pub fn shape(&self) -> Vec<usize> {
        match &self.tensor {
            Some((shape, axes)) => axes.iter().map(|&axis| shape[axis]).collect(),
            None => self.lengths.iter().map(|length| length.unwrap_or(0)).collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.lengths.iter().map(|length| length.unwrap_or(0)).product()
    }

    /// Gives `take` the column's numbers in row-major order. `first` is its first row's number.
    pub fn with_numbers<T>(
        &self,
        first: usize,
        array: &ArrayRef,
        nulls: Nulls,
        take: impl FnOnce(DType, &[u8]) -> T,
    ) -> Result<T> {
        let way_out = "set `nulls` to \"zero\" to read nulls as 0";
        let leaves = self.leaves(first, array, (nulls == Nulls::Error).then_some(way_out))?;
        self.in_logical_order(array.len(), &leaves, take)
    }

    pub fn no_labels(&self) -> Labels {
        match self.dtype {
            Some(dtype) => Labels::Numbers {
                dtype,
                shape: [vec![0], self.shape()].concat(),
                bytes: Vec::new(),
            },
            None => Labels::Text(Vec::new()),
        }
    }

    pub fn labels(&self, first: usize, array: &ArrayRef) -> Result<Labels> {
        let leaves = self.leaves(first, array, Some("every row needs a label"))?;
        if self.dtype.is_none() {
            let not_text = |row| self.fault(first + row, "is not UTF-8 text");
            return leaves::texts(&leaves).map(Labels::Text).map_err(not_text);
        }
        let shape = [vec![array.len()], self.shape()].concat();
        self.in_logical_order(array.len(), &leaves, |dtype, bytes| Labels::Numbers {
            dtype,
            shape,
            bytes: bytes.to_vec(),
        })
    }

    fn in_logical_order<T>(
        &self,
        rows: usize,
        leaves: &ArrayRef,
        take: impl FnOnce(DType, &[u8]) -> T,
    ) -> Result<T> {
        let (dtype, numbers) = leaves::numbers(leaves);
        let Some((shape, axes)) = self.tensor.as_ref().filter(|(_, axes)| !axes.is_sorted()) else {
            return Ok(take(dtype, &numbers));
        };
        let shape = [&[rows], &shape[..]].concat();
        let stored = TensorView::new(
            dtype,
            &shape,
            &TensorView::row_major_strides(dtype, &shape),
            &numbers,
            0,
        )?;
        let axes: Vec<_> = [0].into_iter().chain(axes.iter().map(|axis| axis + 1)).collect();
        Ok(take(dtype, stored.permute(&axes)?.to_tensor()?.bytes()))
    }

    /// The innermost values, `width` for each row. With `refuse_nulls`, the advice if there is one.
    fn leaves(
        &self,
        first: usize,
        array: &ArrayRef,
        refuse_nulls: Option<&str>,
    ) -> Result<ArrayRef> {
        let (mut array, mut per_row) = (lists::plain(array)?, 1);
        let mut lengths = self.lengths.iter().map(|length| length.unwrap_or(0));
        loop {
            if array.data_type().is_null() {
                lists::require_room(array.len(), 1)?;
            }
            let fault = |item: usize, cause: &str| self.fault(first + item / per_row, cause);
            if let Some(way_out) = refuse_nulls
                && let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0)
            {
                let item = nulls.iter().position(|valid| !valid).unwrap_or(0);
                return Err(fault(
                    item,
                    &format!("has a null (which is how pandas stores NaN too); {way_out}"),
                ));
            }
            let Some(length) = lengths.next() else { return Ok(array) };
            let items = match spark::is_vector(array.data_type()) {
                true => spark::densify(&array, length, &fault),
                false => Lists::new(&array).flatten(length, &fault),
            };
            array = lists::plain(&items?)?;
            per_row *= length.max(1);
        }
    }

    fn fault(&self, row: usize, cause: &str) -> Error {
        Error::format(format!("row {row}: column {} {cause}", excerpt(&self.name)))
    }
}
