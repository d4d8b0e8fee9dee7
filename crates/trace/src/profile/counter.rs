//! Counts one thread's calls. This is all that a call pays for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustc_hash::FxHashMap;

use super::clock::ticks;
use super::file::{Operation, Row};
use super::totals::Totals;
use crate::role::Role;

/// A call and its place, as [`Totals::site`] has numbered them.
#[derive(Clone, Copy)]
pub struct SiteId {
    index: u16,
    role: Role,
}

impl SiteId {
    pub(super) fn new(index: u16, call: &str) -> Self {
        let call = call.to_ascii_lowercase();
        // The program may work between two of these, so their time is no wait.
        let only_polls = ["test", "iprobe", "improbe", "try_"].iter().any(|word| call.contains(word));
        Self { index, role: if only_polls { Role::Other } else { Role::of(&call) } }
    }

    fn awaits_messages(self) -> bool {
        matches!(self.role, Role::Receive | Role::Probe)
    }
}

/// What sets a row apart. It is one number, which is quick to hash.
///
/// From the lowest bit: 16 for the site, 2 for the operation, 7 each for the classes of size and duration, and 32 for
/// the peer or the members. All but the site count from 1, with 0 for none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(u64);

impl Key {
    const OPERATION: u32 = 16;
    const SIZE: u32 = 18;
    const DURATION: u32 = 25;
    const PEER: u32 = 32;

    #[inline(always)]
    fn new(site: SiteId, operation: Operation, peer: Option<u32>) -> Self {
        let peer = peer.map_or(0, |peer| u64::from(peer) + 1);
        Self(u64::from(site.index) | (operation as u64 + 1) << Self::OPERATION | peer << Self::PEER)
    }

    /// Each class is twice as wide as the one before.
    #[inline(always)]
    fn with_class(self, field: u32, amount: u64) -> Self {
        Self(self.0 | u64::from(u64::BITS - amount.leading_zeros() + 1) << field)
    }

    /// What is left of it once a rank has too many rows.
    fn coarsened(self) -> Self {
        Self(self.0 % (1 << Self::SIZE))
    }

    pub fn row(self) -> Row {
        let field = |from: u32, to: u32| ((self.0 >> from) % (1 << (to - from))).checked_sub(1);
        let operation = field(Self::OPERATION, Self::SIZE)
            .map(|number| [Operation::Send, Operation::Receive, Operation::Collective][number as usize]);
        let number = field(Self::PEER, u64::BITS).map(|number| number as u32);
        let (peer, members) = if operation == Some(Operation::Collective) { (None, number) } else { (number, None) };
        let size = field(Self::SIZE, Self::DURATION).map(|bits| bits.checked_sub(1).map_or(0, |top| 1 << top));
        Row { site: (self.0 as u16).into(), operation, peer, members, size, ..Row::default() }
    }
}

/// A number that one thread adds to while another reads it.
#[derive(Default)]
pub(super) struct Sum(AtomicU64);

impl Sum {
    #[inline(always)]
    fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The numbers of a row. Times are in ticks.
#[derive(Default)]
pub(super) struct Sums {
    pub calls: Sum,
    pub time: Sum,
    pub longest: Sum,
    pub operations: Sum,
    pub bytes: Sum,
    pub late: Sum,
}

impl Sums {
    #[inline(always)]
    fn add_operation(&self, bytes: u64) {
        self.operations.add(1);
        self.bytes.add(bytes);
    }
}

/// The call that a thread is in, for the thread that sends the totals.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct UnderWay {
    site: AtomicU64,
    /// 0 between calls.
    began: AtomicU64,
}

impl UnderWay {
    /// Its site, and when it began.
    pub fn get(&self) -> Option<(u32, u64)> {
        let began = self.began.load(Acquire);
        (began != 0).then(|| (self.site.load(Relaxed) as u32, began))
    }
}

struct Call {
    site: SiteId,
    began: u64,
    /// The row of its first operation, and the bytes of that.
    operation: Option<(Key, u64)>,
    /// Since when it has waited for a message.
    waiting: Option<u64>,
    /// From whom, now or when it last did.
    awaited: Option<u32>,
    /// What it last waited for needs no more from a sender.
    has_matched: bool,
}

/// Counts the calls of one thread at a time. Outside a call, what it is told is ignored. Peers are ranks in the world.
pub struct Counter {
    totals: &'static Totals,
    rows: FxHashMap<Key, &'static Sums>,
    /// The rank has too many rows.
    is_full: bool,
    call: Option<Call>,
    under_way: &'static UnderWay,
}

impl Counter {
    pub(super) fn new(totals: &'static Totals, under_way: &'static UnderWay) -> Self {
        Self { totals, rows: FxHashMap::default(), is_full: false, call: None, under_way }
    }

    #[inline(always)]
    fn sums(&mut self, key: Key) -> &'static Sums {
        self.rows.get(&key).copied().unwrap_or_else(|| self.add_row(key))
    }

    #[cold]
    #[inline(never)]
    fn add_row(&mut self, key: Key) -> &'static Sums {
        self.is_full = self.is_full || self.totals.is_full();
        let key = if self.is_full { key.coarsened() } else { key };
        self.rows.entry(key).or_insert_with(|| self.totals.add_row(key))
    }

    /// The thread enters a call.
    #[inline]
    pub fn begin(&mut self, site: SiteId) {
        let began = ticks();
        self.call = Some(Call { site, began, operation: None, waiting: None, awaited: None, has_matched: false });
        self.under_way.site.store(site.index.into(), Relaxed);
        self.under_way.began.store(began, Release);
    }

    /// The thread leaves its call, if it is in one.
    #[inline]
    pub fn end(&mut self) {
        self.stop_waiting();
        let Some(Call { site, began, operation, .. }) = self.call.take() else { return };
        let time = ticks().saturating_sub(began);
        self.under_way.began.store(0, Relaxed);
        let sums = self.sums(match operation {
            // The quickest calls of a collective show what it costs when nobody is late.
            Some((key, _)) if site.role == Role::Collective => key.with_class(Key::DURATION, time),
            Some((key, _)) => key,
            None => Key(site.index.into()),
        });
        sums.calls.add(1);
        sums.time.add(time);
        sums.longest.0.store(sums.longest.get().max(time), Relaxed);
        operation.inspect(|&(_, bytes)| sums.add_operation(bytes));
    }

    /// The call sends a message. Its time goes to the row of the first.
    #[inline]
    pub fn sends(&mut self, to: u32, bytes: u64) {
        let Some(call) = &mut self.call else { return };
        let key = Key::new(call.site, Operation::Send, Some(to)).with_class(Key::SIZE, bytes);
        match call.operation {
            None => call.operation = Some((key, bytes)),
            Some(_) => self.sums(key).add_operation(bytes),
        }
    }

    /// The call receives into so many bytes. That counts only if it is its first operation.
    #[inline]
    pub fn receives(&mut self, from: Option<u32>, bytes: u64) {
        if let Some(Call { site, operation: operation @ None, .. }) = &mut self.call {
            *operation = Some((Key::new(*site, Operation::Receive, from).with_class(Key::SIZE, bytes), bytes));
        }
    }

    /// The same for a collective, with its number of `members` if it is a blocking one.
    #[inline]
    pub fn joins(&mut self, members: Option<u32>, bytes: u64) {
        if let Some(Call { site, operation: operation @ None, .. }) = &mut self.call {
            // Any other call does more than its first collective.
            let members = members.filter(|_| site.role == Role::Collective);
            *operation = Some((Key::new(*site, Operation::Collective, members).with_class(Key::SIZE, bytes), bytes));
        }
    }

    /// The call has looked in vain for a message from this peer, or from any.
    #[inline]
    pub fn awaits(&mut self, from: Option<u32>) {
        match &self.call {
            Some(Call { waiting: Some(_), awaited, .. }) if *awaited == from => {}
            Some(call) if call.site.awaits_messages() => {
                self.stop_waiting();
                if let Some(call) = &mut self.call {
                    (call.waiting, call.awaited, call.has_matched) = (Some(ticks()), from, false);
                }
            }
            _ => {}
        }
    }

    /// What the call waits for needs nothing more to be sent.
    #[inline]
    pub fn has_matched(&mut self) {
        self.stop_waiting();
        self.call.iter_mut().for_each(|call| call.has_matched = true);
    }

    /// The call has made progress for no particular transfer, as a probe, a wait for any and a long wait do.
    #[inline]
    pub fn polled(&mut self, moved: bool, has_posted_receives: bool) {
        let Some(call) = &self.call else { return };
        if moved || call.has_matched || !has_posted_receives && call.site.role != Role::Probe {
            self.stop_waiting();
        } else if call.waiting.is_none() {
            self.awaits(call.awaited);
        }
    }

    #[inline(always)]
    fn stop_waiting(&mut self) {
        if let Some(call) = &mut self.call
            && let Some(since) = call.waiting.take()
        {
            let (key, time) = (Key::new(call.site, Operation::Receive, call.awaited), ticks().saturating_sub(since));
            self.sums(key).late.add(time);
        }
    }
}
