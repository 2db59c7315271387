//! safetensors: a length, a JSON header, and the values.
//!
//! The header is read here because the safetensors crate wants the whole file in memory.

use ketflow_runtime::{Error, Result, excerpt, memory};
use ketflow_tensor::DType;
use serde_json::{Map, Value};

use super::common::{Packing, raw_array};
use crate::model::{Container, Header, Opened};
use crate::source::Source;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The most that a parsed value takes, with the spare room of a list or map that it starts.
const JSON_VALUE_BYTES: u128 = 512;

struct Safetensors {
    tensors: Map<String, Value>,
    values: Source,
}

pub(super) fn recognise(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..])
}

pub(super) fn open(source: &Source) -> Result<Box<dyn Container>> {
    let mut len = [0; 8];
    source.read_into(0, &mut len)?;
    let len = u64::from_le_bytes(len);
    if len > MAX_HEADER_BYTES {
        return Err(Error::format(
            "not a safetensors file: its first bytes are no length of a header, which is 100 MB at most",
        ));
    }
    let json = source.read(8, len)?;
    let values = memchr::memchr3_iter(b',', b'[', b'{', &json).count();
    memory::require(values as u128 * JSON_VALUE_BYTES, "save fewer tensors to a file")?;
    let mut tensors: Map<_, _> = serde_json::from_slice(&json)
        .map_err(|error| Error::format(format!("its JSON header is damaged: {error}")))?;
    tensors.shift_remove("__metadata__");
    Ok(Box::new(Safetensors { tensors, values: source.slice(8 + len, source.len() - 8 - len)? }))
}

fn element_type(name: &str) -> Option<DType> {
    match name {
        "BOOL" => Some(DType::Bool),
        "BF16" => Some(DType::BF16),
        _ => {
            let bits: usize = name.get(1..)?.parse().ok().filter(|bits| bits % 8 == 0)?;
            DType::from_kind(name.chars().next()?.to_ascii_lowercase(), bits / 8)
        }
    }
}

impl Container for Safetensors {
    fn keys(&self) -> Result<Vec<String>> {
        Ok(self.tensors.keys().cloned().collect())
    }

    fn array(&self, key: &str) -> Opened {
        let tensor = &self.tensors[key];
        let damaged = |_| Error::format("its entry in the header is damaged");
        let shape = serde_json::from_value(tensor["shape"].clone()).map_err(damaged)?;
        let (start, end): (u64, u64) =
            serde_json::from_value(tensor["data_offsets"].clone()).map_err(damaged)?;
        let name = tensor["dtype"].as_str().unwrap_or_default();
        let dtype = element_type(name).ok_or_else(|| {
            Error::format(format!("its type {} is unsupported; save it as float32", excerpt(name)))
        })?;
        let array = raw_array(&self.values, start, Header::new(dtype, shape), Packing::default())?;
        if end.checked_sub(start) != Some(array.header().bytes()) {
            let holds = array.header().describe();
            return Err(Error::format(format!("the bytes {start} to {end} do not make {holds}")));
        }
        Ok(array)
    }
}
