//! All that this process has open to one peer.
//!
//! A link reads one socket and writes one, as a rule the same. When two processes dial each other at once, each at
//! first writes to its own connection and reads the other's. Then they settle on that of the lower rank:
//!
//! 1. The lower rank, now reading the higher rank's connection, sends an invitation in front of its next frame.
//! 2. The higher rank, between two frames, closes its own connection and writes to the lower rank's.
//! 3. The lower rank reads the closed connection to its end, and only then its own. So order is kept.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rankwire_transport::{Flow, PeerId, Sink};

use crate::alignment::shifted;
use crate::connecting::address::Address;
use crate::connecting::greeting::{Credentials, Greeting, PartialGreeting};
use crate::frame::{Decoder, INVITATION, RECEIPT};
use crate::readiness::Readiness;
use crate::sending::burst::Burst;
use crate::sending::loans::Loans;
use crate::sending::outbox::SharedOutbox;
use crate::socket::{self, Ended, SILENCE_LIMIT};

/// The least that is read straight into place. For less, a copy is cheaper than the read that the next frame needs.
const LANDING: usize = 8 << 10;

/// How many reads one peer gets before the others have a turn.
const READS_PER_TURN: usize = 16;

enum Phase {
    /// This process dialed, and has heard nothing yet.
    Dialed,
    /// Both dialed, and this process's connection will stay.
    Staying { has_invited: bool },
    /// Both dialed, and this process will move to the peer's connection, with this greeting.
    Moving(Greeting),
    /// One connection serves both ways.
    Settled,
}

/// What reading achieved.
#[derive(Default)]
pub(crate) struct ReadSummary {
    pub(crate) arrived: bool,
    pub(crate) enough: bool,
}

pub(crate) struct Link {
    peer: PeerId,
    phase: Phase,
    opened: Instant,
    input: Arc<OwnedFd>,
    /// How far into the input the next byte of a frame lies, wrapping.
    position: usize,
    pub(crate) decoder: Decoder,
    /// The listener that this process dialed, and its greeting, until that is whole.
    answer: Option<(Address, PartialGreeting)>,
    pub(crate) outbox: SharedOutbox,
    pub(crate) burst: Burst,
    pub(crate) loans: Loans,
    /// A frame is partly out, so that nothing can be put between frames.
    pub(crate) is_mid_frame: bool,
    /// Whether the caller has a frame that did not fit.
    pub(crate) wants_room: bool,
    /// Whether it is in the list of links that a flush visits.
    pub(crate) listed: bool,
}

impl Link {
    /// A link on a connection that this process has dialed, or begun to.
    pub(crate) fn dialed(
        socket: Arc<OwnedFd>,
        address: &Address,
        credentials: &Credentials,
        readiness: &mut Readiness,
    ) -> Self {
        let link = Self::new(address.rank(), socket, credentials.greet(address, credentials.own.rank()), readiness);
        Self { phase: Phase::Dialed, answer: Some((*address, PartialGreeting::new())), ..link }
    }

    /// A link on a connection on which nothing has to be read before frames.
    pub(crate) fn new(peer: PeerId, input: Arc<OwnedFd>, greeting: Greeting, readiness: &mut Readiness) -> Self {
        readiness.watch(peer, &input);
        Self {
            peer,
            phase: Phase::Settled,
            opened: Instant::now(),
            outbox: SharedOutbox::new(Arc::clone(&input), greeting),
            input,
            position: size_of::<Greeting>(),
            decoder: Decoder::new(),
            answer: None,
            burst: Burst::default(),
            loans: Loans::default(),
            is_mid_frame: false,
            wants_room: false,
            listed: false,
        }
    }

    /// Whether the peer may still turn out to have dialed. It dials once at most, so anything else is a replay.
    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(self.phase, Phase::Dialed)
    }

    /// Whether the peer's host has stopped answering.
    pub(crate) fn is_unreachable(&self) -> bool {
        self.opened.elapsed() > SILENCE_LIMIT && socket::silence(&self.outbox.lock().socket) > SILENCE_LIMIT
    }

    /// Takes the connection of a peer that dialed at the same time.
    pub(crate) fn cross(&mut self, socket: OwnedFd, credentials: &Credentials, readiness: &mut Readiness) {
        self.phase = if credentials.own.rank() < self.peer {
            Phase::Staying { has_invited: false }
        } else {
            self.answer = None;
            Phase::Moving(credentials.greet(&credentials.own, self.peer))
        };
        self.read_from(Arc::new(socket), readiness);
    }

    fn read_from(&mut self, socket: Arc<OwnedFd>, readiness: &mut Readiness) {
        readiness.forget(&self.input);
        (self.input, self.position) = (socket, size_of::<Greeting>());
        readiness.watch(self.peer, &self.input);
    }

    /// Takes the next step towards one connection. It is called only between two outgoing frames.
    #[inline]
    pub(crate) fn converge(&mut self) {
        match self.phase {
            Phase::Staying { has_invited: false } => {
                self.outbox.lock().hold(&[INVITATION]);
                self.phase = Phase::Staying { has_invited: true };
            }
            Phase::Moving(greeting) if self.decoder.invited => {
                let mut outbox = self.outbox.lock();
                // The kernel gives up on the unsent bytes of a closed socket if the peer is slow to read.
                if outbox.is_empty() && socket::unsent(&outbox.socket) == 0 {
                    outbox.redirect(Arc::clone(&self.input), greeting);
                    self.phase = Phase::Settled;
                }
            }
            _ => {}
        }
    }

    /// Puts the receipts that are owed in front of the next write, unless a frame is partly out.
    #[inline]
    pub(crate) fn give_receipts(&mut self) {
        if self.decoder.owed.receipts > 0 && !self.is_mid_frame {
            let mut outbox = self.outbox.lock();
            (0..std::mem::take(&mut self.decoder.owed).receipts).for_each(|_| outbox.hold(&[RECEIPT]));
        }
    }

    /// Delivers what has arrived, and says whether there may be more.
    #[inline]
    pub(crate) fn receive(
        &mut self,
        buffer: &mut [u8],
        credentials: &Credentials,
        readiness: &mut Readiness,
        sink: &mut impl Sink,
        summary: &mut ReadSummary,
    ) -> Result<bool, Ended> {
        for _ in 0..READS_PER_TURN {
            let reads_own = !matches!(self.phase, Phase::Staying { .. });
            let outcome = if self.answer.is_some() && reads_own {
                self.read_answer(credentials)
            } else {
                self.read_frames(buffer, sink, summary)
            };
            match outcome {
                Ok(true) if !summary.enough => {}
                Err(Ended::Closed)
                    if matches!(self.phase, Phase::Staying { .. }) && self.decoder.is_between_frames() =>
                {
                    let own = Arc::clone(&self.outbox.lock().socket);
                    self.read_from(own, readiness);
                    self.phase = Phase::Settled;
                }
                other => return other,
            }
        }
        Ok(true)
    }

    fn read_answer(&mut self, credentials: &Credentials) -> Result<bool, Ended> {
        let Some((listener, partial)) = &mut self.answer else { return Ok(true) };
        let Some(greeting) = partial.read(&self.input)? else { return Ok(false) };
        if !credentials.is_answer(listener, &greeting) {
            return Err(Ended::Impostor);
        }
        (self.phase, self.answer) = (Phase::Settled, None);
        Ok(true)
    }

    /// Reads once, and says whether that filled all the room it had.
    #[inline]
    fn read_frames(
        &mut self,
        buffer: &mut [u8],
        sink: &mut impl Sink,
        summary: &mut ReadSummary,
    ) -> Result<bool, Ended> {
        let buffer = shifted(buffer, self.position);
        let landing = if self.decoder.missing() >= LANDING { sink.landing(self.peer) } else { None };
        let (into, lands) = match landing {
            Some(landing) if landing.len() >= LANDING => (landing, true),
            _ => (&mut *buffer, false),
        };
        let (bytes, room) = (socket::read(&self.input, into)?, into.len());
        if bytes == 0 {
            return Ok(false);
        }
        summary.arrived = true;
        self.position = self.position.wrapping_add(bytes);
        let flow = if lands {
            self.decoder.pass(bytes);
            sink.landed(self.peer, bytes)
        } else {
            self.decoder.feed(self.peer, &buffer[..bytes], sink)?
        };
        summary.enough |= flow == Flow::Enough;
        Ok(bytes == room)
    }

    pub(crate) fn close(self, readiness: &mut Readiness) {
        readiness.forget(&self.input);
    }
}

#[cfg(test)]
mod tests;
