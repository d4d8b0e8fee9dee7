//! The line to a process that has no launcher of ours, and has started this one to spawn a job.

use crate::polling::{Inflow, Outflow, Ready, Watch};
use rankwire_bootstrap::request::{LauncherRequest, Outcome, Spawn};
use rankwire_bootstrap::wire::Message;
use std::io::{self, Stdin};

/// Standard input is a socket.
pub struct ExternalParent {
    inflow: Inflow<Stdin>,
    outflow: Outflow<Stdin>,
    pub has_asked: bool,
}

impl ExternalParent {
    pub fn new() -> io::Result<Self> {
        Ok(Self { inflow: Inflow::new(io::stdin())?, outflow: Outflow::new(io::stdin())?, has_asked: false })
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inflow.watch(watch);
        self.outflow.watch(watch);
    }

    /// Its request, once that has come.
    pub fn serve(&mut self, ready: &Ready) -> Option<Spawn> {
        self.outflow.flush();
        if ready.has(&self.inflow.source) {
            self.inflow.read();
        }
        match Message::take(&mut self.inflow.received, usize::MAX) {
            Ok(None) => return None,
            Ok(Some(Message::Request(_, LauncherRequest::Spawn(spawn)))) => {
                self.has_asked = true;
                return Some(spawn);
            }
            // The header of the refusal tells a program of another version which one is ours.
            _ => self.outflow.send(Message::Refused.encode().into()),
        }
        (self.inflow.received, self.inflow.ended) = (Vec::new(), true);
        None
    }

    pub fn has_gone(&self) -> bool {
        self.inflow.ended
    }

    pub fn answer(&mut self, outcome: Outcome) {
        self.outflow.send(Message::Outcome(0, outcome).encode().into());
    }
}
