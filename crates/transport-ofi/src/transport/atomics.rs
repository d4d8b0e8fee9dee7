//! Atomic operations on a peer's memory, which its processor carries out.
//!
//! libfabric's own are not used: the provider tcp has none, and an adapter's are not atomic against the processor's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rankwire_transport::{LinkError, PeerId, Region};
use zerocopy::{FromBytes, IntoBytes};

use super::state::State;
use crate::wire::{Atomic, Kind};

#[derive(Default)]
pub(super) struct Unanswered {
    /// This process's operations by peer and serial number, each with the place for its result and its token.
    own: BTreeMap<(PeerId, u64), (*mut u64, u64)>,
    serial: u64,
    /// Those of peers whose greetings, with the address to answer to, have not completed yet.
    postponed: Vec<(PeerId, Kind, Atomic)>,
}

// SAFETY: the caller of `start` keeps the places valid, whichever thread has the transport.
unsafe impl Send for Unanswered {}

impl Unanswered {
    pub fn forget(&mut self, peer: PeerId) {
        self.own.retain(|&(its, _), _| its != peer);
        self.postponed.retain(|&(its, ..)| its != peer);
    }
}

impl State {
    /// `old` must stay valid until the token has been given back or the peer is lost.
    pub fn start_atomic(
        &mut self,
        peer: PeerId,
        kind: Kind,
        Region { address, key }: Region,
        [operand, expected]: [u64; 2],
        old: *mut u64,
        token: u64,
    ) {
        self.unanswered.serial += 1;
        self.unanswered.own.insert((peer, self.unanswered.serial), (old, token));
        let [serial, key, address, operand, expected] =
            [self.unanswered.serial, key, address, operand, expected].map(Into::into);
        self.send_control(peer, kind, Atomic { serial, key, address, operand, expected }.as_bytes());
    }

    /// Acts on a request or an answer.
    pub fn take_atomic(&mut self, peer: PeerId, kind: Kind, body: &[u8]) {
        let Ok(atomic) = Atomic::read_from_bytes(body) else { return };
        match kind {
            Kind::Answer => {
                let Some((old, token)) = self.unanswered.own.remove(&(peer, atomic.serial.get())) else { return };
                // SAFETY: the caller of `start` keeps it valid until the token is given back.
                unsafe { old.write_unaligned(atomic.operand.get()) };
                self.finished.push_back((peer, token));
            }
            Kind::Refusal => _ = self.lose(peer, LinkError("it has refused an access to its memory".into())),
            _ if self.peers.record(peer).route.is_none() => self.unanswered.postponed.push((peer, kind, atomic)),
            _ => self.serve_atomic(peer, kind, atomic),
        }
    }

    pub fn serve_postponed_atomics(&mut self, peer: PeerId) {
        let due: Vec<_> = self.unanswered.postponed.extract_if(.., |(its, ..)| *its == peer).collect();
        due.into_iter().for_each(|(_, kind, atomic)| self.serve_atomic(peer, kind, atomic));
    }

    fn serve_atomic(&mut self, peer: PeerId, kind: Kind, atomic: Atomic) {
        let Some(word) = self.exposures.word(Region { address: atomic.address.get(), key: atomic.key.get() }) else {
            return self.send_control(peer, Kind::Refusal, atomic.as_bytes());
        };
        // SAFETY: it is aligned, and exposed memory is valid.
        let (word, operand) = (unsafe { AtomicU64::from_ptr(word) }, atomic.operand.get());
        let old = match kind {
            Kind::FetchAdd => word.fetch_add(operand, SeqCst),
            _ => word.compare_exchange(atomic.expected.get(), operand, SeqCst, SeqCst).unwrap_or_else(|held| held),
        };
        self.send_control(peer, Kind::Answer, Atomic { operand: old.into(), ..atomic }.as_bytes());
    }
}
