//! Which inputs are weights, and which are features.

use std::collections::{BTreeMap, HashMap};

use ketflow_encode::circuit::Expression;
use ketflow_runtime::{Error, Result, excerpt, listing};

/// An expression for each input, and the number of weights.
pub fn expressions(
    inputs: &[String],
    weights: &[impl AsRef<str>],
) -> Result<(Vec<Expression>, usize)> {
    let positions: HashMap<&str, usize> = inputs.iter().map(String::as_str).zip(0..).collect();
    let mut vectors: HashMap<&str, BTreeMap<usize, usize>> = HashMap::new();
    for (position, input) in inputs.iter().enumerate() {
        if let Some((vector, index)) = element(input) {
            vectors.entry(vector).or_default().insert(index, position);
        }
    }
    let mut expressions = vec![None; inputs.len()];
    let mut count = 0;
    for name in weights.iter().map(AsRef::as_ref) {
        let escaped = format!("_{}", name.replace(['[', ']'], "_"));
        let named = if let Some(&position) = positions.get(name) {
            vec![position]
        } else if let Some(vector) = vectors.get(name) {
            vector.values().copied().collect()
        } else if let Some(&position) = positions.get(&escaped[..]) {
            vec![position]
        } else {
            let known = if inputs.is_empty() { "none".into() } else { listing(inputs) };
            return Err(Error::Argument(format!(
                "the weight {} is no input of the program, which has {known}",
                excerpt(name)
            )));
        };
        for position in named {
            if expressions[position].replace(Expression::weight(count)).is_some() {
                let input = excerpt(&inputs[position]);
                return Err(Error::Argument(format!("the weight {input} is named twice")));
            }
            count += 1;
        }
    }
    let features = expressions.iter_mut().filter(|expression| expression.is_none());
    for (feature, expression) in features.enumerate() {
        *expression = Some(Expression::feature(feature));
    }
    Ok((expressions.into_iter().flatten().collect(), count))
}

/// The vector and index of a name such as `_θ_3_`.
fn element(input: &str) -> Option<(&str, usize)> {
    let (vector, index) = input.strip_prefix('_')?.strip_suffix('_')?.rsplit_once('_')?;
    Some((vector, index.parse().ok()?))
}
