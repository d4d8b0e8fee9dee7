//! Which of a source line's calls get the checks that copy memory or enter the kernel.

use std::collections::HashMap;

use rankwire_diagnose::Site;

/// A line's first calls are all sampled, unless they have many bytes together.
const FIRST_CALLS: u64 = 32;
const FIRST_BYTES: u64 = 64 << 20;

/// How often each site has been counted.
#[derive(Default)]
pub(super) struct CallCounts(HashMap<usize, u64>);

impl CallCounts {
    /// Counts a call, and gives its number, from 1.
    pub fn count(&mut self, site: &'static Site) -> u64 {
        let count = self.0.entry(std::ptr::from_ref(site).addr()).or_default();
        *count += 1;
        *count
    }
}

/// After the first calls the gaps double, so a long run pays next to nothing.
pub(super) fn is_sampled(call: u64, bytes: usize) -> bool {
    call <= FIRST_CALLS && call.saturating_mul(bytes as u64) <= FIRST_BYTES || call.is_power_of_two()
}
