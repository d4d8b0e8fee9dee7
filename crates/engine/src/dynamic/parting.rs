//! Ends connections. A process says goodbye to one of another job when they share no communicator any more, or at
//! the end of MPI. A goodbye is a synchronous message, so once both are through, neither needs the other.

use std::collections::HashSet;
use std::ops::Range;

use rankwire_matching::{Envelope, Pattern};
use rankwire_protocol::{BY_PEER, Outgoing, Stage, TransferId};
use rankwire_transport::{LinkError, PeerId, Transport};

use super::host::has_ended;
use super::others::Standing;
use crate::collective::Scope;
use crate::communicator::Lane;
use crate::error::refuse;
use crate::request::Work;
use crate::{Access, Awaited, Buffer, Collective, CommId, Engine, Operands, Rank, Result, Tag};

impl<T: Transport> Engine<T> {
    /// The peers that some transfer is under way with.
    fn engaged(&self) -> HashSet<PeerId> {
        let peer = |id| match self.endpoint.inspect(id)?.0 {
            Stage::Posted(_, peer) => peer,
            Stage::Offered(_, peer) | Stage::Moving(peer) => Some(peer),
        };
        self.endpoint.pending().filter_map(peer).collect()
    }

    fn say_goodbye(&mut self, peer: PeerId) {
        // This context is the same in every process, and has no other use between two of them.
        let Ok(context) = self.route(CommId::SELF).map(|alone| alone.context(0, Lane::Construction)) else { return };
        let (pattern, tag) = (Pattern { context, source: Some(Rank(peer.0)), tag: Some(Tag(0)) }, Tag(0));
        let mut outgoing = Outgoing::new(peer, Envelope { context, source: BY_PEER, tag });
        outgoing.synchronous = true;
        let receive = self.endpoint.receive(pattern, Some(peer), Buffer::default());
        let send = self.endpoint.send(outgoing, Buffer::default()).unwrap_or_else(|| self.endpoint.ended_send(0));
        self.others.get_mut(peer).standing = Standing::Parting([send, receive]);
    }

    /// Says goodbye to those that nothing needs any more.
    pub(crate) fn say_goodbyes(&mut self) {
        let is_unheld = |&peer: &PeerId| self.others.get(peer).is_some_and(|it| it.hold.strong_count() == 0);
        let unheld: Vec<PeerId> = self.others.connected().filter(is_unheld).collect();
        // A persistent request can be started after its communicator has been freed.
        let is_standing = |work: &Work| matches!(work, Work::Persistent { .. } | Work::Partitioned(_));
        if unheld.is_empty() || self.tasks.values().any(|it| is_standing(&it.work) && self.route(it.comm).is_err()) {
            return;
        }
        let engaged = self.engaged();
        unheld.into_iter().filter(|peer| !engaged.contains(peer)).for_each(|peer| self.say_goodbye(peer));
    }

    fn is_over(&self, transfer: TransferId) -> bool {
        self.endpoint.is_done(transfer) != Some(false)
    }

    fn has_parted(&self, peer: PeerId) -> bool {
        let standing = self.others.get(peer).map(|it| it.standing);
        matches!(standing, Some(Standing::Parting(both)) if both.iter().all(|&it| self.is_over(it)))
    }
}

impl Engine {
    /// Frees the transports of the ties that all have parted from, unless that would mean a wait.
    pub(crate) fn close_ties(&mut self) {
        self.say_goodbyes();
        if !self.others.ties.is_empty() && self.endpoint.flush() {
            self.close_unused_ties();
        }
    }

    fn close_unused_ties(&mut self) {
        for tie in self.others.ties.clone() {
            if self.is_unused(&tie) {
                self.close_tie(tie);
            }
        }
    }

    fn is_unused(&self, tie: &Range<u32>) -> bool {
        tie.clone().all(|peer| self.has_parted(PeerId(peer))) && !self.engaged().iter().any(|it| tie.contains(&it.0))
    }

    /// Waits until the tie's transport has delivered what it holds.
    fn close_tie(&mut self, tie: Range<u32>) {
        for peer in tie.clone().map(PeerId) {
            let standing = std::mem::replace(&mut self.others.get_mut(peer).standing, Standing::Closed);
            if let Standing::Parting(both) = standing {
                both.into_iter().for_each(|transfer| self.endpoint.detach(transfer));
            }
            self.endpoint.lose(peer, LinkError("it has been disconnected".into()));
        }
        self.endpoint.link().remove_connection(PeerId(tie.start));
        self.others.ties.retain(|open| *open != tie);
    }

    /// For a look. Shared memory gives no sign of a death, and our launcher tells only of its own ranks'.
    pub(crate) fn look_after_ties(&mut self) {
        let unlost = self.others.open().filter(|&(peer, _)| self.endpoint.loss(peer).is_none());
        let dead: Vec<PeerId> = unlost.filter(|(_, it)| it.pid.is_some_and(has_ended)).map(|it| it.0).collect();
        for peer in dead {
            while self.endpoint.progress(None) && self.engaged().contains(&peer) {}
            let cause = format!("{} has ended while it was connected", self.others.title(peer));
            self.endpoint.lose(peer, LinkError(cause));
        }
        self.close_ties();
    }
}

impl Access {
    /// Waits until `transfers` gives none that is under way.
    fn outwait(&mut self, transfers: impl Fn(&Engine) -> Vec<TransferId>) {
        let explain = |it: &mut Engine| Awaited::all(transfers(it).into_iter().map(|id| it.explain(id.into())));
        self.wait_until(explain, |engine| transfers(engine).into_iter().all(|id| engine.is_over(id)).then_some(()));
    }

    /// `MPI_Comm_disconnect`: waits for all members and for what is pending on `comm`, and frees it.
    pub fn disconnect_communicator(&mut self, comm: CommId) -> Result<()> {
        if comm == CommId::WORLD || comm == CommId::SELF {
            refuse!(Comm, "a predefined communicator cannot be disconnected");
        }
        let barrier = self.set_up(comm, Scope::Everyone, &Collective::Barrier)?;
        let met = self.run_in_order(comm, &barrier, &Operands::default());
        if met.is_ok() {
            let is_its = |engine: &Engine, id| engine.endpoint.inspect(id).is_some_and(|it| it.2 == comm.to_bits());
            self.outwait(|engine| engine.endpoint.pending().filter(|&id| is_its(engine, id)).collect());
        }
        let route = &barrier.route;
        let foreign = (0..route.members.size()).filter(|&member| self.others.is_foreign(route.members.peer(member)));
        let ends =
            |member| (route.to(member, Lane::Construction, Tag(0)), route.from(member, Lane::Construction, Tag(0)));
        let ends: Vec<_> = foreign.map(ends).collect();
        drop(barrier);
        self.free_communicator(comm)?;
        met?;

        // A word that follows the goodbyes, if there are any, so that each knows whether the other has said one.
        let mut words = Vec::new();
        for &(outgoing, (pattern, peer)) in &ends {
            words.push(self.endpoint.receive(pattern, Some(peer), Buffer::default()));
            words.extend(self.endpoint.send(outgoing, Buffer::default()));
        }
        self.outwait(|_| words.clone());
        words.into_iter().for_each(|word| self.endpoint.detach(word));
        let mutual = |&(_, (_, peer)): &(_, (_, PeerId))| match self.others.get(peer)?.standing {
            Standing::Parting([send, receive]) if self.is_over(receive) => Some(send),
            _ => None,
        };
        let goodbyes: Vec<TransferId> = ends.iter().filter_map(mutual).collect();
        self.outwait(|_| goodbyes.clone());
        self.close_unused_ties();
        Ok(())
    }

    /// Returns once every process of another job that is still connected has come this far too, or has let go.
    pub(super) fn part_from_all(&mut self) {
        if self.others.ties.is_empty() {
            return;
        }
        self.others.connected().collect::<Vec<_>>().into_iter().for_each(|peer| self.say_goodbye(peer));
        let all_parted =
            |engine: &mut Engine| engine.others.open().all(|(peer, _)| engine.has_parted(peer)).then_some(());
        self.wait_until(|_| Awaited::finalization(), all_parted);
        // An exit closes no transport, and would lose the answer to a goodbye that one still holds.
        self.close_unused_ties();
    }
}
