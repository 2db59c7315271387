//! Making batches ahead of their consumer, on a thread of their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{mem, panic, process};

use super::Shared;
use super::feed::Feed;
use super::group::{self, Group};
use crate::{Error, Result, States, interrupt};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The batches of one epoch. An error ends it, and so does dropping it.
pub struct Epoch {
    ready: Group,
    /// The key and the steps of an epoch of one group. A thread would only be waited for.
    unmade: Option<(u64, Vec<usize>)>,
    worker: Option<(Receiver<Group>, JoinHandle<()>)>,
    stop: Arc<AtomicBool>,
    process: u32,
    /// The data may be another library's, which is not to be released on the worker.
    shared: Arc<Shared>,
}

impl Epoch {
    pub(super) fn start(
        shared: Arc<Shared>,
        key: u64,
        steps: impl Iterator<Item = usize> + Send + 'static,
    ) -> Result<Self> {
        let mut epoch = Self {
            ready: Group::new(),
            unmade: None,
            worker: None,
            stop: Arc::default(),
            process: process::id(),
            shared: shared.clone(),
        };
        if shared.schedule.steps <= group::len(&shared) {
            epoch.unmade = Some((key, steps.collect()));
            return Ok(epoch);
        }
        // The worker holds one more group while it waits.
        let (sender, receiver) =
            sync_channel(shared.loading.prefetch.min(shared.schedule.steps).saturating_sub(1));
        let stop = epoch.stop.clone();
        let work = move || interrupt::until(stop, || produce(&shared, key, steps, &sender));
        epoch.worker =
            Some((receiver, thread::Builder::new().name("ketflow-loader".into()).spawn(work)?));
        Ok(epoch)
    }

    /// Whether the next batch comes without a wait.
    pub fn is_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Waits until the next batch [is ready](Self::is_ready), or there is none.
    ///
    /// An interruption of the wait loses no batch.
    pub fn wait(&mut self) -> Result<()> {
        if let Some((key, steps)) = &self.unmade {
            let made =
                group::make(&self.shared, Feed::new(&self.shared, *key, steps.iter().copied()));
            if let Some(Err(Error::Interrupted)) = made.back() {
                return Err(Error::Interrupted);
            }
            self.ready = made;
            self.unmade = None;
        }
        while !self.is_ready()
            && let Some((receiver, _)) = &self.worker
        {
            if self.process != process::id() {
                return Err(Error::Argument(
                    "this epoch belongs to the parent process; start a new one".into(),
                ));
            }
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(group) => self.ready = group,
                Err(RecvTimeoutError::Timeout) => interrupt::poll()?,
                // A worker's bug must not pass for the end of the data.
                Err(RecvTimeoutError::Disconnected) => {
                    self.join().unwrap_or_else(|bug| panic::resume_unwind(bug))
                }
            }
        }
        Ok(())
    }

    fn join(&mut self) -> thread::Result<()> {
        let Some((receiver, worker)) = self.worker.take() else { return Ok(()) };
        drop(receiver);
        worker.join()
    }
}

fn produce(
    shared: &Shared,
    key: u64,
    steps: impl Iterator<Item = usize>,
    sender: &SyncSender<Group>,
) {
    let mut feed = Feed::new(shared, key, steps);
    loop {
        let group = group::make(shared, &mut feed);
        let is_last = !matches!(group.back(), Some(Ok(_)));
        // A consumer that has gone wants no more.
        if sender.send(group).is_err() || is_last {
            return;
        }
    }
}

impl Iterator for Epoch {
    type Item = Result<States>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(error) = self.wait() {
            return Some(Err(error));
        }
        Some(self.ready.pop_front()?.and_then(group::Made::into_states))
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        if self.process == process::id() {
            let _ = self.join();
        } else {
            // A forked child has the channel, perhaps locked, but not the thread.
            mem::forget(self.worker.take());
        }
    }
}
