//! Small batches are made and handed over in groups, since one takes less time than waking a thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Shared;
use super::batch::Step;
use crate::{Array, Device, Error, Result, RowInfo, RowNumbers, States, Tensor};

const GROUP_BYTES: usize = 1 << 20;
const MOST_IN_GROUP: usize = 64;
/// Batches up to this size are encoded together, and the consumer copies each out.
///
/// Otherwise it would free what the worker allocates, and they would wait for the allocator's lock.
const LARGEST_JOINED_BYTES: usize = 32 << 10;

pub type Group = VecDeque<Result<Made>>;

pub enum Made {
    Alone(Box<States>),
    /// Some states of several steps', which are in main memory.
    Among {
        all: Arc<States>,
        rows: Range<usize>,
        skipped: usize,
    },
}

impl Made {
    pub fn into_states(self) -> Result<States> {
        let (all, rows, skipped) = match self {
            Self::Alone(states) => return Ok(*states),
            Self::Among { all, rows, skipped } => (all, rows, skipped),
        };
        let copy = |tensor: &Tensor| tensor.view().slice(0, rows.clone()).to_tensor();
        #[cfg_attr(not(feature = "cuda"), expect(irrefutable_let_patterns))]
        let Array::Host(amplitudes) = &all.amplitudes else { unreachable!("a GPU joins no steps") };
        let info = RowInfo {
            numbers: RowNumbers::List(rows.clone().map(|at| all.rows.numbers.get(at)).collect()),
            skipped,
            labels: all.rows.labels.as_ref().map(|labels| labels.slice(rows.clone())),
            norms: all.rows.norms.as_ref().map(copy).transpose()?,
        };
        Ok(States { amplitudes: Array::Host(copy(amplitudes)?), rows: info, ..*all })
    }
}

fn batch_bytes(shared: &Shared) -> usize {
    let state_bytes = shared.options.dtype.dtype().size() << shared.plan.qubits;
    shared.loading.batch_size.saturating_mul(state_bytes)
}

/// The batches in a full group.
pub fn len(shared: &Shared) -> usize {
    (GROUP_BYTES / batch_bytes(shared)).clamp(1, MOST_IN_GROUP)
}

/// The next group, which is empty after the last step. An error is the last of its group.
pub fn make<'a>(shared: &Shared, feed: impl Iterator<Item = Result<Step<'a>>>) -> Group {
    let feed = feed.take(len(shared));
    let raw_bytes = shared.loading.batch_size.saturating_mul(shared.dataset.header().row_bytes());
    let is_small = batch_bytes(shared).max(raw_bytes) <= LARGEST_JOINED_BYTES;
    if !is_small || shared.options.device != Device::Cpu {
        return one_by_one(feed);
    }
    let mut steps = Vec::new();
    let mut failure = None;
    for step in feed {
        match step {
            Ok(step) => steps.push(step),
            Err(error) => {
                failure = Some(error);
                break;
            }
        }
    }
    match together(&steps) {
        Ok(Some(mut group)) => {
            group.extend(failure.map(Err));
            group
        }
        Err(Error::Interrupted) => [Err(Error::Interrupted)].into(),
        // Any fault then comes at its own batch.
        _ => one_by_one(steps.into_iter().map(Ok).chain(failure.map(Err))),
    }
}

fn one_by_one<'a>(steps: impl Iterator<Item = Result<Step<'a>>>) -> Group {
    let mut group = Group::new();
    for step in steps {
        group.push_back(
            step.and_then(|step| step.encode()).map(|states| Made::Alone(states.into())),
        );
        if matches!(group.back(), Some(Err(_))) {
            break;
        }
    }
    group
}

fn together(steps: &[Step]) -> Result<Option<Group>> {
    let Some(joined) = Step::joined(steps)? else { return Ok(None) };
    let all = Arc::new(joined.encode()?);
    let kept = &all.rows.numbers;
    let mut group = Group::new();
    let mut end = 0;
    for step in steps {
        let start = end;
        // No row comes twice in an epoch, so its number tells whether it was kept.
        for &number in &step.numbers {
            end += usize::from(end < kept.len() && kept.get(end) == number);
        }
        let skipped = step.numbers.len() - (end - start);
        group.push_back(Ok(Made::Among { all: all.clone(), rows: start..end, skipped }));
    }
    Ok(Some(group))
}
