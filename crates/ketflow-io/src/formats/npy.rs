//! NumPy's `.npy`: a Python dict literal, then the values.

use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::DType;

use super::common::variables::not_unicode;
use super::common::{Packing, raw_array, swap_bytes};
use crate::model::{Header, Labels, Opened};
use crate::source::Source;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// What stands before the values.
pub(crate) struct Preamble {
    /// The type, such as `<f8`.
    pub descr: String,
    pub column_major: bool,
    pub shape: Vec<usize>,
    pub len: u64,
}

pub(crate) fn open(source: &Source) -> Opened {
    // A checksum covers it too, and is verified with the values or with what follows them.
    let preamble = Preamble::read(&source.unchecked())?;
    let (header, packing) = preamble.numbers()?;
    let array = raw_array(source, preamble.len, header.clone(), packing)?;
    let end = preamble.len + header.bytes();
    if source.read_at_most(end, MAGIC.len())?.starts_with(MAGIC) {
        return Err(Error::format(format!(
            "a second array starts at byte {end}; save one array to a file, so that none is lost"
        )));
    }
    Ok(array)
}

/// The strings of a one-axis array. None if it holds something else.
pub(crate) fn texts(source: &Source) -> Result<Option<Labels>> {
    Ok(strings(source, 1)?.map(|texts| Labels::Text(texts.into())))
}

/// The string in an array without axes.
pub(crate) fn text(source: &Source) -> Result<String> {
    let only = strings(source, 0)?.and_then(|mut strings| strings.pop());
    only.ok_or_else(|| Error::format("it is not a single string"))
}

/// None unless it holds text and has this `rank`, which is 0 or 1.
fn strings(source: &Source, rank: usize) -> Result<Option<Vec<String>>> {
    let preamble = Preamble::read(source)?;
    let Some((kind @ ('U' | 'S'), len @ 1..)) = preamble.kind() else { return Ok(None) };
    if preamble.shape.len() != rank {
        return Ok(None);
    }
    let count = preamble.shape.first().copied().unwrap_or(1);
    let size = len.saturating_mul(if kind == 'U' { 4 } else { 1 });
    let mut bytes = source.read(preamble.len, (count as u64).saturating_mul(size as u64))?;
    Labels::require_room_for_text(count, bytes.len() as u128)?;
    if preamble.descr.starts_with(">U") {
        swap_bytes(DType::U32, &mut bytes);
    }
    let text = |padded: &[u8]| {
        let text: Option<String> = if kind == 'U' {
            let codes = padded.as_chunks().0.iter().map(|code| u32::from_le_bytes(*code));
            codes.map(char::from_u32).collect()
        } else {
            String::from_utf8(padded.to_vec()).ok()
        };
        let text = text.ok_or_else(not_unicode)?;
        Ok(text.trim_end_matches('\0').to_owned())
    };
    Ok(Some(bytes.chunks_exact(size).map(text).collect::<Result<_>>()?))
}

impl Preamble {
    pub fn is_text(&self) -> bool {
        matches!(self.kind(), Some(('U' | 'S', _)))
    }

    pub fn read(source: &Source) -> Result<Self> {
        let (start, len) = match source.read_at_most(0, 12)?.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
            Some(&[2 | 3, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d]).into()),
            Some(_) => {
                return Err(Error::format("its npy header is cut short or of an unknown version"));
            }
            None => {
                return Err(Error::format("not an npy file: it does not start with \\x93NUMPY"));
            }
        };
        if len > MAX_HEADER_BYTES {
            let cause = format!("its npy header of {len} bytes is over the limit of 1 MiB");
            return Err(Error::format(cause));
        }
        let bytes = source.read(start, len)?;
        let text = String::from_utf8_lossy(&bytes);
        let dict: String = text.replace('"', "'").split_whitespace().collect();
        if dict.contains("'descr':[") {
            let cause = "it holds a structured array; save its numeric fields as a plain one";
            return Err(Error::format(cause));
        }
        Self::parse(&dict, start + len)
            .ok_or_else(|| Error::format(format!("its npy header is damaged: {}", excerpt(&text))))
    }

    fn parse(dict: &str, len: u64) -> Option<Self> {
        let after = |key: &str| Some(dict.split_once(key)?.1);
        let descr = after("'descr':'")?.split_once('\'')?.0.to_owned();
        let column_major = match after("'fortran_order':")?.split([',', '}']).next()? {
            "True" => true,
            "False" => false,
            _ => return None,
        };
        let sizes = after("'shape':(")?.split_once(')')?.0.split_terminator(',');
        let shape =
            sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
        Some(Self { descr, column_major, shape, len })
    }

    /// The letter for the type's kind, and the number after it.
    pub fn kind(&self) -> Option<(char, usize)> {
        let mut letters = self.descr.trim_start_matches(['<', '>', '|', '=']).chars();
        Some((letters.next()?, letters.as_str().parse().ok()?))
    }

    pub fn numbers(&self) -> Result<(Header, Packing)> {
        let dtype = self.kind().and_then(|(kind, size)| DType::from_kind(kind, size));
        let dtype = dtype.ok_or_else(|| {
            let holds = match self.descr.chars().find(char::is_ascii_alphabetic) {
                Some('O') => "pickled Python objects",
                Some('U' | 'S') => "text",
                Some('M' | 'm') => "dates or durations",
                _ => "values of an unsupported type",
            };
            let descr = excerpt(&self.descr);
            Error::format(format!(
                "it holds {holds} ({descr}); save it as float64 or another numeric type"
            ))
        })?;
        let packing =
            Packing { big_endian: self.descr.starts_with('>'), column_major: self.column_major };
        Ok((Header::new(dtype, self.shape.clone()), packing))
    }
}
