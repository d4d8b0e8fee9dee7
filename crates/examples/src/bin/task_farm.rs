//! Tasks of several kinds and lengths go to whichever rank is free, and their answers come back in order.

use std::collections::BTreeMap;
use std::error::Error;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    CountWords { text: String },
    Factor { number: String },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Answer {
    Words(BTreeMap<String, usize>),
    Factors(Vec<u64>),
}

pub(crate) fn tasks() -> impl Iterator<Item = Task> {
    let texts = ["to be or not to be", "a rose is a rose is a rose"].map(|text| Task::CountWords { text: text.into() });
    texts.into_iter().chain((1..=12).map(|ones| Task::Factor { number: "1".repeat(ones) }))
}

pub(crate) fn work(task: Task) -> Result<Answer, Box<dyn Error>> {
    Ok(match task {
        Task::CountWords { text } => {
            let mut counts = BTreeMap::new();
            text.split_whitespace().for_each(|word| *counts.entry(word.into()).or_default() += 1);
            Answer::Words(counts)
        }
        Task::Factor { number } => {
            let (mut rest, mut factors): (u64, _) = (number.parse()?, Vec::new());
            while rest > 1 {
                let factor = (2..=rest.isqrt()).find(|divisor| rest % divisor == 0).unwrap_or(rest);
                factors.push(factor);
                rest /= factor;
            }
            Answer::Factors(factors)
        }
    })
}

fn main() {
    rankwire::run(|world| {
        for answer in world.map(tasks(), 0, work)?.unwrap_or_default() {
            println!("{answer:?}");
        }
        Ok(())
    });
}
