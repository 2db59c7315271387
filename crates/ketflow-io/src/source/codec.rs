//! Undoing the compression of a whole file, or of a zip file's member.

use std::io::{self, BufRead, Read};

use ketflow_runtime::{Error, Result, interrupt, memory};
use sirocco::Format;
use sirocco::inflate::Reader;

use super::Source;

/// Twice what zstd reaches on zeros. Only bzip2, or two layers of compression, can go over it.
const MAX_EXPANSION: u64 = 1 << 16;
const ALWAYS_UNPACKED_BYTES: u64 = 256 << 20;
/// Four times the dictionary of `xz -9`, and the decoder's tables.
const XZ_MEMORY_KIB: u32 = 257 << 10;
const STEP_BYTES: u64 = 1 << 20;

/// What compression adds to a file's name.
pub(crate) const PACKED_ENDINGS: [&str; 6] = [".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd"];

ketflow_runtime::choice! {
    Codec for "a codec" {
        Deflate = "deflate",
        Gzip = "gzip",
        Bzip2 = "bzip2",
        Xz = "xz",
        Zstd = "zstd",
    }
}

impl Codec {
    fn recognise(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // A block follows, or the end of an empty stream.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // pzstd starts with a frame to be skipped.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// It goes on through all the streams, which parallel compressors and `cat` put end to end.
    fn decoder(self, packed: &Source, step: usize) -> Result<Box<dyn Read + Send>> {
        let stream = packed.stream(0, step);
        Ok(match self {
            Self::Deflate => Box::new(Reader::new(Format::Deflate, stream)),
            Self::Gzip => Box::new(GzipMembers(Some(Reader::new(Format::Gzip, stream)))),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(stream, true, XZ_MEMORY_KIB)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(stream)?),
        })
    }
}

/// Reads a gzip file's members one after another. It is None only on the way to the next.
struct GzipMembers<R>(Option<Reader<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let len = member.read(out)?;
            if len > 0 || out.is_empty() {
                return Ok(len);
            }
            interrupt::poll().map_err(io::Error::other)?;
            if member.get_mut().fill_buf()?.is_empty() {
                break;
            }
            self.0 = self.0.take().map(|ended| Reader::new(Format::Gzip, ended.into_inner()));
        }
        Ok(0)
    }
}

impl Source {
    /// What a compressed file holds, or else the same bytes.
    pub fn decompressed(self) -> Result<Self> {
        let Some(codec) = Codec::recognise(&self.read_at_most(0, 10)?) else { return Ok(self) };
        let limit = self.most_unpacked();
        let unpacked = self.unpack(codec, limit.saturating_add(1))?;
        if unpacked.len() > limit {
            return Err(over_the_limit(format!("more than {}", memory::readable(limit.into()))));
        }
        Ok(unpacked)
    }

    /// The first `len` bytes that it unpacks to, or all if they are fewer.
    pub fn unpack(&self, codec: Codec, len: u64) -> Result<Self> {
        let step = len.min(self.len()).clamp(64, STEP_BYTES) as usize;
        let unpacked = self.spool.unpack(codec.name(), codec.decoder(self, step)?, len)?;
        Ok(Self { stored_len: self.stored_len, ..unpacked })
    }

    /// Fails if parts of the file that are said to unpack to `len` bytes would only fill the disk.
    pub fn check_expansion(&self, len: u64) -> Result<()> {
        if len > self.most_unpacked() {
            return Err(over_the_limit(memory::readable(len.into())));
        }
        Ok(())
    }

    fn most_unpacked(&self) -> u64 {
        self.stored_len.saturating_mul(MAX_EXPANSION).max(ALWAYS_UNPACKED_BYTES)
    }
}

fn over_the_limit(size: String) -> Error {
    Error::format(format!(
        "it would unpack to {size}, over the limit of {MAX_EXPANSION} times its size; if it is sound, unpack it first"
    ))
}
