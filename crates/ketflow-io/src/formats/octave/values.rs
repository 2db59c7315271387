//! The lines of numbers under a variable's keywords.

use ketflow_runtime::{Error, Result, memory, threads};
use ketflow_tensor::{
    Complex64, DType, Element, SparseTensor, Tensor, element_count, with_element,
};

use super::Variable;
use crate::formats::common::text::{CHUNK_BYTES, Fault, Fields, Syntax, Text, entries, shown};
use crate::formats::common::{in_memory, sparse_file};
use crate::model::Opened;
use crate::source::Source;

const SYNTAX: Syntax = Syntax { comments: b"#%", count_items: None };

/// `source` ends where the variable does.
pub fn read(source: &Source, variable: &Variable) -> Opened {
    let text = Text::survey(source, SYNTAX, variable.start, CHUNK_BYTES)?;
    if variable.kind.ends_with("range") {
        return Ok(in_memory(range(&text)?));
    }
    let dtype = variable.dtype()?;
    let shape = &variable.shape;
    if let Some(count) = variable.entries {
        text.expect(count as u128)?;
        let (coords, values) = with_element!(dtype, E => entries::read::<E>(&text, shape, value))?;
        return sparse_file(SparseTensor::new(coords, values, shape));
    }
    if variable.kind.contains("diagonal") {
        let count = shape.iter().copied().min().unwrap_or(0);
        let values = lines(&text, dtype, [count, 1])?.reshape(&[count])?;
        let coords = Vec::from_iter((0..count as i64).flat_map(|at| [at, at]));
        return sparse_file(SparseTensor::new(
            Tensor::from_slice(&coords, &[count, 2])?,
            values,
            shape,
        ));
    }
    let count = element_count(shape).map_err(Error::format)?;
    if count == 0 {
        return Err(Error::format("it is an empty array"));
    }
    if !variable.is_by_columns {
        return Ok(in_memory(lines(&text, dtype, [shape[0], shape[1]])?));
    }
    let reversed = Vec::from_iter(shape.iter().rev().copied());
    let stored = lines(&text, dtype, [count, 1])?.reshape(&reversed)?;
    Ok(in_memory(stored.permute(&Vec::from_iter((0..shape.len()).rev()))?))
}

/// A matrix with a line for each row.
fn lines(text: &Text, dtype: DType, [rows, width]: [usize; 2]) -> Result<Tensor> {
    text.expect(rows as u128)?;
    memory::require(2 * (rows * width * dtype.size()) as u128, "save it in several files")?;
    let mut values = Tensor::for_overwrite(dtype, &[rows, width])?;
    if rows > 0 {
        with_element!(dtype, E => fill::<E>(text, bytemuck::cast_slice_mut(values.bytes_mut()), width))?;
    }
    Ok(values)
}

fn fill<E: Element>(text: &Text, mut values: &mut [E], width: usize) -> Result<()> {
    let chunks = text.chunks.iter();
    let tasks = chunks
        .map(|chunk| (chunk, values.split_off_mut(..chunk.records * width).unwrap_or_default()));
    threads::for_each(tasks, |(chunk, values)| {
        text.parse(chunk, |row, _, fields| {
            for place in &mut values[row * width..][..width] {
                *place = value(fields)?;
            }
            fields.end()
        })
    })
}

fn value<E: Element>(fields: &mut Fields) -> Result<E, Fault> {
    let field = fields.next().ok_or("a value is missing")?;
    let fault = || format!("the value {} is not {}", shown(field), E::DTYPE);
    if E::DTYPE.is_inexact() {
        let number = complex(field).filter(|number| E::DTYPE.is_complex() || number.im == 0.0);
        return number.map(|number| E::from_parts((0, number.re, number.im))).ok_or_else(fault);
    }
    let integer: i128 =
        str::from_utf8(field).ok().and_then(|text| text.parse().ok()).ok_or_else(fault)?;
    let value = E::from_parts((integer as i64, 0.0, 0.0));
    let (kept, size, _) = value.to_parts();
    if kept == integer as i64 && size == integer as f64 { Ok(value) } else { Err(fault()) }
}

/// `(1,2)`, or a real number. `NA` is the NaN that marks a missing value.
fn complex(field: &[u8]) -> Option<Complex64> {
    let real =
        |text: &[u8]| if text == b"NA" { Some(f64::NAN) } else { fast_float2::parse(text).ok() };
    let [b'(', parts @ .., b')'] = field else { return real(field).map(Complex64::from) };
    let comma = memchr::memchr(b',', parts)?;
    Some(Complex64::new(real(&parts[..comma])?, real(&parts[comma + 1..])?))
}

/// The row that `base:increment:limit` stands for. The file has them as base, limit and increment.
fn range(text: &Text) -> Result<Tensor> {
    let stated = lines(text, DType::F64, [1, 3])?;
    let [base, limit, increment]: [f64; 3] = bytemuck::pod_read_unaligned(stated.bytes());
    let steps = (limit - base) / increment;
    if !steps.is_finite() || steps < 0.0 {
        return Err(Error::format("it is an empty or endless range"));
    }
    // The last step may fall short of the limit by rounding.
    let count = ((steps * (1.0 + 3.0 * f64::EPSILON)) as usize).saturating_add(1);
    memory::require(count as u128 * 8, "save a shorter range")?;
    let mut values = Tensor::for_overwrite(DType::F64, &[1, count])?;
    for (step, value) in
        bytemuck::cast_slice_mut::<u8, f64>(values.bytes_mut()).iter_mut().enumerate()
    {
        *value = (base + step as f64 * increment).clamp(base.min(limit), base.max(limit));
    }
    Ok(values)
}
