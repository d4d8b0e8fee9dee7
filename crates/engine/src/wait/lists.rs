//! Looks through a program's list of requests, which may be so long that looking costs more than completing one.

use super::{Caller, Holder};
use crate::base::Awaited;
use crate::request::Core;

/// Looking at so many requests takes about as long as a poll of TCP, the dearest one. A shorter list is not long.
const REQUESTS_PER_POLL: usize = 256;

impl<H: Holder> Caller<H> {
    /// For each step of a loop over a list. Progress keeps pace with the loop, so a program that tests a long list
    /// until all is complete needs few calls, even if each request takes a round trip.
    #[inline(always)]
    pub fn poll_along_list(&mut self, step: usize) {
        if (step + 1).is_multiple_of(REQUESTS_PER_POLL) {
            self.poll();
        }
    }

    /// The first thing that `look` finds at an index below `length`. A short list is searched from its start. A long
    /// one is searched outwards from the last find, since neighbours tend to complete one after another.
    #[inline]
    pub fn search_list<R>(
        &mut self,
        length: usize,
        mut look: impl FnMut(&Core<H::Link>, usize) -> Option<R>,
    ) -> Option<R> {
        if length < REQUESTS_PER_POLL {
            return (0..length).find_map(|index| look(self, index));
        }
        let start = self.requests.last_found % length;
        (0..length).find_map(|step| {
            self.poll_along_list(step);
            let index = if step % 2 == 0 { start + step / 2 } else { start + length - step.div_ceil(2) } % length;
            look(self, index).inspect(|_| self.requests.last_found = index)
        })
    }

    /// Makes progress until `search` finds something among requests. It is repeated only after some request has ended.
    pub fn wait_for_any<R>(
        &mut self,
        explain: impl Fn(&mut Self) -> Awaited,
        mut search: impl FnMut(&mut Self) -> Option<R>,
    ) -> R {
        let mut searched_at = None;
        self.wait_until(explain, |caller| {
            // A search may itself make progress.
            while searched_at.replace(caller.endings()) != searched_at {
                if let found @ Some(_) = search(caller) {
                    return found;
                }
            }
            None
        })
    }
}
