//! A rank's life in its job: join, exchange, then finalize or abort.

use crate::environment::{refuse_foreign_launcher, variable};
use crate::link::Link;
use crate::pmi::{self, Pmi};
use crate::publication::Stage;
use crate::wire::{Description, MAX_PAYLOAD, Message};
use crate::{
    Directory, Entry, Error, Invitation, Neighbors, Publication, Published, Publishing, SideChannel, Summaries, stdio,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Write;
use std::time::Duration;

/// Other launchers drop the output that they have not yet forwarded when a rank aborts. Ample for them to be scheduled.
const PMI_OUTPUT_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Running,
    Finalizing,
    Finalized,
}

/// Who started this process.
#[derive(Clone)]
enum Launcher {
    None,
    Ours(&'static Link),
    Pmi(Pmi),
}

/// This process's membership of a job. A clone lets another thread do the start, and must then replace the original.
#[derive(Clone)]
pub struct Job {
    rank: u32,
    description: Description,
    launcher: Launcher,
    phase: Phase,
}

impl Job {
    /// Joins the job that the launcher started this process in, and makes C's standard output line-buffered.
    ///
    /// A process with no launcher is a world of one, and so is a program that a rank of Rankwire's
    /// launcher starts after it has joined.
    pub fn join() -> Result<Self, Error> {
        let mut job = Self::greet()?;
        job.introduce().map(|()| job)
    }

    /// The first part of [`join`](Self::join), which waits for no other rank.
    pub fn greet() -> Result<Self, Error> {
        let Some(invitation) = Invitation::received()? else {
            if let Some(server) = pmi::offered()? {
                let (pmi, description) = Pmi::greet(server)?;
                stdio::buffer_by_line();
                return Ok(Self { rank: pmi.rank(), description, launcher: Launcher::Pmi(pmi), phase: Phase::Running });
            }
            refuse_foreign_launcher(variable)?;
            return Self::alone();
        };
        let Some((link, description)) = Link::open(&invitation)? else { return Self::alone() };
        stdio::buffer_by_line();
        Ok(Self { rank: invitation.rank, description, launcher: Launcher::Ours(link), phase: Phase::Running })
    }

    /// The rest of it. Under another launcher than ours, this blocks until all ranks have called it.
    pub fn introduce(&mut self) -> Result<(), Error> {
        if let (false, Launcher::Pmi(pmi)) = (self.is_introduced(), &mut self.launcher) {
            pmi::introduce(pmi, &mut self.description)?;
        }
        Ok(())
    }

    /// Until it is, the [description](Self::description) has no true id, secret, hosts or cores.
    pub fn is_introduced(&self) -> bool {
        !matches!(&self.launcher, Launcher::Pmi(pmi) if !pmi.has_met_others())
    }

    fn alone() -> Result<Self, Error> {
        Ok(Self { rank: 0, description: Description::new(1, None)?, launcher: Launcher::None, phase: Phase::Running })
    }

    /// This process's rank, below [`size`](Self::size).
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.description.size
    }

    /// What every rank of the job has been told.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The number of this rank's host.
    pub fn host(&self) -> u32 {
        self.description.hosts.host_of(self.rank)
    }

    /// How many ranks can usefully run at a time, in all jobs: the slots, but always room for one more than this job.
    pub fn universe(&self) -> u32 {
        self.description.universe.max(self.size().saturating_add(1))
    }

    /// The line to `mpiexec` for diagnostics. There is none under another launcher, or with no launcher.
    pub fn side_channel(&self) -> Option<SideChannel> {
        if let Launcher::Ours(link) = self.launcher { Some(SideChannel(link)) } else { None }
    }

    /// The launcher's process, from which every rank on this host descends, unless this one's namespace hides it.
    pub fn launcher_pid(&self) -> Option<u32> {
        match &self.launcher {
            Launcher::None => None,
            Launcher::Ours(link) => link.launcher_pid(),
            Launcher::Pmi(pmi) => pmi.server_pid(),
        }
    }

    /// Begins an exchange. Under another launcher than ours, this blocks until all ranks have called it.
    pub fn publish(&mut self, own: Publication) -> Result<Publishing, Error> {
        if self.phase != Phase::Running {
            return Err(Error::OutOfOrder("a rank cannot exchange addresses once it has begun to finalize"));
        }
        let length = own.summary.len() + own.for_host.len() + own.address.len();
        if length > MAX_PAYLOAD {
            return Err(Error::AddressTooLong(length));
        }
        Ok(Publishing(match &mut self.launcher {
            Launcher::None => {
                let (mut summaries, mut neighbors) = (Summaries::default(), Neighbors::default());
                summaries.add(0, &own.summary);
                neighbors.push(&own.for_host);
                let entry = Entry { host_name: self.description.host_name.clone(), address: own.address };
                Stage::Done(Published { summaries, neighbors, directory: Directory::alone(entry) })
            }
            Launcher::Pmi(pmi) => Stage::Done(pmi.exchange(own, &self.description)?),
            Launcher::Ours(link) => {
                link.send(&Message::Publish(own))?;
                Stage::Awaited(link, self.description.size)
            }
        }))
    }

    /// Under another launcher, gives the value of the rank `from` once all have come with their `own`.
    pub(crate) fn swap<T: Serialize + DeserializeOwned>(
        &mut self,
        own: Option<T>,
        from: Option<u32>,
    ) -> Result<Option<T>, Error> {
        if let Launcher::Pmi(pmi) = &mut self.launcher { pmi.swap(own, from) } else { Ok(None) }
    }

    /// Whether the launcher may fail the barrier that ends the job if some ranks enter it minutes after others. The ranks
    /// should then first wait for each other by their own means.
    pub fn final_barrier_expires(&self) -> bool {
        matches!(&self.launcher, Launcher::Pmi(pmi) if pmi.barriers_expire())
    }

    /// Keeps addresses within reach after the barrier that ends the job. The process must then call
    /// [`leave`](Self::leave) before it exits.
    pub fn stay_after_finalizing(&mut self) {
        if let Launcher::Pmi(pmi) = &mut self.launcher {
            pmi.stay_after_finalizing();
        }
    }

    /// Takes leave of the launcher, if this rank has [stayed](Self::stay_after_finalizing) past the last barrier.
    pub fn leave(&mut self) -> Result<(), Error> {
        match (self.phase, &mut self.launcher) {
            (Phase::Finalized, Launcher::Pmi(pmi)) => pmi.leave(),
            _ => Ok(()),
        }
    }

    /// Enters the barrier that ends the job; [`all_finalizing`](Self::all_finalizing) completes it.
    pub fn begin_finalize(&mut self) -> Result<(), Error> {
        if self.phase == Phase::Running {
            match &mut self.launcher {
                Launcher::None => {}
                Launcher::Ours(link) => link.send(&Message::Finalizing)?,
                Launcher::Pmi(pmi) => pmi.begin_finalize()?,
            }
            self.phase = Phase::Finalizing;
        }
        Ok(())
    }

    /// Whether every rank has begun to finalize, waiting at most `wait`. Once true, this rank may exit.
    pub fn all_finalizing(&mut self, wait: Duration) -> Result<bool, Error> {
        match (self.phase, &mut self.launcher) {
            (Phase::Running, _) => return Err(Error::OutOfOrder("this rank has not begun to finalize")),
            (Phase::Finalizing, Launcher::Pmi(pmi)) => {
                let all_in = pmi.finalize(wait)?;
                if !all_in {
                    return Ok(false);
                }
            }
            (Phase::Finalizing, Launcher::Ours(link)) => match link.answer(wait)? {
                None => return Ok(false),
                Some(Message::Finalized) => {}
                Some(_) => return Err(Error::Protocol("mpiexec did not answer the request to finalize")),
            },
            _ => {}
        }
        self.phase = Phase::Finalized;
        Ok(true)
    }
}

/// Ends the whole job with the status [`abort_status`]`(code)`, from any thread, before or after joining.
///
/// Standard output is flushed, and `message` is printed once, after `rankwire: rank N: `. A process that a rank has
/// started or forked ends only itself.
pub fn abort(code: i32, message: &str) -> ! {
    stdio::flush();
    let invitation = Invitation::received().ok().flatten();
    let link = Link::opened().or_else(|| Some(Link::open(invitation.as_ref()?).ok()??.0));
    let text = message[..message.floor_char_boundary(MAX_PAYLOAD)].trim_end();
    if let Some(link) = link
        && link.send(&Message::Abort(code, text.to_owned())).is_ok()
    {
        // Staying alive until the launcher kills the job keeps peers from failing too, and muddling the report.
        link.outwait_launcher();
    } else {
        let pmi = if invitation.is_none() { pmi::offered().ok().flatten() } else { None };
        let rank = invitation.map(|invitation| invitation.rank).or(pmi.as_ref().map(|pmi| pmi.rank())).unwrap_or(0);
        let _ = std::io::stderr().write_all(format!("rankwire: rank {rank}: {text}\n").as_bytes());
        if let Some(mut pmi) = pmi {
            std::thread::sleep(PMI_OUTPUT_DELAY);
            pmi.abort(abort_status(code));
        }
    }
    stdio::exit_at_once(abort_status(code))
}

/// The exit status of a job aborted with `code`: its low byte, or 1 where that would read as success.
pub fn abort_status(code: i32) -> u8 {
    (code as u8).max(1)
}
