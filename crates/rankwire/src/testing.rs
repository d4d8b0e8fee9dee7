//! Tests on several ranks that `cargo test` runs.
