//! Parallel loops that nest, survive `fork`, share the cores between callers and can be interrupted.
//!
//! The calling thread always works through the tasks itself, and hires whichever pool threads are
//! idle. So a loop never waits behind another one, and an inner loop is parallel exactly when the
//! outer one leaves cores unused.

use std::cell::Cell;
use std::iter::{Enumerate, Peekable};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, mem, process, thread};

use arc_swap::ArcSwapOption;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use scopeguard::defer;

use crate::{Error, Result, excerpt, interrupt};

const MAX_THREADS: usize = 1024;
/// Waking a sleeping thread takes about as long as the last task of a loop does.
const SPIN: Duration = Duration::from_micros(200);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

static COUNT: AtomicUsize = AtomicUsize::new(0);
static POOL: ArcSwapOption<Pool> = ArcSwapOption::const_empty();

thread_local! {
    static TEAM: Cell<Option<&'static dyn Team>> = const { Cell::new(None) };
}

/// Another library's threads. They may spin while they wait for its next job, and so leave the pool no core.
pub trait Team: Sync {
    /// Their number, with the calling thread.
    fn size(&self) -> usize;

    /// Calls `work` with each number below `count`, side by side if it can, and with 0 on this thread.
    fn run(&self, count: usize, work: &(dyn Fn(usize) + Sync));
}

/// Runs `job`, whose outermost loops hire the team's threads in place of the pool's.
pub fn with_team<T>(team: Option<&'static dyn Team>, job: impl FnOnce() -> T) -> T {
    let outer = TEAM.replace(team);
    defer!(TEAM.set(outer));
    job()
}

/// Sets how many threads a call may use, the calling one included.
pub fn set_count(count: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&count) {
        return Err(Error::Argument(format!(
            "the thread count is from 1 to {MAX_THREADS}, not {count}"
        )));
    }
    COUNT.store(count, Relaxed);
    Ok(())
}

/// The usable cores, or fewer if `OMP_NUM_THREADS` says so, as Dask, joblib and torchrun do.
fn default_count() -> usize {
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    let share = env::var("OMP_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok());
    share.filter(|share| *share > 0).map_or(cores, |share| cores.min(share))
}

/// The thread count: from [`set_count`], else `KETFLOW_NUM_THREADS`, else this process's cores.
#[inline]
pub fn count() -> Result<usize> {
    match COUNT.load(Relaxed) {
        0 => count_from_environment(),
        count => Ok(count),
    }
}

fn count_from_environment() -> Result<usize> {
    let count = match env::var("KETFLOW_NUM_THREADS").unwrap_or_default().trim() {
        "" => default_count(),
        text => text.parse().ok().filter(|count| *count > 0).ok_or_else(|| {
            let text = excerpt(text);
            Error::Argument(format!("KETFLOW_NUM_THREADS is a count from 1, not {text}"))
        })?,
    };
    set_count(count).map(|()| count)
}

/// Calls `work` on every task, in parallel.
///
/// After a failure no further task starts, and the error is that of the earliest failed task,
/// whatever the thread count.
pub fn for_each<I>(tasks: I, work: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
where
    I: Iterator<Item: Send> + Send,
{
    let most_tasks = tasks.size_hint().1.unwrap_or(usize::MAX);
    let is_alone = count()? == 1 || most_tasks <= 1;
    let Some(pool) = (if is_alone { None } else { Pool::current() }) else {
        for task in tasks {
            interrupt::poll()?;
            work(task)?;
        }
        return Ok(());
    };
    let queue = Mutex::new(Queue { tasks: tasks.enumerate().peekable(), failure: None });
    pool.run(most_tasks - 1, &|hire| {
        loop {
            interrupt::poll()?;
            let Some((index, task, waiting)) = lock(&queue).take() else { return Ok(()) };
            hire(waiting);
            match work(task) {
                Err(error @ Error::Interrupted) => return Err(error),
                Err(error) => lock(&queue).fail(index, error),
                Ok(()) => {}
            }
        }
    })?;
    lock(&queue).failure.take().map_or(Ok(()), |(_, error)| Err(error))
}

/// [`for_each`], keeping the results in the order of the tasks.
pub fn map<I, T>(tasks: I, work: impl Fn(I::Item) -> Result<T> + Sync) -> Result<Vec<T>>
where
    I: Iterator<Item: Send> + Send,
    T: Send,
{
    let results = Mutex::new(Vec::new());
    for_each(tasks.enumerate(), |(index, task)| {
        let result = work(task)?;
        lock(&results).push((index, result));
        Ok(())
    })?;
    let mut results = mem::take(&mut *lock(&results));
    results.sort_unstable_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Ignores poisoning, since the panic behind it is on its way to a caller already.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Queue<I: Iterator> {
    tasks: Peekable<Enumerate<I>>,
    failure: Option<(usize, Error)>,
}

impl<I: Iterator> Queue<I> {
    /// The next task with its index, and at most how many wait behind it.
    fn take(&mut self) -> Option<(usize, I::Item, usize)> {
        let (index, task) = self.tasks.next_if(|_| self.failure.is_none())?;
        let more = self.tasks.peek().is_some();
        Some((index, task, if more { self.tasks.size_hint().1.unwrap_or(usize::MAX) } else { 0 }))
    }

    fn fail(&mut self, index: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|(earliest, _)| index < *earliest) {
            self.failure = Some((index, error));
        }
    }
}

/// A loop over a shared queue. It reports how many tasks are waiting, and fails only if interrupted.
type Drain<'a> = dyn Fn(&dyn Fn(usize)) -> Result<()> + Sync + 'a;

struct Pool {
    threads: ThreadPool,
    idle: AtomicUsize,
    process: u32,
}

impl Pool {
    /// None if the system gives no threads, in which case the caller works alone.
    fn current() -> Option<Arc<Self>> {
        let helpers = COUNT.load(Relaxed) - 1;
        let process = process::id();
        match POOL.load_full() {
            // A forked child has the pool's memory, perhaps locked, but none of its threads.
            Some(pool) if pool.process != process => mem::forget(pool),
            Some(pool) if pool.threads.current_num_threads() == helpers => return Some(pool),
            _ => {}
        }
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("ketflow-{index}"));
        let threads = builder.num_threads(helpers.max(1)).build().ok()?;
        let pool = Arc::new(Self { threads, idle: AtomicUsize::new(helpers), process });
        POOL.store(Some(pool.clone()));
        Some(pool)
    }

    /// Runs `drain` here and on the idle threads, until all have finished.
    fn run(&self, most_helpers: usize, drain: &Drain) -> Result<()> {
        let caller = thread::current();
        let busy = AtomicUsize::new(0);
        let stop = Arc::new(AtomicBool::new(false));
        let help = || {
            defer! {
                self.idle.fetch_add(1, Release);
                busy.fetch_sub(1, Release);
                caller.unpark();
            }
            // The caller reports the interruption that it asked for.
            let _ = interrupt::until(stop.clone(), || drain(&|_| {}));
        };
        let lead = || {
            self.threads.in_place_scope(|scope| {
                defer!(stop.store(true, Relaxed));
                drain(&|waiting| {
                    while busy.load(Relaxed) < waiting && self.claim_thread() {
                        busy.fetch_add(1, Relaxed);
                        scope.spawn(|_| help());
                    }
                })?;
                let start = Instant::now();
                while busy.load(Acquire) > 0 {
                    if start.elapsed() < SPIN {
                        thread::yield_now();
                    } else {
                        thread::park_timeout(POLL_INTERVAL);
                        interrupt::poll()?;
                    }
                }
                Ok(())
            })
        };
        let Some(team) = TEAM.get() else { return lead() };
        let wanted = most_helpers.min(team.size().saturating_sub(1));
        let members = (0..wanted).take_while(|_| self.claim_thread()).count();
        if members == 0 {
            return lead();
        }
        let outcome = Mutex::new(Ok(()));
        let work = |member| {
            if member == 0 {
                *lock(&outcome) = lead();
            } else {
                // It counts only now, since it may not start until the caller has finished.
                busy.fetch_add(1, Relaxed);
                help();
            }
        };
        with_team(None, || team.run(1 + members, &work));
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn claim_thread(&self) -> bool {
        self.idle.fetch_update(Acquire, Relaxed, |idle| idle.checked_sub(1)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_loops_keep_their_order() {
        let sums = map(0..50, |i| Ok(map(0..i, Ok)?.iter().sum::<usize>())).unwrap();
        assert_eq!(sums, (0..50).map(|i| (0..i).sum()).collect::<Vec<usize>>());
    }

    struct Spawning {
        in_turn: bool,
    }

    impl Team for Spawning {
        fn size(&self) -> usize {
            3
        }

        fn run(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
            if self.in_turn {
                return (0..count).for_each(work);
            }
            thread::scope(|scope| {
                for member in 1..count {
                    scope.spawn(move || work(member));
                }
                work(0);
            });
        }
    }

    #[test]
    fn a_team_runs_nested_loops_also_if_its_members_take_turns() {
        for team in [&Spawning { in_turn: false }, &Spawning { in_turn: true }] {
            for _ in 0..50 {
                let nested = || map(0..20, |i| Ok(map(0..i, Ok)?.len()));
                assert_eq!(with_team(Some(team), nested).unwrap(), Vec::from_iter(0..20));
            }
        }
    }

    #[test]
    fn the_earliest_failure_wins() {
        for _ in 0..200 {
            let fail = |i| if i < 70 { Ok(()) } else { Err(Error::Data(format!("{i}"))) };
            assert_eq!(for_each(0..usize::MAX, fail).unwrap_err().to_string(), "70");
        }
    }

    #[test]
    fn an_interruption_reaches_inner_loops_on_every_thread() {
        let polls = std::cell::Cell::new(0);
        let check = move || match polls.replace(polls.get() + 1) {
            ..5 => Ok(()),
            _ => Err(Error::Interrupted),
        };
        let endless = || for_each(0..4, |_| for_each(0..u64::MAX, |_| Ok(())));
        assert!(matches!(interrupt::watching(check, endless), Err(Error::Interrupted)));
    }
}
