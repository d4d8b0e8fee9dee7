//! Decides when a silent peer is lost. One that is only stopped is waited for.

use std::net::SocketAddrV4;
use std::time::Duration;

use rankwire_transport::liveness::{Probe, ProcessState};

/// A peer is lost after this many checks without a sign of life. They are counted, not timed, so that a process
/// which was itself stopped does not blame its peers.
pub(super) const CHECKS: u32 = 10;
/// Until then the silence may be that of an idle link, whose empty write has only just left.
const CHECKS_BEFORE_PROBING: u32 = 3;
/// With the checks that follow it, a stopped peer that is then cut off is lost within 30 seconds.
const HOST_SILENCE_LIMIT: Duration = Duration::from_secs(5);

/// One may be lost by chance.
const FAILED_TRIALS: u32 = 2;

/// Whether TCP reaches a peer while UDP does.
#[derive(Default)]
enum Tcp {
    #[default]
    Untried,
    /// With the number of trials that have failed.
    Trying(Probe, u32),
    Open,
    Blocked,
}

/// What is known of one peer.
#[derive(Default)]
pub(super) struct Liveness {
    tcp: Tcp,
    /// Since the last check.
    is_heard: bool,
    silent_checks: u32,
    probe: Option<Probe>,
    is_running: bool,
}

impl Liveness {
    pub(super) fn hear(&mut self) {
        (self.is_heard, self.silent_checks, self.probe, self.is_running) = (true, 0, None, false);
    }

    /// For a peer that has been heard since the last trial began.
    fn try_tcp(&mut self, place: SocketAddrV4) {
        let failures = match &self.tcp {
            Tcp::Untried => 0,
            Tcp::Trying(trial, failures) if trial.state() == ProcessState::Unreachable => failures + 1,
            Tcp::Trying(..) => return self.tcp = Tcp::Open,
            Tcp::Open | Tcp::Blocked => return,
        };
        self.tcp = match failures {
            FAILED_TRIALS => Tcp::Blocked,
            _ => Probe::start(place.into(), HOST_SILENCE_LIMIT).map_or(Tcp::Untried, |it| Tcp::Trying(it, failures)),
        };
    }

    /// Says whether the peer has been silent since the check before, or why it is lost.
    pub(super) fn check(&mut self, place: SocketAddrV4) -> Result<bool, &'static str> {
        if std::mem::take(&mut self.is_heard) {
            self.try_tcp(place);
        }
        self.silent_checks += 1;
        match self.probe.as_ref().map(Probe::state) {
            Some(ProcessState::Stopped) => {
                (self.silent_checks, self.is_running) = (1, false);
                return Ok(true);
            }
            state => self.is_running |= state == Some(ProcessState::Running),
        }
        self.probe = None;
        match self.silent_checks {
            ..CHECKS_BEFORE_PROBING => {}
            CHECKS_BEFORE_PROBING..=CHECKS => self.probe = Probe::start(place.into(), HOST_SILENCE_LIMIT).ok(),
            _ if self.is_running => {
                return Err(
                    "retries exceeded: it runs and TCP reaches it, but UDP does not; check firewalls and the MTU",
                );
            }
            // Then a stopped peer cannot be told from one that is cut off.
            _ if matches!(self.tcp, Tcp::Blocked) => self.silent_checks = CHECKS_BEFORE_PROBING,
            _ => return Err("retries exceeded: its host does not answer; check the host, the network and firewalls"),
        }
        Ok(self.silent_checks > 1)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};

    use super::*;

    /// Whether a peer that TCP never reaches is lost in a long silence, after it was heard at this many checks.
    fn is_lost_after(heard_checks: u32) -> bool {
        let not_listening = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        bind(&not_listening, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
        let place = getsockname(&not_listening).unwrap().try_into().unwrap();
        let mut liveness = Liveness::default();
        for _ in 0..heard_checks {
            liveness.hear();
            liveness.check(place).unwrap();
        }
        (0..5 * CHECKS).any(|_| liveness.check(place).is_err())
    }

    #[test]
    fn silence_is_no_sign_of_death_once_tcp_is_known_to_be_blocked() {
        assert_eq!([0, FAILED_TRIALS, FAILED_TRIALS + 1].map(is_lost_after), [true, true, false]);
    }
}
