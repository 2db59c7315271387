//! `ketflow kernel`

use std::sync::atomic::{AtomicUsize, Ordering};

use ketflow::{Data, Dataset, Error, Kernel, KernelKind, Result, memory};

use crate::args::{KernelArgs, Kind};
use crate::{terminal, writing};

pub fn run(args: KernelArgs) -> Result<()> {
    let (kind, entries) = kind(&args)?;
    let (encoding, options) = args.encoding.load(Some(&args.output))?;
    let open = |path| Dataset::open(path, &args.reading.options());
    let (x, y) = (open(&args.x)?, args.y.as_ref().map(open).transpose()?);
    let kernel =
        Kernel::new(&x, y.as_ref().map(Data::from), &encoding, &options)?.with_kind(kind)?;
    let [rows, columns] = kernel.shape();
    let qubits = terminal::counted(kernel.plan().qubits, "qubit");
    let size = memory::readable(kernel.bytes());
    let summary = format!("{rows} x {columns} {entries} on {qubits}, {}, {size}", kernel.dtype());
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

/// With what the summary calls its entries.
fn kind(args: &KernelArgs) -> Result<(KernelKind, &'static str)> {
    match (args.kind, args.gamma, args.sampling.shots()?) {
        (Kind::Fidelity, None, None) => Ok((KernelKind::Fidelity, "fidelities")),
        (Kind::Fidelity, None, Some(shots)) => {
            Ok((KernelKind::Estimated(shots), "estimated fidelities"))
        }
        (Kind::Fidelity, Some(_), _) => {
            Err(Error::Argument("--gamma is for --kind projected; a fidelity has none".into()))
        }
        (Kind::Projected, gamma, None) => {
            Ok((KernelKind::Projected { gamma: gamma.unwrap_or(1.0) }, "projected kernel values"))
        }
        (Kind::Projected, _, Some(_)) => {
            Err(Error::Argument("--shots is for fidelities; a projected kernel is exact".into()))
        }
    }
}
