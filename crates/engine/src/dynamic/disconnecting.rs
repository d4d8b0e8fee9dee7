//! Ends job connections. A process says goodbye to one of another job when they share no communicator any more, or at
//! the end of MPI. A goodbye is a synchronous message, so once both are through, neither needs the other.

use std::collections::HashSet;
use std::io;

use rankwire_matching::{Envelope, Pattern};
use rankwire_multiplexer::Multiplexer;
use rankwire_protocol::{BY_PEER, Outgoing, Stage, TransferId};
use rankwire_transport::{LinkError, PeerId};

use super::Connects;
use crate::base::{Awaited, Buffer, CommId, Rank, Result, Tag, refuse};
use crate::comm::Lane;
use crate::peers::ConnectionState;
use crate::wait::Caller;

type Core = crate::request::Core<Multiplexer>;

/// The peers that some transfer is under way with.
fn busy_peers(core: &Core) -> HashSet<PeerId> {
    let peer = |id| match core.endpoint.inspect(id)?.0 {
        Stage::Posted(_, peer) => peer,
        Stage::Offered(_, peer) | Stage::Moving(peer) => Some(peer),
    };
    core.endpoint.pending().filter_map(peer).collect()
}

fn say_goodbye(core: &mut Core, peer: PeerId) {
    // This context is the same in every process, and has no other use between two of them.
    let Ok(context) = core.route(CommId::SELF).map(|alone| alone.context(0, Lane::Construction)) else { return };
    let (pattern, tag) = (Pattern { context, source: Some(Rank(peer.0)), tag: Some(Tag(0)) }, Tag(0));
    let mut outgoing = Outgoing::new(peer, Envelope { context, source: BY_PEER, tag });
    outgoing.synchronous = true;
    let receive = core.endpoint.receive(pattern, Some(peer), Buffer::default());
    let send = core.endpoint.send(outgoing, Buffer::default()).unwrap_or_else(|| core.endpoint.ended_send(0));
    core.peers.others.get_mut(peer).state = ConnectionState::Closing([send, receive]);
}

/// Says goodbye to those that nothing needs any more.
fn say_goodbyes(core: &mut Core) {
    let others = &core.peers.others;
    let unheld: Vec<PeerId> = others.connected().filter(|&peer| others.hold(peer).is_none()).collect();
    // A persistent request can be started after its communicator has been freed.
    if unheld.is_empty() || core.persistent_requests().any(|(comm, _)| core.route(comm).is_err()) {
        return;
    }
    let busy = busy_peers(core);
    unheld.into_iter().filter(|peer| !busy.contains(peer)).for_each(|peer| say_goodbye(core, peer));
}

/// The goodbye to `peer` and the one from it, once this process has said its own.
fn goodbyes(core: &Core, peer: PeerId) -> Option<[TransferId; 2]> {
    if let ConnectionState::Closing(both) = core.peers.others.get(peer)?.state { Some(both) } else { None }
}

fn is_over(core: &Core, transfer: TransferId) -> bool {
    core.endpoint.is_done(transfer) != Some(false)
}

fn have_both_said_goodbye(core: &Core, peer: PeerId) -> bool {
    goodbyes(core, peer).is_some_and(|both| both.into_iter().all(|goodbye| is_over(core, goodbye)))
}

/// Closes the connections on which all goodbyes are through. Their transports first deliver what they hold.
fn close_finished(core: &mut Core) {
    for connection in core.peers.others.connections().to_vec() {
        let peers = connection.clone().map(PeerId);
        let is_finished = peers.clone().all(|peer| have_both_said_goodbye(core, peer));
        if !is_finished || busy_peers(core).iter().any(|peer| connection.contains(&peer.0)) {
            continue;
        }
        for peer in peers {
            goodbyes(core, peer).into_iter().flatten().for_each(|goodbye| core.endpoint.detach(goodbye));
            core.endpoint.lose(peer, LinkError("it has been disconnected".into()));
        }
        core.endpoint.link().remove_connection(PeerId(connection.start));
        core.peers.others.close_connection(connection);
    }
}

/// Says the goodbyes that are due, and closes what is finished, unless that would mean a wait.
pub(super) fn release_unused(core: &mut Core) {
    say_goodbyes(core);
    if !core.peers.others.connections().is_empty() && core.endpoint.flush() {
        close_finished(core);
    }
}

/// Whether a process of this user's in this PID namespace has ended, even if it has not been waited for.
fn has_ended(pid: u32) -> bool {
    match std::fs::read(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" Z")),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

/// Waits until `transfers` gives none that is under way.
fn wait_for_all(caller: &mut Caller<impl Connects>, transfers: impl Fn(&Core) -> Vec<TransferId>) {
    caller.wait_until(
        |it| Awaited::all(transfers(it).into_iter().map(|id| it.explain(id.into()))),
        |it| transfers(it).into_iter().all(|id| is_over(it, id)).then_some(()),
    );
}

/// Returns once every process of another job that is still connected has come this far too, or has let go.
pub(super) fn disconnect_all(caller: &mut Caller<impl Connects>) {
    if caller.peers.others.connections().is_empty() {
        return;
    }
    caller.peers.others.connected().collect::<Vec<_>>().into_iter().for_each(|peer| say_goodbye(caller, peer));
    caller.wait_until(
        |_| Awaited::finalization(),
        |it| it.peers.others.open().all(|(peer, _)| have_both_said_goodbye(it, peer)).then_some(()),
    );
    // An exit closes no transport, and would lose the answer to a goodbye that one still holds.
    close_finished(caller);
}

impl<H: Connects> Caller<H> {
    /// For each check-in. Shared memory gives no sign of a death, and our launcher tells only of its own ranks'.
    pub(crate) fn look_after_connections(&mut self) {
        let alive = self.peers.others.open().filter(|&(peer, _)| self.endpoint.loss(peer).is_none());
        let dead: Vec<PeerId> = alive.filter(|(_, it)| it.pid.is_some_and(has_ended)).map(|it| it.0).collect();
        for peer in dead {
            while self.endpoint.progress(None) && busy_peers(self).contains(&peer) {}
            let cause = format!("{} has ended while it was connected", self.peers.others.title(peer));
            self.endpoint.lose(peer, LinkError(cause));
        }
        release_unused(self);
    }

    /// `MPI_Comm_disconnect`: waits for all members and for what is pending on `comm`, and frees it.
    pub fn disconnect_communicator(&mut self, comm: CommId) -> Result<()> {
        if comm == CommId::WORLD || comm == CommId::SELF {
            refuse!(Comm, "a predefined communicator cannot be disconnected");
        }
        let (route, lane) = (self.route(comm)?, Lane::Construction);
        let foreign = (0..route.members().size()).filter(|&member| self.peers.others.is_foreign(route.peer(member)));
        let ends: Vec<_> = foreign.map(|it| (route.to(it, lane, Tag(0)), route.from(it, lane, Tag(0)))).collect();

        let barrier = self.barrier_of_all_members(comm);
        if barrier.is_ok() {
            let is_on_comm = |core: &Core, id| core.endpoint.inspect(id).is_some_and(|it| it.2 == comm.to_bits());
            wait_for_all(self, |core| core.endpoint.pending().filter(|&id| is_on_comm(core, id)).collect());
        }
        self.free_communicator(comm)?;
        barrier?;

        // An empty message follows the goodbyes, if there are any, so that each knows whether the other has said one.
        let mut markers = Vec::new();
        for &(outgoing, (pattern, peer)) in &ends {
            markers.push(self.endpoint.receive(pattern, Some(peer), Buffer::default()));
            markers.extend(self.endpoint.send(outgoing, Buffer::default()));
        }
        wait_for_all(self, |_| markers.clone());
        markers.into_iter().for_each(|marker| self.endpoint.detach(marker));
        let said = ends.iter().filter_map(|&(_, (_, peer))| goodbyes(self, peer));
        let mutual: Vec<_> = said.filter(|&[_, receive]| is_over(self, receive)).map(|[send, _]| send).collect();
        wait_for_all(self, |_| mutual.clone());
        close_finished(self);
        Ok(())
    }
}
