//! Which of a peer's addresses to dial.
//!
//! Some of a host's addresses lead nowhere, or into a firewall that says nothing. So all are dialed at once, and the
//! best that connects promptly is kept, for that peer and for the others on its host.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::socket::{self, Ended, SILENCE_LIMIT};

/// How long a better address is waited for once a worse one has connected. The first packet to a host may have to wait for
/// ARP, and on InfiniBand for the subnet manager.
pub(crate) const PATIENCE: Duration = Duration::from_millis(100);
/// After waiting in vain for so many hosts in a row, a process takes the first address that connects.
const MOST_VAIN_WAITS: u32 = 3;

/// The addresses that a process offers, the best first.
pub(crate) type IpList = Arc<[IpAddr]>;

/// Connections under way to one listener.
pub(crate) struct Race {
    attempts: Vec<(IpAddr, Arc<OwnedFd>)>,
    port: u16,
    failure: Ended,
    began: Instant,
    patience: Duration,
    /// The last of the attempts has connected, and is not the only one.
    has_runner_up: bool,
}

impl Race {
    pub(crate) fn begin(addresses: &[IpAddr], port: u16, patience: Duration) -> Self {
        let mut race = Self {
            attempts: Vec::new(),
            port,
            failure: Ended::NoAddress,
            began: Instant::now(),
            patience,
            has_runner_up: false,
        };
        for &ip in addresses {
            match socket::dial(SocketAddr::new(ip, port)) {
                Ok(socket) => race.attempts.push((ip, Arc::new(socket))),
                Err(error) => race.failure = Ended::Failed(error),
            }
        }
        race
    }

    /// Those to sleep on: all but one that has connected, and waits for better ones.
    pub(crate) fn sockets(&self) -> impl Iterator<Item = Arc<OwnedFd>> {
        self.attempts[..self.attempts.len() - usize::from(self.has_runner_up)].iter().map(|(_, it)| Arc::clone(it))
    }

    /// Whether the winner was not the best of those that had not failed.
    pub(crate) fn was_in_vain(&self) -> bool {
        self.has_runner_up
    }

    /// The winner, once there is one.
    pub(crate) fn decide(&mut self) -> Result<Option<(IpAddr, Arc<OwnedFd>)>, Ended> {
        let mut winner = None;
        self.attempts.retain(|(ip, socket)| match socket::is_connected(socket) {
            // It is worse than one that has connected.
            _ if winner.is_some() => false,
            Ok(connected) => {
                winner = connected.then(|| (*ip, Arc::clone(socket)));
                true
            }
            Err(error) => {
                self.failure = Ended::Failed(error);
                false
            }
        });
        self.has_runner_up = winner.is_some() && self.attempts.len() > 1;
        match winner {
            Some(_) if self.has_runner_up && self.began.elapsed() < self.patience => Ok(None),
            // Left silent while this process computed, it was closed as a stranger's.
            Some((ip, socket)) if socket::is_hung_up(&socket) && self.began.elapsed() > SILENCE_LIMIT => {
                *self = Self::begin(&[ip], self.port, self.patience);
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
    vain_waits: u32,
}

impl Reachability {
    pub(crate) fn new(own: IpList) -> Self {
        Self { own, winners: HashMap::new(), vain_waits: 0 }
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

    /// For the next race.
    pub(crate) fn patience(&self) -> Duration {
        if self.vain_waits < MOST_VAIN_WAITS { PATIENCE } else { Duration::ZERO }
    }

    pub(crate) fn note_winner(&mut self, ips: &IpList, winner: IpAddr, race: &Race) {
        if self.winners.insert(Arc::clone(ips), Some(winner)).flatten().is_none() {
            self.vain_waits = if race.was_in_vain() { self.vain_waits.saturating_add(1) } else { 0 };
        }
    }
}
