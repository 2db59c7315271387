//! The CPU's [`Method`](crate::gram::Method) for each [`Overlap`](crate::gram::Overlap).

mod distances;
mod entries;
mod groups;
mod indices;
mod mixed;
#[allow(unsafe_code)]
mod products;
mod qubits;
mod ready;
mod states;
mod tile;
mod vectors;

pub use distances::Gaussians;
pub use entries::EntryProducts;
pub use indices::IndexEquality;
pub use mixed::MixedProducts;
pub use qubits::QubitProducts;
pub use ready::Fidelities;
pub use tile::{BAND, Band, Tile};
pub use vectors::VectorProducts;
