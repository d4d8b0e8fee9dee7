//! Starts another job. The launcher runs it; its rank 0 opens a port, and the parents connect to that.

use std::ffi::{OsStr, OsString};

use rankwire_bootstrap::Job;
use rankwire_bootstrap::request::{Launch, LauncherRequest, Spawn};
use rankwire_bootstrap::wire::Parents;

use super::connecting::broadcast_result;
use super::external::ask_launcher;
use super::introduction::Side;
use super::{Connects, own_launcher, port};
use crate::base::{CommId, Error, ErrorClass, Rank, Result, refuse};
use crate::wait::Caller;

/// One program of a job that is to be spawned.
#[derive(Clone, Debug)]
pub struct Program {
    launch: Launch,
    asked: u32,
}

/// What has come of a spawn.
#[derive(Debug)]
#[non_exhaustive]
pub struct Spawned {
    /// The intercommunicator to the new job.
    pub comm: Result<CommId>,
    /// For each program, how many ranks were asked for and how many run.
    pub counts: Vec<(u32, u32)>,
}

/// The largest count up to `most` in a list of `A`, `A:B` and `A:B:STEP`. The outer `None` is for a bad list.
fn largest_allowed(list: &str, most: u32) -> Option<Option<u32>> {
    let largest = |item: &str| {
        let numbers: Vec<i64> =
            item.split(':').map(|it| it.trim().parse::<i32>().ok().map(i64::from)).collect::<Option<_>>()?;
        let (first, last, step) = match numbers[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let top = high.min(most.into());
        Some(u32::try_from(top - (top - first).rem_euclid(step)).ok().filter(|&count| i64::from(count) >= low))
    };
    list.split(',').map(largest).try_fold(None, |best, count| Some(best.max(count?)))
}

impl Program {
    /// `ranks` processes that run `command`, which is the executable and then its arguments.
    pub fn new(command: Vec<OsString>, ranks: u32) -> Self {
        Self { launch: Launch { command, ranks, ..Launch::default() }, asked: ranks }
    }

    /// The keys that [`Program::set`] heeds.
    pub const KEYS: [&str; 4] = ["wdir", "path", "host", "soft"];

    /// Takes one of the standard's hints.
    pub fn set(&mut self, key: &str, value: &OsStr) -> Result<()> {
        let (text, most) = (value.to_string_lossy(), self.asked);
        match key {
            "wdir" => self.launch.folder = Some(value.into()),
            "path" => self.launch.path = Some(value.into()),
            "host" => self.launch.hosts = Some(text.into()),
            // Hosts take more ranks than they have slots, so the largest count can always be had.
            "soft" => match largest_allowed(&text, most) {
                Some(Some(ranks)) => self.launch.ranks = ranks,
                Some(None) => refuse!(Spawn, "soft is {text:?}, which allows no count up to {most}"),
                None => refuse!(InfoValue, "soft is {text:?}, but must be a list of A, A:B and A:B:STEP"),
            },
            _ => {}
        }
        Ok(())
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::Spawn, format_args!("cannot spawn: {cause}"))
}

/// Has the job started, and returns the port at which it waits.
fn start_job(caller: &mut Caller<impl Connects>, programs: Vec<Program>) -> Result<String> {
    let folder = std::env::current_dir().map_err(|cause| failure(format_args!("no working folder: {cause}")))?;
    let spawn = Spawn { programs: programs.into_iter().map(|it| it.launch).collect(), folder: folder.into() };
    let asked =
        ask_launcher(caller, "the ranks that it spawns, to call MPI_Init", LauncherRequest::Spawn(spawn.clone()));
    match asked.map_err(failure)? {
        Some(outcome) => outcome.map_err(failure),
        None => own_launcher::spawn(caller, spawn).map_err(failure)?.map_err(failure),
    }
}

impl<H: Connects> Caller<H> {
    /// `MPI_Comm_spawn_multiple`. Only at `root` do the programs count; if it has an error instead, all fail with it.
    pub fn spawn(&mut self, comm: CommId, root: Rank, programs: Result<Vec<Program>>) -> Spawned {
        let count = |program: &Program| (program.asked, program.launch.ranks);
        let own = programs.as_ref().map(|programs| programs.iter().map(count).collect()).map_err(Error::clone);
        let counts = self.leads(comm, root).and_then(|leads| broadcast_result(self, comm, root, leads.then_some(own)));
        let mut counts: Vec<(u32, u32)> = match counts {
            Ok(counts) => counts,
            Err(error) => return Spawned { comm: Err(error), counts: Vec::new() },
        };
        let reach = |it: &mut Self| start_job(it, programs?).and_then(|name| port::dial(it, &name, None));
        let comm = port::connect_through(self, (comm, root, Side::First), reach).map_err(|error| match error.class() {
            ErrorClass::Spawn => error,
            _ => failure(error),
        });
        counts.iter_mut().filter(|_| comm.is_err()).for_each(|count| count.1 = 0);
        Spawned { comm, counts }
    }

    /// The last step of starting MPI.
    pub(crate) fn meet_parents(&mut self) -> Result<()> {
        let parents = self.part::<Job>().0.description().parents;
        if parents == Parents::None {
            return Ok(());
        }
        let parent = port::connect_at_once(self, (CommId::WORLD, Rank(0), Side::Second), |it| {
            let name = port::open(it.part::<Job>().0, parents == Parents::Far)?;
            ask_launcher(it, "mpiexec, to tell its parents", LauncherRequest::Started(name.clone()))?;
            port::next_client(it, &name, None).and_then(|socket| it.close_port(&name).map(|()| socket))
        })?;
        self.set_name(parent, "MPI_COMM_PARENT");
        self.peers.others.parent = Some(parent);
        Ok(())
    }

    /// The intercommunicator to the ranks that spawned this job, unless there are none or it has been freed.
    pub fn parent(&mut self) -> Result<Option<CommId>> {
        if self.part::<Job>().0.description().parents != Parents::None {
            H::reach_job(self)?;
        }
        Ok(self.peers.others.parent.filter(|&comm| self.route(comm).is_ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::largest_allowed;

    #[test]
    fn soft_gives_the_largest_count_that_listing_its_set_would() {
        for (first, last, step) in (0..8 * 8 * 7).map(|it| (it % 8 - 1, it / 8 % 8 - 1, it / 64 - 3)) {
            let is_before_end = |&count: &i32| if step > 0 { count <= last } else { count >= last };
            let set = (0..9).map(|index| first + index * step).take_while(is_before_end);
            let largest = set.filter_map(|count| u32::try_from(count).ok()).filter(|&count| count <= 4).max();
            assert_eq!(largest_allowed(&format!("{first}:{last}:{step}"), 4), (step != 0).then_some(largest));
        }
        assert_eq!(largest_allowed("2:10:2,7", 7), Some(Some(7)));
        assert_eq!([largest_allowed("some", 7), largest_allowed("", 7)], [None, None]);
    }
}
