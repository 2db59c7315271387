//! torch's threads, through the two functions that its stable C interface has for them.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::{mem, process, ptr};

use ketflow::threads::{Team, lock, with_team};
use pyo3::prelude::*;

use crate::errors::detached;

type Callback = unsafe extern "C" fn(begin: i64, end: i64, context: *mut c_void);
type ParallelFor = unsafe extern "C" fn(i64, i64, i64, Callback, *mut c_void) -> i32;
type GetNumThreads = unsafe extern "C" fn(*mut u32) -> i32;

#[pyclass(frozen, module = "ketflow._native")]
pub struct TorchThreads(&'static Functions);

#[pymethods]
impl TorchThreads {
    /// From the addresses of `torch_parallel_for` and `torch_get_num_threads`.
    #[new]
    fn new(parallel_for: usize, get_num_threads: usize) -> Self {
        let function = ptr::with_exposed_provenance::<c_void>;
        // SAFETY: the package has found them by these names, in a library that stays loaded.
        let functions = unsafe {
            Functions {
                parallel_for: mem::transmute::<*const c_void, ParallelFor>(function(parallel_for)),
                get_num_threads: mem::transmute::<*const c_void, GetNumThreads>(function(
                    get_num_threads,
                )),
                process: process::id(),
            }
        };
        Self(Box::leak(Box::new(functions)))
    }
}

/// [`detached`], on torch's `threads` if they are given.
pub fn detached_on<T: Send>(
    py: Python<'_>,
    threads: Option<&TorchThreads>,
    job: impl FnOnce() -> ketflow::Result<T> + Send,
) -> PyResult<T> {
    let team = threads.map(|threads| threads.0 as &dyn Team);
    detached(py, || with_team(team, job))
}

struct Functions {
    parallel_for: ParallelFor,
    get_num_threads: GetNumThreads,
    process: u32,
}

/// What torch hands on to the callback.
struct Context<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    /// A panic must not unwind through torch.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Team for Functions {
    fn size(&self) -> usize {
        let mut count = 1;
        // In a forked child, OpenMP would wait for threads that are gone.
        if process::id() == self.process {
            // SAFETY: it writes only `count`.
            unsafe { (self.get_num_threads)(&mut count) };
        }
        count as usize
    }

    fn run(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        let context = Context { work, panic: Mutex::new(None) };
        let pointer = ptr::from_ref(&context).cast_mut().cast();
        // SAFETY: torch returns only after all callbacks have, so the context outlives them.
        let status = unsafe { (self.parallel_for)(0, count as i64, 1, run_members, pointer) };
        if let Some(panic) = lock(&context.panic).take() {
            resume_unwind(panic);
        }
        assert_eq!(status, 0, "torch could not start its threads");
    }
}

/// # Safety
/// `context` points to a [`Context`].
unsafe extern "C" fn run_members(begin: i64, end: i64, context: *mut c_void) {
    // SAFETY: the caller's promise.
    let Context { work, panic } = unsafe { &*context.cast::<Context>() };
    for member in begin..end {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| work(member as usize))) {
            *lock(panic) = Some(payload);
        }
    }
}
