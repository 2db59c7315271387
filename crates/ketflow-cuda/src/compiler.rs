//! Compiling the kernels with NVRTC, which needs no GPU.

use std::ffi::{CString, c_char};
use std::ptr;

use cudarc::nvrtc::sys;
use ketflow_encode::Precision;
use ketflow_runtime::{Error, Result};

ketflow_runtime::choice! {
    /// A file of kernels.
    Module for "a module" {
        ScaledCopy = "scaled_copy.cu",
        OneHot = "one_hot.cu",
        Product = "product.cu",
        Layers = "layers.cu",
        Moves = "moves.cu",
        Gram = "gram.cu",
    }
}

/// Machine code, and what the compiler said of it.
pub struct Compiled {
    pub cubin: Vec<u8>,
    pub log: String,
}

/// What the names of a precision's kernels end in.
pub fn suffix(precision: Precision) -> &'static str {
    match precision {
        Precision::Complex64 => "c64",
        Precision::Complex128 => "c128",
    }
}

fn source(module: Module) -> String {
    let kernels = match module {
        Module::ScaledCopy => include_str!("../kernels/scaled_copy.cu"),
        Module::OneHot => include_str!("../kernels/one_hot.cu"),
        Module::Product => include_str!("../kernels/product.cu"),
        Module::Layers => include_str!("../kernels/layers.cu"),
        Module::Moves => include_str!("../kernels/moves.cu"),
        Module::Gram => include_str!("../kernels/gram.cu"),
    };
    format!("{}\n#line 1\n{kernels}", include_str!("../kernels/common.cuh"))
}

/// Fails unless NVRTC can be loaded. cudarc would panic.
pub fn require() -> Result<()> {
    // SAFETY: this only loads NVIDIA's library, whose initialisers are harmless.
    if unsafe { sys::is_culib_present() } {
        return Ok(());
    }
    Err(Error::Device(
        "NVRTC, which compiles the GPU kernels, is not installed; run pip install \"ketflow[cu13]\" (or [cu12] for a driver before 580), or put libnvrtc on the library path".into(),
    ))
}

/// For compute capability `architecture`, such as 90.
pub fn compile(module: Module, precision: Precision, architecture: i32) -> Result<Compiled> {
    require()?;
    let text = |text: String| CString::new(text).expect("sources and options hold no NUL");
    let real = if precision == Precision::Complex64 { "float" } else { "double" };
    let options = [
        format!("--gpu-architecture=sm_{architecture}"),
        format!("-DREAL={real}"),
        format!("-DPRECISION={}", suffix(precision)),
        "--std=c++17".into(),
        "--device-as-default-execution-space".into(),
        "--ptxas-options=--verbose".into(),
    ]
    .map(text);
    let (source, name) = (text(source(module)), text(module.to_string()));
    let options = options.each_ref().map(|option| option.as_ptr());
    let mut program = ptr::null_mut();
    let mut compiled = Compiled { cubin: Vec::new(), log: String::new() };
    // SAFETY: the strings outlive the calls, and each output has the size that NVRTC gave for it.
    let outcome = unsafe {
        sys::nvrtcCreateProgram(
            &mut program,
            source.as_ptr(),
            name.as_ptr(),
            0,
            ptr::null(),
            ptr::null(),
        )
        .result()
        .and_then(|()| {
            let outcome =
                sys::nvrtcCompileProgram(program, options.len() as i32, options.as_ptr()).result();
            let log = output(program, sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog);
            compiled.log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
            compiled.cubin = output(program, sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN);
            sys::nvrtcDestroyProgram(&mut program);
            outcome
        })
    };
    match outcome {
        Ok(()) if !compiled.cubin.is_empty() => Ok(compiled),
        _ => Err(Error::Device(format!(
            "NVRTC cannot compile {module} for sm_{architecture}; install a version that knows this GPU. It says: {}",
            compiled.log
        ))),
    }
}

/// One of a program's outputs, or nothing if it has none.
///
/// # Safety
/// `program` is alive, and `size` gives the bytes that `get` writes.
unsafe fn output(
    program: sys::nvrtcProgram,
    size: unsafe fn(sys::nvrtcProgram, *mut usize) -> sys::nvrtcResult,
    get: unsafe fn(sys::nvrtcProgram, *mut c_char) -> sys::nvrtcResult,
) -> Vec<u8> {
    let mut len = 0;
    let mut bytes = Vec::new();
    // SAFETY: as the caller promises.
    unsafe {
        if size(program, &mut len).result().is_ok() && len > 0 {
            bytes.resize(len, 0);
            get(program, bytes.as_mut_ptr().cast());
        }
    }
    bytes
}

/// Compiles every kernel for a compute capability, and gives the assembler's report on each.
pub fn compile_all(architecture: i32) -> Result<String> {
    let modules = Module::ALL
        .iter()
        .flat_map(|&module| Precision::ALL.iter().map(move |&precision| (module, precision)));
    modules.map(|(module, precision)| Ok(compile(module, precision, architecture)?.log)).collect()
}
