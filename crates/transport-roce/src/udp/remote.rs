//! Remote memory: regions under random keys, and operations cut into pieces that fit the window.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use rankwire_transport::{Operation, PeerId, Region, RemoteMemory, Rights};

use super::{RoceTransport, lock};
use crate::queue::{Access, Done, Lent, Mtu, Refused, Reliable, Remote, Work};

impl RemoteMemory for RoceTransport {
    unsafe fn expose(&mut self, start: *mut u8, length: usize, rights: Rights) -> Option<Region> {
        let access = if rights == Rights::All { Access::ALL } else { Access { read: true, ..Access::default() } };
        // SAFETY: the caller keeps it valid for these rights until it is withdrawn.
        let (bytes, address) = (unsafe { Lent::new(start, length) }, start.addr() as u64);
        loop {
            // An R_Key must not be guessed from the earlier ones. Each `RandomState` has another secret key.
            let key = (RandomState::new().hash_one(address) as u32).max(1);
            match lock(&self.driver).memory.lend(Remote { key, address }, access, bytes) {
                Err(Refused::KeyInUse(_)) => {}
                outcome => return outcome.ok().map(|()| Region { address, key: key.into() }),
            }
        }
    }

    fn withdraw(&mut self, region: Region) {
        if let Ok(key) = region.key.try_into() {
            lock(&self.driver).memory.deregister(key);
        }
    }

    fn abandon(&mut self, peer: PeerId) {
        lock(&self.driver).abandon(peer);
    }

    fn shares_atomics(&mut self) -> bool {
        cfg!(target_has_atomic = "64")
    }

    unsafe fn start(&mut self, peer: PeerId, target: Region, operation: Operation, token: u64) -> bool {
        let Ok(key) = target.key.try_into() else { return false };
        lock(&self.driver).start(peer, Remote { key, address: target.address }, operation, token)
    }
}

/// An operation whose local memory is valid, as was promised to [`RemoteMemory::start`].
#[derive(Clone, Copy)]
struct Started {
    target: Remote,
    operation: Operation,
    token: u64,
}

// SAFETY: the promise holds for every thread.
unsafe impl Send for Started {}

impl Started {
    /// The work for at most `limit` bytes from `offset` on, their number, and whether they are the last.
    fn piece(&self, offset: usize, limit: usize) -> (Work, usize, bool) {
        let at = Remote { address: self.target.address.wrapping_add(offset as u64), ..self.target };
        let copy = |start: *mut u8, length: usize, work: &dyn Fn(Lent) -> Work| {
            let bytes = limit.min(length - offset);
            // SAFETY: the piece is part of the local memory, and its work ends before the operation is reported.
            (work(unsafe { Lent::new(start.add(offset), bytes) }), bytes, offset + bytes == length)
        };
        match self.operation {
            Operation::Read { into, length } => copy(into, length, &|into| Work::ReadLent { from: at, into }),
            Operation::Write { from, length } => {
                copy(from.cast_mut(), length, &|data| Work::WriteLent { to: at, data })
            }
            Operation::FetchAdd { addend, .. } => (Work::FetchAdd { at, add: addend }, 8, true),
            Operation::CompareSwap { expected, new, .. } => (Work::CompareSwap { at, expected, new }, 8, true),
        }
    }
}

/// One link's operations. No more than a window of them is posted, so frames do not wait behind a long one.
#[derive(Default)]
pub(super) struct Operations {
    waiting: VecDeque<Started>,
    /// How much of the first that waits has been posted.
    offset: usize,
    /// The packets of each posted piece, and its operation if it is the last piece of that.
    posted: VecDeque<(usize, Option<Started>)>,
    posted_packets: usize,
}

impl Operations {
    /// What their work is posted under.
    pub(super) const ID: u64 = 1;

    /// Only for [`RemoteMemory::start`], whose caller vouches for the pointers.
    pub(super) fn push(&mut self, target: Remote, operation: Operation, token: u64) {
        self.waiting.push_back(Started { target, operation, token });
    }

    /// Posts what fits both the window and `share` bytes, in halves, so that one moves while the next is asked for.
    pub(super) fn feed(&mut self, pair: &mut Reliable, mtu: Mtu, share: usize) {
        while let Some(started) = self.waiting.front() {
            // Even, since packets are sent quickest in pairs.
            let half = ((pair.window() as usize).min(share / mtu.bytes()) / 4 * 2).max(1);
            let (work, bytes, is_last) = started.piece(self.offset, half * mtu.bytes());
            let packets = bytes.div_ceil(mtu.bytes());
            if self.posted_packets + packets > 2 * half || pair.post(Self::ID, work).is_err() {
                return;
            }
            self.offset = if is_last { 0 } else { self.offset + bytes };
            self.posted_packets += packets;
            self.posted.push_back((packets, self.waiting.pop_front_if(|_| is_last)));
        }
    }

    /// The oldest piece is done. Gives the token of the operation that this completes, if any.
    pub(super) fn finish(&mut self, done: &Done) -> Option<u64> {
        let (packets, started) = self.posted.pop_front()?;
        self.posted_packets -= packets;
        let Started { operation, token, .. } = started?;
        if let (Operation::FetchAdd { old, .. } | Operation::CompareSwap { old, .. }, Done::Atomic(held)) =
            (operation, done)
        {
            // SAFETY: it is the operation's local memory, and the operation has not been reported yet.
            unsafe { old.write_unaligned(*held) };
        }
        Some(token)
    }
}
