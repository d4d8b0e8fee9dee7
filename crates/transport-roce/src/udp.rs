//! Rankwire's frames on reliable queue pairs, over one UDP socket.

mod address;
mod background;
mod batch;
mod driver;
mod link;
mod liveness;
mod peers;
mod record;
#[allow(unsafe_code)]
mod remote;
#[allow(unsafe_code)]
mod socket;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;
use std::{fmt, io};

use rankwire_transport::liveness::Responder;
use rankwire_transport::{
    BackgroundThread, Capabilities, LinkError, PeerDown, PeerId, Progress, RemoteMemory, Secret, Sink, Source,
    Transport, Urgency, bind_in_range,
};
use zerocopy::IntoBytes;

use crate::queue::Mtu;
use address::Credentials;
use driver::Driver;
use socket::Socket;

/// Asking first costs a round trip, estimated to equal the copy of an unexpected message of this size.
const EAGER_LIMIT: usize = 256 << 10;

/// With the time that checks take to notice, a dead peer is an error within 30 seconds.
const PATIENCE: Duration = Duration::from_secs(20);
/// With less, a running peer could not answer between two checks, and would pass for a stopped one.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// What a process needs in order to listen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The IPv4 address to listen on, which peers send to. `None` is 127.0.0.1.
    pub bind: Option<IpAddr>,
    /// `None` is 4096 on loopback and 1024 elsewhere. A pair of processes uses the smaller of theirs.
    pub mtu: Option<Mtu>,
    /// The ports to choose from, for a firewall that opens only those, to both UDP and TCP. `None` is any.
    pub ports: Option<RangeInclusive<u16>>,
    /// The silence after which a peer that is not stopped is lost: 20 seconds unless changed, and at least one.
    pub patience: Duration,
    me: PeerId,
    secret: Secret,
    version: u32,
}

impl Config {
    /// For the process that its peers know as `me`. All must have the same `secret` and protocol `version`.
    pub fn new(me: PeerId, secret: [u8; 32], version: u32) -> Self {
        Self { bind: None, mtu: None, ports: None, patience: PATIENCE, me, secret: Secret::new(&secret), version }
    }
}

/// Frames over RoCE v2 queue pairs that are made on first use.
///
/// A queue pair's number, P_Key and first sequence numbers come from the job's secret, which keeps strangers out.
/// That does not hide or protect the frames from someone who can watch the network between two hosts.
///
/// A thread acknowledges, retransmits and serves [`RemoteMemory`] while the program computes. A peer is lost when its
/// host says that its port is closed, or after [`Config::patience`]; a stopped process is waited for. Dropping the
/// transport waits until every peer has the frames that were sent to it, or is lost.
///
/// ```
/// use rankwire_transport::{PeerId, Progress, Transport, Urgency, kit::Recorder};
/// use rankwire_transport_roce::{Config, RoceTransport};
///
/// let (secret, version) = ([7; 32], 1);
/// let mut first = RoceTransport::listen(Config::new(PeerId(0), secret, version))?;
/// let mut second = RoceTransport::listen(Config::new(PeerId(1), secret, version))?;
/// first.add_peer(PeerId(1), &second.address())?;
/// assert_eq!(first.send(PeerId(1), b"head", &mut &b"x"[..], Urgency::Now), Ok(Progress::Sent));
///
/// let mut recorder = Recorder::default();
/// while recorder.frames.is_empty() {
///     second.poll(None, &mut recorder);
/// }
/// assert_eq!(recorder.frames[0].payload, b"x");
/// # Ok::<(), rankwire_transport::LinkError>(())
/// ```
pub struct RoceTransport {
    driver: Arc<Mutex<Driver>>,
    _thread: (mpsc::Sender<()>, BackgroundThread),
}

fn lock(driver: &Mutex<Driver>) -> MutexGuard<'_, Driver> {
    // The background thread would take a poisoned lock for a busy one, and never answer again.
    driver.lock().inspect_err(|_| driver.clear_poison()).unwrap_or_else(PoisonError::into_inner)
}

/// Takes one port number for both UDP and TCP.
fn bind(ip: Ipv4Addr, port: u16) -> io::Result<(Socket, Responder)> {
    let responder = Responder::bind((ip, port).into())?;
    Ok((Socket::bind(SocketAddrV4::new(ip, responder.local_addr()?.port()))?, responder))
}

impl RoceTransport {
    /// Starts to listen.
    pub fn listen(config: Config) -> Result<Self, LinkError> {
        let ip = config.bind.map_or(Ipv4Addr::LOCALHOST.into(), |ip| ip.to_canonical());
        let refuse =
            |why: &dyn fmt::Display| LinkError(format!("rank {} cannot listen for RoCE on {ip}: {why}", config.me.0));
        let IpAddr::V4(ip) = ip else { return Err(refuse(&"IPv6 is not supported; use IPv4, or the tcp transport")) };
        if ip.is_unspecified() || ip.is_multicast() || ip.is_broadcast() {
            return Err(refuse(&"peers cannot send to that; name one of the host's addresses"));
        }
        if config.patience < LEAST_PATIENCE {
            return Err(refuse(&format_args!("a patience of {:?} is less than {LEAST_PATIENCE:?}", config.patience)));
        }
        let (socket, responder) =
            bind_in_range(config.me, &[ip.into()], config.ports.clone(), |place| bind(ip, place.port()))
                .map_err(|error| refuse(&error))?;
        let mtu = config.mtu.unwrap_or(if ip.is_loopback() { Mtu::MAX } else { Mtu::ETHERNET });
        let credentials = Credentials::new(&config, &socket, mtu).map_err(|error| refuse(&error))?;
        let driver = Arc::new(Mutex::new(Driver::new(socket, credentials, config.patience)));
        let thread = background::start(Arc::clone(&driver), responder)
            .map_err(|error| refuse(&format_args!("the thread for acknowledgements cannot start: {error}")))?;
        Ok(Self { driver, _thread: thread })
    }

    /// What peers pass to [`Transport::add_peer`]. It does not hold the secret.
    pub fn address(&self) -> Vec<u8> {
        lock(&self.driver).credentials.own.as_bytes().to_vec()
    }

    /// The IP address and port that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        lock(&self.driver).credentials.own.socket().into()
    }
}

impl Transport for RoceTransport {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("roce", EAGER_LIMIT)
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        lock(&self.driver).add_peer(peer, address)
    }

    fn needs_address(&self, peer: PeerId) -> bool {
        lock(&self.driver).needs_address(peer)
    }

    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        lock(&self.driver).write(peer, header, payload, urgency)
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        lock(&self.driver).write(peer, &[], payload, Urgency::Now)
    }

    fn flush(&mut self) -> bool {
        lock(&self.driver).flush()
    }

    fn poll(&mut self, _awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        lock(&self.driver).poll(sink)
    }

    fn sleep(&mut self, limit: Duration) {
        // The lock is kept, so that the background thread cannot take the packet that should end the sleep.
        lock(&self.driver).sleep(limit);
    }

    fn remote_memory(&mut self, _peer: PeerId) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}

impl Drop for RoceTransport {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            lock(&self.driver).close();
        }
    }
}
