//! All that the program's calls and the thread share: the endpoint, its buffers and the peers.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use rankwire_transport::{AddressHeader, LinkError, PeerDown, PeerId, PeerTable, Secret};

use super::apart::{AllExpected, Departure};
use super::atomics::Unanswered;
use super::receiving::Inbox;
use super::registrations::Registrations;
use super::remote::{Exposures, Transfer};
use super::sending::Waiting;
use super::{Config, SHORTEST_NAP};
use crate::fabric::{Completion, Endpoint, Offers, Pool, Registration};
use crate::provider::{Provider, Sizes};
use crate::wire::{Address, Kind, Password};

/// A provider that cannot connect says only "try again", as it does for a peer that is stopped. After this long the user
/// is told.
const WARN_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Peer {
    /// As it was published. It is given to the provider on first use.
    address: Option<Box<[u8]>>,
    /// The provider's number for it, and its password.
    pub route: Option<(u64, Password)>,
    /// The sequence numbers of the next packet to it, and of the next from it.
    pub sent: u16,
    pub received: u16,
    /// What the provider has had no room for, in order.
    pub waiting: VecDeque<Waiting>,
    pub departure: Departure,
    /// How many slots it has.
    pub slots: usize,
    /// When it was first used, until the provider has taken something for it.
    pub unreached_since: Option<Instant>,
    pub is_down: bool,
}

/// What a slot for sending is used for.
pub(super) struct Posting {
    pub peer: PeerId,
    /// Unless it is a packet.
    pub transfer: Option<Transfer>,
}

/// Slot `i` has buffer `i` of the pool. The first ones are for sending and for transfers, and the rest for receiving.
pub(super) struct State {
    // Registrations come before the endpoint, and memory after it: that is the order in which they must be dropped.
    pub peers: PeerTable<Peer>,
    pub postings: Vec<Option<Posting>>,
    pub exposures: Exposures,
    pub registrations: Registrations,
    pub pool_registration: Option<Registration>,
    pub endpoint: Endpoint,
    pub pool: Pool,

    pub sizes: Sizes,
    pub me: PeerId,
    pub address: Vec<u8>,
    pub password: Password,
    secret: Secret,
    /// The last that was freed is the likeliest to be in the cache.
    pub free_slots: Vec<usize>,
    /// How many slots are in use for peers that are not down.
    pub posted: usize,
    /// The peers that have something waiting.
    pub backlog: BTreeSet<PeerId>,
    pub inbox: Inbox,
    pub expected: AllExpected,
    pub uses_lasting_memory: bool,
    pub unanswered: Unanswered,
    /// Remote operations that have completed, and peers that are down, for the next poll to tell of.
    pub finished: VecDeque<(PeerId, u64)>,
    pub lost: Vec<(PeerId, LinkError)>,
    /// Kept for its capacity.
    completions: Vec<Completion>,
    /// Since the thread last looked.
    pub was_polled: bool,
    /// The first sleep since anything has completed.
    pub silent_since: Option<Instant>,
    has_warned: bool,
}

impl State {
    pub fn open(offers: &Offers, index: usize, provider: &Provider, config: Config) -> Result<Self, LinkError> {
        let sizes = provider.sizes();
        let slots = sizes.send_buffers + sizes.receive_buffers;
        let mut endpoint = Endpoint::open(offers, index, slots, provider.can_wait())?;
        let header = AddressHeader::new(config.version, config.me)
            .map_err(|error| LinkError(format!("cannot get random bytes: {error}")))?;
        let address = Address { header, provider: provider.name.as_bytes(), name: &endpoint.name()? };
        let (pool, pool_registration) = Pool::new(&mut endpoint, slots, sizes.packet)?;
        let is_cached = config.always_caches_registrations || provider.needs_registration_cache();
        let mut state = Self {
            peers: PeerTable::default(),
            postings: (0..sizes.send_buffers).map(|_| None).collect(),
            exposures: Exposures::default(),
            registrations: match is_cached && config.cache_bytes > 0 {
                true => Registrations::NotYetCached(config.cache_bytes),
                false => Registrations::Uncached,
            },
            pool_registration,
            inbox: Inbox::new((sizes.send_buffers..slots).take(endpoint.most_receives.max(1)).collect()),
            uses_lasting_memory: config.uses_lasting_memory && !endpoint.needs_local_registration(),
            endpoint,
            pool,
            sizes,
            me: config.me,
            address: address.encode(),
            password: address.password(&config.secret),
            secret: config.secret,
            free_slots: (0..sizes.send_buffers).rev().collect(),
            posted: 0,
            backlog: BTreeSet::new(),
            expected: AllExpected::new(),
            unanswered: Unanswered::default(),
            finished: VecDeque::new(),
            lost: Vec::new(),
            completions: Vec::new(),
            was_polled: false,
            silent_since: None,
            has_warned: false,
        };
        state.post_receives()?;
        Ok(state)
    }

    pub fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        Address::parse(&self.address).expect("it was encoded here").parse_peer(address, peer)?;
        self.peers.record(peer).address = Some(address.into());
        Ok(())
    }

    pub fn needs_address(&self, peer: PeerId) -> bool {
        self.peers.get(peer).is_none_or(|record| record.address.is_none() && !record.is_down)
    }

    /// Readies `peer` for being sent to.
    #[inline]
    pub fn prepare(&mut self, peer: PeerId) -> Result<(), PeerDown> {
        match self.peers.record(peer) {
            Peer { is_down: true, .. } => Err(PeerDown),
            Peer { route: Some(_), .. } => Ok(()),
            _ => {
                self.insert(peer)?;
                self.peers.record(peer).unreached_since = Some(Instant::now());
                self.send_control(peer, Kind::Hello, &self.address.clone());
                Ok(())
            }
        }
    }

    /// Gives the provider the address of `peer`.
    #[cold]
    pub fn insert(&mut self, peer: PeerId) -> Result<(), PeerDown> {
        let record = self.peers.record(peer);
        let address = record.address.as_deref().and_then(Address::parse);
        let route = address
            .ok_or_else(|| LinkError("its address is not known".into()))
            .and_then(|address| Ok((self.endpoint.insert(address.name)?, address.password(&self.secret))));
        record.route = route.as_ref().ok().copied();
        route.map(drop).map_err(|cause| self.lose(peer, cause))
    }

    /// Has the provider make progress, and acts on what has completed. Says whether anything has.
    #[inline]
    pub fn catch_up(&mut self) -> bool {
        self.catch_up_within(0)
    }

    /// The same, but waits so many `milliseconds` for a completion, which the provider must be able to.
    pub fn catch_up_within(&mut self, milliseconds: u8) -> bool {
        let mut completions = std::mem::take(&mut self.completions);
        let working =
            self.post_receives().and_then(|()| self.endpoint.read_completions(&mut completions, milliseconds));
        let mut moved = !completions.is_empty();
        for Completion { slot, outcome } in completions.drain(..) {
            match slot < self.postings.len() {
                true => self.end_posting(slot, outcome),
                false => self.arrive(slot, outcome),
            }
        }
        self.completions = completions;
        if let Err(cause) = working {
            self.peers.peers().to_vec().into_iter().for_each(|peer| _ = self.lose(peer, cause.clone()));
        }
        if !self.backlog.is_empty() {
            moved |= self.post_backlog();
        }
        if moved {
            self.silent_since = None;
        }
        moved
    }

    fn end_posting(&mut self, slot: usize, outcome: Result<usize, LinkError>) {
        let Some(Posting { peer, transfer }) = self.postings[slot].take() else { return };
        self.free_slots.push(slot);
        let record = self.peers.record(peer);
        if record.is_down {
            return;
        }
        record.slots -= 1;
        self.posted -= 1;
        match (outcome, transfer) {
            (Err(cause), _) => _ = self.lose(peer, cause),
            (Ok(_), Some(transfer)) => self.finish_transfer(peer, slot, transfer),
            (Ok(_), None) => {}
        }
    }

    /// Its slots stay taken until the provider gives them back, which it may never do.
    #[cold]
    pub fn lose(&mut self, peer: PeerId, cause: LinkError) -> PeerDown {
        let record = self.peers.record(peer);
        if !std::mem::replace(&mut record.is_down, true) {
            self.posted -= std::mem::take(&mut record.slots);
            record.waiting.clear();
            self.backlog.remove(&peer);
            self.stop_expecting(peer);
            self.inbox.forget(peer);
            self.unanswered.forget(peer);
            self.lost.push((peer, cause));
        }
        PeerDown
    }

    pub fn is_flushed(&self) -> bool {
        self.posted == 0 && self.backlog.is_empty()
    }

    pub fn has_news(&self) -> bool {
        self.inbox.has_packets() || !self.finished.is_empty() || !self.lost.is_empty()
    }

    /// Catches up until `is_done`, or until nothing has completed for as long as `patience`.
    pub fn wait_until(&mut self, patience: Duration, mut is_done: impl FnMut(&mut Self) -> bool) {
        let mut last_moved = Instant::now();
        while !is_done(self) && last_moved.elapsed() < patience {
            if self.catch_up() {
                last_moved = Instant::now();
            } else {
                std::thread::sleep(SHORTEST_NAP);
            }
        }
    }

    pub fn warn_of_unreached(&mut self) {
        let is_overdue = |peer: &&PeerId| {
            self.peers.get(**peer).and_then(|it| it.unreached_since).is_some_and(|since| since.elapsed() > WARN_AFTER)
        };
        if !self.has_warned
            && let Some(peer) = self.backlog.iter().find(is_overdue)
        {
            eprintln!(
                "rankwire: rank {} has not reached rank {} through libfabric for {} seconds, and goes on trying. Unless \
                 that rank is stopped, check the network between their hosts; FI_LOG_LEVEL=warn may say more",
                self.me.0,
                peer.0,
                WARN_AFTER.as_secs()
            );
            self.has_warned = true;
        }
    }
}
