//! The angles of a phase that is quadratic in the bits of the index.

use crate::Angles;
use crate::angles::{Node, NodeId};

/// The position of the angle on the bits `low <= high`. The constant is at 0.
#[inline(always)]
pub fn slot(high: usize, low: usize) -> usize {
    1 + high * (high + 1) / 2 + low
}

/// The reduced angles that add up to each slot's.
pub struct QuadraticPhase(Vec<Vec<(f64, NodeId)>>);

impl QuadraticPhase {
    pub fn new(qubits: usize) -> Self {
        Self(vec![Vec::new(); slot(qubits, 0)])
    }

    pub fn add_constant(&mut self, times: f64, angle: NodeId) {
        self.0[0].push((times, angle));
    }

    /// Adds `times * angle * b_j * b_k`. The two bits may be one.
    pub fn add_product(&mut self, [j, k]: [usize; 2], times: f64, angle: NodeId) {
        self.0[slot(j.max(k), j.min(k))].push((times, angle));
    }

    /// Adds `angle * (b_j xor b_k)`, which is `angle * (b_j + b_k - 2 b_j b_k)`.
    pub fn add_parity(&mut self, [j, k]: [usize; 2], angle: NodeId) {
        self.add_product([j, j], 1.0, angle);
        self.add_product([k, k], 1.0, angle);
        self.add_product([j, k], -2.0, angle);
    }

    /// Makes the slots the program's angles.
    pub fn finish(self, angles: &mut Angles) {
        for terms in self.0 {
            let node =
                if let [(1.0, only)] = terms[..] { only } else { angles.push(Node::Sum(terms)) };
            angles.output(node);
        }
    }
}
