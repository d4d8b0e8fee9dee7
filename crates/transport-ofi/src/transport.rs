//! Frames as packets between reliable datagram endpoints.

#[allow(unsafe_code)]
mod apart;
#[allow(unsafe_code)]
mod atomics;
#[allow(unsafe_code)]
mod receiving;
#[allow(unsafe_code)]
mod registrations;
#[allow(unsafe_code)]
mod remote;
#[allow(unsafe_code)]
mod sending;
mod state;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rankwire_registration_cache::{Cache, default_limit};
use rankwire_transport::{
    BackgroundThread, Capabilities, LinkError, MAX_HEADER, MAX_PAYLOAD, PeerDown, PeerId, Progress, RemoteMemory,
    Secret, Sink, Source, Transport, Urgency,
};

use self::state::State;
use crate::fabric::{Offers, unless_exiting};
use crate::{Choice, Provider};

/// A sleep lasts this fraction of the silence so far, which bounds how late a packet is seen.
const NAP_DIVISOR: u32 = 16;
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// How often the thread looks whether the program has stopped polling.
const TICK: Duration = Duration::from_millis(10);
/// A peer that has closed or died may never confirm anything, so closing ends after this much silence.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);

/// What a process needs in order to listen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// How to pick the provider and the device.
    pub choice: Choice,
    /// The only provider to consider, without its layers. `FI_PROVIDER` does the same for the whole process.
    pub provider: Option<String>,
    /// Whether payloads may stay in [`Lasting`](rankwire_transport::Lasting) memory, which saves copies on `tcp`.
    pub uses_lasting_memory: bool,
    /// Keeps the registrations of messages' buffers on any provider, and not only on efa.
    pub always_caches_registrations: bool,
    /// The most bytes that stay registered then; at first, half of what the process may lock.
    pub cache_bytes: usize,
    me: PeerId,
    secret: Secret,
    version: u32,
}

impl Config {
    /// For the process that its peers know as `me`. All must have the same `secret` and protocol `version`.
    pub fn new(me: PeerId, secret: [u8; 32], version: u32) -> Self {
        Self {
            choice: Choice::default(),
            provider: None,
            uses_lasting_memory: true,
            always_caches_registrations: false,
            cache_bytes: default_limit(),
            me,
            secret: Secret::new(&secret),
            version,
        }
    }
}

struct Shared {
    state: Mutex<State>,
    must_end: AtomicBool,
}

/// Frames and remote memory access through libfabric.
///
/// Most providers work only while they are called. So while the program does not poll, a thread does: packets leave,
/// and peers can connect and reach exposed memory. Dropping it waits until the peers have what was sent, or fall silent.
pub struct OfiTransport {
    shared: Arc<Shared>,
    thread: BackgroundThread,
    provider: Provider,
    eager_limit: usize,
    can_wait: bool,
}

impl OfiTransport {
    /// Loads libfabric and opens the best of its providers. The error says why there is none, and the cure.
    pub fn listen(config: Config) -> Result<Self, LinkError> {
        let offers = Offers::ask()?;
        let is_wanted = |it: &Provider| config.provider.as_ref().is_none_or(|wanted| wanted == it.core());
        let (indices, mut offered): (Vec<usize>, Vec<Provider>) =
            offers.describe().into_iter().enumerate().filter(|(_, it)| is_wanted(it)).unzip();
        let chosen = config.choice.select(&offered)?;
        let provider = offered.swap_remove(chosen);
        let state = State::open(&offers, indices[chosen], &provider, config)
            .map_err(|why| LinkError(format!("libfabric's provider {provider} cannot be used: {why}")))?;

        let shared = Arc::new(Shared { state: Mutex::new(state), must_end: AtomicBool::new(false) });
        let for_thread = Arc::clone(&shared);
        let thread = BackgroundThread::spawn("rankwire-ofi", move || stand_in(&for_thread))
            .map_err(|error| LinkError(format!("cannot start a thread: {error}")))?;
        Ok(Self { shared, thread, eager_limit: provider.sizes().eager_limit, can_wait: provider.can_wait(), provider })
    }

    /// What the peers must be given, for [`Transport::add_peer`].
    pub fn address(&self) -> Vec<u8> {
        self.state().address.clone()
    }

    /// The provider and the device that were chosen.
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn stand_in(shared: &Shared) {
    let mut nap = TICK;
    while !shared.must_end.load(Relaxed) {
        std::thread::park_timeout(std::mem::replace(&mut nap, TICK));
        unless_exiting(|| {
            let Ok(mut state) = shared.state.try_lock() else { return };
            if !std::mem::take(&mut state.was_polled) && state.catch_up() {
                nap = SHORTEST_NAP;
            }
            state.warn_of_unreached();
            // Unpins what the program has freed.
            state.registrations.cache().into_iter().for_each(Cache::drop_changed);
        });
    }
}

impl Transport for OfiTransport {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("ofi", self.eager_limit)
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        self.state().add_peer(peer, address)
    }

    fn needs_address(&self, peer: PeerId) -> bool {
        self.state().needs_address(peer)
    }

    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        _: Urgency,
    ) -> Result<Progress, PeerDown> {
        assert!((1..=MAX_HEADER).contains(&header.len()) && payload.remaining() <= MAX_PAYLOAD, "a frame is too long");
        self.state().send_frame(peer, header, payload)
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        self.state().send_frame(peer, &[], payload)
    }

    fn flush(&mut self) -> bool {
        let mut state = self.state();
        if !state.is_flushed() {
            state.catch_up();
        }
        state.is_flushed()
    }

    fn poll(&mut self, _: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let mut state = self.state();
        state.was_polled = true;
        state.catch_up();
        state.deliver(sink)
    }

    fn sleep(&mut self, limit: Duration) {
        let mut state = self.state();
        // The first call after a completion returns at once, since the caller may not have acted on that.
        let Some(silent_since) = state.silent_since else { return state.silent_since = Some(Instant::now()) };
        if state.catch_up() || state.has_news() {
            return;
        }
        // libfabric counts whole milliseconds, and does not wake for room in its queues.
        if let (true, milliseconds @ 1..) = (self.can_wait && state.backlog.is_empty(), limit.min(TICK).as_millis()) {
            state.catch_up_within(milliseconds as u8);
        } else {
            drop(state);
            std::thread::sleep((silent_since.elapsed() / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP).min(limit));
        }
    }

    fn remote_memory(&mut self, _: PeerId) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}

impl Drop for OfiTransport {
    fn drop(&mut self) {
        // A forked child has no right to the endpoint, which the missing thread's share of it keeps open.
        if self.thread.is_inherited() {
            return;
        }
        self.shared.must_end.store(true, Relaxed);
        self.thread.thread().into_iter().for_each(std::thread::Thread::unpark);
        // A process that is failing must not wait for a peer that may be waiting for it.
        if !std::thread::panicking() {
            let mut state = self.state();
            state.say_goodbye();
            state.wait_until(CLOSING_PATIENCE, |state| {
                // Reading on lets a peer finish that is leaving at the same time.
                state.discard_arrivals();
                state.is_flushed()
            });
        }
    }
}
