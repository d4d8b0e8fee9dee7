//! Whether accumulates may use an adapter's atomic operations.

/// A device's `atomic_cap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomics {
    None,
    /// They are atomic only against each other.
    WithinAdapter,
    /// They are atomic against the processor's too.
    Global,
}

impl Atomics {
    /// From a value of `ibv_atomic_cap`. One that is unknown promises nothing.
    pub(crate) fn reported(code: u32) -> Self {
        match code {
            1 => Self::WithinAdapter,
            2 => Self::Global,
            _ => Self::None,
        }
    }

    /// No hint of a window can make less suffice: the processor applies the accumulates of the host's own ranks, of peers
    /// without a connection, and of more than one word.
    pub(crate) fn serve_accumulates(self) -> bool {
        self == Self::Global
    }
}

#[test]
fn accumulates_use_only_atomics_that_are_atomic_against_the_processor() {
    let reported = [0, 1, 2, 64].map(Atomics::reported);
    assert_eq!(reported, [Atomics::None, Atomics::WithinAdapter, Atomics::Global, Atomics::None]);
    assert_eq!(reported.map(Atomics::serve_accumulates), [false, false, true, false]);
}
