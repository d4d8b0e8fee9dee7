//! Lists of numbers as the kernel and users write them, such as `0-3,8`.

use std::ops::RangeInclusive;

/// More processors than any host has, and few enough that a mistyped range takes little memory.
const MOST_PROCESSORS: u32 = 1 << 16;

/// The ranges of a list, or nothing if it is not one.
pub fn ranges(text: &str, separator: char) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
    };
    text.split(separator).map(range).collect()
}

/// Numbers of processors or cores, in the order in which they are written.
pub fn processors(text: &str, separator: char) -> Option<Vec<usize>> {
    let ranges = ranges(text, separator).filter(|ranges| ranges.iter().all(|range| *range.end() < MOST_PROCESSORS))?;
    Some(ranges.into_iter().flatten().map(|number| number as usize).collect())
}

/// Writes `numbers`, which rise.
pub fn show(numbers: &[usize]) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|one, next| one + 1 == *next).map(run).collect::<Vec<_>>().join(",")
}
