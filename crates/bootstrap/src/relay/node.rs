//! A rank's thread in the tree, once it is connected.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::Sender;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::{Root, parent};
use crate::exchange::sleep_on;
use crate::link::send_all;
use crate::pmi::abort_unless_finalized;

/// The most that is read from one neighbour before the next has its turn.
const CHUNK: usize = 64 << 10;

/// The rank that a message is from or for, its length, and the message.
pub(super) fn frame(rank: u32, message: &[u8]) -> Vec<u8> {
    [&rank.to_le_bytes(), &(message.len() as u32).to_le_bytes(), message].concat()
}

/// The connection to a neighbour, or to this rank's own program.
pub(super) struct Edge {
    rank: u32,
    socket: OwnedFd,
    received: Vec<u8>,
    /// The ranks of one host watch each other without the network.
    is_watched: bool,
}

impl Edge {
    pub fn new(rank: u32, socket: OwnedFd, is_watched: bool) -> Self {
        Self { rank, socket, received: Vec::new(), is_watched }
    }

    /// Adds the messages that have come whole to `messages`, and says whether the connection is still open.
    fn read(&mut self, messages: &mut Vec<(u32, Vec<u8>)>) -> bool {
        self.received.reserve(CHUNK);
        match recv(&self.socket, rustix::buffer::spare_capacity(&mut self.received), RecvFlags::DONTWAIT) {
            Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR) => {}
            _ => {
                if self.is_watched {
                    abort_unless_finalized(format!("rank {} ended without calling MPI_Finalize", self.rank));
                }
                return false;
            }
        }
        let mut rest = &self.received[..];
        while let Some((rank, after)) = rest.split_first_chunk()
            && let Some((length, after)) = after.split_first_chunk()
            && let Some((message, after)) = after.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            messages.push((u32::from_le_bytes(*rank), message.to_vec()));
            rest = after;
        }
        self.received = rest.to_vec();
        true
    }
}

pub(super) struct Node {
    pub me: u32,
    pub up: Option<Edge>,
    /// The children, and this rank's program.
    pub down: Vec<Edge>,
    pub root: Option<Box<dyn Root>>,
    pub deliver: Sender<Vec<u8>>,
}

impl Node {
    /// Returns once all below it have closed their ends.
    pub fn run(mut self) {
        let mut wait = None;
        while !self.down.is_empty() {
            let edges = self.down.iter().chain(&self.up);
            let mut interests =
                Vec::from_iter(edges.map(|edge| PollFd::from_borrowed_fd(edge.socket.as_fd(), PollFlags::IN)));
            sleep_on(&mut interests, wait.unwrap_or(Duration::MAX));
            let mut ready = Vec::from_iter(interests.iter().map(|interest| !interest.revents().is_empty())).into_iter();

            let (mut rising, mut falling) = (Vec::new(), Vec::new());
            self.down.retain_mut(|edge| ready.next() != Some(true) || edge.read(&mut rising));
            self.up.take_if(|edge| ready.next() == Some(true) && !edge.read(&mut falling));
            for (rank, message) in rising {
                match (&mut self.root, &self.up) {
                    (Some(root), _) => root.hear(rank, &message),
                    (None, Some(up)) => _ = send_all(&up.socket, &frame(rank, &message)),
                    (None, None) => {}
                }
            }
            wait =
                self.root.as_mut().and_then(|root| root.act(&mut |rank, message| falling.push((rank, message.into()))));
            falling.into_iter().for_each(|(rank, message)| self.pass_down(rank, message));
        }
        self.root.iter_mut().for_each(|root| root.finish());
    }

    /// The monitor's messages are few and short, so this does not wait for a child that is waiting to send.
    fn pass_down(&self, rank: u32, message: Vec<u8>) {
        let child = std::iter::successors(Some(rank), |&rank| parent(rank)).find(|&it| parent(it) == Some(self.me));
        match self.down.iter().find(|edge| Some(edge.rank) == child) {
            _ if rank == self.me => _ = self.deliver.send(message),
            Some(edge) => _ = send_all(&edge.socket, &frame(rank, &message)),
            None => {}
        }
    }
}
