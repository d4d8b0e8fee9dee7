//! Races on windows. This is the rank's clock, and its dealings with the other ranks; the rules are in
//! [`rankwire_diagnose::check::races`].

#[allow(unsafe_code)]
mod buffers;
mod origin;
mod part;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use rankwire_diagnose::check::Memo;
use rankwire_diagnose::check::races::{Clock, WindowMemo};
use rankwire_diagnose::{Site, Stack};
use rankwire_transport::PeerId;

use buffers::LentBuffers;
use origin::Pending;
use part::OwnPart;

use super::sampling::is_sampled;
use super::{Observer, fault};
use crate::base::window_events::{EpochKind, WindowEvent, WindowLayout};
use crate::base::{Buffer, CommId, RequestId};
use crate::request::{Core, Link};

struct Window {
    comm: CommId,
    /// Each rank, and its name for the window.
    members: Vec<(PeerId, u32)>,
    /// As in its layout.
    own_clock: Buffer,
    visible_clocks: Vec<Buffer>,
    part: OwnPart,
    /// This rank's accesses, by target and serial number: those that hold buffers, and those that no longer do.
    lending: BTreeMap<(u32, u64), Pending>,
    unflushed: BTreeMap<(u32, u64), Pending>,
    open: BTreeMap<EpochKind, &'static Site>,
    /// The clocks that have come ahead of posts and completions, by sender and tag.
    signals: BTreeMap<(PeerId, u32), VecDeque<Clock>>,
    /// The ranks that have been sent a memo since they last confirmed, and those that have been asked to.
    unconfirmed: BTreeSet<u32>,
    asked: BTreeSet<PeerId>,
    /// The ranks that have been told of writes that they will not hear of.
    unreported: BTreeSet<u32>,
}

#[derive(Default)]
pub(super) struct Windows {
    me: u32,
    /// By this rank's names for them, which are its contexts.
    all: BTreeMap<u32, Window>,
    clock: Clock,
    /// What the windows' copies of the clock hold.
    published: Clock,
    /// When other ranks have last read from this one under a lock.
    polled: Clock,
    /// How many messages and collectives this rank has begun.
    messages: u64,
    /// The windows that may have a watchpoint.
    watched: Vec<u32>,
    lent: LentBuffers,
    /// The window, target and serial number of each thread's last access, and of each request's.
    last_accesses: HashMap<u32, (u32, (u32, u64))>,
    requests: HashMap<RequestId, (u32, (u32, u64))>,
}

/// The line of an instruction that a watchpoint has seen, if it is the program's. The C library's functions for strings
/// read beyond their arguments.
fn place_of(instruction: usize) -> Option<&'static str> {
    Some(Stack::of_instruction(instruction).site().place).filter(|&place| place != Site::UNKNOWN_PLACE)
}

impl Windows {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Notes what has happened to this rank's parts so far. It must come before each use or change of the clock.
    pub fn look(&mut self) {
        if self.all.is_empty() {
            return;
        }
        let since = self.clock.clone();
        let found = Vec::from_iter(self.all.values_mut().map(|window| window.part.look(&since)));
        // A load may have seen a flag, and no call tells of that.
        let visible = self.all.values().flat_map(|window| &window.visible_clocks);
        visible.for_each(|array| self.clock.merge_array(&array.to_vec()));
        for (window, found) in self.all.values_mut().zip(found) {
            if let Some(found) = found {
                self.clock.tick(self.me);
                window.part.keep(found, self.me, &self.clock);
            }
        }
        self.publish();
    }

    /// Another thread may touch a window while this one waits. The sooner that is noted, the less it seems to follow.
    pub fn look_if_touched(&mut self) {
        if self.watched.iter().filter_map(|name| self.all.get(name)).any(|window| window.part.has_new_hits()) {
            self.look();
        }
    }

    fn publish(&mut self) {
        if self.published != self.clock {
            self.published.clone_from(&self.clock);
            self.all.values().for_each(|window| window.publish(&self.clock));
        }
    }

    /// The clock for a message or a collective that begins.
    pub fn send_clock(&mut self) -> Clock {
        self.look();
        self.messages += 1;
        self.clock.clone()
    }

    /// This rank comes after all that `clock` knows.
    fn learn(&mut self, clock: &Clock) {
        self.look();
        self.clock.merge(clock);
        self.publish();
    }

    /// The same for a clock that `peer` has sent. Another job's clocks number the ranks otherwise.
    pub fn learn_from<T: Link>(&mut self, core: &Core<T>, peer: PeerId, clock: Option<&Clock>) {
        match clock.filter(|_| !core.peers.others.is_foreign(peer)) {
            Some(clock) => self.learn(clock),
            None => self.lose_track(),
        }
    }

    /// This rank may come after others in a way that no clock tells of. That does not matter to a later window, whose
    /// ranks all meet when they make it.
    pub fn lose_track(&mut self) {
        self.clock.is_partial |= !self.all.is_empty();
        self.publish();
    }

    /// A receive or a collective writes at these addresses, at a time that is not known.
    pub fn exempt(&mut self, addresses: &Range<usize>) {
        self.all.values_mut().for_each(|window| window.part.exempt(addresses));
    }

    /// All accesses to this rank's parts have been heard of.
    pub fn settle_all(&mut self) {
        self.look();
        self.all.values_mut().for_each(|window| window.part.judge(&self.polled));
    }

    /// A line for each epoch that is open, and for each access that is not complete.
    pub fn left_open(&self) -> impl Iterator<Item = String> {
        let epochs = self.all.values().flat_map(|window| &window.open).map(|(kind, site)| {
            let closing = match kind {
                EpochKind::Lock(_) => "MPI_Win_unlock",
                EpochKind::LockAll => "MPI_Win_unlock_all",
                EpochKind::Start => "MPI_Win_complete",
                EpochKind::Post => "MPI_Win_wait",
            };
            format!("{site}, with no {closing}")
        });
        let fenced = self.all.values().filter(|window| window.open.is_empty()).filter_map(Window::pending_site);
        epochs.chain(fenced.map(|site| format!("{site}, with no MPI_Win_fence after it")))
    }

    fn create<T: Link>(&mut self, core: &Core<T>, comm: CommId, layout: WindowLayout, is_sampled: bool) {
        let Some(route) = core.find_route(comm) else { return };
        self.look();
        self.me = core.peers.me.0;
        self.clock.is_partial &= !self.all.is_empty();
        let WindowLayout { memory, reach, is_shared, own_clock, visible_clocks } = layout;
        let mut part = OwnPart::new(format!("the part of rank {} in {}", self.me, route.name()), memory, reach);
        if is_shared || !is_sampled {
            part.stop_looking();
        }
        for other in self.all.values_mut() {
            other.part.exempt(&part.reach);
            part.exempt(&other.part.reach);
        }
        // The other watchpoints are for the buffers of accesses.
        let name = route.contexts.get(route.me());
        self.watched.retain(|other| self.all.contains_key(other));
        part.may_watch = self.watched.len() < 2 && is_sampled && !is_shared;
        self.watched.extend(part.may_watch.then_some(name));
        part.begin(&self.clock);
        let members = (0..route.members().size()).map(|rank| (route.peer(rank), route.contexts.get(rank))).collect();
        let (lending, unflushed, open, signals, unconfirmed, asked, unreported) = Default::default();
        let window = Window {
            comm,
            members,
            own_clock,
            visible_clocks,
            part,
            lending,
            unflushed,
            open,
            signals,
            unconfirmed,
            asked,
            unreported,
        };
        window.publish(&self.clock);
        self.all.insert(name, window);
    }

    /// `peer` tells of the window that this rank knows by `name`.
    pub fn hear<T: Link>(&mut self, core: &mut Core<T>, peer: PeerId, name: u32, memo: WindowMemo) {
        let Some(window) = self.all.get_mut(&name) else { return };
        // A window that was abandoned may have left its name to another.
        let rank = core.find_route(window.comm).and_then(|route| route.rank_of(peer));
        let Some(&(_, their_name)) = rank.and_then(|rank| window.members.get(rank.0 as usize)) else { return };
        match memo {
            WindowMemo::Accesses(accesses) => {
                for access in accesses {
                    if access.is_passive && access.origin != self.me && access.fetches {
                        self.polled.raise(access.origin, access.done);
                    }
                    window.part.add(access);
                }
            }
            WindowMemo::Unreported => window.part.stop_looking(),
            WindowMemo::Signal(tag, clock) => window.signals.entry((peer, tag)).or_default().push_back(clock),
            WindowMemo::Confirm => {
                core.endpoint.send_memo(peer, Memo::Window(their_name, WindowMemo::Confirmed).encode());
            }
            WindowMemo::Confirmed => _ = window.asked.remove(&peer),
        }
    }
}

impl Window {
    fn publish(&self, clock: &Clock) {
        let mut array = vec![0; self.own_clock.len()];
        clock.write_array(&mut array);
        self.own_clock.write(0, &array);
    }

    fn pending_site(&self) -> Option<&'static Site> {
        self.lending.values().chain(self.unflushed.values()).next().map(|pending| pending.site)
    }
}

impl Observer {
    fn tell<T: Link>(&mut self, core: &mut Core<T>, name: u32, rank: u32, memo: WindowMemo) {
        let Some(window) = self.windows.all.get_mut(&name) else { return };
        let (peer, their_name) = window.members[rank as usize];
        window.unconfirmed.insert(rank);
        self.addressees.insert(peer);
        core.endpoint.send_memo(peer, Memo::Window(their_name, memo).encode());
    }

    fn tell_unreported<T: Link>(&mut self, core: &mut Core<T>, name: u32, rank: u32) {
        if self.windows.all.get_mut(&name).is_some_and(|window| window.unreported.insert(rank)) {
            self.tell(core, name, rank, WindowMemo::Unreported);
        }
    }

    pub(super) fn observe_window<T: Link>(&mut self, core: &mut Core<T>, comm: CommId, event: WindowEvent<'_>) {
        if let WindowEvent::Created(layout) = event {
            let is_sampled = is_sampled(self.calls.count(Site::here()), 0);
            return self.windows.create(core, comm, layout, is_sampled);
        }
        self.catch_up(core);
        let Some(name) = core.find_route(comm).map(|route| route.contexts.get(route.me())) else { return };
        let Some(window) = self.windows.all.get_mut(&name) else { return };
        match event {
            WindowEvent::Created(_) => {}
            WindowEvent::Accessing(call, begun) => *begun = self.begin_access(core, name, call),
            WindowEvent::Accessed { call, begun, serial, contents } => {
                self.windows.keep_access(name, serial, call, begun, contents);
            }
            WindowEvent::Requested(request) => self.windows.bind_request(request),
            WindowEvent::Completed { rank, at_target, last } => {
                self.complete_accesses(core, name, rank, at_target, last)
            }
            WindowEvent::Opened(kind) => _ = window.open.insert(kind, Site::here()),
            WindowEvent::Closed(kind) => _ = window.open.remove(&kind),
            WindowEvent::Learned(clock) => self.windows.learn(clock),
            WindowEvent::Signalling(rank, tag) => {
                let clock = self.windows.send_clock();
                self.tell(core, name, rank, WindowMemo::Signal(tag.0, clock));
            }
            WindowEvent::Signalled(rank, tag) => {
                let queue = window.signals.get_mut(&(window.members[rank as usize].0, tag.0));
                queue.and_then(VecDeque::pop_front).inspect(|clock| self.windows.learn(clock));
            }
            WindowEvent::Synced => {
                window.part.polls = true;
                self.windows.look();
            }
            WindowEvent::Exposed(rank) => self.tell_unreported(core, name, rank),
            WindowEvent::Confirming(is_confirmed) => {
                for rank in std::mem::take(&mut window.unconfirmed) {
                    let (peer, their_name) = window.members[rank as usize];
                    window.asked.insert(peer);
                    core.endpoint.send_memo(peer, Memo::Window(their_name, WindowMemo::Confirm).encode());
                }
                *is_confirmed = window.asked.iter().all(|&peer| core.endpoint.loss(peer).is_some());
            }
            WindowEvent::Settled => {
                self.windows.look();
                let Windows { all, polled, clock, .. } = &mut self.windows;
                if let Some(window) = all.get_mut(&name) {
                    window.part.judge(polled);
                    window.part.begin(clock);
                }
            }
            WindowEvent::Closing => {
                if let Some(site) = window.pending_site() {
                    let here = Site::here();
                    fault(format_args!("{here}: an epoch is still open: no MPI_Win_fence has completed {site}"));
                }
            }
            WindowEvent::Released => drop(self.windows.all.remove(&name)),
        }
    }
}
