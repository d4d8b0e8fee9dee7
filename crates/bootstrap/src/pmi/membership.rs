//! A rank's life in a job of another launcher, whichever interface that offers.
//!
//! Such a launcher only stores values. So rank 0 reads every rank's, and does what our own launcher would: it works out
//! one value for the whole job and one for each host. The other ranks make a few requests, however many they are.

use super::server::Server;
use super::watchdog;
use crate::environment::{refuse_foreign_launcher, variable};
use crate::wire::Description;
use crate::{Directory, Entry, Error, Neighbors, PAGE, Publication, Published, Summaries};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Write;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long a rank waits for the others in silence. Far longer than a healthy start should take.
const SILENT_WAIT: Duration = Duration::from_secs(30);

/// The server, and whether this process has taken leave of it.
type Connection = Arc<Mutex<(Box<dyn Server>, bool)>>;

#[derive(Clone)]
pub(crate) struct Pmi {
    connection: Connection,
    size: u32,
    /// How many exchanges there have been. A value can be set only once.
    round: u32,
    stays: bool,
}

/// The values of one exchange.
pub(crate) struct Store {
    connection: Connection,
    round: u32,
}

fn lock(connection: &Connection) -> MutexGuard<'_, (Box<dyn Server>, bool)> {
    connection.lock().unwrap_or_else(PoisonError::into_inner)
}

fn put(server: &mut dyn Server, key: &str, value: &impl Serialize) -> Result<(), Error> {
    server.put(key, &postcard::to_allocvec(value).expect("every list in a value knows its length"))
}

fn get<T: DeserializeOwned>(server: &mut dyn Server, key: &str, rank: u32) -> Result<T, Error> {
    postcard::from_bytes(&server.get(key, rank)?)
        .map_err(|_| Error::Protocol("a rank comes from another release of Rankwire"))
}

impl Store {
    pub fn entry(&self, rank: u32) -> Result<Entry, Error> {
        let (server, false) = &mut *lock(&self.connection) else {
            return Err(Error::OutOfOrder(
                "the launcher gives no addresses after MPI_Finalize, unless a session was opened before it",
            ));
        };
        let (host_name, Publication { address, .. }) = get(&mut **server, &self.round.to_string(), rank)?;
        Ok(Entry { host_name, address })
    }
}

impl Pmi {
    /// Greets the server, and describes the job as far as that tells.
    pub fn greet(mut server: Box<dyn Server>) -> Result<(Self, Description), Error> {
        let place = server.greet()?;
        if place.size == 1 {
            refuse_foreign_launcher(|name| if name == "PMIX_SIZE" { Some("1".to_owned()) } else { variable(name) })?;
        }
        let guess = Description::new(place.size, None)?;
        let description = Description {
            host_name: variable("SLURMD_NODENAME").unwrap_or(guess.host_name),
            application: place.application,
            universe: place.universe.unwrap_or(guess.universe),
            ..guess
        };
        let connection = Arc::new(Mutex::new((server, false)));
        Ok((Self { connection, size: place.size, round: 0, stays: false }, description))
    }

    pub fn has_met_others(&self) -> bool {
        self.round > 0
    }

    pub fn rank(&self) -> u32 {
        lock(&self.connection).0.rank()
    }

    pub fn server_pid(&self) -> Option<u32> {
        lock(&self.connection).0.pid()
    }

    pub fn barriers_expire(&self) -> bool {
        lock(&self.connection).0.barriers_expire()
    }

    pub fn exchange(&mut self, own: Publication, job: &Description) -> Result<Published, Error> {
        let merge = |all: Vec<(String, Publication)>| {
            let (mut summaries, mut entries, mut hosts) = (Summaries::default(), Vec::new(), Vec::new());
            for (rank, (host_name, Publication { summary, for_host, address })) in (0..).zip(all) {
                let host = job.hosts.host_of(rank) as usize;
                hosts.resize(hosts.len().max(host + 1), Neighbors::default());
                hosts[host].push(&for_host);
                summaries.add(rank, &summary);
                entries.extend((job.size <= PAGE).then_some(Entry { host_name, address }));
            }
            Ok(((summaries, entries), hosts))
        };
        let host = job.hosts.host_of(self.rank());
        let ((summaries, entries), neighbors) = self.through_rank_0((job.host_name.clone(), own), merge, |_| host)?;
        let store = Store { connection: self.connection.clone(), round: self.round };
        Ok(Published { summaries, neighbors, directory: Directory::of_pmi(store, self.size, entries) })
    }

    /// Rank 0 calls `merge` with every rank's `own`. All get its value for the job, and that for the host which
    /// `own_host` finds in the first.
    pub(super) fn through_rank_0<Own, ForJob, ForHost>(
        &mut self,
        own: Own,
        merge: impl FnOnce(Vec<Own>) -> Result<(ForJob, Vec<ForHost>), Error>,
        own_host: impl FnOnce(&ForJob) -> u32,
    ) -> Result<(ForJob, ForHost), Error>
    where
        Own: Serialize + DeserializeOwned,
        ForJob: Serialize + DeserializeOwned,
        ForHost: Serialize + DeserializeOwned,
    {
        self.round += 1;
        let (server, round) = (&mut *lock(&self.connection).0, self.round);
        let (own_key, job_key, host_key) =
            (round.to_string(), format!("{round}job"), |host| format!("{round}host{host}"));
        put(server, &own_key, &own)?;
        barrier(server, self.size)?;
        if server.rank() == 0 {
            let (for_job, hosts) =
                merge((0..self.size).map(|rank| get(server, &own_key, rank)).collect::<Result<_, _>>()?)?;
            put(server, &job_key, &for_job)?;
            (0..).zip(&hosts).try_for_each(|(host, value)| put(server, &host_key(host), value))?;
        }
        barrier(server, self.size)?;
        let for_job = get(server, &job_key, 0)?;
        let for_host = get(server, &host_key(own_host(&for_job)), 0)?;
        Ok((for_job, for_host))
    }

    /// Gives the value of the rank `from`, once all have come with their `own`.
    pub fn swap<T: Serialize + DeserializeOwned>(
        &mut self,
        own: Option<T>,
        from: Option<u32>,
    ) -> Result<Option<T>, Error> {
        self.round += 1;
        let (server, key) = (&mut *lock(&self.connection).0, self.round.to_string());
        own.map_or(Ok(()), |own| put(server, &key, &own))?;
        barrier(server, self.size)?;
        from.map(|rank| get(server, &key, rank)).transpose()
    }

    /// The ranks of a small job have all addresses already.
    pub fn stay_after_finalizing(&mut self) {
        self.stays = self.size > PAGE;
    }

    pub fn begin_finalize(&mut self) -> Result<(), Error> {
        watchdog::begin_finalize();
        lock(&self.connection).0.enter_barrier()
    }

    /// Whether all ranks have begun to finalize, waiting at most `wait`. If so, takes leave of the server, unless it stays.
    pub fn finalize(&mut self, wait: Duration) -> Result<bool, Error> {
        let all_in = lock(&self.connection).0.barrier_has_ended(wait)?;
        if all_in {
            watchdog::FINALIZED.store(true, Ordering::SeqCst);
        }
        if all_in && !self.stays {
            self.leave()?;
        }
        Ok(all_in)
    }

    pub fn leave(&mut self) -> Result<(), Error> {
        let (server, has_left) = &mut *lock(&self.connection);
        if std::mem::replace(has_left, true) { Ok(()) } else { server.leave() }
    }
}

fn barrier(server: &mut dyn Server, size: u32) -> Result<(), Error> {
    server.enter_barrier()?;
    await_others(server, size, SILENT_WAIT, |warning| drop(std::io::stderr().write_all(warning.as_bytes())))
}

/// Waits for the end of a barrier, and warns once after `patience`. A slow rank cannot be told from a dead one.
pub(super) fn await_others(
    server: &mut dyn Server,
    size: u32,
    patience: Duration,
    warn: impl FnOnce(String),
) -> Result<(), Error> {
    if !server.barrier_has_ended(patience)? {
        let (rank, seconds) = (server.rank(), patience.as_secs());
        warn(format!(
            "rankwire: rank {rank}: still waiting, after {seconds} s, for all {size} ranks to get through MPI_Init; \
             if one has died, cancel the job, and give srun --kill-on-bad-exit so that a death ends it\n"
        ));
        server.barrier_has_ended(Duration::MAX)?;
    }
    Ok(())
}
