//! The data on one side of a Gram matrix.

use std::collections::HashSet;
use std::ops::Range;

use ketflow_encode::gram::{Method, Operand};
use ketflow_runtime::excerpt;

use crate::rows::Rows;
use crate::{Data, Dataset, Encoding, Error, Options, Plan, Result, Tensor};

pub struct Side<'a> {
    /// What errors call it, if there is another side.
    name: Option<&'static str>,
    source: Rows<'a>,
}

/// A side whose rows are all at hand.
pub struct Loaded<'a> {
    side: &'a Side<'a>,
    pub rows: Operand<'a>,
}

impl<'a> Side<'a> {
    pub fn new(
        name: Option<&'static str>,
        data: Data<'a>,
        encoding: &Encoding,
        options: &Options,
    ) -> Result<Self> {
        let mut source = Rows::new(data, encoding, options.layout.as_ref())?;
        source.compress()?;
        Ok(Self { name, source })
    }

    pub fn count(&self) -> usize {
        self.source.count
    }

    pub fn dataset(&self) -> Option<&Dataset> {
        self.source.dataset()
    }

    pub fn plan(&self, encoding: &Encoding, options: &Options) -> Result<Plan> {
        encoding.plan(self.source.width, self.source.dtype, options.qubits, options.order)
    }

    /// Fails unless the features of `y` are this side's, as far as that can be told.
    pub fn check_features(&self, y: &Self) -> Result<()> {
        let [own, other] = [self, y].map(|side| &side.source.row_shape);
        if self.source.width != y.source.width {
            let in_files = self.source.is_sparse() && self.dataset().is_some_and(|x| x.files() > 0);
            let way_out = match in_files {
                true => "for svmlight files, state `features` and `index_base`",
                false => "choose the same with `columns`",
            };
            let (own, other) = (self.source.width, y.source.width);
            return Err(Error::Data(format!(
                "the rows of x have {own} values, and those of y {other}; {way_out}"
            )));
        }
        let axes =
            [own, other].map(|shape| Vec::from_iter(shape.iter().filter(|size| **size != 1)));
        if axes[0] != axes[1] && axes.iter().all(|axes| axes.len() > 1) {
            return Err(Error::Data(format!(
                "the rows of x have the shape {own:?}, and those of y {other:?}; give both the same layout"
            )));
        }
        let (Some(x), Some(y)) = (self.dataset(), y.dataset()) else { return Ok(()) };
        if let (Some(own), Some(other)) = (x.header().index_base, y.header().index_base)
            && own != other
        {
            return Err(Error::Data(format!(
                "the features of x seem to count from {own}, and those of y from {other}; state `index_base`"
            )));
        }
        match misplaced(&x.header().columns, &y.header().columns) {
            Some((x, y)) => Err(Error::Data(format!(
                "x has the column {} where y has {}; list the names that both have in `columns`",
                excerpt(x),
                excerpt(y)
            ))),
            None => Ok(()),
        }
    }

    /// Rows that must be decoded or fetched first are kept in `copy`.
    pub fn load<'l>(&'l self, copy: &'l mut Option<Tensor>) -> Result<Loaded<'l>> {
        let rows = match self.source.compressed()? {
            Some((csr, _)) => Operand::Sparse(csr),
            None => Operand::Dense(self.source.all(copy)?),
        };
        Ok(Loaded { side: self, rows })
    }
}

/// The first names that differ at one place. Tables that share no name go by position.
fn misplaced<'n>(x: &'n [(String, usize)], y: &'n [(String, usize)]) -> Option<(&'n str, &'n str)> {
    let exact: HashSet<_> = x.iter().map(|(name, _)| name).collect();
    let folded: HashSet<_> = exact.iter().map(|name| name.to_lowercase()).collect();
    y.iter().find(|(name, _)| folded.contains(&name.to_lowercase()))?;
    let differ = |x: &String, y: &String| {
        x != y && (exact.contains(y) || x.to_lowercase() != y.to_lowercase())
    };
    x.iter().zip(y).find(|((x, _), (y, _))| differ(x, y)).map(|((x, _), (y, _))| (&x[..], &y[..]))
}

impl Loaded<'_> {
    /// [`Method::prepare`], with errors that say which data the row is in.
    pub fn prepare<M: Method>(
        &self,
        method: &M,
        range: Range<usize>,
        block: &mut M::Block,
    ) -> Result<()> {
        let Side { name, source } = self.side;
        method.prepare(&self.rows, range, block).map_err(|error| match source.located(error, 0) {
            Error::Row { row, place, cause } => {
                let file = place.filter(|_| self.side.dataset().is_some_and(|all| all.files() > 0));
                let cause = cause.replace(Plan::SKIP_HINT, "correct it or remove it");
                Error::Row { row, place: file.or(name.map(String::from)), cause }
            }
            other => other,
        })
    }
}
