//! Telling which columns are the features and which the labels.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use ketflow_runtime::{Error, Result, excerpt, listing};
use ketflow_tensor::DType;

use super::{Column, FeatureColumns, Header, Label, Labels, Misplaced, Names, ReadOptions};

/// Looking through the names so many times costs about as much as hashing them.
const MOST_SCANS: usize = 8;

/// Positions of columns.
pub(crate) struct Selection {
    pub features: Vec<usize>,
    pub labels: Vec<usize>,
    pub stacks_labels: bool,
}

impl Selection {
    pub fn new(finder: &Finder, options: &ReadOptions) -> Result<Self> {
        let labels = finder.distinct("label", options.label_columns())?;
        let mut features = match &options.columns {
            Some(columns) => finder.distinct("columns", columns)?,
            None => (0..finder.count).collect(),
        };
        let left_out = finder.left_out(&labels, options)?;
        if !left_out.is_empty() {
            features.retain(|column| left_out.binary_search(column).is_err());
        }
        Ok(Self { features, labels, stacks_labels: options.stacks_labels() })
    }

    /// One label for each row, given those in each of the label's columns.
    pub fn join_labels(&self, columns: Vec<Labels>) -> Result<Option<Labels>> {
        Labels::of_columns(columns, self.stacks_labels)
    }

    /// Tells the header what its features and labels are called, given the names of all columns.
    pub fn name_columns(&self, header: &mut Header, names: Names) {
        let labels = self.labels.iter().map(|&column| names.get(column).into_owned());
        header.label_column = labels.reduce(|all, name| all + "," + &name);
        header.misplaced = self.misplaced(&names);
        header.columns = FeatureColumns::new(names, self.features.clone());
    }

    /// The same columns in a wider table, where those that it was chosen from have these `positions`.
    pub fn renumbered(&self, positions: &[usize]) -> Self {
        let renumber =
            |columns: &[usize]| columns.iter().map(|&column| positions[column]).collect();
        Self { features: renumber(&self.features), labels: renumber(&self.labels), ..*self }
    }

    /// The first feature or label whose name would be taken for another position than its own.
    pub fn misplaced(&self, names: &Names) -> Option<Misplaced> {
        let names = names.texts()?;
        let number = |column: usize| names[column].parse::<i64>().ok();
        let position = |number| counted_from_start(number, names.len());
        let is_elsewhere =
            |&&column: &&usize| number(column).is_some_and(|n| position(n) != Some(column));
        let &first = self.features.iter().chain(&self.labels).find(is_elsewhere)?;
        let are_positions = |columns: &[usize]| {
            columns.iter().all(|&column| number(column).and_then(position).is_some())
        };
        Some(Misplaced {
            name: names[first].into(),
            all_are_positions: are_positions(&self.features) && are_positions(&self.labels),
            features_are_positions: are_positions(&self.features) && self.features.contains(&first),
        })
    }

    /// For `count` columns, which have `names` unless that is empty. Unless `columns` lists the
    /// features, a saved index is none of them, and what may be an identifier is refused.
    ///
    /// `index` names the columns that were set aside already. `is_whole` tells whether a column
    /// starts with whole numbers.
    pub fn of_table(
        [rows, count]: [usize; 2],
        names: &Names,
        index: &[String],
        options: &ReadOptions,
        is_whole: impl Fn(usize) -> Result<bool>,
    ) -> Result<Self> {
        let options = &*with_label_positions(options, [rows, count], names);
        let mut selection = Self::new(&Finder { index, ..Finder::new(count, names) }, options)?;
        let (None, Some(names)) = (&options.columns, names.texts()) else { return Ok(selection) };
        let features = &mut selection.features;
        let leading = index_len(names.iter());
        let is_index = |column: usize| {
            !names[column].is_empty() && (column < leading || is_reread_index(&names[column]))
        };
        if !features.iter().all(|&column| is_index(column)) {
            features.retain(|&column| !is_index(column));
        }
        if features.len() < 2 {
            return Ok(selection);
        }
        if features[0] == 0 && names[0].is_empty() {
            return Err(Error::format(
                "its first column has no name, as a saved index has none; put 0 in `exclude`, or list it in `columns` if it is a feature",
            ));
        }
        for &column in &*features {
            let name = &names[column];
            // Spark calls a nameless first column `_c0`, but without a header `_c1` follows.
            let was_nameless = column == 0 && name == "_c0" && &names[1] != "_c1";
            if (was_nameless || is_identifier(name)) && is_whole(column)? {
                return Err(Error::format(format!(
                    "column {} looks like an identifier; put it in `exclude`, or list it in `columns` if it is a feature",
                    excerpt(name)
                )));
            }
        }
        Ok(selection)
    }
}

/// The options with a list of integers as `label` taken as columns, if it is too short to be the
/// labels of `rows` rows and each item is a different one of the `count` columns.
pub(crate) fn with_label_positions<'a>(
    options: &'a ReadOptions,
    [rows, count]: [usize; 2],
    names: &Names,
) -> Cow<'a, ReadOptions> {
    if let Some(Label::Values(list @ Labels::Numbers { dtype: DType::I64, bytes, .. })) =
        &options.label
        && options.label_is_list
        && options.label_axis == 0
        && (1..rows).contains(&list.len())
        && list.len() <= count
    {
        let columns = listed_positions(bytes);
        if Finder::new(count, names).distinct("label", &columns).is_ok() {
            return Cow::Owned(ReadOptions {
                label: Some(Label::Columns(columns)),
                ..options.clone()
            });
        }
    }
    Cow::Borrowed(options)
}

/// The columns at the positions in a list of int64.
pub(crate) fn listed_positions(bytes: &[u8]) -> Vec<Column> {
    bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned).map(Column::Position).collect()
}

/// Finds columns by name or position.
pub(crate) struct Finder<'a> {
    count: usize,
    names: &'a Names,
    /// The names of an index, which needs no excluding.
    index: &'a [String],
    scans: Cell<usize>,
    exact: OnceCell<Positions<&'a str>>,
    lowercase: OnceCell<Positions<String>>,
}

/// The position of each name, or None if several columns have it.
type Positions<Name> = HashMap<Name, Option<usize>>;

fn positions<Name: Eq + Hash>(names: impl ExactSizeIterator<Item = Name>) -> Positions<Name> {
    let mut positions = Positions::with_capacity(names.len());
    for (position, name) in names.enumerate() {
        positions.entry(name).and_modify(|only| *only = None).or_insert(Some(position));
    }
    positions
}

impl<'a> Finder<'a> {
    /// For columns without names.
    pub fn by_position(count: usize) -> Self {
        static NO_NAMES: Names = Names::Positions(0);
        Self::new(count, &NO_NAMES)
    }

    fn new(count: usize, names: &'a Names) -> Self {
        Self {
            count,
            names,
            index: &[],
            scans: Cell::new(0),
            exact: OnceCell::new(),
            lowercase: OnceCell::new(),
        }
    }

    /// What [`Positions`] has for a name.
    fn named(&self, name: &str) -> Option<Option<usize>> {
        let Some(names) = self.names.texts() else {
            let position = name.parse::<usize>().ok()?;
            let is_name = position < self.names.len() && self.names.get(position) == name;
            return is_name.then_some(Some(position));
        };
        if self.scans.get() == MOST_SCANS {
            return self.exact.get_or_init(|| positions(names.iter())).get(name).copied();
        }
        self.scans.set(self.scans.get() + 1);
        let mut found = (0..names.len()).filter(|&position| &names[position] == name);
        let first = found.next()?;
        Some(if found.next().is_none() { Some(first) } else { None })
    }

    fn find(&self, column: &Column) -> Result<usize> {
        match column {
            Column::NameOnly(name) if name.parse::<i64>().is_ok() && self.named(name).is_none() => {
                Err(Error::format(format!(
                    "no column is named {}, and the fitted data's names are not its positions; give these columns the same names, or fit data without names",
                    excerpt(name)
                )))
            }
            Column::Name(name) | Column::NameOnly(name) => self.by_name(name),
            Column::Position(position) => {
                match (at_position(*position, self.count), self.named(&position.to_string())) {
                    (Ok(at), Some(named)) if named != Some(at) => Err(Error::format(format!(
                        "{position} is both a position and the name of another column; give the name of the one that is meant, as text"
                    ))),
                    (Err(_), Some(Some(named))) => Ok(named),
                    (at, _) => at,
                }
            }
        }
    }

    fn by_name(&self, name: &str) -> Result<usize> {
        let lowercase = || positions(self.names.iter().map(|name| name.to_lowercase()));
        let found = match (self.named(name), name.parse()) {
            (None, Ok(position)) => return at_position(position, self.count),
            (None, Err(_)) => {
                self.lowercase.get_or_init(lowercase).get(&name.to_lowercase()).copied()
            }
            (found, _) => found,
        };
        if let Some(Some(only)) = found {
            return Ok(only);
        }
        let nearest = nearest(name, self.names).as_deref().map(excerpt);
        let name = excerpt(name);
        Err(Error::format(match found {
            Some(_) => format!("several columns are named {name}; give a position"),
            None if self.names.is_empty() => {
                format!("there is no column {name}; the columns have no names, so give a position")
            }
            None => {
                let mut cause =
                    format!("there is no column {name}; there are {}", listing(self.names.iter()));
                if let Some(nearest) = nearest
                    && !cause.contains(&nearest)
                {
                    cause += &format!("; the nearest in spelling is {nearest}");
                }
                cause
            }
        }))
    }

    /// The columns that `option` lists, none of them twice.
    pub fn distinct(&self, option: &str, columns: &[Column]) -> Result<Vec<usize>> {
        let found = columns.iter().map(|column| self.find(column)).collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::new();
        if let Some(&twice) = found.iter().find(|&&column| !seen.insert(column)) {
            let column = describe(twice, &Vec::from_iter(self.names.iter()));
            return Err(Error::Argument(format!("`{option}` has {column} twice")));
        }
        Ok(found)
    }

    /// The labels and the excluded columns, rising.
    pub fn left_out(&self, labels: &[usize], options: &ReadOptions) -> Result<Vec<usize>> {
        let mut columns = labels.to_vec();
        for column in &options.exclude {
            match self.find(column) {
                Err(_) if self.index.contains(&column.to_string()) => {}
                found => columns.push(found?),
            }
        }
        columns.sort_unstable();
        columns.dedup();
        Ok(columns)
    }
}

/// The name that is most like a misspelt one, unless none is much like it.
fn nearest<'a>(misspelt: &str, names: &'a Names) -> Option<Cow<'a, str>> {
    const LEAST_SIMILARITY: f64 = 0.7;
    // Comparing takes quadratic time in the length.
    let start = |name: &str| String::from_iter(name.chars().take(60)).to_lowercase();
    let misspelt = start(misspelt);
    let scored = names.iter().map(|name| (strsim::jaro(&misspelt, &start(&name)), name));
    let (similarity, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (similarity > LEAST_SIMILARITY).then_some(name)
}

/// A column as a message names it.
pub(crate) fn describe(position: usize, names: &[impl AsRef<str>]) -> String {
    match names.get(position).map(AsRef::as_ref).filter(|name| !name.is_empty()) {
        Some(name) => format!("column {}", excerpt(name)),
        None => format!("column {position}"),
    }
}

fn counted_from_start(position: i64, count: usize) -> Option<usize> {
    let from_start = if position < 0 { position + count as i64 } else { position };
    usize::try_from(from_start).ok().filter(|at| *at < count)
}

fn at_position(position: i64, count: usize) -> Result<usize> {
    counted_from_start(position, count).ok_or_else(|| {
        Error::format(format!("there is no column {position}: there are {count}, counted from 0"))
    })
}

/// How many of the first columns are an index that was saved without names.
pub(crate) fn index_len(names: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    // pandas and polars make up names for those after the first.
    let is_index = |position: usize, name: &str| {
        name.is_empty()
            || is_reread_index(name)
            || name.strip_prefix("Unnamed: ").is_some_and(|number| number == position.to_string())
            || (position > 0 && name.starts_with("_duplicated_"))
    };
    names.into_iter().enumerate().take_while(|(at, name)| is_index(*at, name.as_ref())).count()
}

/// Whether this is pandas' name for an index that it has saved to CSV and read again.
fn is_reread_index(name: &str) -> bool {
    name == "Unnamed: 0" || name.starts_with("Unnamed: 0.")
}

/// Whether pandas or Dask gives this name to an index that it stores as a column.
pub(crate) fn is_stored_index(name: &str) -> bool {
    name == "__null_dask_index__" || (name.starts_with("__index_level_") && name.ends_with("__"))
}

/// The columns that hold an index, by the JSON that pandas gives an Arrow table.
pub(crate) fn pandas_index(json: &str) -> Vec<String> {
    #[derive(Default, serde::Deserialize)]
    struct Metadata {
        /// It names a stored index, and describes a mere range.
        index_columns: Vec<serde_json::Value>,
    }
    let metadata: Metadata = serde_json::from_str(json).unwrap_or_default();
    metadata.index_columns.iter().filter_map(|index| Some(index.as_str()?.into())).collect()
}

/// Whether this is a usual name for row numbers, or its last word is `id`.
fn is_identifier(name: &str) -> bool {
    const ROW_NUMBERS: [&str; 10] = [
        "index",
        "idx",
        "level_0",
        "rowid",
        "row_nr",
        "row_number",
        "rowname",
        "rownames",
        "row.names",
        "...1",
    ];
    let camel_stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    let ends_with_id = matches!(
        name.as_bytes(),
        [b'i' | b'I', b'd' | b'D'] | [.., b' ' | b'_' | b'.' | b'-', b'i' | b'I', b'd' | b'D']
    );
    ROW_NUMBERS.iter().any(|usual| usual.eq_ignore_ascii_case(name))
        || ends_with_id
        || camel_stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
}
