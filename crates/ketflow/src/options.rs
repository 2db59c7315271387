use std::fmt;
use std::str::FromStr;

use ketflow_runtime::excerpt;

use crate::{Error, Invalid, Layout, Order, Precision, Result};

/// How to encode. The fields are the keywords of the Python package and the flags of the command.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// None: as many as the width of the rows implies.
    pub qubits: Option<usize>,
    /// The type of the amplitudes.
    pub dtype: Precision,
    /// Where the states are made.
    pub device: Device,
    /// None: the order of the encoding's own framework.
    pub order: Option<Order>,
    /// A permutation of the axes, applied before rows are flattened.
    pub layout: Option<Layout>,
    /// What to do with a row that has no state.
    pub invalid: Invalid,
}

/// Where states are made and kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The processor's cores and main memory.
    #[default]
    Cpu,
    /// The NVIDIA GPU of this number.
    #[cfg(feature = "cuda")]
    Cuda(usize),
}

impl Device {
    /// The devices that can be used.
    pub fn usable() -> Vec<Self> {
        let devices = [Self::Cpu].into_iter();
        #[cfg(feature = "cuda")]
        let devices = devices.chain((0..ketflow_cuda::device_count().unwrap_or(0)).map(Self::Cuda));
        devices.collect()
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase();
        match (name.as_str(), name.strip_prefix("cuda:").map(str::parse::<usize>)) {
            ("cpu", _) => Ok(Self::Cpu),
            #[cfg(feature = "cuda")]
            ("cuda", _) => Ok(Self::Cuda(0)),
            #[cfg(feature = "cuda")]
            (_, Some(Ok(ordinal))) => Ok(Self::Cuda(ordinal)),
            #[cfg(not(feature = "cuda"))]
            ("cuda", _) | (_, Some(Ok(_))) => {
                Err(Error::Device("this build lacks the Cargo feature `cuda`".into()))
            }
            _ => Err(Error::Device(format!(
                "there is no device {}; use \"cpu\", \"cuda\" or \"cuda:N\"",
                excerpt(text)
            ))),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            #[cfg(feature = "cuda")]
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}
