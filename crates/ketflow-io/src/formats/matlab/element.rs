//! The data elements of a MAT-file: a type, a length and that many bytes.

use std::io::Read;

use ketflow_runtime::{Error, Result, interrupt, memory};
use ketflow_tensor::{Buffer, DType, Tensor};
use sirocco::Format;
use sirocco::inflate::Reader;

use crate::formats::common::swap_bytes;
use crate::model::damaged;
use crate::source::Source;

pub const UINT8: u32 = 2;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
pub const UTF8: u32 = 16;
const TAG_BYTES: u64 = 8;
/// What deflate reaches at most.
const MAX_EXPANSION: u64 = 1032;
const STEP_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Element {
    pub kind: u32,
    pub bytes: Source,
    pub big_endian: bool,
}

/// Elements that lie one after another.
#[derive(Clone)]
pub struct Elements {
    bytes: Source,
    at: u64,
    big_endian: bool,
}

fn word(bytes: &[u8], big_endian: bool) -> u32 {
    let word = [bytes[0], bytes[1], bytes[2], bytes[3]];
    if big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) }
}

pub fn inconsistent() -> Error {
    Error::format("damaged: the parts of a variable do not agree with each other")
}

impl Elements {
    pub fn new(bytes: Source, big_endian: bool) -> Self {
        Self { bytes, at: 0, big_endian }
    }

    pub fn is_empty(&self) -> bool {
        self.at >= self.bytes.len()
    }

    /// The next, which must be there.
    pub fn take_one(&mut self) -> Result<Element> {
        let Self { at, big_endian, .. } = *self;
        let mut tag = [0; TAG_BYTES as usize];
        self.bytes.read_into(at, &mut tag)?;
        let kind = word(&tag, big_endian);
        // Up to four bytes go in the tag itself, whose first half then has their number too.
        if let len @ 1.. = u64::from(kind >> 16) {
            self.at += TAG_BYTES;
            let bytes = self.bytes.slice(at + 4, 4)?.slice(0, len)?;
            return Ok(Element { kind: kind & 0xFFFF, bytes, big_endian });
        }
        let len = u64::from(word(&tag[4..], big_endian));
        let bytes = self.bytes.slice(at + TAG_BYTES, len)?;
        self.at += TAG_BYTES + if kind == COMPRESSED { len } else { len.next_multiple_of(8) };
        Ok(Element { kind, bytes, big_endian })
    }
}

impl Iterator for Elements {
    type Item = Result<Element>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_empty()).then(|| self.take_one())
    }
}

impl Element {
    pub fn is_compressed(&self) -> bool {
        self.kind == COMPRESSED
    }

    /// The type of its numbers or characters, which may be smaller than that of its variable.
    pub fn dtype(&self) -> Result<DType> {
        Ok(match self.kind {
            1 => DType::I8,
            UINT8 | UTF8 => DType::U8,
            3 => DType::I16,
            4 | 17 => DType::U16,
            5 => DType::I32,
            6 | 18 => DType::U32,
            7 => DType::F32,
            9 => DType::F64,
            12 => DType::I64,
            13 => DType::U64,
            _ => return Err(inconsistent()),
        })
    }

    /// Its first `count` numbers.
    pub fn first(&self, count: usize) -> Result<Tensor> {
        let dtype = self.dtype()?;
        let mut bytes = self.bytes.read(0, (count as u64).saturating_mul(dtype.size() as u64))?;
        if self.big_endian {
            swap_bytes(dtype, &mut bytes);
        }
        Tensor::new(dtype, &[count], bytes)
    }

    pub fn numbers(&self) -> Result<Tensor> {
        self.first(self.bytes.len() as usize / self.dtype()?.size())
    }

    /// Its numbers, none of which may be negative.
    pub fn counts(&self) -> Result<Vec<usize>> {
        let numbers = self.numbers()?.widen(DType::I64)?;
        let numbers: &[i64] = bytemuck::cast_slice(numbers.bytes());
        numbers.iter().map(|&number| number.try_into().map_err(|_| inconsistent())).collect()
    }

    /// The same, read into memory.
    pub fn loaded(&self) -> Result<Self> {
        if self.bytes.held().is_some() {
            return Ok(self.clone());
        }
        let mut bytes = room_for(self.bytes.len())?;
        self.bytes.read_into(0, &mut bytes)?;
        Ok(Self { bytes: self.bytes.holding(bytes), ..*self })
    }

    /// The parts of the variable that it is. Of a compressed one, only the first `most` bytes.
    pub fn parts(&self, most: u64) -> Result<Elements> {
        let bytes = match self.kind {
            MATRIX => self.bytes.clone(),
            COMPRESSED => self.bytes.holding(self.inflate(most)?),
            kind => {
                return Err(Error::format(format!(
                    "damaged: a variable has the unknown type {kind}"
                )));
            }
        };
        Ok(Elements::new(bytes, self.big_endian))
    }

    fn inflate(&self, most: u64) -> Result<Buffer> {
        let step = most.min(self.bytes.len()).clamp(1, STEP_BYTES as u64) as usize;
        let mut stream = Reader::new(Format::Zlib, self.bytes.stream(0, step));
        let mut tag = [0; TAG_BYTES as usize];
        stream.read_exact(&mut tag).map_err(damaged)?;
        let len = u64::from(word(&tag[4..], self.big_endian));
        if word(&tag, self.big_endian) != MATRIX || len > self.bytes.len() * MAX_EXPANSION {
            return Err(inconsistent());
        }
        self.bytes.check_expansion(len)?;
        let mut bytes = room_for(len.min(most))?;
        for piece in bytes.chunks_mut(STEP_BYTES) {
            interrupt::poll()?;
            stream.read_exact(piece).map_err(damaged)?;
        }
        // Reaching the end verifies the checksum.
        if len <= most && stream.read(&mut tag).map_err(damaged)? > 0 {
            return Err(inconsistent());
        }
        Ok(bytes)
    }
}

fn room_for(len: u64) -> Result<Buffer> {
    Buffer::new(memory::require(len.into(), "save it with `-v7.3`, which is read in batches")?)
}
