//! A line on Python's stderr that says how far a job has come, drawn from any thread.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use ketflow::{Error, threads};
use pyo3::prelude::*;

const INTERVAL: Duration = Duration::from_millis(200);
/// Unless the line is asked for, a shorter job has none.
const LONG: Duration = Duration::from_secs(2);

pub struct Progress {
    name: &'static str,
    is_asked: bool,
    start: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_off: bool,
    done: u128,
    /// How long after the start it was last drawn.
    drawn: Option<Duration>,
    raised: Option<PyErr>,
}

impl Progress {
    /// If `shown` is None, only a long job on a terminal has a line.
    pub fn new(name: &'static str, shown: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let shown = shown.map(Bound::is_truthy).transpose()?;
        let state = State { is_off: shown == Some(false), ..State::default() };
        Ok(Self { name, is_asked: shown == Some(true), start: Instant::now(), state: state.into() })
    }

    /// Fails if drawing raises.
    pub fn advance(&self, more: usize, total: u128) -> ketflow::Result<()> {
        let state = &mut *threads::lock(&self.state);
        state.done += more as u128;
        let is_last = state.done >= total;
        if state.is_off || (is_last && !self.is_asked && state.drawn.is_none()) {
            return Ok(());
        }
        let spent = self.start.elapsed();
        let first = if self.is_asked { INTERVAL } else { LONG };
        if !is_last && spent < state.drawn.map_or(first, |drawn| drawn + INTERVAL) {
            return Ok(());
        }
        let arguments = (self.name, state.done, total, spent.as_secs_f64(), self.is_asked);
        let draw = |py: Python<'_>| module(py)?.call_method1("draw", arguments)?.is_truthy();
        match Python::attach(draw) {
            Ok(true) => state.drawn = Some(spent),
            Ok(false) => state.is_off = true,
            Err(error) => {
                state.raised.get_or_insert(error);
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// Ends the line. Gives what drawing raised, or else the job's outcome.
    pub fn finish<T>(&self, py: Python<'_>, outcome: PyResult<T>) -> PyResult<T> {
        let state = &mut *threads::lock(&self.state);
        if state.drawn.is_some() {
            module(py)?.call_method0("end_line")?;
        }
        state.raised.take().map_or(outcome, Err)
    }
}

fn module(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("ketflow._progress")
}
