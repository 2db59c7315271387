//! Labels that are kept apart from their rows: under another key, in another file or in memory.

use std::sync::Arc;

use ketflow_runtime::Error;
use ketflow_tensor::Tensor;

use crate::model::{Batch, Header, Labels, Mapped, Opened, Reader};

pub(crate) fn with_labels(features: Box<dyn Reader>, labels: Labels, origin: &str) -> Opened {
    let rows = features.header().rows();
    if rows != labels.len() {
        let cause = format!("it has {rows} rows, but {origin} has {} labels", labels.len());
        return Err(Error::format(cause));
    }
    labels.refuse_nan(0)?;
    let header = Header { labels: Some(labels.slice(0..0)), ..features.header().clone() };
    let labels = Arc::new(labels);
    let all = labels.clone();
    let map = move |first, values: Tensor| {
        Ok(Batch { labels: Some(all.slice(first..first + values.shape()[0])), values })
    };
    Ok(Box::new(Mapped { inner: features, header, map, labels: Some(labels) }))
}
