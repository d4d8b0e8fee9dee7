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

/// What is known of one peer since it was last heard.
#[derive(Default)]
pub(super) struct Liveness {
    silent_checks: u32,
    probe: Option<Probe>,
    is_running: bool,
}

impl Liveness {
    /// Says whether the peer has been silent since the check before, or why it is lost.
    pub(super) fn check(&mut self, place: SocketAddrV4) -> Result<bool, &'static str> {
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
            _ => return Err("retries exceeded: its host does not answer; check the host, the network and firewalls"),
        }
        Ok(self.silent_checks > 1)
    }
}
