//! What travels along the tree of hosts: orders go down from `mpiexec`, and reports come up. Ranks go by their
//! numbers in the job table.
//!
//! An agent writes [`GREETING`] and then frames: a mark, the body's length, and the body in postcard's format.

use crate::placement::plan::Plan;
use crate::supervision::verdict::{Ending, Verdict};
use crate::tree::remote_shell::Route;
use crate::tree::slurm::announcement::SealedPort;
use anyhow::{Result, ensure};
use rankwire_bootstrap::request::LauncherRequest;
use rankwire_bootstrap::wire::Answer;
use rankwire_bootstrap::{PageId, Summaries};
use rankwire_hardware::Machine;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::rc::Rc;

/// Ends whatever the remote shell's start-up files print. The rest of its line is [`RELEASE`].
pub const GREETING: &str = "\x01rankwire agent ";
/// Both ends must have the same. The last number changes with this module's types, and with the frames of the
/// bootstrap protocol that they carry.
pub const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), "/9");
const MARK: [u8; 4] = *b"\x01Rkw";
const HEADER: usize = MARK.len() + size_of::<u64>();

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

/// A host that is to have an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub number: u32,
    pub name: String,
    /// Where its agent waits, if Slurm has started it already.
    pub port: Option<SealedPort>,
}

impl Remote {
    pub fn new(number: u32, name: &str) -> Self {
        Self { number, name: name.to_owned(), port: None }
    }
}

/// An agent's place in the tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub host: u32,
    /// The hosts that it must reach, in order of number.
    pub below: Vec<Remote>,
    pub route: Route,
    /// The parent's public key, and the job's secret under it and the agent's.
    pub key: [u8; 32],
    pub sealed_secret: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Says only that the sender is alive. Not passed on.
    Beat,
    /// Answers [`Report::Key`]. Not passed on.
    Assign(Box<Assignment>),
    Start(Box<Plan>),
    /// A frame of the bootstrap protocol, for every rank that has joined.
    TellAll(ByteBuf),
    /// All ranks of this job have published.
    Published {
        job: u32,
        answer: Answer,
    },
    /// Answers [`RankEvent::WantsPage`] with a frame of the bootstrap protocol. Each host on the way keeps it.
    Page {
        rank: u32,
        page: PageId,
        frame: ByteBuf,
    },
    /// All ranks of this job have begun to finalize. They may exit, and their scripts may run another MPI program.
    Finalize(u32),
    /// Kills the ranks of a job that has failed to start.
    Cancel(u32),
    Tell {
        rank: u32,
        frame: ByteBuf,
    },
    /// There is room for this rank's next [`RankEvent::Output`].
    Resume {
        rank: u32,
        stream: OutputStream,
    },
    /// Nobody reads this any more.
    Close(OutputStream),
    /// Standard input. No bytes means its end.
    Input {
        rank: u32,
        bytes: ByteBuf,
    },
    /// Start no more ranks, and send [`Report::Dying`].
    ListDying,
    SignalRanks(i32),
    /// Signals the ranks and all that they have started.
    SignalAll(i32),
    /// Kill what is left, and send its last output.
    End,
}

/// What ranks wait for all others to do. Each host passes one up, once all ranks on and below it have asked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Requests {
    pub job: u32,
    pub addresses: Vec<(u32, ByteBuf)>,
    pub summaries: Summaries,
    /// How many ranks have begun to finalize, and one of them.
    pub finalizing: (u32, Option<u32>),
}

/// What has happened to one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RankEvent {
    /// `wrapped` if the process that called `MPI_Init` is not the one that was started.
    Joined {
        wrapped: bool,
    },
    Diagnostic(ByteBuf),
    Request(u64, LauncherRequest),
    /// It is passed on only by a host that neither has the page nor has asked for it.
    WantsPage(PageId),
    Aborted {
        status: u8,
        message: String,
    },
    Disconnected,
    Ended(Ending),
    /// No bytes means that there will be no more.
    Output(OutputStream, ByteBuf),
    /// The last [`Order::Input`] has been delivered.
    WantsInput,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// Says only that the sender is alive. Not passed on.
    Beat,
    /// An agent's first frame. Not passed on.
    Key([u8; 32]),
    /// An agent's last frame. Not passed on.
    Done,
    /// The agent leaves because of this signal. Not passed on.
    Stopped(i32),
    /// The agent leaves for this reason, which its standard error would not bring to its parent. Not passed on.
    Failed(String),
    /// An agent with ranks has been told to stop, as by a scheduler. It serves them until the job ends.
    Signalled {
        host: u32,
        signal: i32,
    },
    Arrived {
        host: u32,
        machine: Machine,
    },
    Rank(u32, RankEvent),
    Requests(Requests),
    /// A line for the user.
    Note(String),
    /// The ranks of `host` that have joined, and are gone or going.
    Dying {
        host: u32,
        ranks: Vec<u32>,
    },
    /// No process is left on this host, of the jobs up to `job`.
    Quiet {
        host: u32,
        job: u32,
    },
    CannotStart {
        job: u32,
        verdict: Verdict,
    },
    /// Nothing more will be heard from these hosts.
    Lost {
        hosts: Vec<u32>,
        cause: String,
    },
}

impl Order {
    /// The one rank that it is for.
    pub fn addressee(&self) -> Option<u32> {
        match self {
            Self::Tell { rank, .. }
            | Self::Page { rank, .. }
            | Self::Resume { rank, .. }
            | Self::Input { rank, .. } => Some(*rank),
            _ => None,
        }
    }
}

impl Requests {
    pub fn count(&self) -> usize {
        self.addresses.len() + self.finalizing.0 as usize
    }

    pub fn merge(&mut self, other: Self) {
        self.job = other.job;
        self.addresses.extend(other.addresses);
        other.summaries.list().into_iter().for_each(|(rank, summary)| self.summaries.add(rank, summary));
        self.finalizing =
            (self.finalizing.0.saturating_add(other.finalizing.0), self.finalizing.1.or(other.finalizing.1));
    }
}

pub fn encode(message: &impl Serialize) -> Rc<[u8]> {
    let body = postcard::to_allocvec(message).expect("every list in a frame knows its length");
    [&MARK[..], &(body.len() as u64).to_le_bytes(), &body].concat().into()
}

/// Removes the whole frames at the start of `received`.
pub fn take_all<T: DeserializeOwned>(received: &mut Vec<u8>) -> Result<Vec<T>> {
    let (mut messages, mut rest) = (Vec::new(), &received[..]);
    while let Some((header, after)) = rest.split_first_chunk::<HEADER>() {
        let (mark, length) = header.split_at(MARK.len());
        ensure!(mark == MARK, "'{}' is not the start of a frame", header.escape_ascii());
        let length = usize::try_from(u64::from_le_bytes(length.try_into()?))?;
        let Some((body, after)) = after.split_at_checked(length) else { break };
        messages.push(postcard::from_bytes(body).map_err(|error| anyhow::anyhow!("a frame is damaged: {error}"))?);
        rest = after;
    }
    received.drain(..received.len() - rest.len());
    Ok(messages)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::supervision::addresses::Addresses;
    use rankwire_bootstrap::wire::Message;

    #[test]
    fn frames_survive_arriving_a_byte_at_a_time_and_noise_is_refused() {
        let sent =
            [Report::Beat, Report::Rank(7, RankEvent::Output(OutputStream::Stderr, vec![1; 300].into())), Report::Done];
        let (mut received, mut taken) = (Vec::new(), Vec::<Report>::new());
        for byte in sent.iter().flat_map(|report| encode(report).to_vec()) {
            received.push(byte);
            taken.extend(take_all(&mut received).unwrap());
        }
        assert_eq!((&taken[..], received.len()), (&sent[..], 0));
        assert!(take_all::<Report>(&mut b"You have new mail.\n".to_vec()).is_err());
    }

    /// The figures of docs/clusters.md: 100,000 ranks, 128 on each host, with addresses of 100 bytes.
    #[test]
    fn an_exchange_among_100_000_ranks_costs_a_host_what_the_docs_say() {
        let hosts: Vec<u32> = (0..100_000).map(|rank| rank / 128).collect();
        let host_names = (0..782).map(|host| format!("node{host:04}")).collect();
        let up = |ranks: u32| {
            let addresses = (100_000 - ranks..100_000).map(|rank| (rank, vec![0; 100].into())).collect();
            encode(&Report::Requests(Requests { addresses, ..Requests::default() })).len()
        };
        let (plan, mut addresses) = (Plan { hosts, host_names, ..Plan::default() }, Addresses::default());
        let mut summaries = Summaries::default();
        (0..100_000).for_each(|rank| summaries.add(rank, &[0; 30]));
        let answer = addresses.add(&plan, 1, summaries, (0..100_000).map(|rank| (rank, vec![0; 100].into())).collect());
        let page = PageId { exchange: answer.exchange, first: 99_968 };
        let page = Message::Page(page, addresses.page(&plan, page)).encode().len();
        let start = encode(&Order::Start(Box::new(plan))).len();
        assert_eq!([start, up(128), up(49 * 128), page].map(|bytes| bytes.div_ceil(1000)), [191, 14, 653, 4]);
        assert!(encode(&Order::Published { job: 0, answer }).len() < 100);
    }
}
