//! TensorFlow's `TensorProto`. The message is read whole; repeated values are expanded by batch.

use std::ops::Range;

use bytes::Bytes;
use ketflow_runtime::{Error, Result, memory, threads};
use ketflow_tensor::{DType, Tensor, element_count};
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

use super::common::Array;
use crate::model::{BATCH_BYTES, Header, Opened};
use crate::source::Source;

/// The limit of the protobuf format.
const MAX_BYTES: u64 = 2 << 30;

#[derive(Message)]
struct Proto {
    #[prost(int32, tag = "1")]
    dtype: i32,
    /// ONNX has a number here, which fails to decode as a message.
    #[prost(message, tag = "2")]
    shape: Option<Shape>,
    #[prost(bytes = "bytes", tag = "4")]
    content: Bytes,
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    doubles: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    ints: Vec<i32>,
    #[prost(float, repeated, tag = "9")]
    complex64s: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    int64s: Vec<i64>,
    #[prost(bool, repeated, tag = "11")]
    bools: Vec<bool>,
    #[prost(double, repeated, tag = "12")]
    complex128s: Vec<f64>,
    #[prost(int32, repeated, tag = "13")]
    halves: Vec<i32>,
    #[prost(uint32, repeated, tag = "16")]
    uint32s: Vec<u32>,
    #[prost(uint64, repeated, tag = "17")]
    uint64s: Vec<u64>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "2")]
    axes: Vec<Axis>,
    #[prost(bool, tag = "3")]
    unknown_rank: bool,
}

#[derive(Message)]
struct Axis {
    #[prost(int64, tag = "1")]
    size: i64,
}

pub(super) fn open(source: &Source) -> Opened {
    if source.len() > MAX_BYTES {
        return Err(Error::format("it is over 2 GiB, which no TensorProto can be"));
    }
    let message = Bytes::from_owner(source.read(0, source.len())?);
    memory::require(decoded_bytes(&message), "save it with tf.io.serialize_tensor")?;
    let proto = Proto::decode(message).map_err(|error| {
        Error::format(format!(
            "not a whole TensorFlow TensorProto (an ONNX tensor or a graph is none): {error}"
        ))
    })?;
    let header = Header::new(proto.element_type()?, proto.sizes()?);
    let Header { dtype, shape, .. } = &header;
    let needed = element_count(shape).map_err(Error::format)? * dtype.size();
    let repeats = proto.content.is_empty();
    let values: Bytes = if repeats { proto.typed_values(*dtype)?.into() } else { proto.content };
    let given = values.len();
    if given > needed || (given < needed && !repeats) || !given.is_multiple_of(dtype.size()) {
        return Err(Error::format(format!(
            "it has {given} bytes of values, and {dtype} {shape:?} takes {needed}"
        )));
    }
    let array = Array::new(header, move |header, rows| expand(&values, header, rows));
    Ok(Box::new(Array { has_random_access: false, decodes_whole: !repeats, ..array }))
}

/// The most that decoding takes: vectors grow by doubling, and the values are copied once more.
fn decoded_bytes(mut message: &[u8]) -> u128 {
    let mut bytes = 0;
    while let Ok((tag, wire_type)) = decode_key(&mut message) {
        let before = message.len();
        if skip_field(wire_type, tag, &mut message, DecodeContext::default()).is_err() {
            break;
        }
        let growth = match tag {
            2 | 10 | 17 => 8,
            7 | 13 | 16 => 4,
            5 | 6 | 9 | 11 | 12 => 1,
            _ => 0,
        };
        bytes += 3 * growth * (before - message.len()) as u128;
    }
    bytes
}

impl Proto {
    fn element_type(&self) -> Result<DType> {
        Ok(match self.dtype {
            1 => DType::F32,
            2 => DType::F64,
            3 | 13 => DType::I32,
            4 | 12 => DType::U8,
            5 | 15 => DType::I16,
            6 | 11 => DType::I8,
            8 => DType::C64,
            9 => DType::I64,
            10 => DType::Bool,
            14 => DType::BF16,
            17 | 16 => DType::U16,
            18 => DType::C128,
            19 => DType::F16,
            22 => DType::U32,
            23 => DType::U64,
            0 => return Err(Error::format("not a TensorFlow TensorProto: it names no type")),
            7 => return Err(Error::format("it holds strings (DT_STRING), not numbers")),
            other => {
                let cause = format!("its type, number {other}, is unsupported; cast to float32");
                return Err(Error::format(cause));
            }
        })
    }

    fn sizes(&self) -> Result<Vec<usize>> {
        let Some(shape) = &self.shape else { return Ok(Vec::new()) };
        match shape.axes.iter().map(|axis| axis.size.try_into()).collect() {
            Ok(sizes) if !shape.unknown_rank => Ok(sizes),
            _ => Err(Error::format("its shape has an unknown size (-1)")),
        }
    }

    /// The field that belongs to the type, as bytes.
    fn typed_values(self, dtype: DType) -> Result<Vec<u8>> {
        use bytemuck::cast_slice;
        let narrowed = |ints: &[i32]| {
            ints.iter().flat_map(|int| int.to_le_bytes().into_iter().take(dtype.size())).collect()
        };
        let values: Vec<u8> = match dtype {
            DType::F32 => cast_slice(&self.floats).to_vec(),
            DType::F64 => cast_slice(&self.doubles).to_vec(),
            DType::C64 => cast_slice(&self.complex64s).to_vec(),
            DType::C128 => cast_slice(&self.complex128s).to_vec(),
            DType::I64 => cast_slice(&self.int64s).to_vec(),
            DType::U32 => cast_slice(&self.uint32s).to_vec(),
            DType::U64 => cast_slice(&self.uint64s).to_vec(),
            DType::Bool => self.bools.iter().map(|&bit| bit.into()).collect(),
            DType::F16 | DType::BF16 => narrowed(&self.halves),
            DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16 => narrowed(&self.ints),
        };
        let len = self.encoded_len();
        let without_values = Self { dtype: self.dtype, shape: self.shape, ..Self::default() };
        if values.is_empty() && len > without_values.encoded_len() {
            let cause = format!("its type is {dtype}, but its values are in another type's field");
            return Err(Error::format(cause));
        }
        Ok(values)
    }
}

/// Some rows, given the first `values`. The last of them fills the rest, and with none it is zero.
fn expand(values: &[u8], header: &Header, rows: Range<usize>) -> Result<Tensor> {
    let size = header.dtype.size();
    let mut batch = Tensor::for_overwrite(header.dtype, &header.batch_shape(rows.len()))?;
    let stored = values.get(rows.start * header.row_bytes()..).unwrap_or_default();
    let count = stored.len().min(batch.bytes().len());
    let (given, rest) = batch.bytes_mut().split_at_mut(count);
    threads::for_each(
        given.chunks_mut(BATCH_BYTES).zip(stored.chunks(BATCH_BYTES)),
        |(out, stored)| {
            out.copy_from_slice(&stored[..out.len()]);
            Ok(())
        },
    )?;
    match values.rchunks(size).next() {
        Some(last) => rest.chunks_exact_mut(size).for_each(|value| value.copy_from_slice(last)),
        None => rest.fill(0),
    }
    Ok(batch)
}
