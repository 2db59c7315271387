//! Octave's text format: each variable is some `# keyword: value` lines, and then its values.

mod values;

use indexmap::IndexMap;
use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::{DType, element_count};

use super::common::text::{Head, Position, Syntax, at_line, with_line_feeds, without_bom};
use super::common::variables::{
    labels_from_numbers, labels_from_texts, not_numbers, not_one_text, only_text,
};
use crate::model::{Container, Labels, Opened};
use crate::source::Source;

/// Keywords stand in what would be comments.
const EVERY_LINE: Syntax = Syntax { comments: b"", count_items: None };
const DEEPEST_NESTING: usize = 32;
const MAX_NAME_BYTES: usize = 2048;
const MOST_KEYS: usize = 100_000;

struct Workspace {
    source: Source,
    /// A struct's fields are under `name/field`.
    variables: IndexMap<String, Variable>,
}

struct Variable {
    /// Such as `float complex matrix`.
    kind: String,
    shape: Vec<usize>,
    /// Whether its values are listed by columns, rather than as a line for each row.
    is_by_columns: bool,
    entries: Option<usize>,
    start: Position,
    end: u64,
    /// Its rows of text, or one text for each of its cells. None if it holds anything else.
    texts: Option<Vec<String>>,
}

/// The lines of a file, with a look at the next.
struct Scanner {
    head: Head,
    line: Option<(u64, Vec<u8>)>,
    /// Where the last line that was taken ends.
    end: Position,
}

/// The parts of a line such as `# rows: 2`.
fn keyword(line: &[u8]) -> Option<(&str, &str)> {
    let [b'#' | b'%', rest @ ..] = line else { return None };
    let (word, value) = str::from_utf8(rest).ok()?.split_once(':')?;
    Some((word.trim(), value.trim()))
}

pub(super) fn recognise(start: &[u8]) -> bool {
    const KINDS: [&str; 11] = [
        "matrix",
        "scalar",
        "bool",
        "string",
        "range",
        "cell",
        "struct",
        "handle",
        "lazy_index",
        "class",
        "function",
    ];
    let lines = without_bom(start).split(|byte| b"\r\n".contains(byte));
    let mut keywords = lines
        .take_while(|line| matches!(line.trim_ascii(), [] | [b'#' | b'%', ..]))
        .filter_map(keyword)
        .skip_while(|(word, _)| *word != "name");
    matches!(keywords.nth(1), Some(("type", kind)) if KINDS.iter().any(|end| kind.ends_with(end)))
}

pub(super) fn open(source: &Source) -> Result<Box<dyn Container>> {
    let source = with_line_feeds(source)?;
    let head = Head::new(&source)?;
    let mut scanner = Scanner { end: head.next, head, line: None };
    scanner.advance()?;
    let mut variables = IndexMap::new();
    while let Some((line, text)) = &scanner.line {
        if scanner.is_at_variable() {
            scanner.variable("", 0, &mut variables)?;
        } else if matches!(text.trim_ascii(), [b'#' | b'%', ..]) {
            scanner.advance()?;
        } else {
            return Err(at_line(*line, "not Octave's text format: no `# name:` stands above it"));
        }
    }
    Ok(Box::new(Workspace { source, variables }))
}

impl Scanner {
    fn advance(&mut self) -> Result<()> {
        self.end = self.head.next;
        self.line = self.head.record(&EVERY_LINE)?;
        Ok(())
    }

    fn keyword(&self) -> Option<(&str, &str)> {
        keyword(&self.line.as_ref()?.1)
    }

    fn is_at_variable(&self) -> bool {
        matches!(self.keyword(), Some(("name", _)))
    }

    fn fault(&self, cause: &str) -> Error {
        at_line(self.line.as_ref().map_or(self.end.line, |(line, _)| *line), cause)
    }

    /// Takes the next line if it has this keyword, and gives its value.
    fn take(&mut self, wanted: &str) -> Result<Option<String>> {
        let Some((_, value)) = self.keyword().filter(|(word, _)| *word == wanted) else {
            return Ok(None);
        };
        let value = value.to_owned();
        self.advance()?;
        Ok(Some(value))
    }

    fn take_count(&mut self, wanted: &str) -> Result<Option<usize>> {
        let fault = self.fault("its count is not a whole number");
        self.take(wanted)?.map(|value| value.parse().map_err(|_| fault)).transpose()
    }

    /// Takes the line of sizes under `# ndims:`.
    fn take_sizes(&mut self, rank: usize) -> Result<Vec<usize>> {
        let text = self.line.as_ref().and_then(|(_, text)| str::from_utf8(text).ok());
        let sizes = text.unwrap_or_default().split_ascii_whitespace().map(str::parse);
        match sizes.take(rank.min(1000) + 1).collect::<Result<Vec<_>, _>>() {
            Ok(sizes) if sizes.len() == rank && rank > 0 => self.advance().map(|()| sizes),
            _ => Err(self.fault("it does not have a size for each axis")),
        }
    }

    /// Takes the variable that starts at the next line, and adds it, or its fields, to `variables`.
    fn variable(
        &mut self,
        prefix: &str,
        depth: usize,
        variables: &mut IndexMap<String, Variable>,
    ) -> Result<()> {
        let missing = self.fault("a variable must start here, with `# name:` and `# type:`");
        let (Some(name), Some(kind)) = (self.take("name")?, self.take("type")?) else {
            return Err(missing);
        };
        if depth > DEEPEST_NESTING || variables.len() == MOST_KEYS || name.len() > MAX_NAME_BYTES {
            return Err(self.fault(
                "its variables are over the limit of 100,000, of 32 levels, or of 2,048 bytes for a name",
            ));
        }
        let entries = self.take_count("nnz")?;
        let rank = self.take_count("ndims")?;
        let shape = match rank {
            Some(rank) => self.take_sizes(rank)?,
            None => vec![
                self.take_count("rows")?.unwrap_or(1),
                self.take_count("columns")?.unwrap_or(1),
            ],
        };
        let kind = kind.strip_prefix("global ").unwrap_or(&kind).to_owned();
        let key = format!("{prefix}{name}");
        let start = self.end;
        let mut texts = None;
        match kind.as_str() {
            "scalar struct" => {
                for _ in 0..self.take_count("length")?.unwrap_or(0) {
                    self.variable(&format!("{key}/"), depth + 1, variables)?;
                }
                return Ok(());
            }
            // What `find` and `sort` give is a matrix inside it.
            "lazy_index" => {
                let mut inner = IndexMap::new();
                self.variable("", depth + 1, &mut inner)?;
                variables.extend(inner.pop().map(|(_, matrix)| (key, matrix)));
                return Ok(());
            }
            "struct" | "class" | "function handle" => self.skip_members(depth)?,
            "cell" => texts = self.cells(&shape, depth)?,
            "string" | "sq_string" => texts = self.text_rows()?,
            _ => {}
        }
        while self.line.is_some() && !self.is_at_variable() {
            self.advance()?;
        }
        let is_by_columns = rank.is_some();
        let end = self.end.offset;
        variables.insert(key, Variable { kind, shape, is_by_columns, entries, start, end, texts });
        Ok(())
    }

    /// Passes over fields, or the variables that a function has captured, which are no keys.
    fn skip_members(&mut self, depth: usize) -> Result<()> {
        while self.line.is_some() && !matches!(self.keyword(), Some(("name" | "length", _))) {
            self.advance()?;
        }
        for _ in 0..self.take_count("length")?.unwrap_or(0) {
            self.variable("", depth + 1, &mut IndexMap::new())?;
        }
        Ok(())
    }

    /// The text in each cell, if each has one.
    fn cells(&mut self, shape: &[usize], depth: usize) -> Result<Option<Vec<String>>> {
        let mut texts = Some(Vec::new());
        for _ in 0..element_count(shape).map_err(Error::format)? {
            let mut inner = IndexMap::new();
            self.variable("", depth + 1, &mut inner)?;
            let cell = inner.pop().filter(|(key, cell)| !key.contains('/') && cell.kind != "cell");
            let text = cell.and_then(|(_, cell)| only_text(cell.texts?).ok());
            match (&mut texts, text) {
                (Some(texts), Some(text)) => texts.push(text),
                _ => texts = None,
            }
        }
        Ok(texts)
    }

    /// None unless each row is one line of UTF-8.
    fn text_rows(&mut self) -> Result<Option<Vec<String>>> {
        let Some(count) = self.take_count("elements")? else { return Ok(None) };
        let mut rows = Vec::new();
        let mut are_plain = true;
        for _ in 0..count {
            let Some(len) = self.take_count("length")? else { return Ok(None) };
            let end = self.end.offset.saturating_add(len as u64);
            let mut row = String::new();
            // A blank row is passed over, like any blank line.
            while let Some((number, line)) = &self.line
                && self.head.next.offset - (line.len() as u64) < end
            {
                match line.get(..len).map(str::from_utf8) {
                    Some(Ok(text)) if *number == self.end.line => text.clone_into(&mut row),
                    _ => are_plain = false,
                }
                self.advance()?;
            }
            rows.push(row.trim_end_matches([' ', '\0']).to_owned());
        }
        Ok(are_plain.then_some(rows))
    }
}

impl Variable {
    /// Fails unless it holds numbers.
    fn dtype(&self) -> Result<DType> {
        let (words, last) = self.kind.rsplit_once(' ').unwrap_or(("", &self.kind));
        let dtype = match (words.trim_start_matches("sparse").replace("diagonal", "").trim(), last)
        {
            ("", "bool") | ("bool", "matrix") => Some(DType::Bool),
            (_, last) if last != "matrix" && last != "scalar" => None,
            ("", _) => Some(DType::F64),
            ("float", _) => Some(DType::F32),
            ("complex", _) => Some(DType::C128),
            ("float complex", _) => Some(DType::C64),
            (name, _) => name.parse::<DType>().ok().filter(|dtype| dtype.is_integer()),
        };
        dtype.ok_or_else(|| not_numbers(&self.kind))
    }
}

impl Container for Workspace {
    fn keys(&self) -> Result<Vec<String>> {
        Ok(self.variables.keys().cloned().collect())
    }

    fn array(&self, key: &str) -> Opened {
        let variable = &self.variables[key];
        values::read(&self.source.slice(0, variable.end)?, variable)
    }

    fn other_labels(&self, key: &str) -> Result<Option<Labels>> {
        match &self.variables[key] {
            Variable { texts: Some(texts), shape, .. } => {
                labels_from_texts(texts.clone(), shape).map(Some)
            }
            Variable { kind, .. } if kind == "cell" => Err(not_one_text()),
            _ => labels_from_numbers(self.array(key)?.tensor()?).map(Some),
        }
    }

    fn describe(&self, key: &str) -> Result<String> {
        let Variable { kind, shape, .. } = &self.variables[key];
        Ok(format!("{} {shape:?}", excerpt(kind)))
    }
}
