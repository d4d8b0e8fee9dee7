//! The rank's side of `--profile`: each thread counts its own calls, with no lock, and another sends the totals.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rankwire_diagnose::{Reporter, SiteCache};
use rankwire_trace::profile::{Counter, SiteId, Totals};
use rankwire_transport::PeerId;

use super::deadlock::MonitorLink;
use crate::base::hooks::Counted;
use crate::base::{cold, locked};
use crate::request::{Core, Link};

/// How the names begin of the C calls that are not counted. They involve no other rank, some programs make millions of
/// them, and most take less time than it does to measure one.
const LOCAL_CALLS: [&str; 19] = [
    "MPI_Attr_get",
    "MPI_Cart_coords",
    "MPI_Cart_rank",
    "MPI_Cart_shift",
    "MPI_Comm_compare",
    "MPI_Comm_get_",
    "MPI_Comm_rank",
    "MPI_Comm_size",
    "MPI_Comm_test_inter",
    "MPI_Finalized",
    "MPI_Get_address",
    "MPI_Get_count",
    "MPI_Get_version",
    "MPI_Group_",
    "MPI_Initialized",
    "MPI_Query_thread",
    "MPI_Status_",
    "MPI_Type_",
    "MPI_Win_get_",
];

static TOTALS: OnceLock<Totals> = OnceLock::new();
/// The counters of threads that have ended. New threads go on with them, so that the profile does not grow.
static SPARES: Mutex<Vec<Counter>> = Mutex::new(Vec::new());

struct Thread {
    /// `None` once it has become a spare.
    counter: Option<Counter>,
    sites: SiteCache<SiteId>,
}

impl Drop for Thread {
    fn drop(&mut self) {
        locked(&SPARES).extend(self.counter.take());
    }
}

/// It stands apart from [`Thread`], so that what is not counted costs little.
struct Nesting {
    /// How many calls the thread is in. Those from a callback count as part of the outermost.
    depth: Cell<u32>,
    is_counted: Cell<bool>,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::new(Thread { counter: None, sites: SiteCache::default() });
    static NESTING: Nesting = const { Nesting { depth: Cell::new(0), is_counted: Cell::new(false) } };
}

#[inline(always)]
fn is_local(name: &'static str) -> bool {
    /// Twice the address of a name, plus its answer.
    static KNOWN: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; 1024];
    let address = name.as_ptr().addr();
    let slot = &KNOWN[address / 4 % KNOWN.len()];
    match slot.load(Relaxed) {
        known if known / 2 == address => known % 2 == 1,
        _ => cold(|| {
            let is_local = LOCAL_CALLS.iter().any(|start| name.starts_with(start));
            slot.store(2 * address + usize::from(is_local), Relaxed);
            is_local
        }),
    }
}

/// A call from a signal's handler, or from a thread that is ending, may go uncounted.
#[inline(always)]
fn with_thread(work: impl FnOnce(&mut Thread)) {
    _ = THREAD.try_with(|thread| thread.try_borrow_mut().map(|mut thread| work(&mut thread)));
}

pub(super) fn start(monitor: MonitorLink, ranks: u32, ranks_per_core: u32) {
    TOTALS.get_or_init(|| Totals::new(ranks, ranks_per_core, move |chunk| monitor.say(&Reporter::profile(chunk))));
}

/// Has a new engine tell the profile what its calls do, if there is one.
pub(crate) fn attach<T: Link>(core: &mut Core<T>) {
    if TOTALS.get().is_some() {
        core.attach_profile(count);
    }
}

/// Begins a call, unless the thread is in one. With no `name`, the stack gives it.
#[inline(always)]
pub(super) fn enter(name: Option<&'static str>) {
    if NESTING.with(|nesting| nesting.depth.replace(nesting.depth.get() + 1) == 0 && !name.is_some_and(is_local)) {
        begin(name);
    }
}

#[inline(never)]
fn begin(name: Option<&str>) {
    let Some(totals) = TOTALS.get().filter(|totals| !totals.is_paused()) else { return };
    with_thread(|thread| {
        let site = thread.sites.here(|site| totals.site(name.or(site.call).unwrap_or("a call"), site.place, site.path));
        NESTING.with(|nesting| nesting.is_counted.set(true));
        thread.counter.get_or_insert_with(|| locked(&SPARES).pop().unwrap_or_else(|| totals.counter())).begin(site);
    });
}

#[inline(always)]
pub(super) fn leave() {
    let ends_counted_call = |Nesting { depth, is_counted }: &Nesting| {
        // The call that initializes MPI is left, but was never entered.
        depth.set(depth.get().saturating_sub(1));
        depth.get() == 0 && is_counted.take()
    };
    if NESTING.with(ends_counted_call) {
        end();
    }
}

#[inline(never)]
fn end() {
    with_thread(|thread| thread.counter.iter_mut().for_each(Counter::end));
}

fn count(counted: Counted) {
    let rank = |peer: Option<PeerId>| peer.map(|peer| peer.0);
    with_thread(|thread| {
        let Some(counter) = &mut thread.counter else { return };
        match counted {
            Counted::Send { to, bytes } => counter.sends(to.0, bytes as u64),
            Counted::Receive { from, bytes } => counter.receives(rank(from), bytes as u64),
            Counted::Collective { members, bytes } => counter.joins(members, bytes as u64),
            Counted::Unmatched(from) => counter.awaits(rank(from)),
            Counted::Matched => counter.has_matched(),
            Counted::Polled { moved, has_posted_receives } => counter.polled(moved, has_posted_receives),
        }
    });
}

pub(super) fn set_on(is_on: bool) {
    TOTALS.get().inspect(|totals| totals.set_paused(!is_on));
}

/// Sends the totals if that is due, or the process `is_ending`. Says when it is next due, if the profile goes on.
pub(super) fn send(is_ending: bool) -> Option<Duration> {
    TOTALS.get()?.send(is_ending)
}

/// Ends this thread's call, and the profile.
pub(super) fn stop() {
    if let Some(totals) = TOTALS.get() {
        end();
        totals.finish();
    }
}
