//! Which of a peer's addresses to dial.
//!
//! Some of a host's addresses lead nowhere, or into a firewall that says nothing. So all are dialed at once and the
//! first to connect is kept, for that peer and for the others on its host.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use crate::socket::{self, Ended, SILENCE_LIMIT};

/// The addresses that a process offers, the best first.
pub(crate) type IpList = Arc<[IpAddr]>;

/// Connections under way to one listener.
pub(crate) struct Race {
    attempts: Vec<(IpAddr, Arc<OwnedFd>)>,
    port: u16,
    failure: Ended,
    began: Instant,
}

impl Race {
    pub(crate) fn begin(addresses: &[IpAddr], port: u16) -> Self {
        let mut race = Self { attempts: Vec::new(), port, failure: Ended::NoAddress, began: Instant::now() };
        for &ip in addresses {
            match socket::dial(SocketAddr::new(ip, port)) {
                Ok(socket) => race.attempts.push((ip, Arc::new(socket))),
                Err(error) => race.failure = Ended::Failed(error),
            }
        }
        race
    }

    pub(crate) fn sockets(&self) -> impl Iterator<Item = Arc<OwnedFd>> {
        self.attempts.iter().map(|(_, socket)| Arc::clone(socket))
    }

    /// The winner, once there is one.
    pub(crate) fn decide(&mut self) -> Result<Option<(IpAddr, Arc<OwnedFd>)>, Ended> {
        let mut winner = None;
        self.attempts.retain(|(ip, socket)| match socket::is_connected(socket) {
            Ok(connected) => {
                winner = winner.take().or(connected.then(|| (*ip, Arc::clone(socket))));
                true
            }
            Err(error) => {
                self.failure = Ended::Failed(error);
                false
            }
        });
        match winner {
            // Left silent while this process computed, it was closed as a stranger's.
            Some((ip, socket)) if socket::is_hung_up(&socket) && self.began.elapsed() > SILENCE_LIMIT => {
                *self = Self::begin(&[ip], self.port);
                Ok(None)
            }
            None if self.attempts.is_empty() => Err(self.failure),
            None if self.began.elapsed() > SILENCE_LIMIT => Err(Ended::Silent),
            winner => Ok(winner),
        }
    }
}

/// What this process knows of the addresses of other hosts.
pub(crate) struct Reachability {
    pub(crate) own: IpList,
    /// The address that won, for each list that a peer has offered.
    winners: HashMap<IpList, Option<IpAddr>>,
}

impl Reachability {
    pub(crate) fn new(own: IpList) -> Self {
        Self { own, winners: HashMap::new() }
    }

    /// The one copy of a list, which all the processes of a host share.
    pub(crate) fn intern(&mut self, ips: IpList) -> IpList {
        let entry = self.winners.entry(ips);
        let shared = Arc::clone(entry.key());
        entry.or_default();
        shared
    }

    /// What is worth dialing. An address that both hosts have, as a container bridge's, leads back to this one.
    pub(crate) fn worth_dialing(&self, ips: &IpList) -> Vec<IpAddr> {
        if let Some(&Some(winner)) = self.winners.get(ips) {
            return vec![winner];
        }
        let foreign: Vec<IpAddr> = ips.iter().copied().filter(|ip| !self.own.contains(ip)).collect();
        if foreign.is_empty() { ips.iter().copied().take(1).collect() } else { foreign }
    }

    pub(crate) fn note_winner(&mut self, ips: &IpList, winner: IpAddr) {
        self.winners.insert(Arc::clone(ips), Some(winner));
    }
}
