//! A tensor in memory, behind the interface of a file.

use std::ops::Range;

use ketflow_tensor::Lender;

use crate::model::{Batches, Header, Reader, single};

pub(crate) struct InMemory<L> {
    header: Header,
    tensor: L,
}

impl<L: Lender> InMemory<L> {
    pub fn new(tensor: L) -> Self {
        let view = tensor.view();
        Self { header: Header::new(view.dtype(), view.shape().to_vec()), tensor }
    }
}

impl<L: Lender> Reader for InMemory<L> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn has_random_access(&self) -> bool {
        true
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let view = self.tensor.view();
        let view = if view.shape().is_empty() { view.as_one_row() } else { view };
        single(move || view.slice(0, part).to_tensor())
    }
}
