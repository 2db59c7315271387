//! Finding where the table starts, and whether with a header, without losing or gaining a row.

use std::collections::{HashMap, HashSet};

use ketflow_runtime::{Error, Result};

use super::cell::Cell;
use super::records::Record;
use super::series::Series;
use crate::ReadOptions;
use crate::columns::{index_len, is_stored_index};

/// What stands above and beside the data.
pub struct Heading {
    /// How many of the records are titles or the header.
    pub records: usize,
    /// The cells of a row, without the empty columns at its end.
    pub width: usize,
    /// The names of the cells that are an index or row names.
    pub index: Vec<String>,
    /// Which cells those are.
    pub index_cells: Vec<usize>,
    /// Which cell each column is. The others are the index, or nameless and empty.
    pub columns: Vec<usize>,
    /// The names of the columns. Empty without a header.
    pub names: Vec<String>,
    /// Whether there is a header, and it is in quotes.
    pub quoted: bool,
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

pub fn find(records: &[Record], decimal: u8, options: &ReadOptions) -> Result<Heading> {
    let sample = Sample::new(records, decimal);
    if options.header != Some(false)
        && let Some(row) = sample.header_above_row_names(options.header)?
    {
        let names = [String::new()].into_iter().chain(names_in(&records[row]));
        return Ok(sample.with_header(row, names.collect()));
    }
    let start = sample.start();
    let (row, line) = (&sample.rows[start], records[start].line);
    if !sample.fits(start) {
        return Err(Error::format(format!(
            "line {line} has {} cells, and most lines have {}; if it is the header, give it a name for every column; if it is a title, set `skip_rows` to {line}",
            row.len(),
            sample.cells
        )));
    }
    if options.header == Some(true) && start > 0 && !row.contains(&Cell::Text) {
        let series = sample.series(start);
        if !series.counts_from(0) && !series.stands_out() {
            return Err(Error::format(format!(
                "line {} has too few cells to be the header; set `separator` or `decimal`, or `skip_rows` to {} if line {line} is the header",
                records[start - 1].line,
                line - 1
            )));
        }
    }
    let has_header = match options.header {
        Some(stated) => stated,
        None => sample.has_named_column(start, options) || sample.is_header(start)?,
    };
    if !has_header {
        if options.header.is_none() {
            sample.refuse_split_fractions(start)?;
        }
        let margin = sample.used.iter().take_while(|used| !**used).count();
        let width = sample.used.len();
        return Ok(Heading {
            records: start,
            width,
            index: Vec::new(),
            index_cells: Vec::new(),
            columns: (margin..width).collect(),
            names: Vec::new(),
            quoted: false,
        });
    }
    let mut record = records[start];
    if row.len() == sample.cells {
        record.text = record.text.strip_prefix(b"# ").unwrap_or(record.text);
    }
    let mut names: Vec<_> = names_in(&record).collect();
    names.resize(sample.used.len().max(filled_len(row)), String::new());
    let heading = sample.with_header(start, names);
    sample.refuse_second_header(&heading, options.header)?;
    Ok(heading)
}

fn names_in(record: &Record) -> impl Iterator<Item = String> {
    record.cells().map(|name| String::from_utf8_lossy(&name).trim().to_owned())
}

/// Whether each of these cells occurs at least twice among them, as `0,1,0,1` does.
fn repeats_itself(record: &Record, columns: &[usize]) -> bool {
    let cells: Vec<_> = record.cells().collect();
    let mut counts = HashMap::new();
    for cell in columns.iter().filter_map(|&column| cells.get(column)) {
        *counts.entry(cell).or_insert(0) += 1;
    }
    counts.len() > 1 && counts.values().all(|&count| count > 1)
}

fn all_differ<T: Eq + std::hash::Hash>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.all(|item| seen.insert(item))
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

    fn series(&self, row: usize) -> Series {
        let cells = &self.rows[row];
        Series::new(&cells[..filled_len(cells)], &self.rows[row + 1..])
    }

    /// The table under the header in `row`, which gives a name to each cell.
    fn with_header(&self, row: usize, all_names: Vec<String>) -> Heading {
        let leading = index_len(&all_names);
        let mut heading = Heading {
            records: row + 1,
            width: all_names.len(),
            index: Vec::new(),
            index_cells: Vec::new(),
            columns: Vec::new(),
            names: Vec::new(),
            quoted: self.records[row].text.ends_with(b"\""),
        };
        for (cell, name) in all_names.into_iter().enumerate() {
            if cell < leading || is_stored_index(&name) {
                heading.index_cells.push(cell);
                heading.index.push(name);
            } else if !name.is_empty() || self.used.get(cell) == Some(&true) {
                heading.columns.push(cell);
                heading.names.push(name);
            }
        }
        heading
    }

    /// A header that has no cell above the first column, as R writes it above row names.
    fn header_above_row_names(&self, header: Option<bool>) -> Result<Option<usize>> {
        let first = self.rows.iter().position(|row| row.len() == self.cells).unwrap_or(0);
        let Some(row) = first.checked_sub(1) else { return Ok(None) };
        let (record, body) = (&self.records[row], &self.records[first..]);
        let row_names = || self.rows[first..].iter().map(|cells| cells[0]);
        if self.rows[row].len() + 1 != self.cells
            || self.used.len() != self.cells
            || record.starts_with_hash()
            || body[0].line > record.line + 1
            || self.rows[..row].iter().any(|above| has_number(above))
            || self.names_columns(first) && !has_number(&self.rows[first])
            || !row_names().all(|cell| matches!(cell, Cell::Integer(_) | Cell::Text))
            || !all_differ(body.iter().map(|record| record.cells().next()))
        {
            return Ok(None);
        }
        // R quotes all names, and no numbers.
        let is_quoted = |record: &Record| record.text.starts_with(b"\"");
        let quotes_all = body.iter().zip(&self.rows[first..]).all(|(record, cells)| {
            record.text.ends_with(b"\"") && cells.last().is_some_and(|last| last.is_number())
        });
        if is_quoted(record) && body.iter().all(is_quoted) && !quotes_all {
            return Ok(Some(row));
        }
        // Numbers that stand out are the header themselves, under a title.
        if has_number(&self.rows[row]) || self.series(first).stands_out() {
            return Ok(None);
        }
        let counts = |start| row_names().zip(start..).all(|(cell, n)| cell == Cell::Integer(n));
        let is_counted = body.len() > 1 && (counts(0) || counts(1));
        if self.cells > 2 {
            return Ok((is_counted || header == Some(true)).then_some(row));
        }
        self.refuse_split_fractions(first)?;
        if header.is_none() && row_names().all(|cell| cell != Cell::Text) {
            return Err(Error::format(format!(
                "line {} is either a title, or a header above row names; set `header` to false or true",
                record.line
            )));
        }
        Ok(header.map(|_| row))
    }

    /// Whether the options name a column that only this line as the header would give.
    fn has_named_column(&self, row: usize, options: &ReadOptions) -> bool {
        let columns = options.columns.iter().flatten();
        let given = columns.chain(&options.exclude).chain(options.label_columns());
        let given = given.map(ToString::to_string).chain(options.listed_names().iter().cloned());
        let given: HashSet<_> = given
            .filter(|name| !name.is_empty() && name.parse::<i64>().is_err())
            .map(|name| name.to_lowercase())
            .collect();
        self.numeric.contains(&true)
            && !given.is_empty()
            && names_in(&self.records[row]).any(|name| given.contains(&name.to_lowercase()))
    }

    /// pandas writes a line for each level of a column's name.
    fn refuse_second_header(&self, heading: &Heading, header: Option<bool>) -> Result<()> {
        let row = heading.records;
        let [cells, below, ..] = &self.rows[row..] else { return Ok(()) };
        let series = self.series(row);
        let has_groups =
            heading.names.contains(&String::new()) || !all_differ(heading.names.iter());
        let lacks_index = !heading.index.is_empty()
            && cells[0] == Cell::Empty
            && self.used.first() == Some(&true)
            && below[0] != Cell::Empty;
        let names_members = series.is_above_fractions()
            || series.stands_out()
            || (series.len() > 3
                && repeats_itself(&self.records[row], &heading.columns)
                && !repeats_itself(&self.records[row + 1], &heading.columns));
        let names_bands = series.len() > 2 && series.is_ordered() && series.is_far_above();
        let is_doubtful = match header {
            None => lacks_index || names_bands || (has_groups && names_members),
            Some(_) => lacks_index && has_groups,
        };
        if !is_doubtful {
            return Ok(());
        }
        let line = self.records[row].line;
        Err(Error::format(format!(
            "line {line} is either a row or a second line of the header; set `header` to true, and for the second also `skip_rows` to {}",
            line - 1
        )))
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
        let series = self.series(row);
        let below = &self.rows[row + 1..];
        if cells[0] == Cell::Empty && self.used[0] && self.is_full(row) && !self.names_columns(row)
        {
            let index =
                below.iter().zip(0..).all(|(lower, count)| lower[0] == Cell::Integer(count));
            let fractional = below.iter().any(|lower| matches!(lower[0], Cell::Float(_)));
            if series.len() == 0
                || (series.counts_from(0) && !fractional)
                || (index && below.len() > 1)
            {
                return Ok(true);
            }
            return ask(
                "starts with an empty cell, so it is either a header above an index or a row with a null",
            );
        }
        let recurring = self.recurring_texts(row);
        if self.names_columns(row) {
            let names = (0..cells.len()).filter(|&column| {
                let is_text = |row: &Vec<Cell>| row.get(column) == Some(&Cell::Text);
                is_text(cells)
                    && self.numeric.get(column) == Some(&true)
                    && !below.iter().any(is_text)
            });
            let names = names.count();
            if series.len() == 0 {
                return match recurring {
                    _ if recurring == 0 || names > recurring => Ok(true),
                    _ => ask("has text that comes again below, so it is either a header or a row"),
                };
            }
            let has_few_numbers = series.is_integers() && series.len() + recurring < names;
            let has_series = (series.stands_out() || (series.len() > 2 && series.counts_from(0)))
                && names > recurring;
            if (has_few_numbers || has_series) && self.has_only_words(row) {
                return Ok(true);
            }
            return ask("mixes numbers and text, so it is either a header or a damaged row");
        }
        let has_text = cells.contains(&Cell::Text);
        if recurring > 0 {
            return Ok(false);
        }
        if series.counts_from(0) && (series.len() > 1 || !has_text || cells[0].is_number()) {
            if series.len() > 2 && !has_text && series.is_above_float_columns() {
                return Ok(true);
            }
            return ask(
                "counts 0, 1, 2, ..., so it is either pandas' default header or a row of data",
            );
        }
        if series.stands_out() {
            return ask(
                "is unlike the rows below, so it is either a header of numbers or a row of data",
            );
        }
        Ok(false)
    }

    /// Whether each of its text cells starts with a letter, unlike `-` or `#DIV/0!`.
    fn has_only_words(&self, row: usize) -> bool {
        let mut texts =
            self.records[row].cells().zip(&self.rows[row]).filter(|(_, cell)| **cell == Cell::Text);
        texts.all(|(text, _)| {
            text.first().is_some_and(|first| first.is_ascii_alphabetic() || !first.is_ascii())
        })
    }

    /// How many of its text cells stand again further down their columns, as labels would.
    fn recurring_texts(&self, row: usize) -> usize {
        let texts: Vec<_> = self.records[row].cells().collect();
        let mut columns = HashSet::new();
        for lower in self.records[row + 1..].iter().filter(|lower| !lower.text.starts_with(b"# ")) {
            let pairs = lower.cells().zip(&texts).zip(&self.rows[row]).enumerate();
            for (column, ((below, text), cell)) in pairs {
                if *cell == Cell::Text && below == *text {
                    columns.insert(column);
                }
            }
        }
        columns.len()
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
