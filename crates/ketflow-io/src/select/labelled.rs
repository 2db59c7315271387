//! Labels that are kept apart from their rows: under another key, in another file or in memory.

use std::ops::Range;

use ketflow_runtime::{Error, Result};

use crate::model::{Batch, Batches, Header, Labels, Opened, Reader, SparseBatch};

pub(crate) struct Labelled {
    features: Box<dyn Reader>,
    labels: Labels,
    header: Header,
}

impl Labelled {
    pub fn wrap(features: Box<dyn Reader>, labels: Labels, origin: &str) -> Opened {
        let rows = features.header().rows();
        if rows != labels.len() {
            let cause = format!("it has {rows} rows, but {origin} has {} labels", labels.len());
            return Err(Error::format(cause));
        }
        labels.refuse_nan(0)?;
        let header = Header { labels: Some(labels.slice(0..0)), ..features.header().clone() };
        Ok(Box::new(Self { features, labels, header }))
    }
}

impl Reader for Labelled {
    fn header(&self) -> &Header {
        &self.header
    }

    fn inner(&self) -> Option<&dyn Reader> {
        Some(&*self.features)
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let mut next = part.start;
        Box::new(self.features.batches(part).map(move |batch| {
            let Batch { values, .. } = batch?;
            let rows = next..next + values.shape()[0];
            next = rows.end;
            Ok(Batch { values, labels: Some(self.labels.slice(rows)) })
        }))
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        let sparse = self.features.sparse()?;
        Ok(sparse.map(|all| SparseBatch { labels: Some(self.labels.clone()), ..all }))
    }
}
