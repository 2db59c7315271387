//! Which kernels write the states of some rows.
//!
//! The choice depends only on the plan, so a row's state is the same in any batch.

use bytemuck::Zeroable;
use ketflow_encode::{Layers, Order, Plan, Start, exact_limit};
use ketflow_runtime::Result;
use ketflow_tensor::{Complex64, DType};

use crate::arguments::{self, Argument, Gate, Lists, Results, StridedRows, only_on_the_cpu};
use crate::compiler::Module;
use crate::driver::THREADS;
use crate::queue::Queue;

/// Up to here, a team of threads makes a whole amplitude state.
const MOST_TEAM_QUBITS: usize = 13;
const PIECE: usize = 4096;
const PRODUCT_TILE_BITS: usize = 12;
const PRODUCT_TILE_ROWS: usize = 64;
const LAYER_TILE_BITS: usize = 11;
/// This leaves runs of 16 neighbouring amplitudes, which fill a cache line.
const MOST_HIGH_BITS: usize = 7;

/// A plan with its tables and its workspace on the GPU.
pub struct Stages<'a> {
    queue: &'a Queue,
    plan: &'a Plan,
    angles: Lists,
    gates: Lists,
    scratch: u64,
}

impl<'a> Stages<'a> {
    /// For up to `rows` rows at a time.
    pub fn new(queue: &'a Queue, plan: &'a Plan, rows: usize) -> Result<Self> {
        let mut gates = Lists::zeroed();
        let row_bytes = match &plan.start {
            _ if plan.gates.is_some() => return Err(only_on_the_cpu("this encoding's gates run")),
            Start::Constant(_) => 0,
            Start::ScaledCopy { .. } if plan.qubits <= MOST_TEAM_QUBITS => 0,
            Start::ScaledCopy { .. } => (3 * plan.width.div_ceil(PIECE) + 2) * size_of::<f64>(),
            Start::OneHot { .. } => size_of::<u64>(),
            Start::Product(bits) => {
                gates = queue.upload_lists(
                    bits.iter().map(|bit| bit.iter().map(Gate::from).collect()).collect(),
                )?;
                0
            }
            Start::PhaseLayers(_) => {
                plan.angles.outputs().len() * plan.working_precision().dtype().size()
            }
        };
        let angles = queue.upload_lists(arguments::instructions(&plan.angles)?)?;
        Ok(Self { queue, plan, angles, gates, scratch: queue.scratch(rows * row_bytes)? })
    }

    pub fn write(&self, rows: &StridedRows, results: &Results) -> Result<()> {
        match self.plan.start {
            Start::ScaledCopy { pad } => self.scaled_copy(rows, results, pad),
            Start::OneHot { bits } => self.one_hot(rows, results, bits),
            Start::Product(_) => self.product(rows, results),
            Start::PhaseLayers(layers) => self.phase_layers(rows, results, layers),
            Start::Constant(_) => unreachable!("gates follow such a start"),
        }
    }

    fn launch(
        &self,
        module: Module,
        kernel: &str,
        blocks: usize,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        self.queue.launch((module, self.plan.precision), kernel, blocks, arguments)
    }

    fn scaled_copy(&self, rows: &StridedRows, results: &Results, pad: Complex64) -> Result<()> {
        let (qubits, module) = (self.plan.qubits, Module::ScaledCopy);
        let input = match rows.dtype() {
            DType::F32 if rows.axes <= 1 => "f32",
            DType::F64 if rows.axes <= 1 => "f64",
            _ => "any",
        };
        if qubits <= MOST_TEAM_QUBITS {
            // Eight amplitudes for each thread, where that leaves it neighbours to share cache lines with.
            let team_bits =
                qubits.saturating_sub(3).max(qubits.min(3) - 1).min(THREADS.ilog2() as usize);
            let blocks = (rows.count << team_bits).div_ceil(THREADS);
            return self.launch(
                module,
                &format!("scale_rows_{input}"),
                blocks,
                &[rows, results, &pad, &team_bits],
            );
        }
        let pieces = rows.width.div_ceil(PIECE);
        let sums = self.scratch;
        let divisors = sums + (rows.count * pieces * 3 * size_of::<f64>()) as u64;
        self.launch(
            module,
            &format!("sum_pieces_{input}"),
            rows.count * pieces,
            &[rows, &pieces, &sums],
        )?;
        self.launch(
            module,
            "finish_norms",
            rows.count,
            &[rows, results, &pad, &pieces, &sums, &divisors],
        )?;
        let blocks = (rows.count << qubits) / PIECE;
        self.launch(
            module,
            &format!("scale_pieces_{input}"),
            blocks,
            &[rows, results, &pad, &divisors],
        )
    }

    fn one_hot(&self, rows: &StridedRows, results: &Results, bits: bool) -> Result<()> {
        let limit = exact_limit(rows.dtype()).unwrap_or(1 << 53);
        let [bits, reversed] = [bits, self.plan.order == Some(Order::Big)].map(u64::from);
        let blocks = rows.count.div_ceil(THREADS);
        self.launch(
            Module::OneHot,
            "find_indices",
            blocks,
            &[rows, results, &limit, &bits, &reversed, &self.scratch],
        )?;
        let blocks = (rows.count << self.plan.qubits).div_ceil(2 * THREADS);
        self.launch(Module::OneHot, "write_one_hot", blocks, &[results, &rows.count, &self.scratch])
    }

    fn product(&self, rows: &StridedRows, results: &Results) -> Result<()> {
        let tile_bits = self.plan.qubits.min(PRODUCT_TILE_BITS);
        let tile_rows = PRODUCT_TILE_ROWS.min(1 << (PRODUCT_TILE_BITS - tile_bits));
        let blocks = rows.count.div_ceil(tile_rows) << (self.plan.qubits - tile_bits);
        self.launch(
            Module::Product,
            "product_states",
            blocks,
            &[rows, results, &self.angles, &self.gates, &tile_bits, &tile_rows],
        )
    }

    fn phase_layers(&self, rows: &StridedRows, results: &Results, layers: Layers) -> Result<()> {
        let Self { plan, angles, scratch: units, .. } = self;
        let worked_in = if plan.working_precision() == plan.precision { "plain" } else { "wide" };
        let launch = |kernel: &str, blocks, arguments: &[&dyn Argument]| {
            self.launch(Module::Layers, &format!("{kernel}_{worked_in}"), blocks, arguments)
        };
        let slots = plan.angles.outputs().len();
        let scale = layers.diagonal_scale(plan.qubits);
        launch(
            "phase_units",
            (rows.count * slots).div_ceil(THREADS),
            &[rows, results, angles, &slots, &scale, units],
        )?;
        let tiles = (rows.count << plan.qubits).div_ceil(THREADS << plan.qubits.min(3));
        // The layers below this one are followed by a Hadamard.
        let transformed = layers.count as usize - usize::from(!layers.closing_hadamard);
        // A state that fits a tile stays there for all its layers.
        let step = if plan.qubits <= LAYER_TILE_BITS { layers.count as usize } else { 1 };
        for first in (0..layers.count as usize).step_by(step) {
            launch(
                "layer_tiles",
                tiles,
                &[results, &rows.count, units, &first, &(first + step), &transformed],
            )?;
            if first < transformed {
                for low_bit in (LAYER_TILE_BITS..plan.qubits).step_by(MOST_HIGH_BITS) {
                    let bits = (plan.qubits - low_bit).min(MOST_HIGH_BITS);
                    launch("hadamard_high", tiles, &[results, &rows.count, &low_bit, &bits])?;
                }
            }
        }
        Ok(())
    }
}
