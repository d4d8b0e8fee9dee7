//! A rank's last steps in its job: it serves the others until all have come as far.

use std::time::{Duration, Instant};

use rankwire_bootstrap::Job;
use rankwire_transport::Transport;

use super::lifecycle::{has_had_sessions, open_sessions};
use super::process::{Access, Locked};
use super::session::SessionPartners;
use crate::base::hooks::Event;
use crate::base::{Awaited, Error, Result};
use crate::tools::deadlock::LongWaits;
use crate::tools::{observer, timing};
use crate::wait::{Holder, LongWait};

/// How long a finalizing rank may leave a peer that still needs it unanswered. Few peers do, and each wake-up takes a
/// core from the ranks that are still working.
const LONGEST_FINAL_WAIT: Duration = Duration::from_millis(100);

/// The first wait after something has moved, when more is likely to follow.
const SHORTEST_FINAL_WAIT: Duration = Duration::from_micros(200);

/// The longest for a rank whose other threads use sessions meanwhile, and so cannot sleep in the launcher's barrier.
const SHARED_FINAL_NAP: Duration = Duration::from_millis(5);

/// Parts from other jobs, and takes this one's last barrier unless it is behind. The job's own links stay open.
pub(super) fn leave_job(access: &mut Access) -> Result<()> {
    Locked::reach_job(access)?;
    // A session may have made new connections since the barrier.
    access.leave_other_jobs();
    if access.part::<SessionPartners>().0.has_left_job {
        return Ok(());
    }
    access.report(Event::Finalizing);
    if access.is_checked() {
        check_ending(access);
    }
    let job = access.part::<Job>().0;
    if has_had_sessions() {
        job.stay_after_finalizing();
    }
    if job.final_barrier_expires() {
        let size = job.size();
        access.await_all_ranks(size);
    }
    let begun = access.part::<Job>().0.begin_finalize().map_err(Error::other);
    let ended = begun.and_then(|()| access.as_long_wait(&|_| Awaited::finalization(), serve_until_all_finalize));
    timing::stop();
    access.part::<LongWaits>().0.close();
    access.part::<SessionPartners>().0.has_left_job = true;
    ended
}

/// What is left may be an open session's, and is then no fault.
fn check_ending(access: &mut Access) {
    if open_sessions() == 0 {
        observer::refuse_pending_requests(access);
    }
    if let Some(leaks) = observer::leaks(access) {
        access.part::<LongWaits>().0.tell_leaks(leaks);
    }
    observer::refuse_unmatched_messages(access, || open_sessions() > 0);
    // A rank that is its own monitor prints its count of leaks here.
    Locked::check_in(access, None);
}

fn serve_until_all_finalize(access: &mut Access, long_wait: &mut LongWait<'_, Locked>) -> Result<()> {
    let start = Instant::now();
    access.part::<LongWaits>().0.add(long_wait.serial, start);
    let mut last_needed = access.endpoint.is_busy().then_some(start);
    loop {
        while access.progress() {
            last_needed = Some(Instant::now());
        }
        let since_needed = last_needed.map_or(LONGEST_FINAL_WAIT, |time| time.elapsed());
        let mut wait = since_needed.clamp(SHORTEST_FINAL_WAIT, LONGEST_FINAL_WAIT);
        if access.0.is_shared() && open_sessions() > 0 {
            access.endpoint.flush();
            Locked::check_in(access, None);
            access.0.unlocked(|| std::thread::sleep(std::mem::take(&mut wait).min(SHARED_FINAL_NAP)));
        } else {
            Locked::check_in(access, Some(long_wait));
            if !access.endpoint.flush() {
                access.endpoint.link().sleep(std::mem::take(&mut wait));
            }
        }
        if access.part::<Job>().0.all_finalizing(wait).map_err(Error::other)? {
            return Ok(());
        }
    }
}
