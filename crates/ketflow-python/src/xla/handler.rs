//! What the handlers of all platforms share: call frames in, and errors out.

use std::ffi::{CString, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use ketflow::{DType, Error, Result};

use super::abi;
use super::subnormals::Subnormals;
use crate::job::PreparedJob;

/// What a frame asks for.
pub struct Call<'a> {
    /// That of a read-out's job.
    key: Option<&'a str>,
    /// It names a method of [`Readout`](ketflow::Readout), or a call for ready states.
    pub task: &'a str,
    /// For a read-out the rows, the weights and, for a gradient, the upstream one.
    pub inputs: Vec<Buffer>,
    pub outputs: Vec<Buffer>,
}

impl Call<'_> {
    pub fn job(&self) -> Result<&'static PreparedJob> {
        super::registered(self.key.ok_or_else(|| self.unknown_task())?)
    }

    pub fn unknown_task(&self) -> Error {
        Error::Argument(format!("ketflow has no task {:?} with these operands", self.task))
    }
}

/// Has `execute` run the frame's call, unless XLA only asks for the handler's version and `traits`.
///
/// It gives null, or an error that XLA then owns.
///
/// # Safety
/// `frame` is a call frame from XLA.
pub unsafe fn answer(
    frame: *const abi::CallFrame,
    traits: u32,
    execute: impl FnOnce(&Call) -> Result<()>,
) -> *mut c_void {
    let _subnormals = Subnormals::keep();
    // SAFETY: the caller's promise.
    let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { dispatch(frame, traits, execute) }));
    let (code, message) = match outcome {
        Ok(Ok(())) => return ptr::null_mut(),
        Ok(Err(error @ Error::Memory(_))) => (abi::RESOURCE_EXHAUSTED, error.to_string()),
        Ok(Err(error)) => (abi::INVALID_ARGUMENT, error.to_string()),
        Err(_) => (abi::INTERNAL, "ketflow has hit a bug of its own; see stderr".into()),
    };
    let message = CString::new(message.replace('\0', "")).unwrap_or_default();
    let header = abi::Header::of::<abi::ErrorArguments>();
    let mut arguments = abi::ErrorArguments { header, message: message.as_ptr(), code };
    // SAFETY: every version of a frame has the table, with this function first. It copies the text.
    unsafe { ((*(*frame).api).create_error)(&mut arguments) }
}

fn unsupported(what: &str) -> Error {
    Error::Argument(format!("ketflow does not know XLA's {what}; update ketflow or JAX"))
}

/// Fails unless XLA's struct has all the fields that are declared for it here.
///
/// # Safety
/// It points to a struct that begins with its size.
pub unsafe fn check_size<T>(pointer: *const T, name: &str) -> Result<()> {
    // SAFETY: the caller's promise.
    if unsafe { *pointer.cast::<usize>() } < size_of::<T>() {
        return Err(unsupported(name));
    }
    Ok(())
}

/// # Safety
/// As for [`slice::from_raw_parts`], but the pointer of an empty list may be anything.
pub unsafe fn list<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

/// # Safety
/// As for [`answer`].
unsafe fn dispatch(
    frame: *const abi::CallFrame,
    traits: u32,
    execute: impl FnOnce(&Call) -> Result<()>,
) -> Result<()> {
    // SAFETY: XLA keeps all that the frame points to until the handler returns.
    unsafe {
        check_size(frame, "call frame")?;
        let mut extension = (*frame).header.extension_start;
        while !extension.is_null() {
            if (*extension).kind == abi::METADATA_EXTENSION {
                return describe(extension.cast(), (*(*frame).api).version.minor, traits);
            }
            extension = (*extension).next;
        }
        let frame = &*frame;
        if frame.stage != abi::EXECUTE_STAGE {
            return Err(unsupported("stage of execution"));
        }
        execute(&Call {
            key: text(&frame.attributes, "key"),
            task: text(&frame.attributes, "task").unwrap_or_default(),
            inputs: buffers(&frame.arguments)?,
            outputs: buffers(&frame.results)?,
        })
    }
}

/// Tells XLA, as it registers the handler, which version of the interface that follows.
///
/// # Safety
/// The extension is XLA's.
unsafe fn describe(
    extension: *mut abi::MetadataExtension,
    minor_of_xla: c_int,
    traits: u32,
) -> Result<()> {
    // SAFETY: the caller's promise, and each size is checked before the fields are used.
    unsafe {
        check_size(extension, "metadata extension")?;
        let metadata = (*extension).metadata;
        check_size(metadata, "metadata")?;
        (*metadata).version = abi::Version {
            header: abi::Header::of::<abi::Version>(),
            major: abi::MAJOR_VERSION,
            // XLA refuses a later version than its own, and nothing here needs one.
            minor: abi::MINOR_VERSION.min(minor_of_xla),
        };
        // JAX's CUDA plugin takes traits only from here.
        (*metadata).traits = traits;
    }
    Ok(())
}

/// A row-major tensor of `len` bytes.
pub struct Buffer {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub data: *mut u8,
    pub len: usize,
}

/// # Safety
/// The operands are XLA's.
unsafe fn buffers(operands: &abi::Operands) -> Result<Vec<Buffer>> {
    let count = operands.count as usize;
    let mut buffers = Vec::new();
    // SAFETY: both lists have `count` items, and an item's kind and size are checked before its use.
    unsafe {
        for (&kind, &buffer) in list(operands.kinds, count).iter().zip(list(operands.values, count))
        {
            if kind != abi::BUFFER_OPERAND {
                return Err(unsupported("kind of operand"));
            }
            check_size(buffer, "buffer")?;
            let buffer = &*buffer;
            let dtype = abi::dtype(buffer.dtype).ok_or_else(|| unsupported("data type"))?;
            let shape = list(buffer.shape, buffer.rank as usize);
            let shape = Vec::from_iter(shape.iter().map(|&size| size as usize));
            let len = ketflow::element_count(&shape)? * dtype.size();
            buffers.push(Buffer { dtype, shape, data: buffer.data, len });
        }
    }
    Ok(buffers)
}

/// The attribute of this name.
///
/// # Safety
/// The attributes are XLA's.
unsafe fn text<'a>(attributes: &'a abi::Attributes, name: &str) -> Option<&'a str> {
    // SAFETY: the lists have `count` items, and a string attribute is a span.
    unsafe {
        let bytes = |span: *const abi::ByteSpan| list((*span).start, (*span).len);
        for at in 0..attributes.count as usize {
            if *attributes.kinds.add(at) == abi::STRING_ATTRIBUTE
                && bytes(*attributes.names.add(at)) == name.as_bytes()
                && let Ok(text) = str::from_utf8(bytes((*attributes.values.add(at)).cast()))
            {
                return Some(text);
            }
        }
    }
    None
}
