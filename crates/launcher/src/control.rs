//! The launcher's end of the bootstrap protocol: admitting ranks, the exchange of cards and the final barrier.

use anyhow::{Context, Result};
use rankwire_bootstrap::Invitation;
use rankwire_bootstrap::wire::{self, Description, MAX_CARD, Message};
use rustix::event::{PollFd, PollFlags};
use rustix::process::Pid;
use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::rc::Rc;

/// The longest frame from a process that has not yet shown the key.
const MAX_GREETING: usize = 256;
/// The longest frame from a rank: a card, or an abort's code and message.
const MAX_FRAME: usize = MAX_CARD + size_of::<i32>();
/// How many silent connections may wait beyond the ranks expected, before the oldest is dropped.
const SPARE_CONNECTIONS: usize = 16;

/// What the supervisor must know of.
pub enum Event {
    Joined { rank: usize, pid: Pid },
    Aborted { rank: usize, code: i32, message: String },
    Disconnected { rank: usize },
    BrokeProtocol { rank: usize, how: &'static str },
    Said { rank: usize, bytes: Vec<u8> },
    AllFinalized,
}

struct Connection {
    socket: UnixStream,
    /// Known once it has joined.
    rank: Option<usize>,
    received: Vec<u8>,
    /// The frames not yet written, each with how much of it has gone.
    unsent: VecDeque<(Rc<[u8]>, usize)>,
    closed: bool,
}

impl Connection {
    fn send(&mut self, frame: Rc<[u8]>) {
        self.unsent.push_back((frame, 0));
        self.write();
    }

    fn write(&mut self) {
        let Some((frame, sent)) = self.unsent.front_mut() else { return };
        match self.socket.write(&frame[*sent..]) {
            Ok(length) if *sent + length < frame.len() => *sent += length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // If the peer has gone, reading will tell.
            _ => drop(self.unsent.pop_front()),
        }
    }

    fn read(&mut self) {
        let mut chunk = [0; 1 << 18];
        match self.socket.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => self.closed = true,
            Ok(length) => self.received.extend(&chunk[..length]),
        }
    }

    fn turn_away(&mut self, answer: Message) {
        self.send(answer.encode().into());
        self.closed = true;
    }
}

pub struct Control {
    listener: UnixListener,
    name: String,
    key: u128,
    job: Description,
    connections: Vec<Connection>,
    /// The process that has joined as each rank.
    members: Vec<Option<Pid>>,
    /// The `Card` or `Finalizing` that each rank waits to have answered.
    requests: Vec<Option<Message>>,
}

impl Control {
    pub fn listen(job: Description) -> Result<Self> {
        let name = format!("rankwire-{:016x}", job.id);
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)
            .context("cannot open the socket on which ranks join")?;
        listener.set_nonblocking(true)?;
        let (members, requests) = (vec![None; job.size as usize], vec![None; job.size as usize]);
        let key = u128::from_le_bytes(wire::random()?);
        Ok(Self { listener, name, key, job, connections: Vec::new(), members, requests })
    }

    pub fn invitation(&self, rank: u32) -> Invitation {
        Invitation::new(&self.name, self.key, rank)
    }

    /// What to wait for. The results go to [`serve`](Self::serve), in the same order.
    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let connections = self.connections.iter().map(|connection| {
            let writing = if !connection.unsent.is_empty() { PollFlags::OUT } else { PollFlags::empty() };
            PollFd::new(&connection.socket, PollFlags::IN | writing)
        });
        std::iter::once(PollFd::new(&self.listener, PollFlags::IN)).chain(connections)
    }

    pub fn serve(&mut self, ready: &[bool]) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for index in (0..self.connections.len()).filter(|index| ready[index + 1]) {
            self.attend(index, &mut events);
        }
        events.extend(self.answer_requests());
        self.connections.retain(|connection| !connection.closed);
        if ready[0] {
            self.accept()?;
        }
        Ok(events)
    }

    fn accept(&mut self) -> Result<()> {
        // Bounded, so that each connection is heard before newer ones can push it out.
        for _ in 0..SPARE_CONNECTIONS {
            let socket = match self.listener.accept() {
                Ok((socket, _)) => socket,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => break,
                Err(error) => return Err(error).context("cannot accept a rank's connection"),
            };
            socket.set_nonblocking(true)?;
            if self.connections.len() >= self.members.len() + SPARE_CONNECTIONS
                && let Some(oldest) = self.connections.iter().position(|connection| connection.rank.is_none())
            {
                self.connections.remove(oldest);
            }
            self.connections.push(Connection {
                socket,
                rank: None,
                received: Vec::new(),
                unsent: VecDeque::new(),
                closed: false,
            });
        }
        Ok(())
    }

    fn attend(&mut self, index: usize, events: &mut Vec<Event>) {
        self.connections[index].write();
        self.connections[index].read();
        while !self.connections[index].closed {
            let connection = &mut self.connections[index];
            let limit = if connection.rank.is_some() { MAX_FRAME } else { MAX_GREETING };
            match (connection.rank, Message::take(&mut connection.received, limit)) {
                (_, Ok(None)) => break,
                (None, Ok(Some(Message::Join { key, rank }))) if key == self.key && rank < self.job.size => {
                    events.extend(self.admit(index, rank as usize));
                }
                // The header of the refusal tells a program of another version which one is ours.
                (None, _) => connection.turn_away(Message::Refused),
                (Some(rank), Ok(Some(request @ (Message::Card(_) | Message::Finalizing)))) => {
                    self.requests[rank] = Some(request);
                }
                (Some(rank), Ok(Some(Message::Abort(code, message)))) => {
                    events.push(Event::Aborted { rank, code, message });
                }
                (Some(rank), Ok(Some(Message::Diagnostic(bytes)))) => events.push(Event::Said { rank, bytes }),
                (Some(rank), _) => {
                    events.push(Event::BrokeProtocol { rank, how: "wrote to mpiexec's socket, which belongs to MPI" });
                    connection.closed = true;
                }
            }
        }
        let connection = &self.connections[index];
        events.extend(connection.rank.filter(|_| connection.closed).map(|rank| Event::Disconnected { rank }));
    }

    fn admit(&mut self, index: usize, rank: usize) -> Option<Event> {
        let connection = &mut self.connections[index];
        let peer = rustix::net::sockopt::socket_peercred(&connection.socket);
        match (self.members[rank], peer) {
            (Some(member), _) => connection.turn_away(Message::Taken(member.as_raw_pid() as u32)),
            (None, Err(_)) => connection.turn_away(Message::Refused),
            (None, Ok(peer)) => {
                self.members[rank] = Some(peer.pid);
                connection.rank = Some(rank);
                connection.send(Message::Welcome(self.job.clone()).encode().into());
                return Some(Event::Joined { rank, pid: peer.pid });
            }
        }
        None
    }

    /// Answers all ranks together, once all have asked.
    fn answer_requests(&mut self) -> Option<Event> {
        if self.requests.iter().any(Option::is_none) {
            return None;
        }
        let (mut cards, mut finalizing) = (Vec::new(), None);
        for (rank, request) in self.requests.iter_mut().enumerate() {
            match request.take() {
                Some(Message::Card(card)) => cards.push(card),
                _ => finalizing = Some(rank),
            }
        }
        let (answer, event) = match finalizing {
            None => (Message::Cards(cards), None),
            Some(_) if cards.is_empty() => (Message::Finalized, Some(Event::AllFinalized)),
            Some(rank) => {
                return Some(Event::BrokeProtocol {
                    rank,
                    how: "called MPI_Finalize while others wait for its address",
                });
            }
        };
        self.broadcast(&answer);
        event
    }

    pub fn tell(&mut self, rank: usize, message: &Message) {
        if let Some(connection) = self.connections.iter_mut().find(|connection| connection.rank == Some(rank)) {
            connection.send(message.encode().into());
        }
    }

    pub fn broadcast(&mut self, message: &Message) {
        let frame: Rc<[u8]> = message.encode().into();
        for connection in self.connections.iter_mut().filter(|connection| connection.rank.is_some()) {
            connection.send(frame.clone());
        }
    }
}
