//! Which processors each rank may run on.

use rustix::thread::{CpuSet, sched_getaffinity};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Binding {
    /// Each rank gets an equal share of the cores, or no binding if there are more ranks than cores.
    #[default]
    Share,
    /// Each rank gets one core, even if it has to share it.
    Core,
    None,
}

/// The hardware threads of one physical core.
pub type Core = Vec<usize>;

/// The physical cores that this process may use, those of one socket together. Empty if the system will not say.
pub fn usable_cores() -> Vec<Core> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let mut cores = BTreeMap::<_, Core>::new();
    for processor in (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor)) {
        let first_number = |file: &str| {
            let text = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{processor}/topology/{file}"));
            text.ok()?.split([',', '-', '\n']).next()?.parse::<usize>().ok()
        };
        let core = (first_number("physical_package_id"), first_number("thread_siblings_list").unwrap_or(processor));
        cores.entry(core).or_default().push(processor);
    }
    cores.into_values().collect()
}

impl Binding {
    /// The cores of `rank`, one of `ranks`, in a job whose quota is worth `quota` cores. Empty means unbound.
    pub fn cores_of(self, rank: usize, ranks: usize, cores: &[Core], quota: usize) -> &[Core] {
        let count = cores.len();
        match self {
            Self::Share if ranks <= count.min(quota) => &cores[rank * count / ranks..(rank + 1) * count / ranks],
            Self::Core if count > 0 => std::slice::from_ref(&cores[rank % count]),
            _ => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(binding: Binding, ranks: usize, quota: usize) -> Vec<Vec<usize>> {
        let cores = [vec![0, 4], vec![1, 5], vec![2, 6], vec![3, 7]];
        (0..ranks).map(|rank| binding.cores_of(rank, ranks, &cores, quota).concat()).collect()
    }

    #[test]
    fn spare_cores_are_shared_out_and_siblings_stay_together() {
        assert_eq!(layout(Binding::Share, 4, 8), [[0, 4], [1, 5], [2, 6], [3, 7]]);
        assert_eq!(layout(Binding::Share, 3, 8), [vec![0, 4], vec![1, 5], vec![2, 6, 3, 7]]);
        assert_eq!(layout(Binding::Share, 2, 8), [[0, 4, 1, 5], [2, 6, 3, 7]]);
    }

    #[test]
    fn crowded_ranks_are_bound_only_on_request() {
        assert!(layout(Binding::Share, 5, 8).concat().is_empty());
        assert!(layout(Binding::Share, 3, 2).concat().is_empty());
        assert!(layout(Binding::None, 2, 8).concat().is_empty());
        assert_eq!(layout(Binding::Core, 5, 8), [[0, 4], [1, 5], [2, 6], [3, 7], [0, 4]]);
    }
}
