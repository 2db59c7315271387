//! Compiling the kernels with NVRTC, which needs no GPU.

use std::ffi::CString;

use cudarc::nvrtc::{result as nvrtc, sys};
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
    let text = |text: String| CString::new(text).expect("sources hold no NUL");
    let real = if precision == Precision::Complex64 { "float" } else { "double" };
    let options = [
        format!("--gpu-architecture=sm_{architecture}"),
        format!("-DREAL={real}"),
        format!("-DPRECISION={}", suffix(precision)),
        "--std=c++17".into(),
        "--device-as-default-execution-space".into(),
        "--ptxas-options=--verbose".into(),
    ];
    let failed = |log: &str| {
        Error::Device(format!(
            "NVRTC cannot compile {module} for sm_{architecture}; install a version that knows this GPU. It says: {log}"
        ))
    };
    let (source, name) = (text(source(module)), text(module.to_string()));
    let program = nvrtc::create_program(&source, Some(&name)).map_err(|_| failed(""))?;
    // SAFETY: the program lives until the last call, and the cubin has the size that NVRTC gave.
    unsafe {
        let outcome = nvrtc::compile_program(program, &options);
        let log = nvrtc::get_program_log(program).unwrap_or_default();
        let log =
            String::from_utf8_lossy(bytemuck::cast_slice(&log)).trim_end_matches('\0').to_owned();
        let (mut cubin, mut len) = (Vec::new(), 0);
        if outcome.is_ok() && sys::nvrtcGetCUBINSize(program, &mut len).result().is_ok() {
            cubin.resize(len, 0u8);
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast());
        }
        let _ = nvrtc::destroy_program(program);
        if cubin.is_empty() { Err(failed(&log)) } else { Ok(Compiled { cubin, log }) }
    }
}

/// Compiles every kernel for a compute capability, and gives the assembler's report on each.
pub fn compile_all(architecture: i32) -> Result<String> {
    let modules = Module::ALL
        .iter()
        .flat_map(|&module| Precision::ALL.iter().map(move |&precision| (module, precision)));
    modules.map(|(module, precision)| Ok(compile(module, precision, architecture)?.log)).collect()
}
