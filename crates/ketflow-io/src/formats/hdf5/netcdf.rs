//! The attributes by which netCDF says that stored numbers are packed, missing or dates.

use std::collections::HashMap;

use hdf5_pure::{AttrValue, Dataset};
use ketflow_runtime::{Error, Result};
use ketflow_tensor::{DType, Element, Tensor, with_element};

use crate::model::{Header, Mapped, Nulls, Opened, Reader};

type Attributes = HashMap<String, AttrValue>;

/// How to get the values that stored numbers stand for.
struct Unpacking {
    header: Header,
    /// The type of the stored bits. The classic format has no unsigned one, and marks a signed one.
    packed: DType,
    /// `scale_factor` and `add_offset`, if it has either.
    scaling: Option<(f64, f64)>,
    missing: Vec<f64>,
    lowest: f64,
    highest: f64,
    nulls: Nulls,
}

/// `stored` itself, unless its attributes give its numbers another meaning.
pub fn unpack(
    stored: Box<dyn Reader>,
    dataset: &Dataset,
    attributes: &Attributes,
    nulls: Nulls,
) -> Opened {
    let text = |name| attributes.get(name).and_then(AttrValue::as_str).unwrap_or_default();
    if text("units").contains(" since ") {
        return Err(Error::format("it holds dates, which are no numbers; convert them first"));
    }
    let dtype = stored.header().dtype;
    let packed = match DType::from_kind('u', dtype.size()) {
        Some(unsigned) if dtype.kind() == 'i' && text("_Unsigned").eq_ignore_ascii_case("true") => {
            unsigned
        }
        _ => dtype,
    };
    // An attribute may have another type than the values that it is compared with.
    let as_packed = |number: f64| match packed {
        DType::F32 => f64::from(number as f32),
        _ if packed != dtype && number < 0.0 => number + 256f64.powi(dtype.size() as i32),
        _ => number,
    };
    let mut missing = numbers(attributes, "_FillValue")?;
    if missing.is_empty() {
        missing.extend(
            default_fill(dtype).filter(|fill| dataset.fill_value().ok() == Some(Some(*fill))),
        );
    }
    missing.extend(numbers(attributes, "missing_value")?);
    // NaN makes its row invalid as it is.
    missing.retain(|number| !number.is_nan() || nulls == Nulls::Zero);
    let missing: Vec<_> = missing.into_iter().map(as_packed).collect();

    let scaling = match (number(attributes, "scale_factor")?, number(attributes, "add_offset")?) {
        (None, None) => None,
        (scale, offset) => Some((scale.unwrap_or(1.0), offset.unwrap_or(0.0))),
    };
    let bound = |name: &str, end: usize| {
        let (name, at) =
            if attributes.contains_key(name) { (name, 0) } else { ("valid_range", end) };
        // Against the convention, some writers bound the unpacked values, in floats.
        let is_unpacked =
            scaling.is_some() && !dtype.is_float() && attributes.get(name)?.to_f64s().is_some();
        let bound = *numbers(attributes, name).ok()?.get(at)?;
        (!is_unpacked).then(|| as_packed(bound))
    };
    let (lowest, highest) = (bound("valid_min", 0), bound("valid_max", 1));
    if packed == dtype && scaling.is_none() && missing.is_empty() && lowest.or(highest).is_none() {
        return Ok(stored);
    }
    if dtype.is_complex() && scaling.is_some() {
        return Err(Error::format("it holds packed complex numbers; unpack them first"));
    }
    let dtype = if scaling.is_some() { DType::F64 } else { packed };
    let header = Header::new(dtype, stored.header().shape.clone());
    let lowest = lowest.unwrap_or(f64::NEG_INFINITY);
    let highest = highest.unwrap_or(f64::INFINITY);
    let mut rules = Unpacking { header, packed, scaling, missing, lowest, highest, nulls };
    if nulls == Nulls::Nan && !dtype.is_inexact() && rules.finds_missing(&*stored)? {
        rules.header.dtype = DType::F64;
    }
    let header = rules.header.clone();
    let map = move |first, values| Ok(rules.unpack(first, values)?.into());
    Ok(Box::new(Mapped { inner: stored, header, map, labels: None }))
}

/// What netCDF leaves where nothing was written, in a variable without `_FillValue`.
fn default_fill(dtype: DType) -> Option<f64> {
    match dtype {
        DType::I16 => Some(-32_767.0),
        DType::U16 => Some(65_535.0),
        DType::I32 => Some(-2_147_483_647.0),
        DType::U32 => Some(4_294_967_295.0),
        DType::I64 => Some((i64::MIN + 2) as f64),
        DType::U64 => Some((u64::MAX - 1) as f64),
        DType::F32 | DType::F64 => Some(9.969_209_968_386_869e36),
        _ => None,
    }
}

/// Empty if there is no such attribute.
fn numbers(attributes: &Attributes, name: &str) -> Result<Vec<f64>> {
    let Some(value) = attributes.get(name) else { return Ok(Vec::new()) };
    let signed = || Some(value.to_i64s()?.into_iter().map(|number| number as f64).collect());
    let unsigned = || Some(value.to_u64s()?.into_iter().map(|number| number as f64).collect());
    let written = || Some(vec![value.as_str()?.trim().parse().ok()?]);
    let numbers = value.to_f64s().or_else(signed).or_else(unsigned).or_else(written);
    numbers.ok_or_else(|| not_a_number(name))
}

fn number(attributes: &Attributes, name: &str) -> Result<Option<f64>> {
    match numbers(attributes, name)?[..] {
        [] => Ok(None),
        [number] => Ok(Some(number)),
        _ => Err(not_a_number(name)),
    }
}

fn not_a_number(name: &str) -> Error {
    Error::format(format!("its `{name}` is not one number; apply it yourself, and pass the array"))
}

impl Unpacking {
    fn is_missing(&self, value: f64) -> bool {
        let is_fill = |fill: &f64| *fill == value || (fill.is_nan() && value.is_nan());
        value < self.lowest || value > self.highest || self.missing.iter().any(is_fill)
    }

    fn missing_positions(&self, stored: &Tensor) -> Vec<usize> {
        with_element!(self.packed, E => {
            let values: &[E] = bytemuck::cast_slice(stored.bytes());
            (0..values.len()).filter(|&at| self.is_missing(values[at].to_f64())).collect()
        })
    }

    fn finds_missing(&self, stored: &(dyn Reader + 'static)) -> Result<bool> {
        for batch in stored.parts().flat_map(|part| stored.checked_batches("", part)) {
            if !self.missing_positions(&batch?.1.values).is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `first` is the number of the first row.
    fn unpack(&self, first: usize, stored: Tensor) -> Result<Tensor> {
        let stored = stored.reinterpret(self.packed)?;
        let missing = self.missing_positions(&stored);
        if let (Some(at), Nulls::Error) = (missing.first(), self.nulls) {
            return Err(Error::format(format!(
                "row {} has a missing value (a fill value, or one outside the valid range); set `nulls` to \"zero\" to read a missing feature as 0",
                first + at / self.header.width()
            )));
        }
        let mut values = stored.widen(self.header.dtype)?;
        if let (Some((scale, offset)), Some(values)) = (self.scaling, values.values_mut::<f64>()) {
            values.iter_mut().for_each(|value| *value = *value * scale + offset);
        }
        let fill = if self.nulls == Nulls::Nan { f64::NAN } else { 0.0 };
        let fill = Tensor::from_slice(&[fill], &[1])?.widen(self.header.dtype)?;
        let size = self.header.dtype.size();
        for at in missing {
            values.bytes_mut()[at * size..][..size].copy_from_slice(fill.bytes());
        }
        Ok(values)
    }
}
