//! The launcher's end of the bootstrap protocol: admitting this host's ranks, and carrying their messages.

use crate::polling::{Inflow, Outflow, Ready, Watch};
use crate::processes::descendants;
use crate::tree::frame::{RankEvent, Report, Requests};
use anyhow::{Context, Result};
use rankwire_bootstrap::wire::{self, Answer, Description, MAX_BODY, Message, Parents};
use rankwire_bootstrap::{Invitation, Neighbors, Publication, abort_status};
use rustix::process::Pid;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::rc::Rc;

/// The longest frame from a process that has not yet shown the key.
const MAX_GREETING: usize = 256;
/// How many silent connections may wait beyond the ranks expected, before the oldest is dropped.
const SPARE_CONNECTIONS: usize = 16;

struct Connection {
    inflow: Inflow<Rc<UnixStream>>,
    outflow: Outflow<Rc<UnixStream>>,
}

struct Place {
    /// Its rank in its own job.
    rank: u32,
    application: u32,
    /// The last process to join as this rank.
    member: Option<Pid>,
    /// Nothing has joined yet, or the member's program has been finalized.
    is_vacant: bool,
    connection: Option<Connection>,
    /// What it has published for this host, until all ranks have published.
    for_host: Vec<u8>,
}

pub struct Control {
    listener: UnixListener,
    name: String,
    key: u128,
    job: Description,
    number: u32,
    /// Connections that have not said who they are, the oldest first.
    unidentified: VecDeque<Connection>,
    /// By number in the job table.
    places: BTreeMap<u32, Place>,
    /// How many places are vacant.
    vacant: usize,
}

impl Connection {
    fn new(socket: UnixStream) -> io::Result<Self> {
        let socket = Rc::new(socket);
        Ok(Self { inflow: Inflow::new(socket.clone())?, outflow: Outflow::new(socket)? })
    }

    fn send(&mut self, message: &Message) {
        self.outflow.send(message.encode().into());
    }
}

impl Place {
    fn drain(&mut self, job: u32, rank: u32, reports: &mut Vec<Report>) {
        self.connection.iter_mut().for_each(|connection| connection.inflow.drain());
        self.digest(job, rank, reports);
    }

    /// Reports the whole frames that have been read, and the connection's end.
    fn digest(&mut self, job: u32, rank: u32, reports: &mut Vec<Report>) {
        let Some(Connection { inflow, .. }) = &mut self.connection else { return };
        while let Some(taken) = Message::take(&mut inflow.received, MAX_BODY).transpose() {
            reports.push(match taken {
                Ok(Message::Publish(Publication { summary, for_host, address })) => {
                    self.for_host = for_host;
                    let mut requests = Requests { job, addresses: vec![(rank, address.into())], ..Requests::default() };
                    requests.summaries.add(self.rank, &summary);
                    Report::Requests(requests)
                }
                Ok(Message::WantPage(page)) => Report::Rank(rank, RankEvent::WantsPage(page)),
                Ok(Message::Finalizing) => {
                    Report::Requests(Requests { job, finalizing: (1, Some(rank)), ..Requests::default() })
                }
                Ok(Message::Diagnostic(bytes)) => Report::Rank(rank, RankEvent::Diagnostic(bytes.into())),
                Ok(Message::Request(ticket, request)) => Report::Rank(rank, RankEvent::Request(ticket, request)),
                Ok(Message::Abort(code, message)) => {
                    Report::Rank(rank, RankEvent::Aborted { status: abort_status(code), message })
                }
                _ => {
                    (inflow.received, inflow.ended) = (Vec::new(), true);
                    let message = "wrote to mpiexec's socket, which belongs to MPI".to_owned();
                    Report::Rank(rank, RankEvent::Aborted { status: 1, message })
                }
            });
        }
        if inflow.ended {
            self.connection = None;
            reports.push(Report::Rank(rank, RankEvent::Disconnected));
        }
    }
}

/// Whether `member` has started `newcomer`, which is then no second program of the rank's `wrapper`. What it started in
/// the background has lost its parent and been adopted by this process, and so does not descend from the wrapper.
fn was_started_by(member: Pid, newcomer: Pid, wrapper: Option<Pid>) -> bool {
    let launcher = rustix::process::getpid();
    let nearest = descendants::lineage(newcomer).find(|&pid| pid == member || pid == launcher || Some(pid) == wrapper);
    newcomer != member && nearest.is_some_and(|pid| pid == member || pid == launcher)
}

impl Control {
    /// Listens for the ranks of `host`, each given with the program that it runs.
    pub fn listen(job: Description, number: u32, host: u32, ranks: impl Iterator<Item = (u32, u32)>) -> Result<Self> {
        let name = format!("rankwire-{:016x}-{host}", job.id);
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot open the socket on which ranks join")?;
        listener.set_nonblocking(true)?;
        let place = |rank, application| Place {
            rank,
            application,
            member: None,
            is_vacant: true,
            connection: None,
            for_host: Vec::new(),
        };
        let places: BTreeMap<_, _> =
            ranks.map(|(rank, application)| (rank, place(rank - job.first, application))).collect();
        let key = u128::from_le_bytes(wire::random()?);
        Ok(Self { listener, name, key, job, number, unidentified: VecDeque::new(), vacant: places.len(), places })
    }

    pub fn invitation(&self, rank: u32) -> Invitation {
        Invitation::new(&self.name, self.key, rank)
    }

    /// Whether no rank is connected, and none of them is among `started`.
    pub fn is_unused(&self, started: &BTreeMap<u32, Pid>) -> bool {
        self.places.iter().all(|(rank, place)| place.connection.is_none() && !started.contains_key(rank))
    }

    pub fn member(&self, rank: u32) -> Option<Pid> {
        self.places.get(&rank)?.member
    }

    pub fn members(&self) -> impl Iterator<Item = (u32, Pid)> {
        self.places.iter().filter_map(|(&rank, place)| Some((rank, place.member?)))
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>, listening: bool) {
        watch.input(&self.listener);
        self.unidentified.iter().for_each(|connection| connection.inflow.watch(watch));
        for connection in self.places.values().filter_map(|place| place.connection.as_ref()) {
            connection.outflow.watch(watch);
            if listening {
                connection.inflow.watch(watch);
            }
        }
    }

    /// `started` has the process that was started for each rank.
    pub fn serve(&mut self, ready: &Ready, started: &BTreeMap<u32, Pid>, reports: &mut Vec<Report>) -> Result<()> {
        for (&rank, place) in &mut self.places {
            if let Some(connection) = place.connection.as_mut().filter(|it| ready.has(&it.inflow.source)) {
                connection.outflow.flush();
                connection.inflow.read();
                place.digest(self.number, rank, reports);
            }
        }
        for connection in std::mem::take(&mut self.unidentified) {
            if !ready.has(&connection.inflow.source) {
                self.unidentified.push_back(connection);
            } else if let Some((rank, pid)) = self.hear(connection, started, reports) {
                reports.push(Report::Rank(rank, RankEvent::Joined { wrapped: started.get(&rank) != Some(&pid) }));
            }
        }
        if ready.has(&self.listener) { self.accept() } else { Ok(()) }
    }

    /// Sends a frame to `rank`, or to all. It waits here for a rank that does not read.
    pub fn tell(&mut self, rank: Option<u32>, frame: &[u8]) {
        let frame: Rc<[u8]> = frame.into();
        let places = self.places.range_mut(rank.map_or(0..=u32::MAX, |rank| rank..=rank));
        places.filter_map(|(_, place)| place.connection.as_mut()).for_each(|it| it.outflow.send(frame.clone()));
    }

    /// Ends an exchange, and adds what the ranks here have published for each other.
    pub fn tell_published(&mut self, answer: Answer) {
        let mut neighbors = Neighbors::default();
        self.places.values_mut().for_each(|place| neighbors.push(&std::mem::take(&mut place.for_host)));
        self.tell(None, &Message::Published(answer, neighbors).encode());
    }

    /// Lets the ranks leave `MPI_Finalize`, and opens their places to the next MPI program of their scripts.
    pub fn finalize(&mut self) {
        self.tell(None, &Message::Finalized.encode());
        self.places.values_mut().for_each(|place| place.is_vacant = true);
        self.vacant = self.places.len();
        // The next program is a job of its own, which every host must describe alike, and which nobody has spawned.
        self.job.id = self.job.id.wrapping_add(1);
        self.job.secret.iter_mut().zip(self.job.id.to_le_bytes()).for_each(|(byte, change)| *byte ^= change);
        self.job.parents = Parents::None;
    }

    /// Reports all that `rank`, or every rank, has sent so far.
    pub fn drain(&mut self, rank: Option<u32>, reports: &mut Vec<Report>) {
        for (&rank, place) in self.places.range_mut(rank.map_or(0..=u32::MAX, |rank| rank..=rank)) {
            place.drain(self.number, rank, reports);
        }
    }

    fn accept(&mut self) -> Result<()> {
        // Bounded, so that each connection is heard before newer ones can push it out.
        for _ in 0..SPARE_CONNECTIONS {
            let socket = match self.listener.accept() {
                Ok((socket, _)) => socket,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => break,
                Err(error) => return Err(error).context("cannot accept a rank's connection"),
            };
            if self.unidentified.len() >= self.vacant + SPARE_CONNECTIONS {
                self.unidentified.pop_front();
            }
            self.unidentified.push_back(Connection::new(socket)?);
        }
        Ok(())
    }

    /// Admits a new connection as a rank, turns it away, or lets it wait.
    fn hear(
        &mut self,
        mut connection: Connection,
        started: &BTreeMap<u32, Pid>,
        reports: &mut Vec<Report>,
    ) -> Option<(u32, Pid)> {
        connection.inflow.read();
        let invited = match Message::take(&mut connection.inflow.received, MAX_GREETING) {
            Ok(None) => {
                self.unidentified.extend((!connection.inflow.ended).then_some(connection));
                return None;
            }
            Ok(Some(Message::Join { key, rank })) if key == self.key => {
                self.job.first.checked_add(rank).and_then(|rank| self.places.get_mut(&rank).zip(Some(rank)))
            }
            _ => None,
        };
        let peer = rustix::net::sockopt::socket_peercred(&connection.inflow.source);
        let Some(((place, rank), peer)) = invited.zip(peer.ok()) else {
            // The header of the refusal tells a program of another version which one is ours.
            connection.send(&Message::Refused);
            return None;
        };
        match place.member {
            Some(member) if was_started_by(member, peer.pid, started.get(&rank).copied()) => {
                connection.send(&Message::Alone);
            }
            Some(member) if !place.is_vacant => connection.send(&Message::Taken(member.as_raw_pid() as u32)),
            _ => {
                place.drain(self.number, rank, reports);
                connection.send(&Message::Welcome(Description { application: place.application, ..self.job.clone() }));
                (place.member, place.is_vacant, place.connection) = (Some(peer.pid), false, Some(connection));
                self.vacant -= 1;
                return Some((rank, peer.pid));
            }
        }
        None
    }
}
