//! The few calls to the CUDA driver, behind handles that free themselves.
//!
//! Device addresses are plain numbers here. Keeping them valid is up to the rest of the crate.

use std::ffi::{CString, c_void};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{process, ptr, thread};

use cudarc::driver::DriverError;
use cudarc::driver::result::{
    self as cuda, ctx, device, event, mem_pool, module, primary_ctx, stream,
};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use ketflow_runtime::{Error, Result, interrupt};

use crate::arguments::Argument;

/// The threads of every block.
pub const THREADS: usize = 256;
/// Stream-ordered pools came with 11.2, and the NVRTC versions that ketflow offers need 12.
const OLDEST_DRIVER: i32 = 12_000;
/// Waits spin for this long, since most are shorter than a sleep.
const SPIN: Duration = Duration::from_millis(2);

fn check<T>(outcome: Result<T, DriverError>, doing: &str) -> Result<T> {
    outcome.map_err(|DriverError(status)| match status {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::Memory(format!(
            "the GPU ran out of memory while {doing}; free some, or use fewer rows"
        )),
        _ => Error::Device(format!(
            "CUDA failed while {doing}: {status:?}; check nvidia-smi, or use device=\"cpu\""
        )),
    })
}

/// How many GPUs there are. Fails, with what to do, if CUDA cannot be used at all.
pub fn device_count() -> Result<usize> {
    static STARTED: OnceLock<(u32, Result<usize, String>)> = OnceLock::new();
    match STARTED.get_or_init(|| (process::id(), start().map_err(|error| error.to_string()))) {
        (owner, Ok(_)) if *owner != process::id() => Err(Error::Device(
            "CUDA does not survive a fork; start processes with \"spawn\"".into(),
        )),
        (_, count) => count.clone().map_err(Error::Device),
    }
}

/// Loads the driver, and counts the GPUs.
fn start() -> Result<usize> {
    let unusable = |cause: &str| Err(Error::Device(cause.into()));
    // SAFETY: this only loads NVIDIA's library, without which any call into it would panic.
    if !unsafe { sys::is_culib_present() } {
        return unusable("there is no NVIDIA driver (libcuda); install one, or use device=\"cpu\"");
    }
    check(cuda::init(), "starting")?;
    let mut version = 0;
    // SAFETY: the output is valid.
    check(unsafe { sys::cuDriverGetVersion(&mut version) }.result(), "asking for its version")?;
    if version < OLDEST_DRIVER {
        return unusable("the NVIDIA driver is from before CUDA 12; update it");
    }
    crate::compiler::require()?;
    Ok(check(device::get_count(), "counting the GPUs")? as usize)
}

/// A driver object. The driver lets any thread use one.
#[derive(Clone, Copy, Debug)]
pub struct Handle<T>(pub(crate) *mut T);

// SAFETY: see above.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: see above.
unsafe impl<T> Sync for Handle<T> {}

/// A CUDA stream.
pub type Stream = Handle<sys::CUstream_st>;
pub type Module = Handle<sys::CUmod_st>;

impl Stream {
    /// Another library's stream, by its handle.
    ///
    /// # Safety
    /// It is a stream of the primary context of the GPU that it is used with, and outlives that use.
    pub unsafe fn from_raw(handle: usize) -> Self {
        Self(ptr::with_exposed_provenance_mut(handle))
    }
}

/// The stream that DLPack calls 1.
pub const LEGACY_STREAM: Stream = Handle(ptr::without_provenance_mut(1));

/// A GPU's primary context, which torch, CuPy and JAX use too, and a pool of ketflow's own in it.
pub struct Context {
    handle: Handle<sys::CUctx_st>,
    pool: Handle<sys::CUmemPoolHandle_st>,
    pub architecture: i32,
    pub multiprocessors: usize,
}

/// Makes a context current on this thread, until it is dropped. All further calls go through it.
pub struct Current<'a>(&'a Context, std::marker::PhantomData<*const ()>);

impl Context {
    /// `ordinal` is below the [`device_count`]. The context lasts as long as the process.
    pub fn new(ordinal: usize) -> Result<Self> {
        const DOING: &str = "opening the GPU";
        let device = check(device::get(ordinal as i32), DOING)?;
        // SAFETY: the device exists, and zero is valid for every field of the properties.
        unsafe {
            let attribute = |which| check(device::get_attribute(device, which), DOING);
            let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let mut context = Self {
                handle: Handle(check(primary_ctx::retain(device), DOING)?),
                pool: Handle(ptr::null_mut()),
                architecture: 10 * major + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            };
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location = sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: device,
            };
            let current = context.enter()?;
            let pool = check(mem_pool::create(&properties), "making a memory pool")?;
            // Without a threshold, the pool would hand everything back at each wait.
            let mut kept = current.memory()?.1 as u64 / 16;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            check(mem_pool::set_attribute(pool, threshold, (&raw mut kept).cast()), DOING)?;
            drop(current);
            context.pool = Handle(pool);
            Ok(context)
        }
    }

    pub fn enter(&self) -> Result<Current<'_>> {
        // SAFETY: the context is never released.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.handle.0) }.result(), "entering its context")?;
        Ok(Current(self, std::marker::PhantomData))
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: this undoes the push on the same thread, so the caller's own context is back.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

/// A point in a stream's work.
pub struct Event(Handle<sys::CUevent_st>);

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: an event may be destroyed before it has happened, and waits on it still hold.
        unsafe { sys::cuEventDestroy_v2(self.0.0) };
    }
}

impl Current<'_> {
    /// The free and the total bytes of the GPU.
    pub fn memory(&self) -> Result<(usize, usize)> {
        check(cuda::mem_get_info(), "asking for its memory")
    }

    /// A stream that does not wait for the legacy one by itself. It is never destroyed.
    pub fn stream(&self) -> Result<Stream> {
        check(stream::create(stream::StreamKind::NonBlocking), "making a stream").map(Handle)
    }

    /// The point that `stream` has been given work up to.
    pub fn mark(&self, stream: Stream) -> Result<Event> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
        let event = Event(Handle(check(event::create(flags), "making an event")?));
        // SAFETY: streams live as long as the context.
        check(unsafe { event::record(event.0.0, stream.0) }, "recording an event").map(|()| event)
    }

    /// Makes the further work of `stream` wait for `event`.
    pub fn follow(&self, stream: Stream, event: &Event) -> Result<()> {
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: both are alive.
        check(unsafe { stream::wait_event(stream.0, event.0.0, flags) }, "ordering two streams")
    }

    /// Waits until `event` has happened, or Ctrl-C.
    pub fn wait(&self, event: &Event) -> Result<()> {
        let start = Instant::now();
        loop {
            // SAFETY: it is alive.
            match unsafe { sys::cuEventQuery(event.0.0) } {
                CUresult::CUDA_ERROR_NOT_READY if start.elapsed() < SPIN => std::hint::spin_loop(),
                CUresult::CUDA_ERROR_NOT_READY => thread::sleep(Duration::from_micros(50)),
                status => return check(status.result(), "running"),
            }
            interrupt::poll()?;
        }
    }

    /// Waits for one stream or, with None, for all work on the GPU, other libraries' included.
    pub fn finish(&self, stream: Option<Stream>) -> Result<()> {
        let Some(stream) = stream else { return check(ctx::synchronize(), "running") };
        // SAFETY: streams live as long as the context.
        check(unsafe { stream::synchronize(stream.0) }, "running")
    }

    /// At least one byte, aligned to 256, which `stream` may use from now on.
    pub fn allocate(&self, bytes: usize, stream: Stream) -> Result<u64> {
        // SAFETY: the pool and the stream live as long as the context.
        check(unsafe { mem_pool::alloc_async(self.0.pool.0, bytes.max(1), stream.0) }, "allocating")
    }

    /// Gives memory back once `stream` has done its work so far.
    pub fn free(&self, address: u64, stream: Stream) -> Result<()> {
        // SAFETY: the driver checks that it allocated the address.
        check(unsafe { cuda::free_async(address, stream.0) }, "freeing")
    }

    pub fn zero(&self, address: u64, bytes: usize, stream: Stream) -> Result<()> {
        // SAFETY: no host memory is involved.
        check(unsafe { cuda::memset_d8_async(address, 0, bytes, stream.0) }, "clearing memory")
    }

    pub fn copy(&self, to: u64, from: u64, bytes: usize, stream: Stream) -> Result<()> {
        // SAFETY: no host memory is involved.
        check(unsafe { cuda::memcpy_dtod_async(to, from, bytes, stream.0) }, "copying")
    }

    /// Fills `out` after the work that `stream` has so far.
    pub fn download(&self, out: &mut [u8], from: u64, stream: Stream) -> Result<()> {
        // SAFETY: `out` is borrowed until the stream has finished with it.
        let copied = unsafe { cuda::memcpy_dtoh_async(out, from, stream.0) };
        self.finish(Some(stream)).and(check(copied, "copying from the GPU"))
    }

    /// Page-locked memory, which is never freed. It is not write-combined, so it is quick to fill.
    pub fn staging(&self, bytes: usize) -> Result<Staging> {
        // SAFETY: the allocation has that size, is never freed, and is zeroed before it is borrowed.
        unsafe {
            let start = check(cuda::malloc_host(bytes, 0), "pinning host memory")?.cast::<u8>();
            start.write_bytes(0, bytes);
            Ok(Staging { start: Handle(start), len: bytes, busy_until: None })
        }
    }

    /// Has `fill` write `len` bytes to `staging` once that is free, and starts sending them to `to`.
    pub fn upload(
        &self,
        staging: &mut Staging,
        len: usize,
        to: u64,
        stream: Stream,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let bytes = &mut self.settled(staging)?[..len];
        fill(bytes)?;
        // SAFETY: nothing touches the buffer again before this copy is over.
        check(unsafe { cuda::memcpy_htod_async(to, bytes, stream.0) }, "copying to the GPU")?;
        staging.busy_until = Some(self.mark(stream)?);
        Ok(())
    }

    /// Starts copying `len` bytes to `staging`, after the work that `stream` has so far.
    pub fn request(
        &self,
        staging: &mut Staging,
        len: usize,
        from: u64,
        stream: Stream,
    ) -> Result<()> {
        let bytes = &mut self.settled(staging)?[..len];
        // SAFETY: nothing touches the buffer again before this copy is over.
        let status = unsafe { cuda::memcpy_dtoh_async(bytes, from, stream.0) };
        staging.busy_until = Some(self.mark(stream)?);
        check(status, "copying from the GPU")
    }

    /// Waits for the last copy from or to `staging`, and gives its bytes.
    pub fn settled<'s>(&self, staging: &'s mut Staging) -> Result<&'s mut [u8]> {
        staging.busy_until.as_ref().map_or(Ok(()), |end| self.wait(end))?;
        // SAFETY: no copy is under way, and starting one needs the buffer exclusively.
        Ok(unsafe { std::slice::from_raw_parts_mut(staging.start.0, staging.len) })
    }

    /// It is never unloaded.
    pub fn load(&self, cubin: &[u8]) -> Result<Module> {
        const DOING: &str = "loading kernels (a driver before 580 needs ketflow[cu12], not [cu13])";
        // SAFETY: NVRTC made the image.
        check(unsafe { module::load_data(cubin.as_ptr().cast()) }, DOING).map(Handle)
    }

    pub fn launch(
        &self,
        module: Module,
        kernel: &str,
        blocks: u32,
        arguments: &[&dyn Argument],
        stream: Stream,
    ) -> Result<()> {
        let name = CString::new(kernel).expect("kernels' names hold no NUL");
        let pointer = |argument: &&dyn Argument| (**argument).bytes().as_ptr().cast_mut().cast();
        let mut arguments: Vec<*mut c_void> = arguments.iter().map(pointer).collect();
        let (grid, block) = ((blocks, 1, 1), (THREADS as u32, 1, 1));
        // SAFETY: they are those of the kernel's signature, and the driver copies them before it returns.
        unsafe {
            let function = check(module::get_function(module.0, name), kernel)?;
            let launched = cuda::launch_kernel(function, grid, block, 0, stream.0, &mut arguments);
            check(launched, "launching a kernel")
        }
    }
}

/// A pinned buffer, and the end of the last copy from or to it.
pub struct Staging {
    start: Handle<u8>,
    len: usize,
    busy_until: Option<Event>,
}
