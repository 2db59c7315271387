use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use ketflow_runtime::{Error, Result, excerpt};

use super::{Format, Kind, Labels, Nulls};
use crate::source::{Locations, names_a_source};

/// How to read a source. The defaults suit most files.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format, where neither the name nor the first bytes tell.
    pub format: Option<Format>,
    /// The array to take from a file that holds several.
    pub key: Option<String>,
    /// The features, in this order. None: every column but the label and a pandas index.
    pub columns: Option<Vec<Column>>,
    /// Columns that are no features.
    pub exclude: Vec<Column>,
    /// Where the labels are.
    pub label: Option<Label>,
    /// `label` holds a list of values, which stands for columns if every item names one.
    pub label_is_list: bool,
    /// The axis that labels from outside the features belong to: the one that a layout puts first.
    pub label_axis: usize,
    /// What a missing value means.
    pub nulls: Nulls,
    /// Refuse an integer or decimal that float64 would round, as a conversion should.
    pub exact: bool,
    /// CSV: whether the table starts with column names. None: tell from the cells.
    pub header: Option<bool>,
    /// CSV: what stands between cells. None: tell from the first lines.
    pub separator: Option<Separator>,
    /// CSV: the decimal mark, `.` or `,`. None: tell from the first lines.
    pub decimal: Option<char>,
    /// CSV: how many lines to ignore at the top.
    pub skip_rows: usize,
    /// svmlight: the width of the rows. None: as far as the largest index.
    pub features: Option<usize>,
    /// svmlight: whether indices count from 0 or 1. None: from 1, unless an index 0 occurs.
    pub index_base: Option<usize>,
    /// Images: the height and width that all get, each new pixel as the mean of its area.
    pub resize: Option<[usize; 2]>,
    /// Images: one channel of brightness.
    pub gray: bool,
}

impl ReadOptions {
    /// The columns or keys that hold the labels.
    pub(crate) fn label_columns(&self) -> &[Column] {
        match &self.label {
            Some(Label::Column(column)) => std::slice::from_ref(column),
            Some(Label::Columns(columns)) => columns,
            _ => &[],
        }
    }

    /// Whether a row's label is an array with a value from each of the label's columns.
    pub(crate) fn stacks_labels(&self) -> bool {
        matches!(self.label, Some(Label::Columns(_)))
    }

    /// The texts that `label` lists, if they could be the names of columns.
    fn listed_names(&self) -> Vec<&str> {
        let Some(Label::Values(Labels::Text(texts))) = &self.label else { return Vec::new() };
        let mut seen = HashSet::new();
        let is_name = |text: &str| text.parse::<i64>().is_err();
        if self.label_is_list && texts.iter().all(|text| is_name(text) && seen.insert(text)) {
            return texts.iter().collect();
        }
        Vec::new()
    }

    /// The names that the options give to columns, without those that could be positions.
    pub(crate) fn lowercase_names(&self) -> HashSet<String> {
        let columns =
            self.columns.iter().flatten().chain(&self.exclude).chain(self.label_columns());
        let names =
            columns.map(Column::to_string).chain(self.listed_names().into_iter().map(String::from));
        let names = names.filter(|name| !name.is_empty() && name.parse::<i64>().is_err());
        names.map(|name| name.to_lowercase()).collect()
    }

    /// The options with a `label` that could mean several things taken as the first that fits:
    /// a column or key, a file, several columns or keys, or the labels themselves.
    pub(crate) fn with_label_file(&self, is_entry: impl Fn(&str) -> Result<bool>) -> Result<Self> {
        let mut options = self.clone();
        if let Some(Label::Column(Column::Name(name))) = &self.label {
            let is_file = name.parse::<i64>().is_err() && names_a_source(name);
            if is_file && !is_entry(name)? {
                options.label = Some(Label::Files(name.into()));
            } else if name.contains(',') && !is_entry(name)? {
                options.label = Some(Label::Columns(name.split(',').map(Column::from).collect()));
            }
        } else if let names @ [_, ..] = &self.listed_names()[..] {
            options.label_is_list = false;
            for name in names {
                if !is_entry(name)? {
                    return Ok(options);
                }
            }
            options.label = Some(Label::Columns(names.iter().copied().map(Column::from).collect()));
        }
        Ok(options)
    }

    /// For data that has no images.
    pub(crate) fn refuse_image_options(&self) -> Result<()> {
        if self.resize.is_none() && !self.gray {
            return Ok(());
        }
        let option = if self.gray { "gray" } else { "resize" };
        Err(Error::Argument(format!(
            "`{option}` applies only to PNG and JPEG files, and to a table's columns of them"
        )))
    }

    /// Refuses an option that would have no effect on files of `format`, or else on data in memory.
    pub(crate) fn refuse_unused(&self, format: Option<Format>) -> Result<()> {
        let is = |name| format.is_some_and(|format| format.name == name);
        if format.is_some_and(|format| !matches!(format.kind, Kind::Image | Kind::Records(_))) {
            self.refuse_image_options()?;
        }
        let given = [
            ("columns", self.columns.is_some() && is("image")),
            ("exclude", !self.exclude.is_empty() && is("image")),
            ("key", self.key.is_some() && !format.is_some_and(Format::has_keys)),
            ("header", self.header.is_some() && !is("csv")),
            ("separator", self.separator.is_some() && !is("csv")),
            ("decimal", self.decimal.is_some() && !is("csv")),
            ("skip_rows", self.skip_rows > 0 && !is("csv")),
            ("features", self.features.is_some() && !is("svmlight")),
            ("index_base", self.index_base.is_some() && !is("svmlight")),
        ];
        let Some((option, _)) = given.iter().find(|(_, unused)| *unused) else { return Ok(()) };
        let data = format.map_or("data in memory".into(), |format| format!("{format} files"));
        Err(Error::Argument(format!("`{option}` does not apply to {data}")))
    }
}

/// Where the labels are.
#[derive(Clone, Debug)]
pub enum Label {
    /// A column, or a key in a file of several arrays. A name that is neither may be a file's,
    /// or several names with commas between them.
    Column(Column),
    /// Columns or keys of numbers, which give each row an array of labels.
    Columns(Vec<Column>),
    /// Files of their own, with one column or array.
    Files(Locations),
    /// These very labels.
    Values(Labels),
}

impl Label {
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        match self {
            Self::Files(locations) => locations.local_paths(),
            _ => Vec::new(),
        }
    }
}

impl<C: Into<Column>> From<C> for Label {
    fn from(column: C) -> Self {
        Self::Column(column.into())
    }
}

/// A column, by name or by position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// A name. If no column has it and it is a whole number, a position.
    Name(String),
    /// A name that is never a position, even if it is a whole number.
    NameOnly(String),
    /// From 0, or from -1 for the last. A pandas index is not counted.
    Position(i64),
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) | Self::NameOnly(name) => name.fmt(f),
            Self::Position(position) => position.fmt(f),
        }
    }
}

impl From<&str> for Column {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl From<i64> for Column {
    fn from(position: i64) -> Self {
        Self::Position(position)
    }
}

/// The character between the cells of a text table. A space stands for any run of blanks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Separator(pub(crate) u8);

impl FromStr for Separator {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.as_bytes() {
            b"\t" | b"\\t" | b"tab" => Ok(Self(b'\t')),
            b" " | b"space" => Ok(Self(b' ')),
            &[byte] if byte.is_ascii_punctuation() && !b"\".+-".contains(&byte) => Ok(Self(byte)),
            _ => Err(Error::Argument(format!(
                "separator is \"tab\", \"space\" or a punctuation mark that no number has, not {}",
                excerpt(text)
            ))),
        }
    }
}
