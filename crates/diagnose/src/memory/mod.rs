//! Ways to see a program's loads and stores with no help from its compiler.

mod pages;
mod watchpoint;

use std::sync::LazyLock;

pub(crate) use pages::protected_at;
pub use pages::{Protection, is_readable};
pub use watchpoint::{Trigger, Watchpoint, ignore_this_thread};

/// Valgrind would report our look at bytes that the program has not set, and does not expect watchpoints.
static IS_UNDER_VALGRIND: LazyLock<bool> =
    LazyLock::new(|| std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload")));
