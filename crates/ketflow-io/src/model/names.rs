//! The names of a table's columns. A table may have very many, so none has an allocation of its own.

use std::borrow::Cow;
use std::sync::Arc;

use super::Texts;

/// The name of each column of a table. Clones share them.
#[derive(Clone, Debug)]
pub enum Names {
    /// So many columns that are named "0", "1" and so on.
    Positions(usize),
    /// Any names.
    Texts(Arc<Texts>),
}

impl Names {
    /// How many there are.
    pub fn len(&self) -> usize {
        match self {
            Self::Positions(count) => *count,
            Self::Texts(texts) => texts.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// That of the column at `position`.
    pub fn get(&self, position: usize) -> Cow<'_, str> {
        match self {
            Self::Positions(_) => position.to_string().into(),
            Self::Texts(texts) => texts[position].into(),
        }
    }

    /// Each, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Cow<'_, str>> {
        (0..self.len()).map(|position| self.get(position))
    }

    /// None if there are no names, or they are only positions.
    pub fn texts(&self) -> Option<&Texts> {
        match self {
            Self::Texts(texts) if !texts.is_empty() => Some(texts),
            _ => None,
        }
    }
}

impl Default for Names {
    fn default() -> Self {
        Self::Positions(0)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self::Texts(Arc::new(Texts::from_iter(names)))
    }
}

/// The columns that a table's features come from, in their order.
#[derive(Clone, Debug, Default)]
pub struct FeatureColumns {
    /// Those of the whole table.
    names: Names,
    positions: Vec<usize>,
    /// None if each is 1.
    widths: Option<Vec<usize>>,
}

impl FeatureColumns {
    /// Each gives a row one value.
    pub(crate) fn new(names: Names, positions: Vec<usize>) -> Self {
        Self { names, positions, widths: None }
    }

    pub(crate) fn set_widths(&mut self, widths: impl Iterator<Item = usize>) {
        self.widths = Some(widths.collect());
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// The name of one, counted among them.
    pub fn name(&self, number: usize) -> Cow<'_, str> {
        self.names.get(self.positions[number])
    }

    /// The name of each.
    pub fn names(&self) -> impl ExactSizeIterator<Item = Cow<'_, str>> {
        (0..self.len()).map(|number| self.name(number))
    }

    /// How many values each gives a row.
    pub fn widths(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(|number| self.widths.as_ref().map_or(1, |widths| widths[number]))
    }
}

impl PartialEq for FeatureColumns {
    fn eq(&self, other: &Self) -> bool {
        self.names().eq(other.names()) && self.widths().eq(other.widths())
    }
}
