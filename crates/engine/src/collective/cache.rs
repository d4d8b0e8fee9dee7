//! The plans that one communicator has used.

use std::rc::Rc;

use super::plan::Plan;
use super::summary::Scope;
use crate::base::{Collective, Root};

/// Enough for a loop over the roots of a host, or over many lengths. A search reads two bytes for each.
const MOST_PLANS: usize = 256;
/// So many plans are kept whatever their size: enough for the few shapes that a solver's inner loop cycles through.
const FEWEST_PLANS: usize = 8;
/// Beyond those, all plans together take about this much memory at most.
const MOST_BYTES: usize = 256 << 10;

/// So many digests fill a vector register or two.
const CHUNK: usize = 16;

struct Entry {
    scope: Scope,
    collective: Collective,
    plan: Rc<Plan>,
}

#[derive(Default)]
pub(super) struct Cache {
    entries: Vec<Entry>,
    /// The [`digest`] of each.
    digests: Vec<u16>,
    bytes: usize,
    /// A loop repeats its calls in order, so a search first tries the last that was found, and the next.
    last_found: usize,
    evictions: u64,
}

/// Fibonacci hashing.
fn mix(value: u64) -> u16 {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

/// Of what most often varies from one call to the next.
fn digest(collective: &Collective) -> u16 {
    use Collective::*;
    let fold =
        |lengths: &[usize]| lengths.iter().fold(0_usize, |sum, &length| sum.wrapping_mul(31).wrapping_add(length));
    let (length, root) = match *collective {
        Broadcast { bytes, root } | Reduce { bytes, root, .. } | Gather { bytes, root, .. } => (bytes, Some(root)),
        Scatter { bytes, root, .. } => (bytes, Some(root)),
        Gatherv { send: own, receive: ref all, root, .. } | Scatterv { receive: own, send: ref all, root, .. } => {
            (own ^ fold(all), Some(root))
        }
        Allreduce { bytes, .. } | ReduceScatterBlock { bytes, .. } | Scan { bytes, .. } | Exscan { bytes, .. } => {
            (bytes, None)
        }
        Allgather { receive, .. } | Alltoall { receive, .. } => (receive, None),
        NeighborAllgather { receive, .. } | NeighborAlltoall { receive, .. } => (receive, None),
        Allgatherv { receive: ref all, .. } | NeighborAllgatherv { receive: ref all, .. } => (fold(all), None),
        ReduceScatter { ref blocks, .. } => (fold(blocks), None),
        Alltoallv { ref send, ref receive, .. } | NeighborAlltoallv { ref send, ref receive, .. } => {
            (fold(send) << 1 ^ fold(receive), None)
        }
        Barrier => (0, None),
    };
    mix((length as u64) << 24 ^ if let Some(Root::Rank(root)) = root { root.into() } else { 0 })
}

impl Entry {
    #[inline(always)]
    fn is(&self, scope: Scope, collective: &Collective) -> bool {
        self.scope == scope && self.collective == *collective
    }

    /// A list of counts has one for each rank.
    fn bytes(&self) -> usize {
        use Collective::*;
        let counts = match &self.collective {
            Gatherv { receive: list, .. } | Scatterv { send: list, .. } | Allgatherv { receive: list, .. } => {
                list.len()
            }
            ReduceScatter { blocks, .. } => blocks.len(),
            Alltoallv { send, receive, .. } => send.len() + receive.len(),
            _ => 0,
        };
        let steps = size_of_val(self.plan.schedule.steps()) + self.plan.rest.as_ref().map_or(0, |rest| rest.bytes());
        steps + counts * size_of::<usize>() + size_of::<(Self, Plan)>()
    }
}

impl Cache {
    /// Whether it has the plan, which is then the [last found](Self::last_found).
    #[inline(always)]
    pub fn find(&mut self, scope: Scope, collective: &Collective) -> bool {
        self.entries.get(self.last_found).is_some_and(|entry| entry.is(scope, collective))
            || self.search(scope, collective)
    }

    /// Or the last inserted.
    #[inline(always)]
    pub fn last_found(&self) -> &Rc<Plan> {
        &self.entries[self.last_found].plan
    }

    #[inline(never)]
    fn search(&mut self, scope: Scope, collective: &Collective) -> bool {
        let (wanted, next) = (digest(collective), self.last_found + 1);
        let is_it =
            |&index: &usize| self.digests.get(index) == Some(&wanted) && self.entries[index].is(scope, collective);
        // A whole chunk is compared at once.
        let chunks = self.digests.chunks(CHUNK).enumerate().filter(|(_, digests)| digests.contains(&wanted));
        let mut candidates = chunks.flat_map(|(chunk, _)| chunk * CHUNK..(chunk + 1) * CHUNK);
        let found = Some(next).filter(is_it).or_else(|| candidates.find(is_it));
        found.inspect(|&index| self.last_found = index).is_some()
    }

    #[inline(never)]
    pub fn insert(&mut self, scope: Scope, collective: &Collective, plan: Rc<Plan>) {
        let entry = Entry { scope, collective: collective.clone(), plan };
        self.bytes += entry.bytes();
        while self.entries.len() >= MOST_PLANS || (self.entries.len() >= FEWEST_PLANS && self.bytes > MOST_BYTES) {
            // Were it the oldest, a loop over one shape too many would never find any.
            self.evictions += 1;
            let victim = usize::from(mix(self.evictions)) % self.entries.len();
            self.bytes -= self.entries.swap_remove(victim).bytes();
            self.digests.swap_remove(victim);
        }
        self.last_found = self.entries.len();
        self.digests.push(digest(collective));
        self.entries.push(entry);
    }
}

#[cfg(test)]
mod tests {
    use rankwire_protocol::Limits;
    use rankwire_transport::PeerId;
    use rankwire_transport::simulated::Network;

    use super::super::plan::Means;
    use super::*;
    use crate::base::CommId;
    use crate::peers::Placement;
    use crate::request::Core;

    /// How many of so many shapes are found in the third pass over them.
    fn found_again(shapes: usize) -> usize {
        let mut core = Core::new(Network::new(4, 0).link(PeerId(0)), Placement::new(0, 0, 4), Limits::new(100, 4));
        let (route, mut cache) = (Rc::clone(core.comms.route(CommId::WORLD).unwrap()), Cache::default());
        let mut is_found = |shape: &usize| {
            let collective = Collective::Broadcast { bytes: shape / 4, root: Root::Rank(*shape as u32 % 4) };
            let found = cache.find(Scope::Usual, &collective);
            if !found {
                let plan = Plan::new(&mut core, &route, (Scope::Usual, Means::Slots), &collective, &Rc::default());
                cache.insert(Scope::Usual, &collective, Rc::new(plan.unwrap()));
            }
            assert!(cache.entries.len() <= MOST_PLANS && cache.bytes <= MOST_BYTES);
            assert_eq!(cache.last_found().summary.bytes, Some(shape / 4));
            found
        };
        [(); 3].map(|()| (0..shapes).filter(&mut is_found).count())[2]
    }

    #[test]
    fn a_loop_over_many_lengths_and_roots_finds_its_plans() {
        assert_eq!(found_again(200), 200);
        assert!(found_again(300) > 150);
    }
}
