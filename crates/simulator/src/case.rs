//! The collectives that are measured, and the bounds that they should keep.

use std::fmt;

use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_engine::{Blocks, Collective, CommId, Operands, Reduction, Result, Root};

use crate::job::{Engine, Job, Measure, Payloads, receive_buffer, send_buffer};
use crate::textbook::{self, Estimate};

/// How many times the best textbook algorithm's time a collective may take.
pub const MOST_SLOWDOWN: f64 = 1.5;
/// How many times a rank's work, connections and memory may grow when the job has eight times the hosts.
pub const MOST_GROWTH: f64 = 2.0;

/// An MPI call. The root is rank 0, a reduction is a sum, and the blocks of a v form are all of one length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they have MPI's names")]
pub enum Kind {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Gather,
    Scatter,
    Gatherv,
    Scatterv,
    Allgather,
    ReduceScatter,
    Dup,
    /// Into two halves, of the even and the odd ranks.
    Split,
    Allgatherv,
    Alltoall,
}

impl Kind {
    /// In the order of the report.
    pub const ALL: [Self; 15] = {
        use Kind::*;
        [
            Barrier,
            Bcast,
            Reduce,
            Allreduce,
            Scan,
            Gather,
            Scatter,
            Gatherv,
            Scatterv,
            Allgather,
            ReduceScatter,
            Dup,
            Split,
            Allgatherv,
            Alltoall,
        ]
    };

    /// A short, a middle and a long case, if it has data.
    pub fn cases(self) -> impl Iterator<Item = Case> {
        let lengths: &[usize] = match self {
            Self::Barrier | Self::Dup | Self::Split => &[0],
            Self::Bcast | Self::Reduce | Self::Allreduce | Self::Scan => &[8, 32 << 10, 4 << 20],
            _ => &[8, 256, 16 << 10],
        };
        lengths.iter().map(move |&bytes| Case { kind: self, bytes })
    }

    /// Whether each rank needs tens of bytes for every other. With many ranks, one machine cannot hold that for all.
    pub fn is_quadratic(self) -> bool {
        matches!(self, Self::Split | Self::Allgatherv | Self::Alltoall)
    }

    /// Whether the program passes or gets something for each rank that must be handled singly: a count, or a block that
    /// is for that rank alone. Work and memory then grow with the job.
    pub fn grows_with_job(self) -> bool {
        matches!(self, Self::Gatherv | Self::Scatterv | Self::Split | Self::Allgatherv | Self::Alltoall)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&if *self == Self::ReduceScatter {
            "reduce_scatter".into()
        } else {
            format!("{self:?}").to_lowercase()
        })
    }
}

/// One call on all ranks of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// Which call.
    pub kind: Kind,
    /// The length of the vector, or of one rank's block.
    pub bytes: usize,
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&match *self {
            Self { kind, bytes: 0 } => kind.to_string(),
            Self { kind, bytes: bytes @ ..1024 } => format!("{kind}-{bytes}B"),
            Self { kind, bytes: bytes @ ..0x10_0000 } => format!("{kind}-{}KiB", bytes >> 10),
            Self { kind, bytes } => format!("{kind}-{}MiB", bytes >> 20),
        })
    }
}

/// How a case went on one cluster.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The size of the job.
    pub ranks: usize,
    /// What the engine took.
    pub engine: Measure,
    /// What the best textbook algorithm takes.
    pub textbook: Estimate,
}

impl Outcome {
    /// The engine's time over the textbook's.
    pub fn slowdown(&self) -> f64 {
        self.engine.nanoseconds / self.textbook.nanoseconds
    }
}

impl Case {
    /// Runs it once.
    pub fn run(self, job: &mut Job) -> Outcome {
        // In these the engine reads what the ranks tell each other.
        let is_read = matches!(self.kind, Kind::Gatherv | Kind::Scatterv | Kind::Dup | Kind::Split);
        let (cluster, payloads) = (job.cluster(), if is_read { Payloads::Carried } else { Payloads::Counted });
        let engine = job.run(payloads, |engine, me| self.call(engine, me, cluster.ranks()));
        Outcome { ranks: cluster.ranks(), engine, textbook: textbook::best(cluster, self) }
    }

    /// The bounds that it breaks on the `large` job, which has eight times the hosts of the `small` one.
    pub fn misses(self, small: &Outcome, large: &Outcome) -> Vec<&'static str> {
        let grows = |of: fn(&Measure) -> usize| of(&large.engine) as f64 > MOST_GROWTH * of(&small.engine) as f64;
        let is_bounded = !self.kind.grows_with_job();
        let all = [
            ("time", large.slowdown() > MOST_SLOWDOWN),
            ("work", is_bounded && grows(|it| it.operations)),
            ("connections", self.kind != Kind::Alltoall && grows(|it| it.connections)),
            ("memory", is_bounded && grows(|it| it.memory)),
        ];
        all.into_iter().filter_map(|(bound, is_broken)| is_broken.then_some(bound)).collect()
    }

    fn call(self, engine: &mut Engine, me: usize, ranks: usize) -> Result<()> {
        let (bytes, all, root) = (self.bytes, self.bytes * ranks, Root::Rank(0));
        let (element, commutative, in_place, may_be_short) = (size_of::<u64>(), true, false, false);
        let listed = if me == 0 || self.kind == Kind::Allgatherv { ranks } else { 0 };
        let counts = || vec![bytes; listed];
        let (shape, sent, received) = match self.kind {
            Kind::Dup => return engine.duplicate(CommId::WORLD).and_then(|copy| engine.free_communicator(copy)),
            Kind::Split => {
                let half = engine.split(CommId::WORLD, Some(me as u32 % 2), 0)?;
                return half.map_or(Ok(()), |half| engine.free_communicator(half));
            }
            Kind::Barrier => (Collective::Barrier, 0, 0),
            Kind::Bcast => (Collective::Broadcast { bytes, root }, 0, bytes),
            Kind::Reduce => (Collective::Reduce { bytes, element, commutative, in_place, root }, bytes, bytes),
            Kind::Allreduce => (Collective::Allreduce { bytes, element, commutative, in_place }, bytes, bytes),
            Kind::Scan => (Collective::Scan { bytes, element, in_place }, bytes, bytes),
            Kind::Gather => (Collective::Gather { bytes, in_place, root }, bytes, all),
            Kind::Scatter => (Collective::Scatter { bytes, in_place, root }, all, bytes),
            Kind::Gatherv => {
                (Collective::Gatherv { send: bytes, receive: counts(), may_be_short, in_place, root }, bytes, all)
            }
            Kind::Scatterv => {
                (Collective::Scatterv { send: counts(), receive: bytes, may_be_short, in_place, root }, all, bytes)
            }
            Kind::Allgather => (Collective::Allgather { send: bytes, receive: bytes, in_place }, bytes, all),
            Kind::Allgatherv => (Collective::Allgatherv { send: bytes, receive: counts(), in_place }, bytes, all),
            Kind::Alltoall => (Collective::Alltoall { send: bytes, receive: bytes, in_place }, all, all),
            Kind::ReduceScatter => {
                (Collective::ReduceScatterBlock { bytes, element, commutative, in_place }, all, bytes)
            }
        };
        let side = |whole: rankwire_engine::Buffer, is_listed: bool| match is_listed {
            true => Blocks::Many((0..listed).map(|rank| whole.part(rank * bytes, bytes)).collect()),
            false => Blocks::One(whole),
        };
        let reduces = matches!(self.kind, Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::ReduceScatter);
        let operands = Operands {
            send: side(send_buffer(sent), self.kind == Kind::Scatterv),
            receive: side(receive_buffer(received), matches!(self.kind, Kind::Gatherv | Kind::Allgatherv)),
            reduction: Kernel::new(Operation::Sum, Primitive::Double).filter(|_| reduces).map(Reduction::predefined),
        };
        engine.collective(CommId::WORLD, &shape, operands)
    }
}
