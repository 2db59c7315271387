//! What the read-out of a product state depends on.

use crate::angles::Node;
use crate::{Factor, Observable, Order, Plan, Start};

/// The only features and weights by which a mean has a derivative, as their positions.
#[derive(Debug, Default, PartialEq)]
pub struct LightCone {
    /// Within a row.
    pub features: Vec<usize>,
    /// Within the weights.
    pub weights: Vec<usize>,
}

impl Plan {
    /// The little-endian plan of only these qubits, which must have been checked. None unless each
    /// has only gates of its own.
    pub fn marginal(&self, qubits: &[usize]) -> Option<Self> {
        let (Start::Product(bits), None) = (&self.start, &self.gates) else { return None };
        let factors = qubits.iter().map(|&qubit| bits[self.bit(qubit)].clone());
        Some(Self {
            qubits: qubits.len(),
            order: Some(Order::Little),
            start: Start::Product(factors.collect()),
            phase_layers: None,
            ..self.clone()
        })
    }

    /// That of each observable, which must have been checked. None unless the states are products.
    pub fn light_cones(&self, observables: &[Observable]) -> Option<Vec<LightCone>> {
        if !self.is_product() {
            return None;
        }
        let mut cones = Vec::from_iter(observables.iter().map(|_| LightCone::default()));
        let Start::Product(bits) = &self.start else { return Some(cones) };
        let mut last_reached_by = vec![usize::MAX; self.angles.node_count()];
        let mut pending = Vec::new();
        for (number, (observable, cone)) in observables.iter().zip(&mut cones).enumerate() {
            for &(qubit, _) in observable.0.iter().flat_map(|(_, paulis)| &paulis.0) {
                let factors = bits[self.bit(qubit)].iter();
                let felt = factors.filter(|factor| !matches!(factor, Factor::GlobalPhase(_)));
                let angles = felt.filter_map(Factor::angle);
                pending.extend(angles.map(|angle| self.angles.outputs()[angle]));
            }
            while let Some(id) = pending.pop() {
                if std::mem::replace(&mut last_reached_by[id], number) == number {
                    continue;
                }
                match self.angles.node(id) {
                    Node::Feature(at) => cone.features.push(self.angles.columns().start + at),
                    Node::Weight(at) => cone.weights.push(*at),
                    node => pending.extend(node.operands()),
                }
            }
        }
        Some(cones)
    }
}
