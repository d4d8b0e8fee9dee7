//! What a call does, going by its name in C or in Rust.

/// Decides a call's colour, and what its time counts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Send,
    /// Takes a message, and may wait for it.
    Receive,
    /// Waits for a message, and leaves it for a receive.
    Probe,
    Collective,
    Other,
}

impl Role {
    pub fn of(call: &str) -> Self {
        const COLLECTIVE: &[&str] =
            &["barrier", "bcast", "broadcast", "gather", "scatter", "reduce", "alltoall", "all_to_all", "scan"];
        let call = call.rsplit(':').next().unwrap_or(call).to_ascii_lowercase();
        let call = call.trim_start_matches("mpi_");
        let has = |words: &[&str]| words.iter().any(|word| call.contains(word));
        if has(COLLECTIVE) && !has(&["local"]) {
            Self::Collective
        } else if matches!(call, "probe" | "mprobe" | "claim") {
            Self::Probe
        } else if has(&["recv", "receive", "wait", "probe", "claim"]) || call.starts_with("test") || call == "scope" {
            Self::Receive
        } else if has(&["send"]) {
            Self::Send
        } else {
            Self::Other
        }
    }
}
