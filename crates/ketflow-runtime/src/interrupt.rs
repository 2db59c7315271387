//! Stopping a long call from outside, as Ctrl-C does.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, Result};

type Check = Rc<dyn Fn() -> Result<()>>;

thread_local! {
    static CHECK: RefCell<Option<Check>> = const { RefCell::new(None) };
}

/// Runs `job`, calling `check` on this thread between its steps. An error from `check` ends the job.
///
/// Steps can be microseconds apart, so a costly check should keep its own clock. Once it has
/// failed, it should go on failing.
///
/// ```
/// use ketflow_runtime::{Error, interrupt, threads};
///
/// let stop = || Err(Error::Interrupted);
/// let outcome = interrupt::watching(stop, || threads::for_each(0..u64::MAX, |_| Ok(())));
/// assert!(matches!(outcome, Err(Error::Interrupted)));
/// ```
pub fn watching<T>(check: impl Fn() -> Result<()> + 'static, job: impl FnOnce() -> T) -> T {
    let outer = CHECK.replace(Some(Rc::new(check)));
    scopeguard::defer!(CHECK.set(outer));
    job()
}

/// Runs `job`, and interrupts it once `stop` is set.
pub fn until<T>(stop: Arc<AtomicBool>, job: impl FnOnce() -> T) -> T {
    watching(move || if stop.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }, job)
}

/// Asks this thread's check, if it has one, whether to go on.
pub fn poll() -> Result<()> {
    CHECK.with_borrow(Clone::clone).map_or(Ok(()), |check| check())
}
