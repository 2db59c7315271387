//! DLPack in both directions, with the versioned capsule and the legacy one.

mod export;
mod import;

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use ketflow::{CudaTensor, DType, Strided};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use self::export::delete_export;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;
const READ_ONLY: u64 = 1;
const IS_COPY: u64 = 2;

/// A tensor that crosses DLPack, in either direction.
#[derive(Clone)]
pub enum Foreign {
    Host(Imported),
    /// With whether it may be written to. Unlike a capsule, it knows who else may be writing to it.
    Cuda(CudaTensor, bool),
}

/// A tensor in main memory, and whatever keeps it alive.
#[derive(Clone)]
pub struct Imported {
    /// For ketflow's own memory, dropping it needs no GIL, so a consumer may do so even after shutdown.
    owner: Arc<dyn Send + Sync>,
    layout: Strided,
    writable: bool,
}

/// What `object` points to, if it is a capsule of this name.
pub fn capsule_pointer(object: &Bound<'_, PyAny>, name: &CStr) -> Option<NonNull<c_void>> {
    let capsule = object.cast::<PyCapsule>().ok()?;
    if capsule.is_valid_checked(Some(name)) {
        capsule.pointer_checked(Some(name)).ok()
    } else {
        None
    }
}

#[repr(C)]
struct DlTensor {
    data: *mut u8,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: DlTensor,
}

/// What the two kinds of capsule have in common.
trait Managed: Sized + 'static {
    const FRESH: &CStr;
    const USED: &CStr;

    fn new(tensor: DlTensor, flags: u64) -> Self;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
    /// The tensor, and whether it may be written to. None if the layout is of a later version.
    fn contents(&self) -> Option<(&DlTensor, bool)>;
}

impl Managed for Legacy {
    const FRESH: &CStr = c"dltensor";
    const USED: &CStr = c"used_dltensor";

    fn new(tensor: DlTensor, _: u64) -> Self {
        Self { tensor, context: ptr::null_mut(), deleter: Some(delete_export::<Self>) }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn contents(&self) -> Option<(&DlTensor, bool)> {
        Some((&self.tensor, true))
    }
}

impl Managed for Versioned {
    const FRESH: &CStr = c"dltensor_versioned";
    const USED: &CStr = c"used_dltensor_versioned";

    fn new(tensor: DlTensor, flags: u64) -> Self {
        Self {
            version: [1, 0],
            context: ptr::null_mut(),
            deleter: Some(delete_export::<Self>),
            flags,
            tensor,
        }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn contents(&self) -> Option<(&DlTensor, bool)> {
        (self.version[0] == 1).then_some((&self.tensor, self.flags & (READ_ONLY | IS_COPY) == 0))
    }
}

fn type_code(dtype: DType) -> (u8, u8) {
    let code = match dtype.kind() {
        _ if dtype == DType::BF16 => 4,
        'i' => 0,
        'u' => 1,
        'f' => 2,
        'c' => 5,
        _ => 6,
    };
    (code, 8 * dtype.size() as u8)
}
