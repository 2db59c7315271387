//! Zip files: those that npz and torch are, and those around one data file.

use indexmap::IndexMap;
use ketflow_runtime::{Error, Result, excerpt, listing};
use zip::{CompressionMethod, ZipArchive};

use crate::model::damaged;
use crate::source::{Codec, Source, is_companion, is_marker};

pub const MAGIC: &[u8] = b"PK\x03\x04";

pub struct Archive {
    /// In the order of the file.
    pub members: IndexMap<String, Member>,
    pub comment: String,
}

pub struct Member {
    packed: Source,
    method: CompressionMethod,
    is_encrypted: bool,
    /// Its bytes once it is unpacked.
    pub size: u64,
    checksum: u32,
}

/// Whether these are the first bytes of a zip file whose first member's name has this ending.
pub fn starts_with_member(start: &[u8], ending: &str) -> bool {
    let name = || {
        let len = u16::from_le_bytes(*start.get(26..)?.first_chunk()?);
        start.get(30..30 + usize::from(len))
    };
    start.starts_with(MAGIC) && name().is_some_and(|name| name.ends_with(ending.as_bytes()))
}

impl Archive {
    pub fn new(source: &Source) -> Result<Self> {
        if !source.read_at_most(0, 2)?.starts_with(b"PK") {
            return Err(Error::format("it is not the zip file that its format calls for"));
        }
        let mut zip = ZipArchive::new(source.stream(0, 4096)).map_err(damaged)?;
        let comment = String::from_utf8_lossy(zip.comment()).into_owned();
        let mut members = IndexMap::new();
        for number in 0..zip.len() {
            let file = zip.by_index_raw(number).map_err(damaged)?;
            let name = String::from_utf8_lossy(file.name_raw()).into_owned();
            let start =
                file.data_start().ok_or_else(|| Error::format("its zip directory is damaged"))?;
            let packed = source.slice(start, file.compressed_size())?;
            let is_stored = file.compression() == CompressionMethod::STORE;
            let member = Member {
                size: if is_stored { packed.len() } else { file.size() },
                packed,
                method: file.compression(),
                is_encrypted: file.encrypted(),
                checksum: file.crc32(),
            };
            // macOS keeps each file's attributes in a twin of the same ending.
            if !name.starts_with("__MACOSX/") {
                members.insert(name, member);
            }
        }
        Ok(Self { members, comment })
    }

    pub fn member(&self, name: &str) -> Result<&Member> {
        self.members
            .get(name)
            .ok_or_else(|| Error::format(format!("its member {} is missing", excerpt(name))))
    }

    /// The name and the bytes of its one data file. What a folder's listing passes over is none.
    pub fn only_file(&self) -> Result<(String, Source)> {
        if self.members.contains_key("xl/workbook.xml") || self.members.contains_key("content.xml")
        {
            return Err(Error::format("it is a spreadsheet; save its sheet as \"CSV UTF-8\""));
        }
        let names: Vec<_> = self.members.keys().filter(|name| is_data_file(name)).collect();
        match names[..] {
            [name] => Ok((name.clone(), self.members[name].open(true)?)),
            [] => Err(Error::format("it is a zip file with no data file in it")),
            _ => Err(Error::format(format!(
                "it is a zip file of several files, {}; unzip it, and give the file or folder that is meant",
                listing(names)
            ))),
        }
    }
}

fn is_data_file(path: &str) -> bool {
    let is_hidden =
        |part: &str| (part.starts_with('.') && part != "." && part != "..") || is_marker(part);
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
    !name.is_empty() && !is_companion(name) && !path.split(['/', '\\']).any(is_hidden)
}

impl Member {
    /// At least its first `len` bytes, unchecked.
    pub fn peek(&self, len: u64) -> Result<Source> {
        if self.is_encrypted {
            return Err(Error::format("it is encrypted; unzip it with its password"));
        }
        let codec = match self.method {
            CompressionMethod::STORE => return Ok(self.packed.clone()),
            CompressionMethod::DEFLATE => Codec::Deflate,
            CompressionMethod::BZIP2 => Codec::Bzip2,
            CompressionMethod::XZ => Codec::Xz,
            CompressionMethod::ZSTD => Codec::Zstd,
            _ => {
                return Err(Error::format(
                    "it is compressed with something other than deflate, bzip2, xz or zstd; unzip it first",
                ));
            }
        };
        self.packed.check_expansion(len)?;
        self.packed.unpack(codec, len)
    }

    /// All its bytes. torch can leave the checksum at 0, so it does not require one.
    pub fn open(&self, checksum_required: bool) -> Result<Source> {
        let bytes = self.peek(self.size)?;
        if self.checksum != 0 || checksum_required {
            bytes.checked(self.checksum)
        } else {
            Ok(bytes)
        }
    }
}
