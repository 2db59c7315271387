//! One Arrow column as numbers of a fixed shape, or as labels.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use ketflow_runtime::{Error, Result, excerpt, memory};
use ketflow_tensor::{DType, TensorView, element_count};
use serde_json::Value;

use super::images::ImageColumn;
use super::{leaves, lists, spark};
use crate::model::{Labels, Nulls, Texts, rounding};
use crate::select::numbers::Numbers;

pub const HAS_NULL: &str = "has a null (which is how pandas stores NaN too)";
const BOOL8: &str = "arrow.bool8";
const TENSOR: &str = "arrow.fixed_shape_tensor";
/// Hugging Face's and Ray's arrays, which are the lists that they are stored as.
const PLAIN_EXTENSIONS: [&str; 2] = ["datasets.features.", "ray.data.arrow_tensor"];
/// The memory is checked each time that this much text has been made into labels.
const TEXT_BYTES: u64 = 32 << 20;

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
    /// The bytes of all the text that it has given as labels.
    text_bytes: AtomicU64,
    pub images: Option<ImageColumn>,
}

impl Column {
    pub fn new(field: &Field, slot: usize, is_label: bool) -> Result<Self> {
        let refusal =
            |cause: String| Error::format(format!("column {} {cause}", excerpt(field.name())));
        let mut lengths = Vec::new();
        let mut leaf = field;
        let mut extension = foreign_extension(field, true);
        while let Some((item, length)) = lists::item_type(lists::plain_type(leaf.data_type())) {
            lengths.push(length);
            leaf = item;
            extension = extension.or(foreign_extension(item, false));
        }
        let leaf_type = lists::plain_type(leaf.data_type());
        let is_text = lengths.is_empty() && leaves::is_text(leaf_type);
        let dtype = if extension.is_some() {
            None
        } else if lengths.is_empty() && spark::is_vector(leaf_type) {
            lengths.push(None);
            Some(DType::F64)
        } else if leaf.extension_type_name() == Some(BOOL8) && *leaf_type == DataType::Int8 {
            Some(DType::Bool)
        } else {
            leaves::number_type(leaf_type)
        };
        if dtype.is_none() && !(is_text && is_label) {
            let way_out = if is_label {
                "labels are numbers or text"
            } else if is_text {
                "name it as the `label`, put it in `exclude` or leave it out of `columns`"
            } else {
                "put it in `exclude` or leave it out of `columns`"
            };
            let holds = extension.map_or_else(|| field.data_type().to_string(), str::to_owned);
            return Err(refusal(format!("is not numeric but {}; {way_out}", excerpt(&holds))));
        }
        let mut tensor = None;
        if field.extension_type_name() == Some(TENSOR) {
            let (shape, axes) = tensor_axes(field, &lengths)
                .ok_or_else(|| refusal("has damaged tensor metadata".into()))?;
            if axes.iter().enumerate().any(|(at, &axis)| axes[axis] != at) {
                return Err(refusal(format!(
                    "has tensors with the permutation {axes:?}, which Arrow's specification and pyarrow read in opposite ways; save them without one, as from `np.ascontiguousarray(tensors)`"
                )));
            }
            tensor = Some((shape, axes));
        }
        let name = field.name().clone();
        Ok(Self { name, slot, dtype, lengths, tensor, text_bytes: 0.into(), images: None })
    }

    pub fn of_images(images: ImageColumn, slot: usize) -> Self {
        Self {
            name: images.name.clone(),
            slot,
            dtype: Some(images.rows.dtype()),
            lengths: images.rows.shape().into_iter().map(Some).collect(),
            tensor: None,
            text_bytes: 0.into(),
            images: Some(images),
        }
    }

    /// How many channels its images are given, if it has images.
    pub fn channels(&self) -> Option<usize> {
        self.images.as_ref().map(|images| images.rows.channels)
    }

    pub fn set_channels(&mut self, channels: usize) {
        if let Some(mut images) = self.images.take() {
            images.rows.channels = channels;
            *self = Self::of_images(images, self.slot);
        }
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
            let lists = lists::as_lists(&plain);
            let Some(first) = (0..plain.len()).find(|&row| plain.is_valid(row)) else { break };
            let items = lists.element_range(first);
            length.get_or_insert(items.len());
            array = lists.values().slice(items.start, items.len());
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
        let leaves =
            self.leaves(first, array, (nulls == Nulls::Error).then_some(Nulls::WAY_OUT))?;
        if nulls == Nulls::Nan && leaves.logical_null_count() > 0 {
            let is_bool = self.dtype == Some(DType::Bool);
            return self.in_logical_order(array.len(), &leaves::with_nan(&leaves, is_bool), take);
        }
        self.in_logical_order(array.len(), &leaves, take)
    }

    /// The array's own bytes, if each row is one number.
    pub fn plain_numbers<'a>(&self, array: &'a ArrayRef) -> Option<Numbers<'a>> {
        // An extension type can make booleans of int8, so the array's type is not enough.
        let dtype = self.dtype?;
        Some(Numbers { dtype, bytes: leaves::plain_numbers(array, dtype)? })
    }

    /// Whether any of its values is null.
    pub fn has_nulls(&self, first: usize, array: &ArrayRef) -> Result<bool> {
        if self.images.is_some() {
            return Ok(array.logical_null_count() > 0);
        }
        Ok(self.leaves(first, array, None)?.logical_null_count() > 0)
    }

    /// Fails if one of its integers or decimals would change on its way to `wide`.
    pub fn refuse_rounding(&self, first: usize, array: &ArrayRef, wide: DType) -> Result<()> {
        if !matches!(self.dtype, Some(DType::I64 | DType::U64 | DType::F64)) {
            return Ok(());
        }
        let leaves = self.leaves(first, array, None)?;
        let Some((item, value)) = leaves::first_rounded(&leaves, wide) else { return Ok(()) };
        Err(self.fault(first + item / self.width(), &rounding::cause(value)))
    }

    pub fn no_labels(&self) -> Labels {
        let Some(dtype) = self.dtype else { return Labels::Text(Texts::default()) };
        Labels::Numbers { dtype, shape: [vec![0], self.shape()].concat(), bytes: Vec::new() }
    }

    pub fn labels(&self, first: usize, array: &ArrayRef) -> Result<Labels> {
        let leaves = self.leaves(first, array, Some("every row needs a label"))?;
        if self.dtype.is_none() {
            return self.texts(first, &leaves).map(Labels::Text);
        }
        let shape = [vec![array.len()], self.shape()].concat();
        let labels = |dtype, bytes: &[u8]| Labels::Numbers { dtype, shape, bytes: bytes.to_vec() };
        self.in_logical_order(array.len(), &leaves, labels)
    }

    fn texts(&self, first: usize, array: &ArrayRef) -> Result<Texts> {
        // A dictionary can stand for any amount of text, and the labels of many batches add up.
        let mut bytes = 0;
        leaves::for_each_text(array, |text| bytes += text.len() as u64);
        let before = self.text_bytes.fetch_add(bytes, Ordering::Relaxed);
        if before % TEXT_BYTES + bytes >= TEXT_BYTES {
            let available = memory::available();
            if available < 2 * (bytes + TEXT_BYTES) {
                return Err(Error::Memory(format!(
                    "the text in column {} comes to over {}, and {} of memory is available; use numbers as labels",
                    excerpt(&self.name),
                    memory::readable((before + bytes).into()),
                    memory::readable(available.into())
                )));
            }
        }
        let mut joined = Vec::with_capacity(bytes as usize);
        let mut ends = Vec::with_capacity(array.len());
        leaves::for_each_text(array, |text| {
            joined.extend_from_slice(text);
            ends.push(joined.len());
        });
        Texts::from_utf8(joined, ends).map_err(|row| self.fault(first + row, "is not UTF-8 text"))
    }

    fn in_logical_order<T>(
        &self,
        rows: usize,
        leaves: &ArrayRef,
        take: impl FnOnce(DType, &[u8]) -> T,
    ) -> Result<T> {
        let (mut dtype, mut numbers) = leaves::numbers(leaves);
        if (dtype, self.dtype) == (DType::I8, Some(DType::Bool)) {
            dtype = DType::Bool;
            numbers = numbers.iter().map(|&byte| byte.min(1)).collect();
        }
        let Some((shape, axes)) = self.tensor.as_ref().filter(|(_, axes)| !axes.is_sorted()) else {
            return Ok(take(dtype, &numbers));
        };
        let shape = [&[rows], &shape[..]].concat();
        let strides = TensorView::row_major_strides(dtype, &shape);
        let stored = TensorView::new(dtype, &shape, &strides, &numbers, 0)?;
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
        let mut array = lists::plain(array)?;
        let mut per_row = 1;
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
                return Err(fault(item, &format!("{HAS_NULL}; {way_out}")));
            }
            if let Some(images) = &self.images {
                return images.decode(first, &array);
            }
            let Some(length) = lengths.next() else { return Ok(array) };
            array = if spark::is_vector(array.data_type()) {
                spark::densify(&array, length, &fault)?
            } else {
                lists::plain(&lists::flatten(&array, length, &fault)?)?
            };
            per_row *= length.max(1);
        }
    }

    fn fault(&self, row: usize, cause: &str) -> Error {
        Error::format(format!("row {row}: column {} {cause}", excerpt(&self.name)))
    }
}

/// The field's extension type, if its values may stand for something else, as a period's do.
fn foreign_extension(field: &Field, is_outermost: bool) -> Option<&str> {
    let name = field.extension_type_name()?;
    let is_permuted =
        field.extension_type_metadata().is_some_and(|json| json.contains("permutation"));
    let is_known = match name {
        BOOL8 => true,
        TENSOR => is_outermost || !is_permuted,
        _ => PLAIN_EXTENSIONS.iter().any(|prefix| name.starts_with(prefix)),
    };
    (!is_known).then_some(name)
}

/// Read here because arrow-schema refuses the key `permutation`, which pyarrow writes.
fn tensor_axes(field: &Field, lengths: &[Option<usize>]) -> Option<(Vec<usize>, Vec<usize>)> {
    let json: Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
    let numbers = |key| serde_json::from_value::<Option<Vec<usize>>>(json[key].clone()).ok();
    let shape = numbers("shape")??;
    let axes = numbers("permutation")?.or(numbers("permutations")?);
    let axes = axes.unwrap_or_else(|| (0..shape.len()).collect());
    let valid = lengths == [element_count(&shape).ok()]
        && axes.len() == shape.len()
        && (0..shape.len()).all(|axis| axes.contains(&axis));
    valid.then_some((shape, axes))
}
