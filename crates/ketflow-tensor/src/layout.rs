use std::fmt;
use std::str::FromStr;

use ketflow_runtime::{Error, Result, excerpt};

use crate::TensorView;

/// A permutation of axes written with a letter for each, such as `NCHW->NHWC`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    text: String,
    axes: Vec<usize>,
}

impl Layout {
    /// For each new axis, the old one that it is.
    pub fn axes(&self) -> &[usize] {
        &self.axes
    }

    /// The shape that this layout makes of `shape`.
    pub fn shape(&self, shape: &[usize]) -> Result<Vec<usize>> {
        if shape.len() != self.axes.len() {
            return Err(Error::Data(format!(
                "the layout {self} names {} axes, and the data's shape is {shape:?}; give each axis a letter, the rows included",
                self.axes.len()
            )));
        }
        Ok(self.axes.iter().map(|&axis| shape[axis]).collect())
    }

    /// Permutes a view, without a copy.
    pub fn apply<'a>(&self, view: &TensorView<'a>) -> Result<TensorView<'a>> {
        self.shape(view.shape())?;
        view.permute(&self.axes)
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self> {
        let text = given.replace(' ', "").to_ascii_uppercase();
        let (from, to) = text.split_once("->").unwrap_or_default();
        let axes: Vec<usize> = to.chars().filter_map(|letter| from.find(letter)).collect();
        let is_letters = !from.is_empty() && from.bytes().all(|byte| byte.is_ascii_alphabetic());
        let is_permutation = to.len() == from.len() && (0..from.len()).all(|i| axes.contains(&i));
        if !is_letters || !is_permutation {
            return Err(Error::Argument(format!(
                "layout has the same distinct letters on both sides, as in \"NCHW->NHWC\", not {}",
                excerpt(given)
            )));
        }
        Ok(Self { text, axes })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
