//! Where in its host one process runs.

use serde::{Deserialize, Serialize};

use crate::sysfs::{self, Sysfs};
use crate::{Level, Part, Shape, number_list};

/// For tests: the [`Shape`] that ranks take their hosts to have.
const MACHINE: &str = "RANKWIRE_TEST_MACHINE";
/// For tests: each rank's processors on that machine, as in `0 4 8-11,20`, going round. Else rank N has core N.
const PROCESSORS: &str = "RANKWIRE_TEST_PROCESSORS";

/// The parts of its host that a process keeps to. Each is `None` if the process may run in several, or if the kernel
/// does not tell. The numbers are not consecutive, and mean nothing on another host.
///
/// A cache lies within a socket. A NUMA node may hold several caches, or be a piece of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The lowest processor of the socket.
    pub socket: Option<u16>,
    /// The kernel's number for the NUMA node, as `mbind` takes it.
    pub numa: Option<u16>,
    /// The lowest processor of the L3 cache, or of the socket if that has none.
    pub cache: Option<u16>,
}

#[derive(Clone, Debug)]
enum Host {
    Real(Sysfs),
    Described(Shape),
}

/// The processors that a process may run on, and the host that has them.
#[derive(Clone, Debug)]
pub struct Affinity {
    host: Host,
    processors: Vec<usize>,
}

impl Affinity {
    /// That of the calling thread, now. If a test has described the machine, it is that of `rank` there instead.
    pub fn of_this_thread(rank: u32) -> Result<Self, String> {
        let variable = |name| std::env::var(name).ok().filter(|text| !text.trim().is_empty());
        let Some(shape) = variable(MACHINE) else {
            return Ok(Self { host: Host::Real(Sysfs::here()), processors: sysfs::allowed_processors() });
        };
        let shape: Shape = shape.parse().map_err(|cause| format!("{MACHINE}: {cause}"))?;
        let Some(lists) = variable(PROCESSORS) else { return Ok(Self::of_core(shape, rank as usize)) };
        let list = lists.split_whitespace().cycle().nth(rank as usize).unwrap_or_default();
        let processors = number_list::processors(list, ',');
        Ok(Self::described(shape, processors.ok_or(format!("{PROCESSORS}: {list:?} is not a list such as 0-3,8"))?))
    }

    /// That of a process that is bound to `processors` of a described machine.
    pub fn described(shape: Shape, processors: Vec<usize>) -> Self {
        Self { host: Host::Described(shape), processors }
    }

    /// That of a process that is bound to one core of a described machine, going round.
    pub fn of_core(shape: Shape, core: usize) -> Self {
        Self::described(shape, shape.processors_of(core % shape.cores()))
    }

    /// The lowest of these processors.
    pub fn first_processor(&self) -> u16 {
        self.processors.first().map_or(0, |&first| first as u16)
    }

    /// Nothing if the host has no parts at `level`, and else the one that holds all these processors, if one does.
    fn find(&self, level: Level) -> Option<Option<Part>> {
        let part = match &self.host {
            _ if level == Level::Host => Part::HOST,
            Host::Real(sysfs) => sysfs.part(level, *self.processors.first()?)?,
            Host::Described(shape) => shape.part(level, *self.processors.first()?)?,
        };
        Some(Some(part).filter(|part| self.processors.iter().all(|&processor| part.holds(processor))))
    }

    /// The one part at `level` that holds all these processors.
    pub fn enclosing(&self, level: Level) -> Option<Part> {
        self.find(level).flatten()
    }

    /// Whether there is such a part, or nothing if the host is not known to have any at `level`.
    pub fn is_within(&self, level: Level) -> Option<bool> {
        self.find(level).map(|part| part.is_some())
    }

    /// The number of that part, as in a [`Location`].
    pub fn within(&self, level: Level) -> Option<u16> {
        self.enclosing(level).map(|part| part.number as u16)
    }

    /// It reads about six files, however many processors there are.
    pub fn location(&self) -> Location {
        let socket = self.within(Level::Socket);
        let cache = self.find(Level::L3).map_or(socket, |part| part.map(|part| part.number as u16));
        Location { socket, numa: self.within(Level::Numa), cache }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sysfs::tests::written;

    fn location(sysfs: &Sysfs, processors: &[usize]) -> [Option<u16>; 3] {
        let found = Affinity { host: Host::Real(sysfs.clone()), processors: processors.to_vec() }.location();
        [found.socket, found.numa, found.cache]
    }

    #[test]
    fn a_process_is_located_only_in_parts_that_hold_all_its_processors() {
        let (_root, sysfs) = written(true);
        assert_eq!(location(&sysfs, &[7, 15]), [Some(1), Some(5), Some(3)]);
        assert_eq!(location(&sysfs, &[2, 4]), [Some(0), Some(4), None]);
        assert_eq!(location(&sysfs, &[0, 1]), [None; 3]);
        assert_eq!(location(&sysfs, &[]), [None; 3]);
        assert_eq!(location(&Sysfs(sysfs.0.join("absent")), &[0]), [None; 3]);
    }

    #[test]
    fn a_socket_with_no_l3_cache_counts_as_one_cache() {
        let (_root, sysfs) = written(false);
        assert_eq!(location(&sysfs, &[5, 7]), [Some(1), Some(5), Some(1)]);
    }

    #[test]
    fn two_processors_share_a_part_exactly_if_the_launcher_s_map_says_so() {
        let shape: Shape = "2x2x6x2x2".parse().unwrap();
        for level in [Level::Thread, Level::Core, Level::L2, Level::L3, Level::Numa, Level::Socket, Level::Host] {
            let part_of = shape.machine().part_of(level);
            for (one, other) in (0..96).step_by(5).flat_map(|one| (0..96).map(move |other| (one, other))) {
                let within = |processors: &[usize]| Affinity::described(shape, processors.to_vec()).within(level);
                let is_shared = part_of[&one] == part_of[&other];
                assert_eq!(within(&[one]) == within(&[other]), is_shared);
                assert_eq!(within(&[one, other]).is_some(), is_shared);
            }
        }
    }

    #[test]
    fn a_shape_needs_five_counts() {
        for text in ["2x12", "2x1x12x0x2", "two"] {
            assert!(text.parse::<Shape>().unwrap_err().contains(text));
        }
    }
}
