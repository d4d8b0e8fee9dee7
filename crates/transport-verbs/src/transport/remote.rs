//! Reads, writes and atomic operations on a peer's memory.

use std::sync::Arc;

use rankwire_transport::{Operation, PeerId, Region, RemoteMemory, Rights};

use super::VerbsTransport;
use super::packet_pool::PACKET_BYTES;
use super::registrations::{SHORTEST_FOR_TWO_PORTS, targets};
use super::transfer::{Transfer, Whole, local_memory, split};
use crate::layer::{Access, Target};

impl RemoteMemory for VerbsTransport {
    unsafe fn expose(&mut self, start: *mut u8, length: usize, rights: Rights) -> Option<Region> {
        let mut access = Access::all();
        access.set(Access::REMOTE_ATOMIC, self.own.has_atomics != 0);
        // SAFETY: the caller keeps the memory valid until the registration is withdrawn or dropped.
        let registered = unsafe {
            match rights {
                Rights::Read => self.registrations.cached(start, length),
                // Its writes stay in order, as the program may watch a window with no completion to wait for.
                Rights::All => self.registrations.own(start, length, access),
            }
        }?;
        let region = registered.region(start);
        self.exposed.entry(region.key).or_default().push(registered);
        Some(region)
    }

    fn withdraw(&mut self, region: Region) {
        if self.exposed.get_mut(&region.key).is_some_and(|users| users.pop().is_some() && users.is_empty()) {
            self.exposed.remove(&region.key);
        }
    }

    fn shares_atomics(&mut self) -> bool {
        self.shares_atomics
    }

    fn abandon(&mut self, peer: PeerId) {
        self.lose(peer, &"it was given up");
    }

    unsafe fn start(&mut self, peer: PeerId, target: Region, operation: Operation, token: u64) -> bool {
        let Some(address) = self.peers.get(peer).and_then(|peer| peer.address) else { return false };
        let is_possible = match operation {
            Operation::Write { .. } => true,
            _ if self.own.reads == 0 || address.reads == 0 => false,
            Operation::Read { .. } => true,
            _ => self.own.has_atomics != 0 && address.has_atomics != 0,
        };
        if !is_possible || self.dial(peer).is_err() {
            return false;
        }
        // It cannot wait for a connection, which the peer may refuse.
        if self.rails[0].link(peer).is_none() {
            self.ask_to_connect(peer);
            return false;
        }
        let (start, length) = local_memory(operation);
        // SAFETY: the caller keeps the memory valid until the transfers, which hold the registration, have ended.
        let registered = if length > PACKET_BYTES { unsafe { self.registrations.cached(start, length) } } else { None };
        let (first, second) = targets(target);
        let has_second_rail = self.rails.get_mut(1).is_some_and(|rail| rail.link(peer).is_some());
        let is_worth_it =
            length >= SHORTEST_FOR_TWO_PORTS && registered.as_ref().is_some_and(|it| it.on_rail(1).is_some());
        let second = second.filter(|_| has_second_rail && is_worth_it);

        // The two ports should share no cache line, and do best with whole pages.
        let half = (start.addr() + length / 2).next_multiple_of(PACKET_BYTES) - start.addr();
        let (front, back) = split(operation, if second.is_some() { half } else { length });
        let back = back.zip(second.map(|it| Target { address: it.address.wrapping_add(half as u64), ..it }));
        let whole = Arc::new(Whole { token, unfinished: (1 + u8::from(back.is_some())).into(), registered });
        let largest_piece = PACKET_BYTES.max(self.own.largest_message.min(address.largest_message).get() as usize);
        for (rail, (operation, target)) in [(front, first)].into_iter().chain(back).enumerate() {
            let transfer = Transfer { operation, target, whole: whole.clone(), rail, largest_piece, has_begun: false };
            self.rails[rail].enqueue(peer, transfer);
        }
        self.split_transfers += u64::from(back.is_some());
        true
    }
}
