//! The engine's state, and progress.

use std::collections::VecDeque;

use rankwire_multiplexer::Multiplexer;
use rankwire_protocol::{Endpoint, Limits, TransferId};
use rankwire_transport::{PeerId, Transport};
use slotmap::SlotMap;

use crate::board::Boards;
use crate::buffered::SendBuffers;
use crate::collective::Plans;
use crate::communicator::{CommKey, Communicator, Contexts};
use crate::dynamic::Others;
use crate::observer::Observer;
use crate::procedure::Chore;
use crate::recent::Recent;
use crate::request::{Task, TaskKey};
use crate::run::Workspace;
use crate::waiting::Idleness;
use crate::window::Windows;

/// All of one rank's MPI state. No method blocks.
pub struct Engine<T = Multiplexer> {
    pub(crate) endpoint: Endpoint<T>,
    /// With a rank in it, this names a process anywhere.
    pub(crate) job: u64,
    pub(crate) me: PeerId,
    /// Each peer's host, or nothing if all share one.
    pub(crate) hosts: Vec<u32>,
    pub(crate) others: Others,
    /// There are more ranks than cores.
    pub(crate) crowded: bool,
    /// Every rank's host has a GPU's driver.
    pub(crate) has_gpus: bool,
    pub(crate) communicators: SlotMap<CommKey, Communicator>,
    pub(crate) recent: Recent,
    pub(crate) contexts: Contexts,
    pub(crate) tasks: SlotMap<TaskKey, Task>,
    /// The tasks that have steps left to take, oldest first.
    pub(crate) running: Vec<TaskKey>,
    /// The endpoint's count of endings when the running tasks were last advanced, unless one needs it anyway.
    pub(crate) advanced_at: Option<u64>,
    /// Users' reductions and the stages of procedures, which run while the engine is not borrowed.
    pub(crate) jobs: VecDeque<(TaskKey, Chore)>,
    pub(crate) plans: Plans,
    pub(crate) spare_space: Option<Box<Workspace>>,
    pub(crate) boards: Boards,
    pub(crate) send_buffers: SendBuffers,
    /// A look has found that some peer is lost.
    pub(crate) has_losses: bool,
    /// Under `--check` or `--trace`.
    pub(crate) observer: Option<Box<Observer>>,
    /// After the endpoint, so that their memory outlives the transport that it is exposed to.
    pub(crate) windows: Windows,
    /// Of calls that poll and return.
    pub(crate) idleness: Idleness,
    /// The yields and short collectives since this rank last went [home](crate::home). Every so many are timed.
    pub(crate) turns: u32,
    /// How many cores the job has on this host; 0 if that is not known.
    pub(crate) cores: u32,
    /// How many waiting threads have yielded, and may need the core of the one that polls.
    pub(crate) threads_aside: u32,
    pub(crate) unpolled_calls: u32,
    /// How many times to sleep in place of a yield.
    pub(crate) sleeps_owed: u32,
}

impl<T: Transport> Engine<T> {
    /// The engine of `rank` in a job of `size`, whose ranks `link` knows as the peers of the same numbers.
    /// `crowded` says that they outnumber the cores, and must be the same on all.
    pub fn new(mut link: T, job: u64, rank: u32, size: u32, limits: Limits, crowded: bool) -> Self {
        let boards = Boards::new(link.slots().map_or(0, |slots| slots.count()));
        let mut engine = Self {
            endpoint: Endpoint::new(link, PeerId(rank), size, limits),
            job,
            me: PeerId(rank),
            hosts: Vec::new(),
            others: Others::new(size),
            crowded,
            has_gpus: false,
            communicators: SlotMap::with_key(),
            recent: Recent::default(),
            contexts: Contexts::default(),
            tasks: SlotMap::with_key(),
            running: Vec::new(),
            advanced_at: None,
            jobs: VecDeque::new(),
            plans: Plans::default(),
            spare_space: None,
            boards,
            send_buffers: SendBuffers::default(),
            has_losses: false,
            observer: None,
            windows: Windows::default(),
            idleness: Idleness::default(),
            turns: 0,
            cores: 0,
            threads_aside: 0,
            unpolled_calls: 0,
            sleeps_owed: 0,
        };
        engine.add_predefined_communicators(size);
        engine
    }

    /// Says which host each rank is on, so that collectives cross between hosts seldom. It comes before any of them.
    pub fn set_hosts(&mut self, hosts: &[u32]) {
        self.hosts = if hosts.iter().all(|&host| host == hosts[0]) { Vec::new() } else { hosts.to_vec() };
    }

    pub(crate) fn is_on_this_host(&self, peer: PeerId) -> bool {
        self.hosts.get(peer.index()) == self.hosts.get(self.me.index())
    }

    /// Moves everything that can move, and says whether anything did. Users' reductions run here, so on an
    /// [`Access`](crate::Access), whose engine they may call, use [`poll`](crate::Access::poll) instead.
    pub fn progress(&mut self) -> bool {
        let moved = self.advance(None);
        while let Some((key, job)) = self.jobs.pop_front() {
            self.chore_done(key, job.run());
        }
        moved
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self, awaited: Option<TransferId>) -> bool {
        let moved = self.endpoint.progress(awaited);
        let stirred = !self.running.is_empty() && self.advanced_at != Some(self.endpoint.endings());
        (stirred && self.advance_tasks()) || moved
    }

    #[inline(never)]
    fn advance_tasks(&mut self) -> bool {
        self.advanced_at = Some(self.endpoint.endings());
        let (mut moved, mut kept) = (false, 0);
        for place in 0..self.running.len() {
            let key = self.running[place];
            if self.advance_task(key, &mut moved) {
                self.running[kept] = key;
                kept += 1;
            }
        }
        self.running.truncate(kept);
        moved
    }

    /// Takes the steps that a new or restarted task can take, and lists it for the rest.
    #[inline]
    pub(crate) fn launch(&mut self, key: TaskKey) {
        if self.advance_task(key, &mut false) {
            self.running.push(key);
        }
    }
}
