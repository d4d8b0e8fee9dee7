//! Folds ranks that are in the same state into one entry.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::Ranks;

/// With more entries than this, states that differ only in numbers are folded too.
const EXACT_ENTRIES: usize = 6;

/// Ranks, and the lines that describe each of them.
pub(crate) struct Entry<K> {
    pub ranks: Ranks,
    pub key: K,
    pub text: String,
}

/// A text as its numbers and the words around them. Those of a `file:line` are words.
fn split(text: &str) -> (Vec<&str>, Vec<u64>) {
    let (mut words, mut numbers, mut start, mut at) = (Vec::new(), Vec::new(), 0, 0);
    for piece in text.split_inclusive([' ', ',', '\n', ')', '-']) {
        let digits = piece.trim_end_matches([' ', ',', '\n', ')', '-']);
        if let Ok(number) = digits.parse() {
            words.push(&text[start..at]);
            numbers.push(number);
            start = at + digits.len();
        }
        at += piece.len();
    }
    words.push(&text[start..]);
    (words, numbers)
}

/// One number of each rank, as a constant, as an offset from the rank `r` around a ring of `size`, or as a range.
fn summary(values: impl Iterator<Item = (u32, u64)> + Clone, size: u64) -> String {
    let numbers = values.clone().map(|(_, number)| number);
    let (low, high) = (numbers.clone().min().unwrap_or(0), numbers.max().unwrap_or(0));
    let mut offsets = values.map(|(rank, number)| (number % size + size - u64::from(rank)) % size);
    match offsets.next().filter(|&first| high < size && offsets.all(|offset| offset == first)) {
        _ if low == high => low.to_string(),
        Some(0) => "r".into(),
        Some(offset) if offset <= size / 2 => format!("r+{offset}"),
        Some(offset) => format!("r-{}", size - offset),
        None => format!("{low}..{high}"),
    }
}

fn group<'a, K: Ord, T: Ord, V>(
    states: &'a [(u32, K, String)],
    read: impl Fn(&'a str) -> (T, V),
) -> BTreeMap<(&'a K, T), Vec<(u32, V)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (rank, key, text) in states {
        let (shared, own) = read(text);
        groups.entry((key, shared)).or_default().push((*rank, own));
    }
    groups
}

/// Each state is a rank of a job of `size`, a key that must be equal, and a text. Entries come in order of rank.
pub(crate) fn fold<K: Ord + Clone>(states: &[(u32, K, String)], size: usize) -> Vec<Entry<K>> {
    let exact = group(states, |text| (alloc::vec![text], Vec::new()));
    let groups = if exact.len() > EXACT_ENTRIES { group(states, split) } else { exact };
    let mut entries = Vec::new();
    for ((key, words), members) in groups {
        let mut text = String::from(words[0]);
        for (column, word) in words[1..].iter().enumerate() {
            text += &summary(members.iter().map(|(rank, numbers)| (*rank, numbers[column])), size as u64);
            text += word;
        }
        entries.push(Entry { ranks: members.iter().map(|member| member.0).collect(), key: key.clone(), text });
    }
    entries.sort_by(|one, other| one.ranks.cmp(&other.ranks));
    entries
}
