//! `ketflow kernel`

use std::sync::atomic::{AtomicUsize, Ordering};

use ketflow::{Data, Dataset, Kernel, Result, memory};

use crate::args::KernelArgs;
use crate::{terminal, writing};

pub fn run(args: KernelArgs) -> Result<()> {
    let open = |path| Dataset::open(path, &args.reading.options());
    let (x, y) = (open(&args.x)?, args.y.as_ref().map(open).transpose()?);
    let (encoding, options) = (&args.encoding.encoding, args.encoding.options());
    let kernel = Kernel::new(&x, y.as_ref().map(Data::from), encoding, &options)?;
    let kernel = kernel.with_memory(args.memory.map(|size| size as usize));
    let ([rows, columns], done) = (kernel.shape(), AtomicUsize::new(0));
    writing::run(rows, |advance| {
        kernel.save(&args.output, |entries| {
            let before = done.fetch_add(entries, Ordering::Relaxed);
            advance((before + entries) / columns - before / columns);
            Ok(())
        })
    })?;
    let (output, qubits, dtype) = (args.output.display(), kernel.plan().qubits, kernel.dtype());
    let (qubits, size) = (terminal::counted(qubits, "qubit"), memory::readable(kernel.bytes()));
    terminal::summary(format!(
        "{output}: {rows} x {columns} fidelities on {qubits}, {dtype}, {size}"
    ));
    Ok(())
}
