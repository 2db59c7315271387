//! Checking that the two sides of a Gram matrix have the same features.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::data::have_other_axes;
use crate::source::Source;
use crate::{Error, FeatureColumns, Plan, Result, excerpt};

/// Fails unless the features of `y` are those of `x`, as far as that can be told.
pub fn check(x: &Source, y: &Source) -> Result<()> {
    if x.shape.width != y.shape.width {
        let way_out = if x.sparse().is_some() && x.dataset.is_some_and(|x| x.files() > 0) {
            "for svmlight files, state `features` and `index_base`"
        } else {
            "choose the same with `columns`"
        };
        let (x, y) = (x.shape.width, y.shape.width);
        return Err(Error::Data(format!(
            "the rows of x have {x} values, and those of y {y}; {way_out}"
        )));
    }
    if have_other_axes(&x.shape.axes, &y.shape.axes) {
        let (x, y) = (&x.shape.axes, &y.shape.axes);
        return Err(Error::Data(format!(
            "the rows of x have the shape {x:?}, and those of y {y:?}; give both the same layout"
        )));
    }
    let (Some(x), Some(y)) = (x.dataset, y.dataset) else { return Ok(()) };
    let (x, y) = (x.header(), y.header());
    if let (Some(x), Some(y)) = (x.index_base, y.index_base)
        && x != y
    {
        return Err(Error::Data(format!(
            "the features of x seem to count from {x}, and those of y from {y}; state `index_base`"
        )));
    }
    match misplaced(&x.columns, &y.columns) {
        Some((x, y)) => Err(Error::Data(format!(
            "x has the column {} where y has {}; list the names that both have in `columns`, or read both as arrays to pair them by position",
            excerpt(&x),
            excerpt(&y)
        ))),
        None => Ok(()),
    }
}

/// One plan serves both sides, and its angles read real and complex rows at other places.
pub fn check_types(sides: [&Source; 2], [x_plan, y_plan]: [&Plan; 2]) -> Result<()> {
    let [x, y] = sides.map(|side| side.shape.dtype);
    if x.is_complex() != y.is_complex() && x_plan.angles != y_plan.angles {
        return Err(Error::Data(format!(
            "x is {x} and y is {y}; this circuit needs both real or both complex"
        )));
    }
    Ok(())
}

/// The first names that differ at one place. Columns go by position if one side has no real names.
fn misplaced<'n>(
    x: &'n FeatureColumns,
    y: &'n FeatureColumns,
) -> Option<(Cow<'n, str>, Cow<'n, str>)> {
    if x == y {
        return None;
    }
    let exact: HashSet<_> = x.names().collect();
    let shares_a_name = y.names().any(|name| exact.contains(&name));
    if !shares_a_name && (is_unnamed(x) || is_unnamed(y)) {
        return None;
    }
    let differ =
        |x: &str, y: &str| x != y && (exact.contains(y) || x.to_lowercase() != y.to_lowercase());
    x.names().zip(y.names()).find(|(x, y)| differ(x, y))
}

/// Whether the table is one column of lists, or has the names that pandas and polars make up.
fn is_unnamed(columns: &FeatureColumns) -> bool {
    let counts_from = |first: usize, prefix: &str| {
        columns.names().zip(first..).all(|(name, number)| name == format!("{prefix}{number}"))
    };
    (columns.len() == 1 && columns.widths().all(|width| width > 1))
        || counts_from(0, "")
        || counts_from(0, "column_")
        || counts_from(1, "column_")
}
