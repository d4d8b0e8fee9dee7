//! The standard's hints for communicators and windows. They are kept and reported, and change nothing.

use crate::info::Info;
use crate::object::Kind;

/// The longest key that a program built for Open MPI has room for.
const LONGEST_PORTABLE_KEY: usize = 35;

/// Each key with its default.
fn known(kind: Kind) -> &'static [(&'static str, &'static str)] {
    match kind {
        Kind::Communicator => &[
            ("mpi_assert_no_any_tag", "false"),
            ("mpi_assert_no_any_source", "false"),
            ("mpi_assert_exact_length", "false"),
            ("mpi_assert_allow_overtaking", "false"),
            ("mpi_assert_strict_persistent_collective_ordering", "false"),
        ],
        Kind::Window => &[
            ("no_locks", "false"),
            ("accumulate_ordering", "rar,raw,war,waw"),
            ("accumulate_ops", "same_op_no_op"),
            ("mpi_accumulate_granularity", "0"),
            ("same_size", "false"),
            ("same_disp_unit", "false"),
            ("alloc_shared_noncontig", "false"),
        ],
        Kind::File | Kind::Session | Kind::Datatype => &[],
    }
}

fn is_valid(key: &str, value: &str) -> bool {
    match key {
        "accumulate_ordering" => {
            value == "none" || value.split(',').all(|order| ["rar", "raw", "war", "waw"].contains(&order.trim()))
        }
        "accumulate_ops" => ["same_op", "same_op_no_op"].contains(&value),
        "mpi_accumulate_granularity" => value.parse::<u64>().is_ok(),
        _ => ["true", "false"].contains(&value),
    }
}

/// The hints that a program has set on one object.
#[derive(Default)]
pub struct Hints(Info);

impl Hints {
    /// Takes the hints of `given` that mean something for an object of `kind`.
    pub fn update(&mut self, kind: Kind, given: &Info) {
        for (key, _) in known(kind) {
            if let Some(value) = given.text(key).filter(|value| is_valid(key, value)) {
                self.0.set(key, value);
            }
        }
    }

    /// Every hint of `kind`, as set or else by default. One whose key may not fit the program's buffers has no default.
    pub fn in_use(&self, kind: Kind) -> Info {
        let pairs = known(kind).iter().filter_map(|&(key, default)| {
            Some((key, self.0.text(key).or((key.len() <= LONGEST_PORTABLE_KEY).then_some(default))?))
        });
        Info::from_iter(pairs).with_memory_kinds()
    }
}
