//! What a rank says when it crashes, or when `SIGTERM` ends it.
//!
//! Under `mpiexec` it goes to the launcher, which folds the ranks and prints it with the cause of the job's end.

use std::sync::OnceLock;

use rankwire_bootstrap::{Job, SideChannel};
use rankwire_diagnose::fatal::{self, Interruption, Publish, Reporting};
use rankwire_diagnose::{Reporter, Snapshot};

use super::deadlock::LongWaits;
use crate::base::Buffer;
use crate::base::settings::CATCH_SIGNALS;
use crate::request::{Core, Link};

/// Shows a function the engine, if there is one. It is used only in the copy of a dying process.
pub(crate) type Inspect = fn(&mut dyn FnMut(&mut dyn Remains));

/// The engine as a signal has left it, which may be in the middle of a change.
pub(crate) trait Remains {
    /// The pending operation whose buffer holds `address`, and where in it that is.
    fn buffer_at(&mut self, address: usize) -> Option<String>;

    /// What the rank was doing.
    fn snapshot(&mut self, interruption: &Interruption) -> Snapshot;
}

impl<T: Link> Remains for (&mut LongWaits, &mut Core<T>) {
    fn buffer_at(&mut self, address: usize) -> Option<String> {
        let place = |transfer| Some((transfer, place_in(self.1.endpoint.inspect(transfer)?.1, address)?));
        let (transfer, place) = self.1.endpoint.pending().find_map(place)?;
        Some(format!("{place}, for {}", self.1.explain(transfer.into()).words()))
    }

    fn snapshot(&mut self, interruption: &Interruption) -> Snapshot {
        self.0.snapshot_when_interrupted(self.1, interruption.thread(), &interruption.stack())
    }
}

fn place_in(buffer: &Buffer, address: usize) -> Option<String> {
    if let Some(start) = buffer.start() {
        let offset = address.checked_sub(start.addr()).filter(|&offset| offset < buffer.len())?;
        return Some(format!("byte {offset} of a buffer of {} at {start:p}", buffer.len()));
    }
    let (base, datatype, skip) = buffer.elements()?;
    let span = datatype.span((skip + buffer.len()).div_ceil(datatype.size().max(1))).ok()?;
    let offset = address.wrapping_sub(base) as isize;
    span.contains(&offset).then(|| format!("{offset} bytes from the address of a buffer at {base:#x}"))
}

struct Rank {
    number: u32,
    channel: Option<SideChannel>,
    inspect: Inspect,
}

static RANK: OnceLock<Rank> = OnceLock::new();

/// Catches the fatal signals that the program does not, unless the user has said not to.
pub(crate) fn prepare(job: &Job, inspect: Inspect) {
    if CATCH_SIGNALS.value().is_none() || CATCH_SIGNALS.is_on() {
        let rank = RANK.get_or_init(|| Rank { number: job.rank(), channel: job.side_channel(), inspect });
        // Other launchers also end the survivors of a failure with SIGTERM, and would not fold what those say.
        fatal::install(Reporting { describe, deliver, on_termination: rank.channel.is_some() });
    }
}

fn describe(interruption: &Interruption, publish: Publish<'_>) {
    let Some(rank) = RANK.get() else { return };
    if !interruption.is_crash() {
        let tell = |snapshot| SideChannel::encode(&Reporter::terminated(snapshot));
        return (rank.inspect)(&mut |remains| publish(&tell(remains.snapshot(interruption))));
    }
    let buffer_at = |address| {
        let mut found = None;
        (rank.inspect)(&mut |remains| found = remains.buffer_at(address));
        found
    };
    fatal::describe_crash(interruption, buffer_at, |lines| match rank.channel {
        Some(_) => publish(&SideChannel::encode(&Reporter::crashed(lines))),
        None => {
            publish(format!("rankwire: rank {} was killed by {}{lines}\n", rank.number, interruption.name()).as_bytes())
        }
    });
}

fn deliver(words: &[u8]) {
    match RANK.get().and_then(|rank| rank.channel) {
        Some(channel) => channel.send_from_handler(words),
        // Rust's own handle for it has a lock.
        None => _ = rustix::io::write(rustix::stdio::stderr(), words),
    }
}
