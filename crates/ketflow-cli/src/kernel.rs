//! `ketflow kernel`

use std::sync::atomic::{AtomicUsize, Ordering};

use ketflow::{Data, Dataset, Kernel, Result, memory};

use crate::args::KernelArgs;
use crate::{terminal, writing};

pub fn run(args: KernelArgs) -> Result<()> {
    let (encoding, options) = args.encoding.load(Some(&args.output))?;
    let open = |path| Dataset::open(path, &args.reading.options());
    let (x, y) = (open(&args.x)?, args.y.as_ref().map(open).transpose()?);
    let kernel = Kernel::new(&x, y.as_ref().map(Data::from), &encoding, &options)?;
    let [rows, columns] = kernel.shape();
    let qubits = terminal::counted(kernel.plan().qubits, "qubit");
    let size = memory::readable(kernel.bytes());
    let summary = format!("{rows} x {columns} fidelities on {qubits}, {}, {size}", kernel.dtype());
    let done = AtomicUsize::new(0);
    writing::run(rows, |advance| {
        let progress = |entries| {
            let before = done.fetch_add(entries, Ordering::Relaxed);
            advance((before + entries) / columns - before / columns);
            Ok(())
        };
        let memory = args.memory.map(|size| size as usize);
        kernel.with_memory(memory).with_progress(&progress).save(&args.output)
    })?;
    terminal::summary(format!("{}: {summary}", args.output.display()));
    Ok(())
}
