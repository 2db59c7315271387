//! The few calls to the CUDA driver, behind handles that free themselves.
//!
//! Device addresses are plain numbers here. Keeping them valid is up to the rest of the crate.

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{process, ptr, thread};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use ketflow_runtime::{Error, Result, interrupt};

use crate::arguments::Argument;

/// The threads of every block.
pub const THREADS: usize = 256;
/// Stream-ordered pools came with 11.2, and the NVRTC versions that ketflow offers need 12.
const OLDEST_DRIVER: i32 = 12_000;
/// Waits spin for this long, since most are shorter than a sleep.
const SPIN: Duration = Duration::from_millis(2);

fn check(status: CUresult, doing: &str) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::Memory(format!(
            "the GPU ran out of memory while {doing}; free some, or use fewer rows"
        ))),
        other => Err(Error::Device(format!(
            "CUDA failed while {doing}: {other:?}; check nvidia-smi, or use device=\"cpu\""
        ))),
    }
}

/// What a call writes through its first argument.
///
/// # Safety
/// `call` fills it whenever it succeeds.
unsafe fn fetch<T>(doing: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    // SAFETY: as the caller promises.
    check(call(value.as_mut_ptr()), doing).map(|()| unsafe { value.assume_init() })
}

/// How many GPUs there are. Fails, with what to do, if CUDA cannot be used at all.
pub fn device_count() -> Result<usize> {
    static STARTED: OnceLock<(u32, Result<usize, String>)> = OnceLock::new();
    let start = || {
        // SAFETY: the library is loaded before any call into it, without which cudarc panics.
        unsafe {
            if !sys::is_culib_present() {
                return Err(Error::Device(
                    "there is no NVIDIA driver (libcuda); install one, or use device=\"cpu\""
                        .into(),
                ));
            }
            check(sys::cuInit(0), "starting")?;
            if fetch("asking for its version", |version| sys::cuDriverGetVersion(version))?
                < OLDEST_DRIVER
            {
                return Err(Error::Device(
                    "the NVIDIA driver is from before CUDA 12; update it".into(),
                ));
            }
            crate::compiler::require()?;
            Ok(fetch("counting the GPUs", |count| sys::cuDeviceGetCount(count))? as usize)
        }
    };
    match STARTED.get_or_init(|| (process::id(), start().map_err(|error| error.to_string()))) {
        (owner, Ok(_)) if *owner != process::id() => Err(Error::Device(
            "CUDA does not survive a fork; start processes with \"spawn\"".into(),
        )),
        (_, count) => count.clone().map_err(Error::Device),
    }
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
        // SAFETY: each call fills its output, and zero is valid for every field of the properties.
        unsafe {
            let device = fetch(DOING, |device| sys::cuDeviceGet(device, ordinal as i32))?;
            let attribute =
                |which| fetch(DOING, |value| sys::cuDeviceGetAttribute(value, which, device));
            let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let mut context = Self {
                handle: Handle(fetch(DOING, |context| {
                    sys::cuDevicePrimaryCtxRetain(context, device)
                })?),
                pool: Handle(ptr::null_mut()),
                architecture: 10 * major
                    + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                    as usize,
            };
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location = sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: device,
            };
            let current = context.enter()?;
            let pool =
                fetch("making a memory pool", |pool| sys::cuMemPoolCreate(pool, &properties))?;
            // Without a threshold, the pool would hand everything back at each wait.
            let mut kept = current.memory()?.1 as u64 / 16;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            check(sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()), DOING)?;
            drop(current);
            context.pool = Handle(pool);
            Ok(context)
        }
    }

    pub fn enter(&self) -> Result<Current<'_>> {
        // SAFETY: the context is never released.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.handle.0) }, "entering its context")?;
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
        let (mut free, mut total) = (0, 0);
        // SAFETY: both outputs are valid.
        check(unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) }, "asking for its memory")
            .map(|()| (free, total))
    }

    /// A stream that does not wait for the legacy one by itself. It is never destroyed.
    pub fn stream(&self) -> Result<Stream> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the call fills its output.
        unsafe { fetch("making a stream", |stream| sys::cuStreamCreate(stream, flags)) }.map(Handle)
    }

    /// The point that `stream` has been given work up to.
    pub fn mark(&self, stream: Stream) -> Result<Event> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the first call fills its output, and streams live as long as the context.
        unsafe {
            let event =
                Event(Handle(fetch("making an event", |event| sys::cuEventCreate(event, flags))?));
            check(sys::cuEventRecord(event.0.0, stream.0), "recording an event").map(|()| event)
        }
    }

    /// Makes the further work of `stream` wait for `event`.
    pub fn follow(&self, stream: Stream, event: &Event) -> Result<()> {
        // SAFETY: both are alive.
        check(unsafe { sys::cuStreamWaitEvent(stream.0, event.0.0, 0) }, "ordering two streams")
    }

    /// Waits until `event` has happened, or Ctrl-C.
    pub fn wait(&self, event: &Event) -> Result<()> {
        let start = Instant::now();
        loop {
            // SAFETY: it is alive.
            match unsafe { sys::cuEventQuery(event.0.0) } {
                CUresult::CUDA_ERROR_NOT_READY if start.elapsed() < SPIN => std::hint::spin_loop(),
                CUresult::CUDA_ERROR_NOT_READY => thread::sleep(Duration::from_micros(50)),
                status => return check(status, "running"),
            }
            interrupt::poll()?;
        }
    }

    /// Waits for one stream or, with None, for all work on the GPU, other libraries' included.
    pub fn finish(&self, stream: Option<Stream>) -> Result<()> {
        // SAFETY: streams live as long as the context.
        let status = unsafe {
            match stream {
                Some(stream) => sys::cuStreamSynchronize(stream.0),
                None => sys::cuCtxSynchronize(),
            }
        };
        check(status, "running")
    }

    /// At least one byte, aligned to 256, which `stream` may use from now on.
    pub fn allocate(&self, bytes: usize, stream: Stream) -> Result<u64> {
        // SAFETY: the call fills its output.
        unsafe {
            fetch("allocating", |address| {
                sys::cuMemAllocFromPoolAsync(address, bytes.max(1), self.0.pool.0, stream.0)
            })
        }
    }

    /// Gives memory back once `stream` has done its work so far.
    pub fn free(&self, address: u64, stream: Stream) -> Result<()> {
        // SAFETY: the driver checks that it allocated the address.
        check(unsafe { sys::cuMemFreeAsync(address, stream.0) }, "freeing")
    }

    pub fn zero(&self, address: u64, bytes: usize, stream: Stream) -> Result<()> {
        // SAFETY: no host memory is involved.
        check(unsafe { sys::cuMemsetD8Async(address, 0, bytes, stream.0) }, "clearing memory")
    }

    pub fn copy(&self, to: u64, from: u64, bytes: usize, stream: Stream) -> Result<()> {
        // SAFETY: no host memory is involved.
        check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream.0) }, "copying")
    }

    /// Fills `out` after the work that `stream` has so far.
    pub fn download(&self, out: &mut [u8], from: u64, stream: Stream) -> Result<()> {
        // SAFETY: `out` is borrowed until the stream has finished with it.
        let copied = unsafe {
            sys::cuMemcpyDtoHAsync_v2(out.as_mut_ptr().cast(), from, out.len(), stream.0)
        };
        self.finish(Some(stream)).and(check(copied, "copying from the GPU"))
    }

    /// Page-locked memory, which is never freed. It is not write-combined, so it is quick to fill.
    pub fn staging(&self, bytes: usize) -> Result<Staging> {
        // SAFETY: the call fills its output with an allocation of that size.
        unsafe {
            let start = fetch("pinning host memory", |start| sys::cuMemHostAlloc(start, bytes, 0))?
                .cast::<u8>();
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
        assert!(len <= staging.len);
        staging.wait(self)?;
        // SAFETY: the last copy from it is over, and nothing writes to it again before this one is.
        unsafe {
            fill(std::slice::from_raw_parts_mut(staging.start.0, len))?;
            check(
                sys::cuMemcpyHtoDAsync_v2(to, staging.start.0.cast(), len, stream.0),
                "copying to the GPU",
            )?;
        }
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
        assert!(len <= staging.len);
        staging.wait(self)?;
        // SAFETY: the last copy is over, and nothing touches the buffer again before this one is.
        let status =
            unsafe { sys::cuMemcpyDtoHAsync_v2(staging.start.0.cast(), from, len, stream.0) };
        staging.busy_until = Some(self.mark(stream)?);
        check(status, "copying from the GPU")
    }

    /// Waits for what was [requested](Self::request).
    pub fn received<'s>(&self, staging: &'s Staging) -> Result<&'s [u8]> {
        staging.wait(self)?;
        // SAFETY: no copy is under way, and starting one needs the buffer exclusively.
        Ok(unsafe { std::slice::from_raw_parts(staging.start.0, staging.len) })
    }

    /// It is never unloaded.
    pub fn load(&self, cubin: &[u8]) -> Result<Module> {
        const DOING: &str = "loading kernels (a driver before 580 needs ketflow[cu12], not [cu13])";
        // SAFETY: NVRTC made the image, and the call fills its output.
        unsafe { fetch(DOING, |module| sys::cuModuleLoadData(module, cubin.as_ptr().cast())) }
            .map(Handle)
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
        // SAFETY: they are those of the kernel's signature, and the driver copies them before it returns.
        unsafe {
            let function = fetch(kernel, |function| {
                sys::cuModuleGetFunction(function, module.0, name.as_ptr())
            })?;
            let launched = sys::cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                THREADS as u32,
                1,
                1,
                0,
                stream.0,
                arguments.as_mut_ptr(),
                ptr::null_mut(),
            );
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

impl Staging {
    fn wait(&self, context: &Current) -> Result<()> {
        self.busy_until.as_ref().map_or(Ok(()), |end| context.wait(end))
    }
}
