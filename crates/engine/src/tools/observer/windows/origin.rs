//! This rank's accesses to windows, from their calls until their targets are told.

use std::collections::BTreeMap;
use std::time::Duration;

use rankwire_diagnose::check::races::{Access, Contents, Effect, WindowMemo};
use rankwire_diagnose::{Site, threads};

use super::Windows;
use super::buffers::Loan;
use crate::base::window_events::{AccessCall, BegunAccess};
use crate::base::{Buffer, RequestId};
use crate::request::{Core, Link};
use crate::tools::observer::audit::region_of;
use crate::tools::observer::sampling::is_sampled;
use crate::tools::observer::{Observer, fault};

/// Later accesses from one source line are not checked, which bounds the memory for a target that makes no calls.
const MOST_CHECKED: u64 = 20_000;
/// A longer write is not taken for a flag that its target may poll for.
const LONGEST_FLAG: usize = 8;
/// A rank that loads a flag after it has come may have been polling. So a line's first flag is held back for this long,
/// and a load that does not wait for it comes first.
const FLAG_DELAY: Duration = Duration::from_millis(20);

pub(super) struct Pending {
    pub site: &'static Site,
    access: Access,
    /// How many messages the rank had begun, if this may be a flag.
    flag: Option<u64>,
    loans: Vec<Loan>,
}

impl AccessCall<'_> {
    /// Each with whether it is written.
    fn buffers(&self) -> impl Iterator<Item = (&Buffer, bool)> {
        let all = self.reads.iter().map(|buffer| (buffer, false)).chain(self.writes.map(|buffer| (buffer, true)));
        all.filter(|(buffer, _)| !buffer.is_empty())
    }

    fn may_be_flag(&self) -> bool {
        self.is_passive && self.effect.writes && self.pieces.span.len() <= LONGEST_FLAG
    }
}

impl Windows {
    /// Ends the job if `user` may not use `buffer` because of a pending access.
    pub fn refuse_overlap(&self, user: &dyn std::fmt::Display, buffer: &Buffer, is_written: bool) {
        self.lent.refuse_overlap(user, buffer, is_written);
    }

    fn is_in_window(&self, buffer: &Buffer) -> bool {
        let span = region_of(buffer).addresses();
        self.all.values().any(|window| window.part.reach.start < span.end && span.start < window.part.reach.end)
    }

    pub(super) fn keep_access(
        &mut self,
        name: u32,
        serial: u64,
        call: AccessCall<'_>,
        BegunAccess { site, clock, is_sampled }: BegunAccess,
        contents: Option<Contents>,
    ) {
        let mut loans = Vec::from_iter(
            call.buffers().map(|(buffer, is_written)| (buffer, self.lent.lend(site, buffer, is_written))),
        );
        // Programs often give one variable as both operand and result, and no MPI minds.
        let result = loans.last().filter(|(_, loan)| loan.is_written).map(|(_, loan)| loan.pieces.clone());
        for (_, loan) in loans.extract_if(.., |(_, it)| {
            !it.is_written && result.as_ref().is_some_and(|result| result.overlaps(&it.pieces))
        }) {
            self.lent.give_back(site, loan);
        }
        for (buffer, loan) in loans.iter_mut().filter(|_| is_sampled) {
            loan.guard(site, self.is_in_window(buffer));
        }
        let (loans, flag) = (loans.into_iter().map(|it| it.1).collect(), call.may_be_flag().then_some(self.messages));
        let AccessCall { rank, effect, pieces, is_passive, writes, .. } = call;
        let access = Access {
            origin: self.me,
            site: site.to_string(),
            effect,
            pieces,
            is_passive,
            is_buffer: false,
            fetches: writes.is_some(),
            seen: clock.of(self.me),
            clock,
            done: 0,
            contents,
        };
        if let Some(window) = self.all.get_mut(&name) {
            window.lending.insert((rank, serial), Pending { site, access, flag, loans });
            self.last_accesses.insert(threads::current(), (name, (rank, serial)));
        }
    }

    pub(super) fn bind_request(&mut self, request: RequestId) {
        self.requests.extend(self.last_accesses.remove(&threads::current()).map(|access| (request, access)));
    }

    /// A request's id no longer names it.
    pub fn forget_request(&mut self, request: RequestId) {
        self.requests.remove(&request);
    }

    /// Gives an access's buffers back at the tick `done`. One that lies in a window has been an access to that.
    fn end_loans(&mut self, pending: &mut Pending, done: u64) {
        for loan in pending.loans.drain(..) {
            for part in self.all.values_mut().map(|window| &mut window.part) {
                if let Some(pieces) = loan.pieces.within(&part.addresses) {
                    let effect = if loan.is_written { Effect::WRITE } else { Effect::READ };
                    let (is_buffer, seen, contents) = (true, done, None);
                    part.add(Access { effect, pieces, is_buffer, done, seen, contents, ..pending.access.clone() });
                }
            }
            self.lent.give_back(pending.site, loan);
        }
    }
}

/// Removes the accesses to a rank, or to all, up to a serial number.
fn take(all: &mut BTreeMap<(u32, u64), Pending>, rank: Option<u32>, last: u64) -> Vec<((u32, u64), Pending)> {
    let keys = (rank.unwrap_or(0), 0)..=(rank.unwrap_or(u32::MAX), last);
    all.extract_if(keys, |&(_, serial), _| serial <= last).collect()
}

impl Observer {
    pub(super) fn begin_access<T: Link>(
        &mut self,
        core: &mut Core<T>,
        name: u32,
        call: &AccessCall<'_>,
    ) -> Option<BegunAccess> {
        let site = self.origin().site;
        for (buffer, is_written) in call.buffers() {
            self.windows.refuse_overlap(site, buffer, is_written);
            if let Some(receive) = self.pending_receive_in(buffer) {
                fault(format_args!("{site}: a race: its buffer overlaps that of {receive}, which is still pending"));
            }
        }
        let (windows, count) = (&mut self.windows, self.calls.count(site));
        let is_own = windows.all.get(&name)?.members[call.rank as usize].0 == core.peers.me;
        if call.is_passive || is_own || call.buffers().any(|(buffer, _)| windows.is_in_window(buffer)) {
            windows.look();
        }
        if count > MOST_CHECKED {
            windows.last_accesses.remove(&threads::current());
            call.writes.inspect(|buffer| windows.exempt(&region_of(buffer).addresses()));
            // Its read could have been a poll, or its write what changes the target.
            self.tell_unreported(core, name, call.rank);
            return None;
        }
        if call.may_be_flag() {
            if count == 1 {
                std::thread::sleep(FLAG_DELAY);
            }
            windows.clock.tick(windows.me);
            windows.publish();
        }
        Some(BegunAccess { site, clock: windows.clock.clone(), is_sampled: is_sampled(count, call.pieces.span.len()) })
    }

    pub(super) fn complete_accesses<T: Link>(
        &mut self,
        core: &mut Core<T>,
        name: u32,
        rank: Option<u32>,
        at_target: bool,
        last: u64,
    ) {
        let Some(window) = self.windows.all.get_mut(&name) else { return };
        let mut ended = take(&mut window.lending, rank, last);
        if at_target {
            ended.extend(take(&mut window.unflushed, rank, last));
            ended.sort_unstable_by_key(|it| it.0);
        }
        self.end_accesses(core, name, ended, at_target);
    }

    /// The program is told that a request is complete.
    pub(in crate::tools::observer) fn complete_request<T: Link>(&mut self, core: &mut Core<T>, request: RequestId) {
        let Some((name, key)) = self.windows.requests.remove(&request) else { return };
        let ended = self.windows.all.get_mut(&name).and_then(|window| window.lending.remove_entry(&key));
        self.end_accesses(core, name, Vec::from_iter(ended), false);
    }

    /// These are complete here, and perhaps `at_target`. One whose result has come is complete there anyway.
    fn end_accesses<T: Link>(
        &mut self,
        core: &mut Core<T>,
        name: u32,
        ended: Vec<((u32, u64), Pending)>,
        at_target: bool,
    ) {
        let windows = &mut self.windows;
        windows.look();
        if ended.is_empty() {
            return;
        }
        let (done, mut complete) = (windows.clock.tick(windows.me), BTreeMap::<u32, Vec<Access>>::new());
        for (key, mut pending) in ended.into_iter().rev() {
            windows.end_loans(&mut pending, done);
            if at_target || pending.access.fetches {
                // What comes before another write with no flush between is data, and that write is its flag.
                let later = complete.entry(key.0).or_default();
                let is_last = pending.access.effect.is_atomic() || !later.iter().any(|it| it.effect.writes);
                let seen = if pending.flag == Some(windows.messages) && is_last { pending.access.seen } else { done };
                later.push(Access { done, seen, ..pending.access });
            } else if let Some(window) = windows.all.get_mut(&name) {
                window.unflushed.insert(key, pending);
            }
        }
        windows.publish();
        complete.into_iter().for_each(|(rank, accesses)| self.tell(core, name, rank, WindowMemo::Accesses(accesses)));
    }
}
