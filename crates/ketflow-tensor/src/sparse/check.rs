//! Checking the places of a new tensor, and noting their order.

use ketflow_runtime::{Error, Result};

use super::ranks::with_rank;
use super::{SparseTensor, TASK_ENTRIES};

/// How some places follow one another, from the least orderly to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sequence {
    Unsorted,
    /// In row-major order, with duplicates.
    Sorted,
    /// In row-major order, and distinct.
    Rising,
}

/// The sequence of the places of the entries from `first` on. Fails if one is out of bounds.
pub(super) fn check_places(first: usize, coords: &[i64], shape: &[usize]) -> Result<Sequence> {
    let rank = shape.len();
    if coords.is_empty() {
        return Ok(Sequence::Sorted);
    }
    let are_inside = with_rank!(rank => {
        let places = coords.chunks_exact(rank);
        places.fold(true, |are_inside, place| are_inside & is_inside(place, shape))
    });
    if are_inside {
        return Ok(with_rank!(rank => sequence(coords, rank)));
    }
    let entry = coords.chunks_exact(rank).take_while(|place| is_inside(place, shape)).count();
    let place = &coords[entry * rank..][..rank];
    let entry = first + entry;
    Err(Error::Data(format!("entry {entry} is at {place:?}, outside the shape {shape:?}")))
}

#[inline(always)]
fn is_inside(place: &[i64], shape: &[usize]) -> bool {
    let sizes = &shape[..place.len()];
    place.iter().zip(sizes).fold(true, |is_inside, (&at, &size)| is_inside & ((at as usize) < size))
}

#[inline(always)]
fn sequence(coords: &[i64], rank: usize) -> Sequence {
    let mut any_falls = false;
    let mut any_ties = false;
    for (before, place) in coords.chunks_exact(rank).zip(coords[rank..].chunks_exact(rank)) {
        let mut ties = true;
        for axis in 0..rank {
            any_falls |= ties & (place[axis] < before[axis]);
            ties &= place[axis] == before[axis];
        }
        any_ties |= ties;
    }
    match (any_falls, any_ties) {
        (true, _) => Sequence::Unsorted,
        (false, true) => Sequence::Sorted,
        (false, false) => Sequence::Rising,
    }
}

impl SparseTensor {
    /// Notes the sequence of all the places, given that of each task's.
    pub(super) fn noting_order(self, tasks: &[Sequence]) -> Self {
        let rank = self.shape.len();
        let seams = (TASK_ENTRIES..self.nnz()).step_by(TASK_ENTRIES).map(|at| match rank {
            0 => Sequence::Sorted,
            _ => sequence(&self.coords()[(at - 1) * rank..][..2 * rank], rank),
        });
        match tasks.iter().copied().chain(seams).min().unwrap_or(Sequence::Sorted) {
            Sequence::Unsorted => self,
            least => Self {
                order: Some(self.all_axes()),
                are_distinct: least == Sequence::Rising,
                ..self
            },
        }
    }
}
