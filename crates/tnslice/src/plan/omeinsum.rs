//! The tree in a file from OMEinsum's `writejson`.
//!
//! A step is an object with its operands in `args`, and an input is one with a `tensorindex`, counted from 1. A tree
//! may be as deep as it has tensors, which a parser that calls itself for each object cannot follow.

use serde::Deserialize;
use serde_json::Deserializer;

/// The tree's steps, with tensors numbered as in a plan. The text is known to be JSON.
pub(super) fn pairs(text: &[u8], inputs: usize) -> Result<Vec<[usize; 2]>, String> {
    let (mut pairs, mut is_used) = (Vec::new(), vec![false; inputs]);
    // For each object that is open, the product of the tensors found in it so far.
    let mut open: Vec<Option<usize>> = Vec::new();
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        let before = std::mem::replace(&mut rest, after);
        let found = match byte {
            b'{' => {
                open.push(None);
                None
            }
            b'}' => open.pop().flatten(),
            b'"' => {
                let key;
                (key, rest) = value::<String>(before)?;
                let Some(number) = rest.trim_ascii_start().strip_prefix(b":").filter(|_| key == "tensorindex") else {
                    continue;
                };
                let index;
                (index, rest) = value::<usize>(number).map_err(|_| "a `tensorindex` is not a whole number")?;
                let is_used = is_used.get_mut(index.wrapping_sub(1));
                let is_used =
                    is_used.ok_or_else(|| format!("the tree has tensor {index}, not one of 1 to {inputs}"))?;
                if std::mem::replace(is_used, true) {
                    return Err(format!("the tree has tensor {index} twice"));
                }
                Some(index - 1)
            }
            _ => None,
        };
        if let (Some(tensor), Some(product)) = (found, open.last_mut()) {
            *product = Some(product.map_or(tensor, |earlier| {
                pairs.push([earlier, tensor]);
                inputs + pairs.len() - 1
            }));
        }
    }
    is_used.iter().position(|is_used| !is_used).map_or(Ok(pairs), |at| Err(format!("the tree lacks tensor {}", at + 1)))
}

/// The value at the start of the text, and what follows it.
fn value<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<(T, &'a [u8]), String> {
    let mut values = Deserializer::from_slice(text).into_iter();
    let value = values.next().ok_or("the text ends early")?.map_err(|error| error.to_string())?;
    Ok((value, &text[values.byte_offset()..]))
}
