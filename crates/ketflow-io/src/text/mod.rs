//! The engine under the sparse text formats: cut at newlines, count, then parse in parallel.
//!
//! The text is read once for each step and never held whole. Counting first lets every chunk
//! write straight into the final arrays, and gives it the number of its first line.

pub(crate) mod entries;
mod fields;
pub(crate) mod numbers;

use std::io::{BufRead, Read};
use std::ops::Range;

use ketflow_runtime::{Error, Result, interrupt, threads};
use memchr::{memchr, memchr_iter};

pub(crate) use self::fields::{Fields, Value};
use crate::source::{Source, changed};

pub(crate) const CHUNK_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 64 << 20;

/// What is wrong with a line.
pub(crate) type Fault = String;

pub(crate) fn at_line(line: u64, cause: impl std::fmt::Display) -> Error {
    Error::format(format!("line {line}: {cause}"))
}

/// How a format marks its lines.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    /// The characters that start a comment, which runs to the end of the line.
    pub comments: &'static [u8],
    /// For lines that hold several items: how many a line holds.
    pub count_items: Option<fn(&[u8]) -> usize>,
}

impl Syntax {
    /// Whether a line is neither blank nor a comment.
    #[inline(always)]
    fn is_record(&self, line: &[u8]) -> bool {
        !Fields::new(line, self.comments).is_done()
    }
}

/// The first lines, one at a time.
pub(crate) struct Head {
    stream: std::io::BufReader<crate::source::Cursor>,
    /// The offset and the number of the next line.
    pub next: (u64, u64),
}

impl Head {
    pub fn new(source: &Source) -> Result<Self> {
        let start =
            if source.read_at_most(0, 3)?.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let mut first = Vec::new();
        source.stream(start, 8 << 10).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut first)?;
        if first.trim_ascii().contains(&b'\r') {
            return Err(at_line(
                1,
                "it ends in a bare CR; save the file with LF or CR LF line ends",
            ));
        }
        Ok(Self { stream: source.stream(start, 8 << 10), next: (start, 1) })
    }

    /// The next line that is a record under `syntax`, with its number.
    pub fn record(&mut self, syntax: &Syntax) -> Result<Option<(u64, Vec<u8>)>> {
        loop {
            interrupt::poll()?;
            let (mut text, line) = (Vec::new(), self.next.1);
            let len =
                self.stream.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut text)?;
            self.next = (self.next.0 + len as u64, line + 1);
            match len {
                0 => return Ok(None),
                MAX_LINE_BYTES => return Err(at_line(line, "it is over the limit of 64 MiB")),
                _ if syntax.is_record(&text) => return Ok(Some((line, text))),
                _ => {}
            }
        }
    }
}

/// Whole lines.
pub(crate) struct Chunk {
    bytes: Range<u64>,
    first_line: u64,
    pub records: usize,
    pub items: usize,
}

/// Text that has been cut and counted.
pub(crate) struct Text {
    source: Source,
    syntax: Syntax,
    pub chunks: Vec<Chunk>,
    /// The number of the last line.
    pub last_line: u64,
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr_iter(b'\n', text)
        .chain((!text.ends_with(b"\n") && !text.is_empty()).then_some(text.len()));
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

impl Text {
    /// From the offset and line in `start` on, in chunks of about `chunk_bytes`.
    pub fn survey(
        source: &Source,
        syntax: Syntax,
        (start, mut line): (u64, u64),
        chunk_bytes: usize,
    ) -> Result<Self> {
        let cuts = threads::map((start..source.len()).step_by(chunk_bytes), |at| {
            if at == start { Ok(Some(at)) } else { line_start(source, at, chunk_bytes) }
        })?;
        let cuts: Vec<u64> = cuts.into_iter().flatten().chain([source.len()]).collect();
        let counts = threads::map(cuts.windows(2), |cut| match cut[1] - cut[0] {
            len if len > (MAX_LINE_BYTES + chunk_bytes) as u64 => Ok(None),
            len => Ok(Some(count(&source.read(cut[0], len)?, &syntax))),
        })?;
        let mut chunks = Vec::new();
        for (cut, counted) in cuts.windows(2).zip(counts) {
            let (lines, records, items) = counted.ok_or_else(|| {
                at_line(line, "it or a line soon after is over the limit of 64 MiB")
            })?;
            chunks.push(Chunk { bytes: cut[0]..cut[1], first_line: line, records, items });
            line += lines;
        }
        Ok(Self { source: source.clone(), syntax, chunks, last_line: line - 1 })
    }

    pub fn records(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.records).sum()
    }

    /// Gives `parse` each of a chunk's records, with its number in the chunk and its line.
    pub fn parse(
        &self,
        chunk: &Chunk,
        mut parse: impl FnMut(usize, u64, &mut Fields) -> Result<(), Fault>,
    ) -> Result<()> {
        let text = self.source.read(chunk.bytes.start, chunk.bytes.end - chunk.bytes.start)?;
        let (mut rest, mut line, mut record) = (&*text, chunk.first_line, 0);
        while record < chunk.records {
            let mut fields = Fields::new(rest, self.syntax.comments);
            if !fields.is_done() {
                parse(record, line, &mut fields).map_err(|cause| at_line(line, cause))?;
                record += 1;
            } else if rest.is_empty() {
                return Err(changed());
            }
            (rest, line) = (fields.following(), line + 1);
        }
        Ok(())
    }

    /// Fails, naming the line, unless there are as many records as the header has `declared`.
    pub fn expect(&self, declared: u128) -> Result<()> {
        let (found, mut before) = (self.records(), 0);
        for chunk in self.chunks.iter().filter(|_| found as u128 > declared) {
            if (before + chunk.records) as u128 > declared {
                self.parse(chunk, |record, _, _| match ((before + record) as u128) < declared {
                    true => Ok(()),
                    false => Err(format!("this entry is beyond the {declared} that the header declares; there are {found}")),
                })?;
            }
            before += chunk.records;
        }
        match found as u128 == declared {
            true => Ok(()),
            false => Err(at_line(
                self.last_line,
                format!("the file ends after {found} entries, and the header declares {declared}"),
            )),
        }
    }
}

/// The first start of a line within `reach` bytes from `at`.
fn line_start(source: &Source, at: u64, reach: usize) -> Result<Option<u64>> {
    for len in [reach.min(256), reach] {
        if let Some(newline) = memchr(b'\n', &source.read_at_most(at - 1, len)?) {
            return Ok(Some(at + newline as u64));
        }
    }
    Ok(None)
}

/// The lines, records and items of a chunk.
fn count(text: &[u8], syntax: &Syntax) -> (u64, usize, usize) {
    // Nearly always every line starts with a digit, which can be seen without going line by line.
    let (mut newlines, mut numbered) = (0, 0);
    for (ends, starts) in text.chunks(128).zip(text.get(1..).unwrap_or_default().chunks(128)) {
        let sums = ends.iter().zip(starts).fold((0u8, 0u8), |(all, numbered), (&end, start)| {
            (
                all + u8::from(end == b'\n'),
                numbered + u8::from((end == b'\n') & start.is_ascii_digit()),
            )
        });
        (newlines, numbered) = (newlines + usize::from(sums.0), numbered + usize::from(sums.1));
    }
    let all = newlines + usize::from(!text.is_empty());
    if syntax.count_items.is_none()
        && numbered == newlines
        && text.first().is_some_and(u8::is_ascii_digit)
    {
        return (all as u64, all, all);
    }
    let records = lines(text).filter(|line| syntax.is_record(line));
    let items = |line| syntax.count_items.map_or(1, |count| count(line));
    let (records, items) =
        records.fold((0, 0), |(records, sum), line| (records + 1, sum + items(line)));
    (all as u64, records, items)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Spool;

    #[test]
    fn chunks_down_to_one_byte_give_the_same_records_and_lines() {
        let body = "1 2\r\n\n% note 5\n   3\n44 55 66 77 88 99\n \t\n7\n8";
        for text in [body.to_owned(), format!("{body}\n"), format!("{body}\n\n%")] {
            let source = Spool::default().add(format!("head\n{text}").as_bytes()).unwrap();
            for bytes in 1..=text.len() + 1 {
                let text = Text::survey(
                    &source,
                    Syntax { comments: b"%", count_items: None },
                    (5, 2),
                    bytes,
                )
                .unwrap();
                let mut seen = Vec::new();
                for chunk in &text.chunks {
                    text.parse(chunk, |_, line, fields| {
                        fields.whole("first").map(|first| seen.push((line, first)))
                    })
                    .unwrap();
                }
                assert_eq!(seen, [(2, 1), (5, 3), (6, 44), (8, 7), (9, 8)], "{bytes}");
                assert!(text.expect(5).is_ok());
                assert!(
                    text.expect(3)
                        .unwrap_err()
                        .to_string()
                        .starts_with("line 8: this entry is beyond")
                );
                assert!(text.expect(6).unwrap_err().to_string().contains("ends after 5"));
            }
        }
    }
}
