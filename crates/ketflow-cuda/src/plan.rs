//! Which kernels make the states of a batch, as plain data.
//!
//! The choice depends only on the encoding's plan, so a row's state is the same in any batch.

use bytemuck::{Pod, Zeroable};
use ketflow_encode::{
    Angles, Layers, Order, Plan, Precision, Qubit, Recipe, Rotation, exact_limit,
};
use ketflow_runtime::{Error, Result};
use ketflow_tensor::DType;

pub const THREADS: usize = 256;
const MOST_AXES: usize = 8;
/// Up to here, a team of threads makes a whole amplitude state.
const MOST_TEAM_QUBITS: usize = 13;
const PIECE: usize = 4096;
const PRODUCT_TILE_BITS: usize = 12;
const PRODUCT_TILE_ROWS: usize = 64;
const LAYER_TILE_BITS: usize = 11;
/// This leaves runs of 16 neighbouring amplitudes, which fill a cache line.
const MOST_HIGH_BITS: usize = 7;

/// The one argument of every kernel. `common.cuh` has its twin. Addresses are the device's.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Params {
    pub input: u64,
    /// In bytes, as are `strides`.
    pub row_stride: i64,
    pub dtype: u64,
    pub element_size: u64,
    /// How many of `sizes` and `strides` describe a row.
    pub axes: u64,
    pub sizes: [u64; MOST_AXES],
    pub strides: [i64; MOST_AXES],
    pub rows: u64,
    pub width: u64,
    pub qubits: u64,
    /// Whether qubit 0 is the highest bit.
    pub reversed: u64,
    pub out: u64,
    pub scratch: u64,
    pub table: u64,
    pub norms: u64,
    /// A byte for each row, which is set if it has no state.
    pub invalid: u64,
    /// The least number of such a row in the whole job.
    pub first_invalid: u64,
    /// The number of the batch's first row in the whole job.
    pub first_row: u64,
    pub pad: [f64; 2],
    pub scale: f64,
    pub layer_scale: f64,
    /// This, `count` and `bits` mean what each kernel says.
    pub mode: u64,
    pub count: u64,
    pub layers: u64,
    pub first_layer: u64,
    pub end_layer: u64,
    pub closing_hadamard: u64,
    pub low_bit: u64,
    pub bits: u64,
}

impl Params {
    /// Describes rows at `address`, with neighbouring axes that step as one made one.
    pub fn reading(address: u64, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut axes: Vec<(usize, isize)> = Vec::new();
        for (&size, &stride) in shape.iter().zip(strides).skip(1).filter(|(size, _)| **size != 1) {
            match axes.last_mut() {
                Some(outer) if stride.checked_mul(size as isize) == Some(outer.1) => {
                    *outer = (outer.0 * size, stride)
                }
                _ => axes.push((size, stride)),
            }
        }
        if axes.len() > MOST_AXES {
            return Err(Error::Data(format!(
                "on a GPU, a row has up to {MOST_AXES} axes with strides of their own; make the tensor contiguous"
            )));
        }
        let mut params = Self {
            input: address,
            row_stride: strides[0] as i64,
            dtype: dtype as u64,
            element_size: dtype.size() as u64,
            axes: axes.len() as u64,
            rows: shape[0] as u64,
            width: shape[1..].iter().product::<usize>() as u64,
            ..Self::default()
        };
        for (axis, (size, stride)) in axes.into_iter().enumerate() {
            (params.sizes[axis], params.strides[axis]) = (size as u64, stride as i64);
        }
        Ok(params)
    }
}

ketflow_runtime::choice! {
    /// A file of kernels.
    #[allow(missing_docs)]
    Module for "a module" {
        ScaledCopy = "scaled_copy.cu",
        OneHot = "one_hot.cu",
        Product = "product.cu",
        Layers = "layers.cu",
        Moves = "moves.cu",
        Gram = "gram.cu",
    }
}

pub struct Launch {
    pub module: Module,
    /// Without the ending for the precision.
    pub kernel: String,
    /// How many blocks could work at once. Fewer will do.
    pub blocks: usize,
    pub params: Params,
}

impl Launch {
    /// A kernel of `moves.cu`, with a thread for each of `items`.
    pub fn moving(kernel: &str, items: usize, params: Params) -> Self {
        Self {
            module: Module::Moves,
            kernel: kernel.into(),
            blocks: items.div_ceil(THREADS),
            params,
        }
    }
}

/// `times` the angle `weight * x`, or with a partner y, `weight * (shift - x) * (shift - y)`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Term {
    feature: i64,
    partner: i64,
    weight: f64,
    shift: f64,
    times: f64,
}

/// What the kernels need of a plan beside its numbers. Empty unless it is of phase layers.
pub fn table(plan: &Plan) -> Vec<u8> {
    let Recipe::PhaseLayers { phase, .. } = &plan.recipe else { return Vec::new() };
    let angles = Angles::of_phase(plan, phase);
    let mut slots = vec![Vec::new(); angles.count];
    let mut add = |term: Term, uses: &[(usize, f64)]| {
        for &(slot, times) in uses.iter().chain(angles.centred.then_some(&(0, -0.5))) {
            slots[slot].push(Term { times, ..term });
        }
    };
    let linear =
        Term { feature: 0, partner: -1, weight: angles.scale, shift: angles.shift, times: 1.0 };
    for (&slot, feature) in angles.slots.iter().zip(0..) {
        add(Term { feature, ..linear }, &[(slot, 1.0)]);
    }
    for parity in &angles.parities {
        let ([j, k], weight) = (parity.qubits, parity.weight);
        let uses = [(angles.slots[j], 1.0), (angles.slots[k], 1.0), (parity.slot, -2.0)];
        add(Term { feature: j as i64, partner: k as i64, weight, ..linear }, &uses);
    }
    let mut starts = vec![0u64];
    slots.iter().for_each(|terms| starts.push(starts[starts.len() - 1] + terms.len() as u64));
    [bytemuck::cast_slice(&starts), bytemuck::cast_slice::<Term, u8>(&slots.concat())].concat()
}

/// The launches for the rows that `rows` describes, in order, and the bytes of scratch that they need.
pub fn launches(plan: &Plan, precision: Precision, rows: Params) -> (Vec<Launch>, usize) {
    let params = Params {
        qubits: plan.qubits as u64,
        reversed: (plan.order == Some(Order::Big)).into(),
        ..rows
    };
    match plan.recipe {
        Recipe::ScaledCopy { pad } => scaled_copy(plan, Params { pad: [pad.re, pad.im], ..params }),
        Recipe::OneHot { bits } => one_hot(plan, Params { mode: bits.into(), ..params }),
        Recipe::Product { scale, qubit } => product(plan, qubit, Params { scale, ..params }),
        Recipe::PhaseLayers { layers, .. } => phase_layers(plan, layers, precision, params),
    }
}

fn scaled_copy(plan: &Plan, params: Params) -> (Vec<Launch>, usize) {
    let input = match DType::ALL[params.dtype as usize] {
        DType::F32 if params.axes <= 1 => "f32",
        DType::F64 if params.axes <= 1 => "f64",
        _ => "any",
    };
    let (rows, launch) = (params.rows as usize, |kernel, blocks, params| Launch {
        module: Module::ScaledCopy,
        kernel,
        blocks,
        params,
    });
    if plan.qubits <= MOST_TEAM_QUBITS {
        // Eight amplitudes for each thread, where that leaves it neighbours to share cache lines with.
        let bits =
            plan.qubits.saturating_sub(3).max(plan.qubits.min(3) - 1).min(THREADS.ilog2() as usize);
        let blocks = (rows << bits).div_ceil(THREADS);
        return (
            vec![launch(
                format!("scale_rows_{input}"),
                blocks,
                Params { bits: bits as u64, ..params },
            )],
            0,
        );
    }
    let pieces = plan.width.div_ceil(PIECE);
    let params = Params { count: pieces as u64, ..params };
    let launches = vec![
        launch(format!("sum_pieces_{input}"), rows * pieces, params),
        launch("finish_norms".into(), rows, params),
        launch(format!("scale_pieces_{input}"), (rows << plan.qubits) / PIECE, params),
    ];
    (launches, rows * (3 * pieces + 2) * size_of::<f64>())
}

fn one_hot(plan: &Plan, params: Params) -> (Vec<Launch>, usize) {
    let params = Params {
        count: exact_limit(DType::ALL[params.dtype as usize]).unwrap_or(1 << 53),
        ..params
    };
    let launch = |kernel: &str, items: usize| Launch {
        module: Module::OneHot,
        kernel: kernel.into(),
        blocks: items.div_ceil(THREADS),
        params,
    };
    let rows = params.rows as usize;
    (
        vec![launch("find_indices", rows), launch("write_one_hot", rows << plan.qubits >> 1)],
        rows * size_of::<u64>(),
    )
}

fn with_layers(layers: Layers, qubits: usize, params: Params) -> Params {
    let (layer_scale, closing_hadamard) =
        (layers.diagonal_scale(qubits), layers.closing_hadamard.into());
    Params { layers: layers.count.into(), layer_scale, closing_hadamard, ..params }
}

fn product(plan: &Plan, qubit: Qubit, params: Params) -> (Vec<Launch>, usize) {
    let params = match qubit {
        Qubit::Turned(Rotation::X) => Params { mode: 0, ..params },
        Qubit::Turned(Rotation::Y) => Params { mode: 1, ..params },
        Qubit::Turned(Rotation::Z) => Params { mode: 2, ..params },
        Qubit::Layered(layers) => with_layers(layers, 1, Params { mode: 3, ..params }),
    };
    let bits = plan.qubits.min(PRODUCT_TILE_BITS);
    let tile_rows = PRODUCT_TILE_ROWS.min(1 << (PRODUCT_TILE_BITS - bits));
    let blocks = (params.rows as usize).div_ceil(tile_rows) << (plan.qubits - bits);
    let params = Params { bits: bits as u64, count: tile_rows as u64, ..params };
    (vec![Launch { module: Module::Product, kernel: "product_states".into(), blocks, params }], 0)
}

fn phase_layers(
    plan: &Plan,
    layers: Layers,
    precision: Precision,
    params: Params,
) -> (Vec<Launch>, usize) {
    let (qubits, rows, slots) =
        (plan.qubits, params.rows as usize, 1 + plan.qubits * (plan.qubits + 1) / 2);
    let wide = precision == Precision::Complex64 && layers.count > Layers::MOST_NARROW;
    let params = with_layers(layers, qubits, Params { count: slots as u64, ..params });
    let launch = |kernel: &str, blocks, params| Launch {
        module: Module::Layers,
        kernel: format!("{kernel}_{}", if wide { "wide" } else { "own" }),
        blocks,
        params,
    };
    let tiles = (rows << qubits).div_ceil(THREADS << qubits.min(3));
    let mut launches = vec![launch("phase_units", (rows * slots).div_ceil(THREADS), params)];
    // A state that fits a tile stays there for all its layers.
    let step = if qubits <= LAYER_TILE_BITS { params.layers } else { 1 };
    for first_layer in (0..params.layers).step_by(step as usize) {
        launches.push(launch(
            "layer_tiles",
            tiles,
            Params { first_layer, end_layer: first_layer + step, ..params },
        ));
        let transforms = first_layer + step < params.layers || layers.closing_hadamard;
        for low_bit in (LAYER_TILE_BITS..qubits).step_by(MOST_HIGH_BITS).filter(|_| transforms) {
            let bits = (qubits - low_bit).min(MOST_HIGH_BITS) as u64;
            launches.push(launch(
                "hadamard_high",
                tiles,
                Params { low_bit: low_bit as u64, bits, ..params },
            ));
        }
    }
    (launches, rows * slots * if wide { DType::C128 } else { precision.dtype() }.size())
}
