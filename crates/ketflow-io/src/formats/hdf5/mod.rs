//! HDF5, through hdf5-pure.

mod layout_v5;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use hdf5_pure::{
    Dataset, Datatype, DatatypeByteOrder, File, FloatingPointType, FormatError, Group, Layout,
};
use ketflow_runtime::{Error, Result, interrupt, memory};
use ketflow_tensor::{DType, Tensor, element_count};

use super::Opened;
use crate::Labels;
use crate::container::Container;
use crate::raw_array::{Packing, RawArray, swap_bytes};
use crate::reader::{Batches, Header, Reader, single};
use crate::source::Source;

pub(super) const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
/// Links can form cycles, so a listing must end somewhere.
const MOST_LISTED: usize = 100_000;
const DEEPEST_GROUP: usize = 32;
/// Each read walks the index of chunks, so reads should be few.
const SLAB_BYTES: usize = 4 << 20;
/// A taller layer of chunks is read in several slabs, each of which unpacks it again.
const LARGEST_SLAB_BYTES: usize = 48 << 20;

/// The library passes on only the text of a failed read, so the error itself waits here.
#[derive(Clone)]
struct Bytes {
    source: Source,
    failure: Arc<Mutex<Option<Error>>>,
}

impl hdf5_pure::Source for Bytes {
    fn len(&self) -> u64 {
        self.source.len()
    }

    fn read_at(&self, offset: u64, run: &mut [u8]) -> Result<(), FormatError> {
        self.source.read_into(offset, run).map_err(|error| {
            let text = error.to_string();
            *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            FormatError::Source(text)
        })?;
        layout_v5::present_as_v4(run);
        Ok(())
    }
}

impl Bytes {
    fn checked<T>(&self, outcome: Result<T, hdf5_pure::Error>) -> Result<T> {
        outcome.map_err(|error| {
            let failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
            failure.unwrap_or_else(|| {
                Error::format(format!("damaged, or beyond what ketflow reads of HDF5: {error}"))
            })
        })
    }
}

struct Hdf5 {
    bytes: Bytes,
    file: File,
}

pub(super) fn open(source: &Source) -> Result<Box<dyn Container>> {
    let bytes = Bytes { source: source.clone(), failure: Arc::default() };
    Ok(Box::new(Hdf5 { file: bytes.checked(File::from_source(bytes.clone()))?, bytes }))
}

impl Hdf5 {
    fn dataset(&self, key: &str) -> Result<Dataset> {
        self.bytes.checked(self.file.dataset(key))
    }

    fn walk(
        &self,
        group: &Group,
        prefix: &str,
        budget: &mut usize,
        keys: &mut Vec<String>,
    ) -> Result<()> {
        interrupt::poll()?;
        let names = self.bytes.checked(group.datasets())?;
        *budget = budget.saturating_sub(1 + names.len());
        if *budget == 0 || prefix.matches('/').count() > DEEPEST_GROUP {
            return Err(Error::format(
                "its groups are too many or too deep to list; set `key` to a dataset's path",
            ));
        }
        keys.extend(names.iter().map(|name| format!("{prefix}{name}")));
        let mut groups = self.bytes.checked(group.iter_groups())?;
        groups.try_for_each(|(name, inner)| {
            self.walk(&inner, &format!("{prefix}{name}/"), budget, keys)
        })
    }
}

impl Container for Hdf5 {
    fn keys(&self) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        self.walk(&self.file.root(), "", &mut { MOST_LISTED }, &mut keys)?;
        keys.sort();
        Ok(keys)
    }

    fn has(&self, key: &str) -> Result<bool> {
        Ok(self.dataset(key).is_ok() || self.keys()?.iter().any(|known| known == key))
    }

    fn array(&self, key: &str) -> Opened {
        let (bytes, dataset) = (self.bytes.clone(), self.dataset(key)?);
        let (dtype, order) = element_type(&bytes.checked(dataset.datatype())?)
            .filter(|(_, order)| *order != DatatypeByteOrder::Vax)
            .ok_or_else(|| {
                Error::format("it holds text, records or another type that is not plain numbers")
            })?;
        let shape: Vec<_> =
            bytes.checked(dataset.shape())?.iter().map(|&size| size as usize).collect();
        element_count(&shape).map_err(Error::format)?;
        let (header, big_endian) =
            (Header::new(dtype, shape), order == DatatypeByteOrder::BigEndian);
        let (chunk_rows, chunk_bytes) = match bytes.checked(dataset.layout())? {
            Layout::Contiguous { address: Some(start), size } => {
                let packing = Packing { big_endian, column_major: false };
                return Ok(Box::new(RawArray::new(
                    &bytes.source.slice(start, size)?,
                    0,
                    header,
                    packing,
                )?));
            }
            Layout::Chunked { chunk_shape, .. } => {
                // The library allocates a chunk's stated size before it finds the file too short.
                for chunk in bytes.checked(dataset.chunks())? {
                    bytes.source.slice(chunk.address, chunk.storage_size)?;
                }
                let sizes: Vec<_> = chunk_shape.iter().map(|&size| size as usize).collect();
                let values = element_count(&sizes).map_err(Error::format)?;
                (sizes.first().map_or(1, |&rows| rows.max(1)), values * dtype.size())
            }
            _ => (1, 0),
        };
        Ok(Box::new(Slabs { bytes, dataset, header, big_endian, chunk_rows, chunk_bytes }))
    }

    fn other_labels(&self, key: &str) -> Result<Option<Labels>> {
        let dataset = self.dataset(key)?;
        let is_text = matches!(
            dataset.dtype(),
            Ok(hdf5_pure::DType::String | hdf5_pure::DType::VariableLengthString)
        );
        let (true, Ok(&[count])) = (is_text, dataset.shape().as_deref()) else { return Ok(None) };
        let bytes = u128::from(count) * u128::from(self.bytes.checked(dataset.element_size())?);
        Labels::require_room_for_text(count as usize, 2 * bytes)?;
        self.bytes.checked(dataset.read_string()).map(|texts| Some(Labels::Text(texts)))
    }
}

fn element_type(datatype: &Datatype) -> Option<(DType, DatatypeByteOrder)> {
    match datatype {
        Datatype::FixedPoint(integer) => {
            let (layout, size) = (integer.layout(), integer.size().get() as usize);
            let dtype = DType::from_kind(if layout.signed() { 'i' } else { 'u' }, size)?;
            (usize::from(layout.bit_precision()) == 8 * size)
                .then_some((dtype, integer.byte_order()))
        }
        Datatype::FloatingPoint(float) => Some((float_type(*float)?, float.byte_order())),
        Datatype::Complex(complex) => complex_type(complex.component()),
        // h5py stores complex numbers as records, and bool as an enum.
        Datatype::Compound { size, members } => match &members[..] {
            [re, im]
                if matches!((&*re.name, &*im.name), ("r", "i") | ("real", "imag"))
                    && re.datatype == im.datatype =>
            {
                let Datatype::FloatingPoint(part) = re.datatype else { return None };
                let half = u64::from(part.size().get());
                complex_type(part).filter(|_| {
                    (re.byte_offset, im.byte_offset, u64::from(*size)) == (0, half, 2 * half)
                })
            }
            _ => None,
        },
        Datatype::Enumeration { size: 1, members, .. }
            if members
                .iter()
                .map(|member| (&*member.name, &*member.value))
                .eq([("FALSE", &[0][..]), ("TRUE", &[1])]) =>
        {
            Some((DType::Bool, DatatypeByteOrder::LittleEndian))
        }
        Datatype::Enumeration { base_type, .. } => element_type(base_type),
        _ => None,
    }
}

fn float_type(float: FloatingPointType) -> Option<DType> {
    let layout = float.layout();
    match (
        float.size().get(),
        layout.exponent_size(),
        layout.mantissa_size(),
        layout.exponent_bias(),
    ) {
        (2, 5, 10, 15) => Some(DType::F16),
        (2, 8, 7, 127) => Some(DType::BF16),
        (4, 8, 23, 127) => Some(DType::F32),
        (8, 11, 52, 1023) => Some(DType::F64),
        _ => None,
    }
}

fn complex_type(part: FloatingPointType) -> Option<(DType, DatatypeByteOrder)> {
    Some((DType::from_kind('c', 2 * float_type(part)?.size())?, part.byte_order()))
}

/// A dataset that is chunked, compact or was never written.
struct Slabs {
    bytes: Bytes,
    dataset: Dataset,
    header: Header,
    big_endian: bool,
    chunk_rows: usize,
    chunk_bytes: usize,
}

impl Reader for Slabs {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        let whole_chunks = self.header.run_end(start, SLAB_BYTES).next_multiple_of(self.chunk_rows);
        whole_chunks.min(self.header.run_end(start, LARGEST_SLAB_BYTES))
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        single(move || {
            // The library aborts if it has no room for its own slab, or a chunk between two filters.
            let slab_bytes = part.len() * self.header.row_bytes();
            let bytes = 2 * (slab_bytes as u128 + self.chunk_bytes as u128);
            memory::require(bytes, "save it with shorter rows or smaller chunks")?;
            let mut batch =
                Tensor::for_overwrite(self.header.dtype, &self.header.batch_shape(part.len()))?;
            let raw = self
                .bytes
                .checked(self.dataset.read_raw_rows(part.start as u64, part.len() as u64))?;
            if raw.len() != batch.bytes().len() {
                return Err(Error::format(
                    "the dataset does not hold the values that its shape calls for",
                ));
            }
            batch.bytes_mut().copy_from_slice(&raw);
            if self.big_endian {
                swap_bytes(self.header.dtype, batch.bytes_mut());
            }
            Ok(batch)
        })
    }
}
