use std::ops::Range;

/// `all` in runs of `step`, of which the last may be shorter.
///
/// ```
/// assert!(ketflow_runtime::steps(2..7, 3).eq([2..5, 5..7]));
/// ```
pub fn steps(all: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let end = all.end;
    all.step_by(step).map(move |start| start..end.min(start.saturating_add(step)))
}
