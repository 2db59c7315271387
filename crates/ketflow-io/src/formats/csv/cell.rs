//! What one cell holds.

use crate::formats::common::text::numbers::{float_prefix, integer_prefix};

/// Other than the empty cell, the ways in which programs write a missing value.
const NULLS: [&[u8]; 8] = [b"na", b"n/a", b"#n/a", b"<na>", b"null", b"none", b"?", b"\\n"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Empty,
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text,
}

impl Cell {
    pub fn parse(text: &[u8], decimal: u8) -> Self {
        let text = text.trim_ascii();
        if let Some((integer, len)) = integer_prefix(text)
            && len == text.len()
        {
            return Self::Integer(integer);
        }
        let float = match decimal {
            b'.' => fast_float2::parse(text).ok(),
            _ if text.contains(&b'.') => None,
            _ => {
                let pointed = text.iter().map(|&byte| if byte == decimal { b'.' } else { byte });
                fast_float2::parse(pointed.collect::<Vec<_>>()).ok()
            }
        };
        match float {
            Some(float) => Self::Float(float),
            None if text.is_empty() => Self::Empty,
            None if NULLS.iter().any(|null| null.eq_ignore_ascii_case(text)) => Self::Null,
            None if text.eq_ignore_ascii_case(b"true") => Self::Bool(true),
            None if text.eq_ignore_ascii_case(b"false") => Self::Bool(false),
            None => Self::Text,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Bool(_) | Self::Integer(_) | Self::Float(_))
    }
}

/// A type that features are read as.
pub trait Number: ketflow_tensor::Element + Default {
    /// The number with a decimal point that `text` starts with, and its length.
    fn prefix(text: &[u8]) -> Option<(Self, usize)>;
    fn from_cell(cell: Cell) -> Option<Self>;
}

impl Number for i64 {
    #[inline(always)]
    fn prefix(text: &[u8]) -> Option<(Self, usize)> {
        integer_prefix(text)
    }

    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Bool(bit) => Some(bit.into()),
            Cell::Integer(integer) => Some(integer),
            _ => None,
        }
    }
}

impl Number for f64 {
    #[inline(always)]
    fn prefix(text: &[u8]) -> Option<(Self, usize)> {
        float_prefix(text)
    }

    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Float(float) => Some(float),
            other => i64::from_cell(other).map(|integer| integer as f64),
        }
    }
}
