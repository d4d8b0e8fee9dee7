//! Finds out whether anything else wants this rank's core now.
//!
//! A job with more ranks than cores may still leave a rank alone: the others sleep, or the crowded host is another one. Ranks
//! that sleep outside MPI cannot say so, but the kernel shows it, since a yield then switches to nobody.

/// While the core is shared, the switches are read once in this many yields. They take ten times what a rank loses by
/// spinning once on a core that is wanted after all.
const YIELDS_PER_LOOK: u32 = 256;
/// After a free core's first switch, they are read again this soon: most likely it went to one of the system's own threads.
const YIELDS_TO_CONFIRM: u32 = 8;
/// The core is free if fewer than one yield in this many has been a switch. The system's own threads cause a few.
const YIELDS_PER_SWITCH: u64 = 64;

/// At first the core counts as shared.
#[derive(Default)]
pub(super) struct CoreUse {
    is_free: bool,
    /// Since the last look.
    yields: u32,
    /// The last look was the first to find the core shared.
    is_in_doubt: bool,
    /// At the last look.
    switches: u64,
}

impl CoreUse {
    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.is_free
    }

    /// `switches` is [`Platform::context_switches`](crate::base::Platform::context_switches). A rank whose core is free
    /// yields seldom, and so looks each time.
    #[inline(always)]
    pub fn count_yield(&mut self, switches: impl FnOnce() -> Option<u64>) {
        self.yields += 1;
        if self.is_free || self.yields == if self.is_in_doubt { YIELDS_TO_CONFIRM } else { YIELDS_PER_LOOK } {
            self.look(switches());
        }
    }

    #[cold]
    fn look(&mut self, switches: Option<u64>) {
        let yields = u64::from(std::mem::take(&mut self.yields));
        // Another thread's count passes for many switches.
        let new = switches.map(|now| now.abs_diff(std::mem::replace(&mut self.switches, now)));
        let is_free = new.is_some_and(|new| new * YIELDS_PER_SWITCH < yields);
        (self.is_free, self.is_in_doubt) = (is_free, self.is_free && !is_free);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes so many yields, of which one in `every` is a switch, and returns how many of them looked.
    fn yields(core: &mut CoreUse, switches: &mut u64, count: u64, every: u64) -> u64 {
        let mut looks = 0;
        for number in 1..=count {
            *switches += u64::from(number % every == 0);
            core.count_yield(|| Some(*switches).inspect(|_| looks += 1));
        }
        looks
    }

    #[test]
    fn a_core_is_free_once_yields_switch_to_nobody_and_shared_at_the_first_that_does() {
        let (mut core, mut switches) = (CoreUse::default(), 100);
        for every in [1, 2, 50] {
            assert_eq!(yields(&mut core, &mut switches, 2560, every), 10);
            assert!(!core.is_free());
        }
        yields(&mut core, &mut switches, 256, 200);
        assert!(core.is_free());
        yields(&mut core, &mut switches, 5, u64::MAX);
        assert!(core.is_free());
        yields(&mut core, &mut switches, 1, 1);
        assert!(!core.is_free());
        yields(&mut core, &mut switches, 8, u64::MAX);
        assert!(core.is_free());
        assert_eq!(yields(&mut core, &mut switches, 1 + 8 + 255, 1), 2);
        assert!(!core.is_free());
    }

    #[test]
    fn a_core_stays_shared_where_switches_are_not_counted() {
        let mut core = CoreUse::default();
        (0..1000).for_each(|_| core.count_yield(|| None));
        assert!(!core.is_free());
    }
}
