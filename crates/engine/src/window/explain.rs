//! What the waits of a window are for, in reports of deadlocks.

use rankwire_diagnose::Need;
use rankwire_transport::Transport;

use super::{Lock, WindowId, Windows};
use crate::{Awaited, Engine};

impl Windows {
    /// Whether a far origin waits for a lock that this rank could grant, having yet to see that it was released.
    pub(crate) fn owes_lock(&self) -> bool {
        let is_free = |id, lock| self.find(id).is_some_and(|window| window.own_control().obstacle(lock).is_none());
        self.service.claims.iter().any(|(id, claim, _)| is_free(*id, claim.lock))
    }
}

impl<T: Transport> Engine<T> {
    /// For what a target gives whatever its program does.
    pub(super) fn explain_answer(&self, id: WindowId, rank: u32) -> Awaited {
        Awaited::new(Need::Nothing, format!("an answer from rank {rank}, on {}", self.name_of(id.comm())))
    }

    /// Only an exclusive holder on this host is known. Otherwise any other rank may be the one to let go.
    pub(super) fn explain_lock(&self, id: WindowId, rank: u32, lock: Lock) -> Awaited {
        let Some(window) = self.windows.find(id) else { return Awaited::default() };
        let others = window.members.iter().filter(|member| member.peer != self.me).map(|member| member.peer.0);
        let (need, holder) = match window.members[rank as usize].control.map(|control| control.obstacle(lock)) {
            Some(None) => return Awaited::default(),
            Some(Some(Some(holder))) => {
                (Need::Program(window.members[holder as usize].peer.0), format!("rank {holder}"))
            }
            _ => (Need::AnyProgram(others.collect()), "another rank".into()),
        };
        let (kind, name) = (if lock == Lock::Shared { "a shared" } else { "an exclusive" }, self.name_of(id.comm()));
        Awaited::new(need, format!("{kind} lock on rank {rank}, which {holder} has locked, on {name}"))
    }
}
