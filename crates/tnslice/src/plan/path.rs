//! Between opt_einsum's positions in a shrinking list and tensor numbers, which never change.

use super::{PlanError, Step};

pub(super) fn to_pairs(inputs: usize, path: &[impl AsRef<[usize]>]) -> Result<Vec<[usize; 2]>, PlanError> {
    let mut list: Vec<usize> = (0..inputs).collect();
    let mut pairs = Vec::new();
    for (step, positions) in path.iter().map(AsRef::as_ref).enumerate() {
        let mut sorted = positions.to_vec();
        sorted.sort_unstable();
        let &position = sorted.last().ok_or(PlanError::EmptyStep(step))?;
        if position >= list.len() {
            return Err(PlanError::OutOfRange { step, position, left: list.len() });
        }
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(PlanError::RepeatedPosition { step, position: twice[0] });
        }
        let mut product = list[positions[0]];
        for &position in &positions[1..] {
            pairs.push([product, list[position]]);
            product = inputs + pairs.len() - 1;
        }
        for &position in sorted.iter().rev() {
            list.remove(position);
        }
        list.push(product);
    }
    if list.len() == 1 { Ok(pairs) } else { Err(PlanError::Incomplete(list.len())) }
}

pub(super) fn from_steps(steps: &[Step]) -> Vec<[usize; 2]> {
    let mut list: Vec<usize> = (0..=steps.len()).collect();
    let take = |step: &Step| {
        // Products are appended in the order of their numbers, so the list stays sorted.
        let [left, right] = [step.left, step.right].map(|tensor| list.partition_point(|&other| other < tensor));
        list.remove(left.max(right));
        list.remove(left.min(right));
        list.push(step.result);
        [left, right]
    };
    steps.iter().map(take).collect()
}
