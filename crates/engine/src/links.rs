//! The transports that this build has, as one, and how a job's ranks get connected.

use std::time::Duration;

use rankwire_bootstrap::Job;
use rankwire_protocol::{Limits, greeting, read_greeting};
use rankwire_transport::{
    Capabilities, LinkError, PeerDown, PeerId, Progress, Sink, Slots, Source, Transport, Urgency,
};
#[cfg(feature = "shm")]
use rankwire_transport_shm::ShmTransport;
#[cfg(feature = "tcp")]
use rankwire_transport_tcp::{Config, TcpTransport};

use crate::error::refuse;
use crate::settings::Settings;
use crate::{Engine, Error, Result};

/// The best first.
const BUILT_IN: &[&str] = &[
    #[cfg(feature = "shm")]
    "shm",
    #[cfg(feature = "tcp")]
    "tcp",
];

/// The transport that a job runs on.
#[allow(clippy::large_enum_variant, reason = "a process has one, and a box would be on the path of every message")]
pub enum Links {
    #[cfg(feature = "shm")]
    Shm(ShmTransport),
    #[cfg(feature = "tcp")]
    Tcp(Box<TcpTransport>),
}

/// The code of a transport that makes system calls is kept out of line, off the shared-memory path.
macro_rules! each {
    ($links:expr, $link:ident => $call:expr) => {
        match $links {
            #[cfg(feature = "shm")]
            Links::Shm($link) => $call,
            #[cfg(feature = "tcp")]
            Links::Tcp($link) => out_of_line(|| $call),
        }
    };
}

#[cfg(feature = "tcp")]
#[inline(never)]
fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

#[cfg(feature = "shm")]
impl Links {
    #[inline(always)]
    fn shm(&mut self) -> Option<&mut ShmTransport> {
        #[allow(irrefutable_let_patterns, reason = "it may be the only transport")]
        if let Self::Shm(link) = self { Some(link) } else { None }
    }
}

impl Transport for Links {
    fn capabilities(&self) -> Capabilities {
        each!(self, link => link.capabilities())
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        each!(self, link => link.add_peer(peer, address))
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        each!(self, link => link.send(peer, header, payload, urgency))
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        self.shm().is_some_and(
            #[inline(always)]
            |link| link.send_short(peer, header, payload),
        )
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn take_short<R>(
        &mut self,
        peer: Option<PeerId>,
        take: impl FnOnce(PeerId, &[u8], &[u8]) -> Option<R>,
    ) -> Option<R> {
        self.shm()?.take_short(peer, take)
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        each!(self, link => link.resume(peer, payload))
    }

    #[inline(always)]
    fn flush(&mut self) -> bool {
        each!(self, link => link.flush())
    }

    #[inline(always)]
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        each!(self, link => link.poll(awaited, sink))
    }

    fn sleep(&mut self, limit: Duration) {
        each!(self, link => link.sleep(limit))
    }

    fn read_remote(&mut self, peer: PeerId, address: u64, into: &mut [u8]) -> bool {
        each!(self, link => link.read_remote(peer, address, into))
    }

    #[inline(always)]
    fn slots(&mut self) -> Option<&mut dyn Slots> {
        each!(self, link => link.slots())
    }
}

fn open(job: &Job, name: &str) -> Result<(Links, Vec<u8>)> {
    let me = PeerId(job.rank());
    match name {
        #[cfg(feature = "shm")]
        "shm" => {
            let link = ShmTransport::new(me, job.size()).map_err(Error::other)?;
            if let Some(launcher) = job.launcher_pid() {
                rankwire_transport_shm::allow_reads_by_descendants_of(launcher);
            }
            let address = link.address();
            Ok((Links::Shm(link), address))
        }
        #[cfg(feature = "tcp")]
        "tcp" => {
            let config = Config::new(me, job.secret(), rankwire_protocol::VERSION);
            let link = TcpTransport::listen(config).map_err(Error::other)?;
            let address = link.address();
            Ok((Links::Tcp(Box::new(link)), address))
        }
        _ => refuse!(Other, "this program was built without the transport {name}; it has {}", BUILT_IN.join(" and ")),
    }
}

/// Opens the job's transport and tells it of every other rank.
pub(crate) fn connect(job: &mut Job, settings: &Settings) -> Result<Engine> {
    let name = job.transport().unwrap_or(BUILT_IN[0]).to_owned();
    let (mut links, address) = open(job, &name)?;
    let greetings = job.exchange(&greeting(&[name.as_bytes(), b":", &address].concat())).map_err(Error::other)?;
    for (rank, greeting) in (0..).zip(&greetings).filter(|&(rank, _)| rank != job.rank()) {
        let refused = |cause: &dyn std::fmt::Display| Error::other(format_args!("cannot talk to rank {rank}: {cause}"));
        let address = read_greeting(greeting).map_err(|cause| refused(&cause))?;
        let address = address.strip_prefix(name.as_bytes()).and_then(|rest| rest.strip_prefix(b":"));
        let address = address.ok_or_else(|| refused(&format_args!("it does not use {name}; give --transport")))?;
        links.add_peer(PeerId(rank), address).map_err(|cause| refused(&cause))?;
    }
    let limits = Limits::new(settings.eager_limit.unwrap_or(links.capabilities().eager_limit), job.size());
    Ok(Engine::new(links, job.id(), job.rank(), job.size(), limits, job.size() > job.cores()))
}
