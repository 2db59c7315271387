use std::fs::File;
use std::io::{Seek, Write};

use ketflow_runtime::Result;
use ketflow_tensor::DType;

use super::write_behind::WriteBehind;
use crate::formats::npy::MAGIC;

/// The type and shape of one row of an npy array.
#[derive(Clone, Debug)]
pub struct NpyType {
    descr: String,
    /// None for an array without axes.
    row_shape: Option<Vec<usize>>,
}

impl NpyType {
    /// The rows of a tensor of this shape and NumPy type.
    pub fn like(dtype: DType, shape: &[usize]) -> Self {
        assert_eq!(dtype, dtype.in_numpy());
        let order = if dtype.size() == 1 { '|' } else { '<' };
        let row_shape = shape.get(1..).map(<[usize]>::to_vec);
        Self { descr: format!("{order}{}{}", dtype.kind(), dtype.size()), row_shape }
    }

    /// A single value of the type that NumPy calls `descr`.
    pub(super) fn scalar(descr: &str) -> Self {
        Self { descr: descr.into(), row_shape: None }
    }

    /// A string of up to `letters` UTF-32 characters for each row.
    pub(super) fn text(letters: usize) -> Self {
        Self { descr: format!("<U{letters}"), row_shape: Some(Vec::new()) }
    }

    /// What stands before the values. Its length does not depend on `rows`.
    pub(super) fn preamble(&self, rows: usize) -> Vec<u8> {
        let dict = |rows: usize| {
            let sizes = self.row_shape.iter().flat_map(|shape| [&rows].into_iter().chain(shape));
            let shape: String = sizes.map(|size| format!("{size}, ")).collect();
            format!("{{'descr': '{}', 'fortran_order': False, 'shape': ({shape}), }}", self.descr)
        };
        let before = MAGIC.len() + 4;
        let len = (before + dict(usize::MAX).len() + 1).next_multiple_of(64) - before;
        let padded = format!("{:1$}\n", dict(rows), len - 1);
        [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat()
    }
}

/// Writes an npy file whose number of rows is known only at the end.
pub struct NpyWriter<'a> {
    out: WriteBehind<'a>,
    row_type: NpyType,
    rows: usize,
}

impl<'a> NpyWriter<'a> {
    /// Starts at the beginning of `out`.
    pub fn new(out: &'a File, row_type: NpyType) -> Result<Self> {
        let mut out = WriteBehind::new(out);
        out.write_all(&row_type.preamble(0))?;
        Ok(Self { out, row_type, rows: 0 })
    }

    /// Adds `rows` rows.
    pub fn push(&mut self, rows: usize, bytes: &[u8]) -> Result<()> {
        self.rows += rows;
        Ok(self.out.write_all(bytes)?)
    }

    /// Writes the number of rows into the header.
    pub fn finish(mut self) -> Result<()> {
        self.out.rewind()?;
        self.out.write_all(&self.row_type.preamble(self.rows))?;
        Ok(self.out.flush()?)
    }
}
