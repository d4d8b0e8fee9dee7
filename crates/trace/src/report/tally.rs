//! Rows of totals, and the page's tables of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// The most cells along the traffic matrix, beyond which one would be under four pixels.
pub(super) const MAX_CELLS: u32 = 128;
/// The rows of a table on the page.
pub(super) const SHOWN: usize = 200;

#[derive(Clone, Copy, Default)]
pub(super) struct Total {
    pub count: u64,
    /// Of microseconds or of bytes.
    pub sum: f64,
    pub most: f64,
}

impl Total {
    pub fn add(&mut self, amount: f64) {
        *self = Self { count: self.count + 1, sum: self.sum + amount, most: self.most.max(amount) };
    }
}

/// The rows with the largest sums first.
pub(super) fn largest<K: Copy>(rows: &BTreeMap<K, Total>) -> Vec<(K, Total)> {
    let mut rows: Vec<_> = rows.iter().map(|(&key, &total)| (key, total)).collect();
    rows.sort_by(|left, right| right.1.sum.total_cmp(&left.1.sum));
    rows
}

pub(super) fn table<K: Copy>(rows: &BTreeMap<K, Total>, shown: usize, key: impl Fn(K) -> Value) -> Value {
    let row = |(row, total): (K, Total)| json!([key(row), total.count, total.sum, total.most]);
    json!({ "of": rows.len(), "rows": largest(rows).into_iter().take(shown).map(row).collect::<Value>() })
}
