//! Telling a file's format from its name and its first bytes, under any compression.

use ketflow_runtime::{Error, Result};

use super::common::archive::{self, Archive};
use super::image;
use crate::model::Format;
use crate::source::{PACKED_ENDINGS, Source};

const START_BYTES: usize = 512;
/// Comments can stand before what marks a text format.
const TEXT_START_BYTES: usize = 32 << 10;

impl Format {
    /// The format that was `asked` for, or else the one that the name or the first bytes tell, and
    /// the file's bytes once they are unpacked.
    pub(crate) fn detect(
        name: &str,
        source: Source,
        asked: Option<Self>,
    ) -> Result<(Self, Source)> {
        let mut source = source.decompressed()?;
        let mut start = source.read_at_most(0, START_BYTES)?;
        let mut named = Self::named(name);
        let is_zip_format = || match asked {
            Some(format) => format.is_zip(),
            None => {
                named.is_some_and(Self::is_zip) || Self::marked(&start).is_some_and(Self::is_zip)
            }
        };
        if start.starts_with(archive::MAGIC) && !is_zip_format() {
            let (member, bytes) = Archive::new(&source)?.only_file()?;
            source = bytes.decompressed()?;
            start = source.read_at_most(0, START_BYTES)?;
            named = Self::named(&member);
        }
        refuse_placeholders(&start)?;
        if let Some(format) = asked {
            return Ok((format, source));
        }
        let is_text = !start.contains(&0);
        if is_text && start.len() == START_BYTES {
            start = source.read_at_most(0, TEXT_START_BYTES)?;
        }
        let marked = Self::marked(&start);
        if named.is_none() && marked.is_none() {
            refuse_unread_kinds(&start)?;
        }
        Ok((Self::choose(named, marked, is_text)?, source))
    }

    fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let name = PACKED_ENDINGS.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
        let has_ending = |format: &Self| format.endings.iter().any(|end| name.ends_with(end));
        Self::ALL.iter().copied().find(has_ending)
    }

    fn marked(start: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| (format.recognise)(start))
    }

    fn choose(named: Option<Self>, marked: Option<Self>, is_text: bool) -> Result<Self> {
        match (named, marked) {
            (Some(named), Some(marked)) => match (named.name, marked.name) {
                _ if named == marked => Ok(named),
                // Any text is saved as `.txt` or `.dat`, and whatever Octave writes as `.mat`.
                ("csv", _) if marked.is_text() => Ok(marked),
                ("matlab", _) => Ok(marked),
                // Version 7.3 is both.
                ("hdf5", "matlab") => Ok(named),
                _ => Err(Error::format(format!(
                    "its name says {named}, but its first bytes say {marked}; rename it or set `format`"
                ))),
            },
            // `save -ascii` writes a bare table.
            (Some(named), None) if named.name == "matlab" && is_text => "csv".parse(),
            (Some(format), None) | (None, Some(format)) => Ok(format),
            (None, None) => Err(Error::format(format!(
                "neither its name nor its first bytes tell its format; set `format` to one of {}",
                Self::names()
            ))),
        }
    }
}

/// Refuses the common kinds of file that no `format` would read.
fn refuse_unread_kinds(start: &[u8]) -> Result<()> {
    let has = |at: usize, mark: &[u8]| start.get(at..at + mark.len()) == Some(mark);
    let is_bmp = has(0, b"BM") && has(6, &[0; 4]);
    let is_tiff = has(0, b"II*\0") || has(0, b"MM\0*");
    if is_bmp || is_tiff || has(0, b"GIF8") || has(8, b"WEBP") {
        return Err(Error::format(image::OTHER_KIND));
    }
    if has(257, b"ustar") {
        return Err(Error::format(
            "it is a tar file; unpack it, and give the file or folder that is meant",
        ));
    }
    Ok(())
}

/// Refuses what a download leaves under the data's name that is not the data itself.
fn refuse_placeholders(start: &[u8]) -> Result<()> {
    let mut text = start;
    while let [0xEF, 0xBB, 0xBF, rest @ ..] | [b' ' | b'\r' | b'\n', rest @ ..] = text {
        text = rest;
    }
    let starts_with = |words: &str| {
        text.get(..words.len()).is_some_and(|text| text.eq_ignore_ascii_case(words.as_bytes()))
    };
    let cause = if start.is_empty() {
        "the file is empty"
    } else if starts_with("version https://git-lfs") {
        "this is a Git LFS pointer, not the data; run `git lfs pull`"
    } else if ["<!doctype", "<html", "<head", "<?xml"].into_iter().any(starts_with) {
        "this is a saved HTML or XML page, not the data; download the raw file again"
    } else {
        return Ok(());
    };
    Err(Error::format(cause))
}
