//! One variable: its flags, sizes and name, and then what its class calls for.

use ketflow_runtime::{Error, Result, interrupt, memory};
use ketflow_tensor::{DType, MAX_RANK, SparseTensor, Tensor, element_count};

use super::element::{Element, Elements, UINT8, UTF8, inconsistent};
use super::too_many_keys;
use crate::formats::common::variables::{
    labels_from_texts, not_numbers, not_one_text, not_unicode, only_text, text_rows,
};
use crate::formats::common::{Array, Packing, read_rows, reads_whole, sparse_file};
use crate::model::{BATCH_BYTES, Header, Labels, Opened};

const COMPLEX: usize = 0x800;
const LOGICAL: usize = 0x200;
/// Enough for the flags, the sizes and the longest name.
const OUTLINE_BYTES: u64 = 4096;
const MAX_NAME_BYTES: usize = 2048;
/// A batch takes a run from each column. From a file, runs this long are worth a read each.
const FILE_RUN_BYTES: usize = 4 << 10;
/// From memory, runs this long use whole cache lines.
const MEMORY_RUN_BYTES: usize = 256;
const LARGEST_BATCH_BYTES: usize = 16 << 20;
/// What an entry takes on its way from compressed columns to coordinates.
const ENTRY_BYTES: u128 = 96;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Numbers(DType),
    Sparse,
    Char,
    Cell,
    Struct,
    /// A table, a string array, a function or the like.
    Object,
}

pub struct Variable {
    pub name: String,
    class: Class,
    is_complex: bool,
    is_logical: bool,
    shape: Vec<usize>,
    /// What follows the name.
    parts: Elements,
    is_in_memory: bool,
}

fn class(code: usize) -> Result<Class> {
    use DType::*;
    Ok(match code {
        1 => Class::Cell,
        2 => Class::Struct,
        4 => Class::Char,
        5 => Class::Sparse,
        6..=15 => Class::Numbers([F64, F32, I8, U8, I16, U16, I32, U32, I64, U64][code - 6]),
        3 | 16..=18 => Class::Object,
        _ => {
            return Err(Error::format(format!("damaged: a variable has the unknown class {code}")));
        }
    })
}

fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// The few numbers that describe a variable.
fn sizes(element: &Element) -> Result<Vec<usize>> {
    if element.bytes.len() > 4 * MAX_RANK as u64 {
        return Err(Error::format(format!("a variable has over {MAX_RANK} axes")));
    }
    element.counts()
}

impl Variable {
    /// Without unpacking its values.
    pub fn outline(element: &Element) -> Result<Self> {
        let outline = Self::read(element, OUTLINE_BYTES)?;
        // Keeping what was unpacked would take 4 KiB for each variable.
        Ok(Self { parts: Elements::new(element.bytes.slice(0, 0)?, false), ..outline })
    }

    pub fn whole(element: &Element) -> Result<Self> {
        Self::read(element, u64::MAX)
    }

    fn read(element: &Element, most: u64) -> Result<Self> {
        const OPAQUE: usize = 17;
        let mut variable = Self {
            name: String::new(),
            class: Class::Numbers(DType::F64),
            is_complex: false,
            is_logical: false,
            shape: vec![0, 0],
            parts: element.parts(most)?,
            is_in_memory: element.is_compressed(),
        };
        // An empty cell or field has no parts at all.
        if variable.parts.is_empty() {
            return Ok(variable);
        }
        let flags = *sizes(&variable.parts.take_one()?)?.first().ok_or_else(inconsistent)?;
        variable.class = class(flags & 0xFF)?;
        variable.is_complex = flags & COMPLEX != 0;
        variable.is_logical = flags & LOGICAL != 0;
        if flags & 0xFF != OPAQUE {
            variable.shape = sizes(&variable.parts.take_one()?)?;
        }
        if variable.shape.is_empty() {
            return Err(inconsistent());
        }
        variable.name = name(&variable.parts.take_one()?.bytes.read_at_most(0, MAX_NAME_BYTES)?);
        Ok(variable)
    }

    pub fn is_single_struct(&self) -> bool {
        self.class == Class::Struct && self.shape.iter().all(|&size| size == 1)
    }

    pub fn may_be_text(&self) -> bool {
        matches!(self.class, Class::Char | Class::Cell)
    }

    /// Fails unless it holds numbers.
    pub fn header(&self) -> Result<Header> {
        let real = match self.class {
            Class::Numbers(_) | Class::Sparse if self.is_logical => DType::Bool,
            Class::Numbers(dtype) => dtype,
            Class::Sparse => DType::F64,
            Class::Char => return Err(not_numbers("char")),
            Class::Cell => return Err(not_numbers("cell")),
            Class::Struct => return Err(not_numbers("struct array")),
            Class::Object => return Err(not_numbers("table, string or other object")),
        };
        let dtype = if self.is_complex { DType::common(&[real, DType::C64]) } else { real };
        Ok(Header::new(dtype, self.shape.clone()))
    }

    pub fn describe(&self) -> Result<String> {
        match self.class {
            Class::Char => Ok(format!("text {:?}", &self.shape[..1])),
            Class::Cell => Ok(format!("cells {:?}", self.shape)),
            Class::Sparse => Ok(format!("sparse {:?}", self.shape)),
            _ => Ok(self.header()?.describe()),
        }
    }

    /// A single struct's fields, of which there may be `most`.
    pub fn fields(mut self, most: usize) -> Result<Vec<(String, Element)>> {
        let len = *sizes(&self.parts.take_one()?)?.first().ok_or_else(inconsistent)?;
        let names = self.parts.take_one()?.bytes;
        if len > MAX_NAME_BYTES {
            return Err(inconsistent());
        }
        if names.len() as usize > len * most {
            return Err(too_many_keys());
        }
        let names = names.read(0, names.len())?;
        let field = |padded| {
            // Only a whole variable is compressed, and a field that was could hide a bomb.
            let element = self.parts.take_one()?;
            if element.is_compressed() { Err(inconsistent()) } else { Ok((name(padded), element)) }
        };
        names.chunks_exact(len.max(1)).map(field).collect()
    }

    pub fn numbers(self) -> Opened {
        let header = self.header()?;
        if self.class == Class::Sparse {
            sparse_file(self.sparse(header.dtype))
        } else {
            self.dense(header)
        }
    }

    /// The real parts, and then the imaginary ones if it has any.
    fn planes(&mut self) -> Result<Vec<Element>> {
        (0..1 + usize::from(self.is_complex)).map(|_| self.parts.take_one()).collect()
    }

    fn dense(mut self, header: Header) -> Opened {
        let count = element_count(&header.shape).map_err(Error::format)?;
        if count == 0 {
            return Err(Error::format("it is an empty MATLAB array"));
        }
        let mut planes = self.planes()?;
        let is_wide = header.width() > LARGEST_BATCH_BYTES / FILE_RUN_BYTES;
        for plane in &mut planes {
            if plane.bytes.len() != (count * plane.dtype()?.size()) as u64 {
                return Err(inconsistent());
            }
            if !self.is_in_memory && (is_wide || plane.bytes.is_remote()) {
                *plane = plane.loaded()?;
            }
        }
        let run_bytes =
            if is_wide || self.is_in_memory { MEMORY_RUN_BYTES } else { FILE_RUN_BYTES };
        let part_bytes =
            header.width().saturating_mul(run_bytes).clamp(BATCH_BYTES, LARGEST_BATCH_BYTES);
        let packing = Packing { big_endian: planes[0].big_endian, column_major: true };
        let decodes_whole =
            planes[0].dtype()? == header.dtype && reads_whole(&planes[0].bytes, &header, packing);
        let array = Array::new(header, move |header, rows| {
            let read = |plane: &Element| {
                let stored = Header::new(plane.dtype()?, header.shape.clone());
                read_rows(&plane.bytes, &stored, packing, rows.clone())
            };
            joined(planes.iter().map(read).collect::<Result<_>>()?, header.dtype)
        });
        Ok(Box::new(Array { part_bytes, has_random_access: false, decodes_whole, ..array }))
    }

    fn sparse(mut self, dtype: DType) -> Result<SparseTensor> {
        let &[rows, columns] = &self.shape[..] else { return Err(inconsistent()) };
        let places = self.parts.take_one()?;
        let pointers = self.parts.take_one()?.first(columns + 1)?.widen(DType::I64)?;
        // The arrays may have spare room after the entries.
        let count = bytemuck::cast_slice::<u8, usize>(pointers.bytes())[columns];
        let places = places.first(count)?;
        memory::require(count as u128 * ENTRY_BYTES, "save it in several files")?;
        let mut planes = self.planes()?;
        // MATLAB stores logical entries as bytes, and calls them doubles.
        if self.is_logical && planes[0].bytes.len() < (count * planes[0].dtype()?.size()) as u64 {
            planes[0].kind = UINT8;
        }
        let values =
            joined(planes.iter().map(|plane| plane.first(count)).collect::<Result<_>>()?, dtype)?;
        SparseTensor::from_compressed(
            &pointers.view(),
            &places.view(),
            &values.view(),
            [rows, columns],
            false,
        )
    }

    /// The rows of a matrix of characters, or the texts in a row or column of cells.
    pub fn texts(mut self) -> Result<Labels> {
        if self.class == Class::Char {
            return labels_from_texts(self.text_rows()?, &[]);
        }
        let count = element_count(&self.shape).map_err(Error::format)?;
        Labels::require_room_for_text(count, 0)?;
        let mut texts = Vec::new();
        for _ in 0..count {
            interrupt::poll()?;
            let element = self.parts.take_one()?;
            if element.is_compressed() {
                return Err(inconsistent());
            }
            // One read for each cell, where each of its parts would take two.
            let mut cell = Self::whole(&element.loaded()?)?;
            if cell.class != Class::Char && !cell.shape.contains(&0) {
                return Err(not_one_text());
            }
            texts.push(only_text(cell.text_rows()?)?);
        }
        labels_from_texts(texts, &self.shape)
    }

    fn text_rows(&mut self) -> Result<Vec<String>> {
        if self.shape.contains(&0) {
            return Ok(Vec::new());
        }
        let element = self.parts.take_one()?;
        Labels::require_room_for_text(0, 8 * u128::from(element.bytes.len()))?;
        let stored = element.numbers()?;
        let letters: Vec<char> = if element.kind == UTF8 {
            str::from_utf8(stored.bytes()).map_err(|_| not_unicode())?.chars().collect()
        } else if stored.dtype() == DType::U32 {
            let codes = bytemuck::cast_slice(stored.bytes()).iter().copied();
            codes.map(char::from_u32).collect::<Option<_>>().ok_or_else(not_unicode)?
        } else {
            let units = stored.widen(DType::U16)?;
            let decode = |units: &[u16]| String::from_utf16(units).ok();
            return text_rows(bytemuck::cast_slice(units.bytes()), &self.shape, decode);
        };
        text_rows(&letters, &self.shape, |letters| Some(letters.iter().collect()))
    }
}

/// Values of `dtype` from their real parts and any imaginary ones, as those are stored.
fn joined(mut planes: Vec<Tensor>, dtype: DType) -> Result<Tensor> {
    if planes.len() == 1 {
        return planes.remove(0).widen(dtype);
    }
    let mut values = Tensor::for_overwrite(dtype, planes[0].shape())?;
    let part = dtype.real();
    for (place, plane) in planes.iter().enumerate() {
        let out = values.bytes_mut().get_mut(place * part.size()..).unwrap_or_default();
        if !out.is_empty() {
            plane.dtype().widen_runs(plane.bytes(), part, out, 1, 2);
        }
    }
    Ok(values)
}
