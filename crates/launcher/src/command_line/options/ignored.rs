//! Options of other launchers that change nothing here.

use crate::command_line::options::Options;
use crate::command_line::options::flag::Flag;
use anyhow::Result;

/// What these ask for always holds.
const ALWAYS_SO: [&str; 9] = [
    "allow-run-as-root",
    "genvall",
    "envall",
    "disable-x",
    "noprefix",
    "ordered-output",
    "report-state-on-timeout",
    "disable-recovery",
    "enable-auto-cleanup",
];

/// Names, how many values follow, and why the option has no effect though the user may expect one.
const IGNORED: [(&[&str], usize, &str); 14] = [
    (&["mca", "gmca", "omca", "prtemca", "pmixmca"], 2, "it is for Open MPI"),
    (&["am", "tune", "launch-agent", "runtime-options", "ompi-server", "report-uri"], 1, "it tunes another MPI"),
    (&["debug-daemons", "leave-session-attached", "show-progress", "novm", "display-topo"], 0, "it is for Open MPI"),
    (&["debug-daemons-file", "debug-devel", "do-not-resolve", "use-regexp"], 0, "it is for Open MPI"),
    (&["demux", "topolib", "nameserver", "localhost", "memory-alloc-kinds"], 1, "it is for MPICH"),
    (
        &["disable-hostname-propagation", "enable-hostname-propagation", "pmi-port", "hybrid-hosts", "profile"],
        0,
        "it is for MPICH",
    ),
    (&["aps", "mps", "prot", "silent-abort"], 0, "it is for Intel MPI"),
    (&["rmk"], 1, "the scheduler is recognised by its variables"),
    (&["enable-x"], 0, "X11 is never forwarded"),
    (&["get-stack-traces"], 0, "--timeout prints the MPI call that each rank is in"),
    (&["disable-auto-cleanup", "enable-recovery"], 0, "a rank that fails always ends the job"),
    (&["with-ft"], 1, "a rank that fails always ends the job"),
    (&["preload-binary"], 0, "every host needs the program at the same path"),
    (&["preload-files"], 1, "no file is copied to other hosts"),
];

impl Options {
    /// Whether `flag` is one of these.
    pub(super) fn ignored_option(&mut self, flag: &mut Flag) -> Result<bool> {
        let Some((_, values, why)) = IGNORED.iter().find(|known| known.0.contains(&flag.bare())) else {
            return Ok(ALWAYS_SO.contains(&flag.bare()));
        };
        let words = std::iter::once(Ok(flag.name.to_owned())).chain((0..*values).map(|_| flag.text()));
        self.notes.push(format!("{} is ignored: {why}", words.collect::<Result<Vec<_>>>()?.join(" ")));
        Ok(true)
    }
}
