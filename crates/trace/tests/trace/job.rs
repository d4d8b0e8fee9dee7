//! A job on a virtual clock, recorded as an engine would record it.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};

use rankwire_trace::{Call, Entered, Message, Protocol, Receipt, Recorder, Writer, report};
use serde_json::Value;
use tempfile::TempDir;

/// How long a call takes at least, and a message to arrive, in nanoseconds.
pub const STEP: u64 = 100;
pub const LATENCY: u64 = 1000;

pub struct Rank {
    pub recorder: Recorder,
    pub chunks: Receiver<Vec<u8>>,
    /// The true time, which the rank's clock is `skew` ahead of.
    pub now: u64,
    pub skew: u64,
    pub thread: u32,
}

pub struct Job {
    pub ranks: Vec<Rank>,
    pub communicator: String,
    /// When each message arrives and its size, by source, destination and tag.
    in_flight: HashMap<(usize, usize, u32), VecDeque<(u64, u64)>>,
}

impl Job {
    pub fn new(ranks: usize) -> Self {
        let rank = |_| {
            let (outlet, chunks) = channel();
            let recorder = Recorder::new(move |chunk| outlet.send(chunk.to_vec()).unwrap());
            Rank { recorder, chunks, now: 0, skew: 0, thread: 0 }
        };
        Self { ranks: (0..ranks).map(rank).collect(), communicator: "MPI_COMM_WORLD".into(), in_flight: HashMap::new() }
    }

    pub fn compute(&mut self, rank: usize, nanoseconds: u64) {
        self.ranks[rank].now += nanoseconds;
    }

    pub fn pause(&mut self, rank: usize, paused: bool) {
        self.compute(rank, STEP);
        let Rank { recorder, now, skew, .. } = &mut self.ranks[rank];
        if paused { recorder.pause(*now + *skew) } else { recorder.resume(*now + *skew) }
    }

    pub fn enter(&mut self, rank: usize, name: &str, site: &str, peer_and_tag: Option<(usize, u32)>) -> Entered {
        self.compute(rank, STEP);
        let Rank { recorder, now, skew, thread, .. } = &mut self.ranks[rank];
        let mut call = Call::new(recorder.name(name));
        (call.site, call.communicator) = (Some(recorder.name(site)), Some(recorder.name(&self.communicator)));
        (call.peer, call.tag) = peer_and_tag.map(|(peer, tag)| (peer as i32, tag as i32)).unzip();
        recorder.begin(*now + *skew, *thread, call)
    }

    pub fn leave(&mut self, rank: usize, call: Entered) {
        self.compute(rank, STEP);
        let Rank { recorder, now, skew, .. } = &mut self.ranks[rank];
        recorder.end(*now + *skew, call);
    }

    pub fn message(&mut self, rank: usize, peer: usize, tag: u32, bytes: u64) -> Message {
        let protocol = if bytes > 8192 { Protocol::Rendezvous } else { Protocol::Eager };
        Message::new(peer as u32, 0, tag, bytes, protocol, self.ranks[rank].recorder.name("shm"))
    }

    pub fn send(&mut self, from: usize, to: usize, tag: u32, bytes: u64, site: &str) {
        let (call, message) = (self.enter(from, "MPI_Send", site, Some((to, tag))), self.message(from, to, tag, bytes));
        self.compute(from, STEP);
        let Rank { recorder, now, skew, thread, .. } = &mut self.ranks[from];
        recorder.sent(*now + *skew, *thread, message);
        self.in_flight.entry((from, to, tag)).or_default().push_back((*now + LATENCY, bytes));
        self.compute(from, bytes / 8);
        self.leave(from, call);
    }

    /// Matches a message inside whatever call is under way.
    pub fn take(&mut self, to: usize, from: usize, tag: u32) {
        let (arrival, bytes) = self.in_flight.get_mut(&(from, to, tag)).unwrap().pop_front().unwrap();
        let message = self.message(to, from, tag, bytes);
        let Rank { recorder, now, skew, thread, .. } = &mut self.ranks[to];
        let waited = arrival.abs_diff(*now);
        let receipt = Receipt { unexpected: arrival < *now, waited, site: None };
        *now = arrival.max(*now + STEP);
        recorder.matched(*now + *skew, *thread, message, receipt);
        self.compute(to, bytes / 8);
    }

    pub fn receive(&mut self, to: usize, from: usize, tag: u32, site: &str) {
        let call = self.enter(to, "MPI_Recv", site, Some((from, tag)));
        self.take(to, from, tag);
        self.leave(to, call);
    }

    pub fn collective(&mut self, name: &str, site: &str) {
        let last = self.ranks.iter().map(|rank| rank.now).max().unwrap();
        for rank in 0..self.ranks.len() {
            let call = self.enter(rank, name, site, None);
            self.ranks[rank].now = last + 3 * LATENCY;
            self.leave(rank, call);
        }
    }

    /// Feeds the ranks' chunks in a random interleaving.
    pub fn feed(&mut self, writer: &mut Writer, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        self.ranks.iter_mut().for_each(|rank| rank.recorder.flush());
        let mut left: Vec<_> = (0..self.ranks.len()).collect();
        while !left.is_empty() {
            let index = random.usize(..left.len());
            match self.ranks[left[index]].chunks.try_recv() {
                Ok(chunk) => writer.feed(left[index] as u32, &chunk).unwrap(),
                Err(_) => _ = left.swap_remove(index),
            }
        }
    }

    pub fn trace(&mut self, seed: u64) -> Trace {
        let (trace, mut writer) = Trace::create(self.ranks.len());
        self.feed(&mut writer, seed);
        writer.finish().unwrap();
        trace
    }
}

/// A ring of ranks that trade halos, with uneven work, a chatty rank 1 and a residual at each step.
pub fn stencil(ranks: usize, steps: usize) -> Job {
    let (mut job, mut random) = (Job::new(ranks), fastrand::Rng::with_seed(1));
    for _ in 0..steps {
        for rank in 0..ranks {
            job.compute(rank, 60_000 + 90_000 * (rank * 3 / ranks % 2) as u64 + random.u64(..30_000));
            job.send(rank, (rank + 1) % ranks, 1, 65536, "stencil.c:41");
            job.send(rank, (rank + ranks - 1) % ranks, 2, 65536, "stencil.c:42");
        }
        for rank in 0..ranks {
            job.receive(rank, (rank + ranks - 1) % ranks, 1, "stencil.c:44");
            job.receive(rank, (rank + 1) % ranks, 2, "stencil.c:45");
        }
        (0..20).for_each(|_| job.send(1, 0, 3, 8, "probes.c:17"));
        job.compute(0, 20_000);
        (0..20).for_each(|_| job.receive(0, 1, 3, "probes.c:23"));
        job.collective("MPI_Allreduce", "stencil.c:58");
    }
    job
}

/// A file in a folder of its own.
pub struct Trace {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Trace {
    pub fn holding(bytes: impl AsRef<[u8]>) -> Self {
        Self::named("job.json", bytes)
    }

    pub fn named(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        Self { path, _folder: folder }
    }

    pub fn create(ranks: usize) -> (Self, Writer) {
        let trace = Self::holding("");
        let writer = Writer::create(&trace.path, ranks as u32).unwrap().with_origin(0);
        (trace, writer)
    }

    pub fn events(&self, name: &str) -> Vec<Value> {
        let events: Vec<Value> = serde_json::from_slice(&std::fs::read(&self.path).unwrap()).unwrap();
        events.into_iter().filter(|event| event["name"] == name).collect()
    }

    pub fn page(&self) -> Value {
        page(&self.path)
    }
}

/// The data of a trace's or a profile's page.
pub fn page(trace: &Path) -> Value {
    data_of(&report(trace).unwrap())
}

pub fn data_of(page: &str) -> Value {
    let (_, data) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

/// It fails unless the stream has its end and its checksum is right.
pub fn unzipped(path: &Path) -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())).unwrap()
}
