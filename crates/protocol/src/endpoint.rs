//! One process's end of all its messages: the tables, progress, and the end of a transfer.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use rankwire_matching::{Matcher, Pattern};
use rankwire_slab::Slab;
use rankwire_transport::{Flow, LinkError, PeerId, PeerTable, Region, Transport};

use crate::arrival::Inbound;
use crate::credit::Credit;
use crate::frame::{Control, Kind};
use crate::message::{Message, MessageId, Spares};
use crate::outbox::Outbox;
use crate::rendezvous::device_copy::DeviceCopies;
use crate::rendezvous::rdma::Rdma;
use crate::rendezvous::{Pull, Requested};
use crate::retraction::Retractable;
use crate::tools::annotation::Observer;
use crate::transfer::{Interest, State, Transfer};
use crate::{Buffer, Ending, Limits, Outcome, TransferId};

#[derive(Default)]
pub(crate) struct Peer {
    pub credit: Credit,
    /// The peer is in [`Tables::backlog`].
    pub backlogged: bool,
    pub inbound: Inbound,
    pub outbox: Outbox,
    pub rdma: Option<Box<Rdma>>,
    pub device_copies: Option<Box<DeviceCopies>>,
    pub down: Option<LinkError>,
    /// Of every kind but [`Kind::Eager`].
    pub frames_sent: u64,
    pub frames_received: u64,
}

/// All of an endpoint but its link, so that it can be the link's sink.
#[derive(Default)]
pub(crate) struct Tables {
    pub me: PeerId,
    pub limits: Limits,
    pub peers: PeerTable<Peer>,
    pub matcher: Matcher<TransferId, MessageId>,
    pub transfers: Slab<TransferId, Transfer>,
    pub messages: Slab<MessageId, Message>,
    pub spares: Spares,
    /// The messages that matched probes have taken out of the matcher, with their labels.
    pub claimed: BTreeMap<MessageId, u64>,
    pub retractable: Retractable,
    /// Of the transfers that have ended and were [to give one](Endpoint::notify_at_end).
    notices: VecDeque<u64>,
    /// The peers with something in their outbox.
    pub backlog: Vec<PeerId>,
    pub pulls: Vec<Pull>,
    pub requested: Requested,
    /// The receives that will read their messages from mapped memory.
    pub mapped_reads: VecDeque<(TransferId, Region)>,
    /// The transfer whose end lets the current poll stop.
    pub awaited: Option<TransferId>,
    pub observer: Option<Box<Observer>>,
    /// The link's [`Transport::prepare_landing`].
    pub prepare_landing: Option<fn(&mut [u8])>,
    /// Some peer has gone down.
    pub has_losses: bool,
    pub beginnings: u64,
    pub endings: u64,
}

/// Sends and receives messages over a transport. Nothing here blocks.
pub struct Endpoint<T> {
    pub(crate) link: T,
    pub(crate) tables: Tables,
    original_peers: u32,
    known_peers: u32,
}

impl Tables {
    /// The peer of a transfer, unless that is unknown or is this process.
    #[inline(always)]
    fn remote_peer(&self, id: TransferId) -> Option<PeerId> {
        self.transfers.get(id)?.peer.filter(|&peer| peer != self.me)
    }

    #[inline(always)]
    pub fn begin_transfer(
        &mut self,
        state: State,
        peer: Option<PeerId>,
        buffer: Buffer,
    ) -> (TransferId, &mut Transfer) {
        self.beginnings += 1;
        let (id, transfer) = self.transfers.occupy();
        transfer.begin(state, peer, buffer);
        (id, transfer)
    }

    #[inline(always)]
    pub fn end(&mut self, id: TransferId, ending: Ending) -> Flow {
        self.endings += 1;
        let transfer = &mut self.transfers[id];
        transfer.state = State::Done(ending);
        if transfer.interest != Interest::Polled {
            self.notify_or_forget(id);
        }
        if self.awaited == Some(id) { Flow::Enough } else { Flow::Continue }
    }

    #[inline(never)]
    fn notify_or_forget(&mut self, id: TransferId) {
        match self.transfers[id] {
            Transfer { interest: Interest::Notified, notice, .. } => self.notices.push_back(notice),
            _ => self.forget(id),
        }
    }

    #[inline(always)]
    fn forget(&mut self, id: TransferId) {
        self.transfers[id].clear();
        self.transfers.vacate(id);
    }

    /// Ends everything that needs `peer`. Its messages that have arrived whole can still be received.
    #[cold]
    pub fn lose(&mut self, peer: PeerId, cause: LinkError) {
        let record = self.peers.record(peer);
        record.down.get_or_insert(cause);
        record.credit.close();
        self.has_losses = true;
        self.abandon(peer);
        let record = self.peers.record(peer);
        (record.inbound, record.outbox, record.device_copies) = Default::default();
        let doomed = |transfer: &Transfer| transfer.peer == Some(peer) && transfer.outcome().is_none();
        let doomed: Vec<TransferId> = self.transfers.iter().filter(|(_, t)| doomed(t)).map(|(id, _)| id).collect();
        for id in doomed {
            self.fail(id, peer);
        }
    }

    fn fail(&mut self, id: TransferId, lost: PeerId) {
        if let State::Posted(key) = self.transfers[id].state {
            self.matcher.cancel_receive(key);
        }
        self.transfers[id].buffer.end_transfer();
        self.withdraw(lost, id);
        self.end(id, Ending::Lost(lost));
    }

    fn cancel(&mut self, id: TransferId) {
        let Some(transfer) = self.transfers.get(id) else { return };
        match (transfer.state, transfer.peer) {
            (State::Posted(key), _) => drop(self.matcher.cancel_receive(key)),
            (State::Queued { .. }, Some(peer)) => {
                if transfer.buffer.is_described() {
                    self.answer(peer, Control::new(Kind::Cancel, 0, id.to_bits(), 0));
                }
                self.withdraw(peer, id);
            }
            (State::Offered, Some(peer)) if peer == self.me && self.retract(peer, id.to_bits()) => {}
            (State::Offered | State::Leaving { synchronous: true }, Some(peer)) if peer != self.me => {
                return self.answer(peer, Control::new(Kind::Cancel, 0, id.to_bits(), 0));
            }
            _ => return,
        }
        self.end(id, Ending::Cancelled);
    }
}

impl<T: Transport> Endpoint<T> {
    /// The endpoint of process `me`, which is one of the first `peers` peers.
    pub fn new(link: T, me: PeerId, peers: u32, mut limits: Limits) -> Self {
        limits.serve(limits.window);
        let tables = Tables { me, limits, prepare_landing: Some(T::prepare_landing), ..Tables::default() };
        Self { link, tables, original_peers: peers, known_peers: peers }
    }

    /// Replaces a link that has reached no peer, and the limits that came with it.
    pub fn replace_link(&mut self, link: T, mut limits: Limits) {
        limits.serve(limits.window);
        (self.link, self.tables.limits) = (link, limits);
    }

    /// Adds a peer that the link has been told of, and whose [window](Limits::window) is `window`.
    pub fn add_known_peer(&mut self, window: usize) -> PeerId {
        self.tables.limits.serve(window);
        self.known_peers += 1;
        PeerId(self.known_peers - 1)
    }

    /// Whether `peer` is one of those that the endpoint was made with.
    pub fn is_original(&self, peer: PeerId) -> bool {
        peer.0 < self.original_peers
    }

    /// The transport, to sleep on or to share slots through. Frames must not be sent or polled through it.
    #[inline]
    pub fn link(&mut self) -> &mut T {
        &mut self.link
    }

    /// Takes what has arrived and sends what there is room for; says whether anything moved. It returns early
    /// once `awaited` has ended, and never spins: see [`Endpoint::watch`].
    #[inline]
    pub fn progress(&mut self, awaited: Option<TransferId>) -> bool {
        self.poll(awaited, awaited.and_then(|id| self.tables.remote_peer(id)))
    }

    #[inline(always)]
    fn poll(&mut self, awaited: Option<TransferId>, its_peer: Option<PeerId>) -> bool {
        self.tables.awaited = awaited;
        let arrived = self.link.poll(its_peer, &mut self.tables);
        let moved = self.send_backlog() | arrived;
        (!self.tables.mapped_reads.is_empty() && self.read_mapped()) | moved
    }

    /// Like [`Endpoint::progress`], but first spins, for about a microsecond at most, until the peer of `awaited` has sent
    /// something. It does not spin if frames wait to leave.
    ///
    /// A blocking call that has a core to itself should begin its wait with this, which notices a prompt reply sooner.
    #[inline(always)]
    pub fn watch(&mut self, awaited: TransferId) -> bool {
        let peer = self.tables.remote_peer(awaited);
        if let Some(peer) = peer.filter(|_| self.tables.backlog.is_empty() && self.tables.mapped_reads.is_empty()) {
            self.link.watch(peer);
        }
        self.poll(Some(awaited), peer)
    }

    /// Pushes out what the link held back, and says whether no frame is left to send.
    pub fn flush(&mut self) -> bool {
        self.link.flush() && self.tables.backlog.is_empty()
    }

    /// How many transfers have ended so far. While it stays the same, none has.
    #[inline]
    pub fn endings(&self) -> u64 {
        self.tables.endings
    }

    /// How many messages have come before their receives so far.
    #[inline]
    pub fn early_arrivals(&self) -> u64 {
        self.tables.matcher.messages_pushed()
    }

    /// Whether any transfer has not ended, or a frame waits to leave.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.tables.beginnings != self.tables.endings || !self.tables.backlog.is_empty()
    }

    /// Takes what has arrived, and then treats `peer` as if its link had gone down.
    pub fn lose(&mut self, peer: PeerId, cause: LinkError) {
        if peer != self.tables.me && peer.0 < self.known_peers {
            self.progress(None);
            self.tables.lose(peer, cause);
            self.send_backlog();
        }
    }

    /// Fails each posted receive from any source for which `lost` names a peer.
    pub fn fail_wildcards(&mut self, lost: impl Fn(&Pattern) -> Option<PeerId>) {
        let wildcards = self.tables.matcher.receives().filter(|(pattern, _)| pattern.source.is_none());
        let doomed: Vec<_> = wildcards.filter_map(|(pattern, &id)| Some((id, lost(&pattern)?))).collect();
        doomed.into_iter().for_each(|(id, peer)| self.tables.fail(id, peer));
    }

    /// Whether any peer is down. It stays true from then on, and [`Endpoint::loss`] says which.
    #[inline]
    pub fn has_losses(&self) -> bool {
        self.tables.has_losses
    }

    /// Why `peer` is down, if it is.
    pub fn loss(&self, peer: PeerId) -> Option<&LinkError> {
        self.tables.peers.get(peer)?.down.as_ref()
    }

    #[inline]
    fn attached(&self, id: TransferId) -> Option<&Transfer> {
        self.tables.transfers.get(id).filter(|transfer| transfer.interest != Interest::Detached)
    }

    /// Whether a transfer has ended; `None` if there is no such transfer.
    #[inline]
    pub fn is_done(&self, id: TransferId) -> Option<bool> {
        self.attached(id).map(|transfer| matches!(transfer.state, State::Done(_)))
    }

    /// Whether a transfer, even one that is detached, has yet to end.
    #[inline]
    pub fn is_under_way(&self, id: TransferId) -> bool {
        self.tables.transfers.get(id).is_some_and(|transfer| !matches!(transfer.state, State::Done(_)))
    }

    /// Whether frames wait for room in the link.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.tables.backlog.is_empty()
    }

    /// The outcome of a transfer that has ended.
    #[inline(always)]
    pub fn outcome(&self, id: TransferId) -> Option<Outcome> {
        self.attached(id)?.outcome()
    }

    /// The outcome of a transfer that has ended, which is then forgotten.
    #[inline(always)]
    pub fn finish(&mut self, id: TransferId) -> Option<Outcome> {
        let outcome = self.outcome(id)?;
        self.tables.forget(id);
        Some(outcome)
    }

    /// Like [`Endpoint::finish`], but only for a transfer that was delivered whole.
    #[inline(always)]
    pub fn finish_if_delivered(&mut self, id: TransferId) -> Option<Outcome> {
        self.tables.transfers.vacate_if(
            id,
            #[inline(always)]
            |transfer| {
                // A detached transfer is forgotten as it ends.
                let is_whole = |ended: &Outcome| ended.ending == Ending::Delivered && ended.length <= ended.capacity;
                transfer.outcome().filter(is_whole).inspect(|_| transfer.clear())
            },
        )
    }

    /// Gives a transfer a number of the caller's, which comes back in its outcome.
    #[inline]
    pub fn label(&mut self, id: TransferId, label: u64) {
        if let Some(transfer) = self.tables.transfers.get_mut(id) {
            transfer.label = label;
        }
    }

    /// Has [`Endpoint::next_notice`] give `notice` once a transfer has ended or is detached. Says `false`, and does
    /// nothing, if that has happened already or the transfer has another notice.
    #[inline]
    pub fn notify_at_end(&mut self, id: TransferId, notice: u64) -> bool {
        match self.tables.transfers.get_mut(id).filter(|transfer| !matches!(transfer.state, State::Done(_))) {
            Some(transfer) if transfer.interest == Interest::Polled => {
                (transfer.interest, transfer.notice) = (Interest::Notified, notice);
                true
            }
            found => found.is_some_and(|it| (it.interest, it.notice) == (Interest::Notified, notice)),
        }
    }

    /// Whether [`Endpoint::next_notice`] has one.
    #[inline]
    pub fn has_notices(&self) -> bool {
        !self.tables.notices.is_empty()
    }

    /// Takes the oldest notice of a transfer's end.
    #[inline]
    pub fn next_notice(&mut self) -> Option<u64> {
        self.tables.notices.pop_front()
    }

    /// Lets a transfer run to its end unobserved.
    pub fn detach(&mut self, id: TransferId) {
        if self.finish(id).is_none()
            && let Some(transfer) = self.tables.transfers.get_mut(id)
            && core::mem::replace(&mut transfer.interest, Interest::Detached) == Interest::Notified
        {
            self.tables.notices.push_back(transfer.notice);
        }
    }

    /// Asks that a transfer end without matching. It still has to be waited for, and may turn out delivered.
    pub fn cancel(&mut self, id: TransferId) {
        self.tables.cancel(id);
        self.send_backlog();
    }
}
