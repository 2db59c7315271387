//! Finding where the table starts, and whether with a header, without losing or gaining a row.

use std::collections::HashMap;

use ketflow_runtime::{Error, Result};

use super::cell::Cell;
use super::records::Record;
use crate::columns::is_reread_index;

/// What stands above and beside the data.
pub struct Heading {
    /// How many of the records are titles or the header.
    pub records: usize,
    /// The cells of a row, without the empty columns at its end.
    pub width: usize,
    /// How many cells at the left are a pandas index.
    pub index: usize,
    /// Which cell each column is. The others are the index, or nameless and empty.
    pub columns: Vec<usize>,
    /// The names of the columns. Empty without a header.
    pub names: Vec<String>,
}

/// The first non-empty records, parsed.
struct Sample<'a> {
    records: &'a [Record<'a>],
    rows: Vec<Vec<Cell>>,
    /// The usual number of cells in a row.
    cells: usize,
    /// For each column up to the last used one, whether it mostly holds numbers.
    numeric: Vec<bool>,
    /// For each such column, whether any row with numbers fills it.
    used: Vec<bool>,
}

fn filled_len(row: &[Cell]) -> usize {
    row.iter().rposition(|cell| *cell != Cell::Empty).map_or(0, |last| last + 1)
}

fn has_number(row: &[Cell]) -> bool {
    row.iter().any(|cell| cell.is_number())
}

pub fn find(records: &[Record], decimal: u8, header: Option<bool>) -> Result<Heading> {
    let sample = Sample::new(records, decimal);
    let start = sample.start();
    let (row, line) = (&sample.rows[start], records[start].line);
    if !sample.fits(start) {
        return Err(Error::format(format!(
            "line {line} has {} cells, and most lines have {}; if it is the header, give it a name for every column; if it is a title, set `skip_rows` to {line}",
            row.len(),
            sample.cells
        )));
    }
    if header == Some(true)
        && start > 0
        && !row.contains(&Cell::Text)
        && !sample.counts_columns(start)
    {
        return Err(Error::format(format!(
            "line {} has too few cells to be the header; set `separator` or `decimal`, or `skip_rows` to {} if line {line} is the header",
            records[start - 1].line,
            line - 1
        )));
    }
    if !header.map_or_else(|| sample.is_header(start), Ok)? {
        if header.is_none() {
            sample.refuse_split_fractions(start)?;
        }
        let margin = sample.used.iter().take_while(|used| !**used).count();
        let width = sample.used.len();
        return Ok(Heading {
            records: start,
            width,
            index: 0,
            columns: (margin..width).collect(),
            names: Vec::new(),
        });
    }
    let mut record = records[start];
    if let Some(names) =
        record.text.strip_prefix(b"# ").filter(|_| sample.rows[start].len() == sample.cells)
    {
        record.text = names;
    }
    let width = sample.used.len().max(filled_len(row));
    let names =
        record.cells().take(width).map(|name| String::from_utf8_lossy(&name).trim().to_owned());
    let mut names: Vec<_> = names.collect();
    names.resize(width, String::new());
    let index = names.iter().take_while(|name| name.is_empty() || is_reread_index(name)).count();
    let columns = names.into_iter().enumerate().skip(index);
    let (columns, names) = columns
        .filter(|(cell, name)| !name.is_empty() || sample.used.get(*cell) == Some(&true))
        .unzip();
    Ok(Heading { records: start + 1, width, index, columns, names })
}

impl<'a> Sample<'a> {
    fn new(records: &'a [Record<'a>], decimal: u8) -> Self {
        let parse = |record: &Record| {
            // With blanks as the separator, savetxt's `# ` would count as a cell.
            let hash = usize::from(record.separator == b' ' && record.text.starts_with(b"# "));
            record.cells().skip(hash).map(|cell| Cell::parse(&cell, decimal)).collect()
        };
        let rows: Vec<Vec<Cell>> = records.iter().map(parse).collect();
        let mut tally = HashMap::new();
        for (position, row) in rows.iter().enumerate() {
            let (with_numbers, all, last) = tally.entry(row.len()).or_insert((0, 0, 0));
            (*with_numbers, *all, *last) =
                (*with_numbers + usize::from(has_number(row)), *all + 1, position);
        }
        let cells = tally.into_iter().max_by_key(|(_, votes)| *votes).map_or(0, |(cells, _)| cells);
        let usual: Vec<_> = rows.iter().filter(|row| row.len() == cells).collect();
        let body = &usual[usual.iter().position(|row| has_number(row)).unwrap_or(0)..];
        let width = body.iter().map(|row| filled_len(row)).max().unwrap_or(0);
        let below_first = &body[usize::from(body.len() > 1)..];
        let numeric = (0..width).map(|column| {
            let count =
                |test: fn(Cell) -> bool| below_first.iter().filter(|row| test(row[column])).count();
            count(Cell::is_number) >= count(|cell| cell == Cell::Text).max(1)
        });
        let used = (0..width).map(|column| body.iter().any(|row| row[column] != Cell::Empty));
        let (numeric, used) = (numeric.collect(), used.collect());
        Self { records, rows, cells, numeric, used }
    }

    /// The first row that is the header or data.
    ///
    /// Only a full row of names vouches for whatever stands above it, and never for a row of data.
    fn start(&self) -> usize {
        let rows = || 0..self.rows.len();
        let first_solid = rows()
            .find(|&row| self.looks_like_data(row) || (self.is_full(row) && !self.is_preface(row)));
        first_solid
            .filter(|&row| self.names_columns(row) && !has_number(&self.rows[row]))
            .or_else(|| rows().find(|&row| !self.is_title(row)))
            .unwrap_or(0)
    }

    fn looks_like_data(&self, row: usize) -> bool {
        let cells = &self.rows[row];
        match cells.iter().filter(|cell| cell.is_number()).count() {
            0 => false,
            _ if self.fits(row) && !self.names_columns(row) => true,
            numbers => numbers > 1 && !cells.contains(&Cell::Text),
        }
    }

    fn fits(&self, row: usize) -> bool {
        self.rows[row].len() >= self.used.len() && filled_len(&self.rows[row]) <= self.cells
    }

    /// Whether it fills every column that is in use. The first may be a nameless index.
    fn is_full(&self, row: usize) -> bool {
        let in_use = self.rows[row].iter().zip(&self.used).filter(|(_, used)| **used);
        self.fits(row) && in_use.skip(1).all(|(cell, _)| *cell != Cell::Empty)
    }

    /// Whether it has text above a column of numbers.
    fn names_columns(&self, row: usize) -> bool {
        self.rows[row]
            .iter()
            .zip(&self.numeric)
            .any(|(cell, numeric)| *numeric && *cell == Cell::Text)
    }

    /// Whether its numbers are 0, 1, 2, ...: pandas' default names.
    fn counts_columns(&self, row: usize) -> bool {
        let numbers = self.rows[row].iter().filter(|cell| cell.is_number());
        has_number(&self.rows[row])
            && numbers.zip(0..).all(|(cell, count)| *cell == Cell::Integer(count))
    }

    /// A comment, or a line set apart by a blank one, that has a header after it.
    fn is_preface(&self, row: usize) -> bool {
        let Some(next) = self.records.get(row + 1) else { return false };
        let header_follows = (row + 1..self.rows.len())
            .find(|&later| self.is_full(later) || self.looks_like_data(later))
            .is_some_and(|later| self.names_columns(later) && !has_number(&self.rows[later]));
        let apart = self.records[row].starts_with_hash() || next.line > self.records[row].line + 1;
        apart && header_follows && self.names_columns(row)
    }

    /// Whether it cannot be a row of data or a header, so that no header need vouch for it.
    fn is_title(&self, row: usize) -> bool {
        let mut filled = self.rows[row].iter().filter(|cell| **cell != Cell::Empty);
        let lone_text = filled.next() == Some(&Cell::Text) && filled.next().is_none();
        match self.fits(row) {
            true => {
                lone_text
                    && self.names_columns(row)
                    && !self.is_full(row)
                    && !self.names_last_column(row)
            }
            false => lone_text || self.records[row].starts_with_hash(),
        }
    }

    /// As the header of one column does, after the nameless ones of an index.
    fn names_last_column(&self, row: usize) -> bool {
        filled_len(&self.rows[row]) == self.used.len()
    }

    fn is_header(&self, row: usize) -> Result<bool> {
        let (cells, line) = (&self.rows[row], self.records[row].line);
        let ask = |doubt: &str| {
            Err(Error::format(format!("line {line} {doubt}; set `header` to true or false")))
        };
        if !self.numeric.contains(&true) {
            return match self.rows.len() {
                1 if cells.len() > 1 => Ok(true),
                _ => Err(Error::format(format!(
                    "the lines from {line} on hold no numbers; if this is a table, set `separator` or `decimal`"
                ))),
            };
        }
        let (below, numbers) =
            (&self.rows[row + 1..], cells.iter().filter(|cell| cell.is_number()).count());
        if cells[0] == Cell::Empty && self.used[0] && self.is_full(row) && !self.names_columns(row)
        {
            let index =
                below.iter().zip(0..).all(|(lower, count)| lower[0] == Cell::Integer(count));
            let fractional = below.iter().any(|lower| matches!(lower[0], Cell::Float(_)));
            return match numbers == 0
                || (self.counts_columns(row) && !fractional)
                || (index && below.len() > 1)
            {
                true => Ok(true),
                false => ask(
                    "starts with an empty cell, so it is either a header above an index or a row with a null",
                ),
            };
        }
        if self.names_columns(row) {
            let fraction = cells.iter().any(|cell| matches!(cell, Cell::Float(_)));
            let like_names = 2 * numbers < filled_len(cells) || self.names_a_series(row);
            return match numbers == 0 || (like_names && !fraction && self.has_only_words(row)) {
                true => Ok(true),
                false => ask("mixes numbers and text, so it is either a header or a damaged row"),
            };
        }
        let has_text = cells.contains(&Cell::Text);
        if !self.counts_columns(row)
            || (has_text && ((numbers == 1 && !cells[0].is_number()) || self.recurs(row)))
        {
            return Ok(false);
        }
        match !has_text && below.iter().flatten().any(|cell| matches!(cell, Cell::Float(_))) {
            true => Ok(true),
            false => {
                ask("counts 0, 1, 2, ..., so it is either pandas' default header or a row of data")
            }
        }
    }

    /// Whether it is a run of rising integers, such as years, with words before or after it.
    fn names_a_series(&self, row: usize) -> bool {
        let cells = &self.rows[row][..filled_len(&self.rows[row])];
        let series: Vec<_> =
            cells.split(|cell| !cell.is_number()).filter(|run| !run.is_empty()).collect();
        let rising = |pair: &[Cell]| matches!(pair, [Cell::Integer(a), Cell::Integer(b)] if a < b);
        matches!(series[..], [run] if run.len() > 1 && run.windows(2).all(rising))
    }

    /// Whether each of its text cells starts with a letter, unlike `-` or `#DIV/0!`.
    fn has_only_words(&self, row: usize) -> bool {
        let mut texts =
            self.records[row].cells().zip(&self.rows[row]).filter(|(_, cell)| **cell == Cell::Text);
        texts.all(|(text, _)| {
            text.first().is_some_and(|first| first.is_ascii_alphabetic() || !first.is_ascii())
        })
    }

    /// Whether one of its text cells stands again further down its column, as a label would.
    fn recurs(&self, row: usize) -> bool {
        let own: Vec<_> = self.records[row].cells().zip(&self.rows[row]).collect();
        self.records[row + 1..].iter().any(|lower| {
            lower
                .cells()
                .zip(&own)
                .any(|(below, (text, cell))| **cell == Cell::Text && below == *text)
        })
    }

    /// One column of decimal commas looks like two of integers, under a title or with zeros in front.
    fn refuse_split_fractions(&self, start: usize) -> Result<()> {
        let body = &self.records[start..];
        let split = self.cells == 2
            && body[0].separator == b','
            && self.rows[start..].iter().flatten().all(|cell| matches!(cell, Cell::Integer(_)))
            && body.iter().all(|record| Cell::parse(record.text, b',').is_number());
        let padded =
            |record: &Record| matches!(record.cells().nth(1).as_deref(), Some([b'0', _, ..]));
        if split && (start > 0 || body.iter().any(padded)) {
            return Err(Error::format(format!(
                "line {}: {} is either two integers or one fraction; set `header` to false for the first, or `decimal` to \",\" for the second",
                body[0].line,
                super::shown(body[0].text)
            )));
        }
        Ok(())
    }
}
