//! An array that lies in a file as it would in memory.

use std::ops::Range;

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{DType, Tensor, element_count};

use crate::model::{BATCH_BYTES, Batches, Header, Reader, single};
use crate::source::Source;

/// A column-major batch costs a read for each column, so it should be large.
const COLUMN_MAJOR_BATCH_BYTES: usize = 16 << 20;

/// How the values are stored.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packing {
    pub big_endian: bool,
    pub column_major: bool,
}

pub(crate) struct RawArray {
    header: Header,
    values: Source,
    packing: Packing,
}

impl RawArray {
    /// The array at byte `start`, which must be all there.
    pub fn new(source: &Source, start: u64, header: Header, mut packing: Packing) -> Result<Self> {
        let count = element_count(&header.shape).map_err(Error::format)?;
        let values = source.slice(start, (count * header.dtype.size()) as u64)?;
        packing.column_major &= header.width() > 1;
        Ok(Self { header, values, packing })
    }

    fn read(&self, rows: Range<usize>) -> Result<Tensor> {
        let dtype = self.header.dtype;
        let mut shape = self.header.batch_shape(rows.len());
        let mut batch = if self.packing.column_major {
            shape.reverse();
            let mut stored = Tensor::for_overwrite(dtype, &shape)?;
            let columns = if rows.len() == self.header.rows() { self.header.width() } else { 1 };
            let runs = stored.bytes_mut().chunks_mut(columns * rows.len() * dtype.size());
            let start = |column| ((column * self.header.rows() + rows.start) * dtype.size()) as u64;
            self.values.read_runs(runs.enumerate().map(|(column, run)| (start(column), run)))?;
            stored.permute(&(0..shape.len()).rev().collect::<Vec<_>>())?
        } else {
            let bytes = |rows: usize| (rows * self.header.row_bytes()) as u64;
            Tensor::new(dtype, &shape, self.values.read(bytes(rows.start), bytes(rows.len()))?)?
        };
        if self.packing.big_endian {
            swap_bytes(dtype, batch.bytes_mut());
        }
        Ok(batch)
    }
}

impl Reader for RawArray {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        let bytes = if self.packing.column_major { COLUMN_MAJOR_BATCH_BYTES } else { BATCH_BYTES };
        self.header.run_end(start, bytes)
    }

    fn has_random_access(&self) -> bool {
        !self.packing.column_major && !self.values.is_remote()
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        single(move || self.read(part))
    }
}

/// Reverses the bytes of each value, or of each part of a complex one.
pub(crate) fn swap_bytes(dtype: DType, bytes: &mut [u8]) {
    fn reverse_each<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|value| value.reverse());
    }
    match dtype.real().size() {
        2 => reverse_each::<2>(bytes),
        4 => reverse_each::<4>(bytes),
        8 => reverse_each::<8>(bytes),
        _ => {}
    }
}
