use crate::{Device, Invalid, Layout, Order, Precision, Resources, Weights};

/// How to encode. All fields but the last are keywords of the Python package and flags of the command.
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
    /// The values of a circuit's weights.
    pub weights: Option<Weights>,
    /// What the caller supplies to the device.
    pub resources: Resources,
}
