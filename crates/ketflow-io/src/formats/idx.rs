//! IDX, the format of MNIST: a type, the sizes and the values, all big-endian.

use ketflow_runtime::Error;
use ketflow_tensor::DType;

use super::common::{Packing, raw_array};
use crate::model::{Header, Opened};
use crate::source::Source;

fn element_type(code: u8) -> Option<DType> {
    Some(match code {
        0x08 => DType::U8,
        0x09 => DType::I8,
        0x0B => DType::I16,
        0x0C => DType::I32,
        0x0D => DType::F32,
        0x0E => DType::F64,
        _ => return None,
    })
}

pub(super) fn recognise(start: &[u8]) -> bool {
    matches!(*start, [0, 0, code, 1..=8, ..] if element_type(code).is_some())
}

pub(super) fn open(source: &Source) -> Opened {
    let [0, 0, code, rank] = *source.read_at_most(0, 4)? else {
        return Err(Error::format("not an IDX file: it does not start with two zero bytes"));
    };
    let dtype =
        element_type(code).ok_or_else(|| Error::format(format!("IDX has no type {code:#04x}")))?;
    let sizes = source.read(4, 4 * u64::from(rank))?;
    let shape = sizes.as_chunks().0.iter().map(|size| u32::from_be_bytes(*size) as usize).collect();
    let start = 4 + sizes.len() as u64;
    let packing = Packing { big_endian: true, column_major: false };
    let array = raw_array(source, start, Header::new(dtype, shape), packing)?;
    let end = start + array.header().bytes();
    if end < source.len() {
        let cause = format!("its sizes end at byte {end}, but it has {} bytes", source.len());
        return Err(Error::format(cause));
    }
    Ok(array)
}
