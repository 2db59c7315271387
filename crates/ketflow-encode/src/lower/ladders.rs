//! Two equal CNOTs around a phase on their target only add their control to its parity.

use super::primitive::Primitive;

pub fn merge(primitives: Vec<Primitive>, qubits: usize) -> Vec<Primitive> {
    let mut kept: Vec<Option<Primitive>> = Vec::new();
    // For each bit, the positions in `kept` of what acts on it.
    let mut on_bit = vec![Vec::<usize>::new(); qubits];
    for primitive in primitives {
        if let Primitive::Cx { control, target } = primitive
            && let Some(&first) = on_bit[control].last()
            && matches!(kept[first], Some(Primitive::Cx { control: c, target: t }) if (c, t) == (control, target))
        {
            match on_bit[target][..] {
                [.., last] if last == first => {
                    kept[first] = None;
                    on_bit[control].pop();
                    on_bit[target].pop();
                    continue;
                }
                [.., before, last]
                    if before == first
                        && let Some(Primitive::Phase(phase)) = &mut kept[last] =>
                {
                    phase.bits.push(control);
                    kept[first] = None;
                    on_bit[control].pop();
                    on_bit[control].push(last);
                    let position = on_bit[target].len() - 2;
                    on_bit[target].remove(position);
                    continue;
                }
                _ => {}
            }
        }
        for bit in primitive.bits() {
            on_bit[bit].push(kept.len());
        }
        kept.push(Some(primitive));
    }
    kept.into_iter().flatten().collect()
}
