//! Gram matrices on any device.

use ketflow_encode::Backend;
use ketflow_encode::cpu::Cpu;
use ketflow_encode::gram::{self, Output, Progress};

use super::{Engine, Engines, Input, Place};
use crate::{Error, Result};

pub type Gram<'a> = gram::Gram<'a, Input<'a>, Destination<'a>>;
pub type Side<'a> = gram::Side<'a, Input<'a>>;

#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only a GPU reads some fields"))]
pub enum Destination<'a> {
    Host(&'a mut dyn Output),
    /// Memory of a GPU.
    Device(Place<'a>, &'a Progress<'a>),
}

impl<'a> Destination<'a> {
    /// The same for a shorter time, which the compiler does not allow by itself.
    pub fn reborrow<'b>(self) -> Destination<'b>
    where
        'a: 'b,
    {
        match self {
            Self::Host(output) => Destination::Host(output),
            Self::Device(place, progress) => Destination::Device(place, progress),
        }
    }
}

impl Engines {
    pub fn gram(&self, gram: Gram) -> Result<()> {
        match self.first() {
            Engine::Cpu => on_cpu(gram),
            #[cfg(feature = "cuda")]
            Engine::Cuda(_) => on_gpus(gram, &self.gpus()),
        }
    }
}

pub fn on_cpu(Gram { x, y, entries, memory, output }: Gram) -> Result<()> {
    let Destination::Host(output) = output else {
        return Err(Error::Argument("out is on a GPU, but `device` is the CPU".into()));
    };
    let mut run = |x: gram::Side, y: Option<gram::Side>| {
        Cpu.gram(gram::Gram { x, y, entries, memory, output })
    };
    x.rows.with_host(|x_rows| match &y {
        Some(y) => y.rows.with_host(|y_rows| run(x.with_rows(x_rows), Some(y.with_rows(y_rows)))),
        None => run(x.with_rows(x_rows), None),
    })
}

#[cfg(feature = "cuda")]
fn on_gpus(gram: Gram, gpus: &[&ketflow_cuda::Cuda]) -> Result<()> {
    let Gram { x, y, entries, memory, output } = gram;
    let out;
    let output = match output {
        Destination::Host(output) => ketflow_cuda::Destination::Host(output),
        Destination::Device(Place::Cuda(tensor), progress) => {
            out = tensor;
            ketflow_cuda::Destination::Device(&out, progress)
        }
        Destination::Device(Place::Host { .. }, _) => unreachable!("it is a GPU's memory"),
    };
    let x = x.with_rows(x.rows.for_cuda());
    let y = y.as_ref().map(|y| y.with_rows(y.rows.for_cuda()));
    ketflow_cuda::Cuda::gram_on(gpus, gram::Gram { x, y, entries, memory, output })
}
