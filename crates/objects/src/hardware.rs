//! The names of hardware resources, as `MPI_Comm_split_type` takes them and `MPI_Get_hw_resource_info` gives them.

use rankwire_engine::hardware::Level;

use crate::failure::Result;
use crate::info::Info;

/// The info key that names a resource.
pub const RESOURCE_TYPE: &str = "mpi_hw_resource_type";

const PROVIDER: &str = "hwloc://";

/// Each level's name, and the others that hwloc, MPICH or Open MPI have for it.
const NAMES: [(Level, &str, &[&str]); 8] = [
    (Level::Host, "mpi_shared_memory", &["machine", "node", "host", "board", "cu"]),
    (Level::Socket, "hwloc://Package", &["socket", "cpu"]),
    (Level::Numa, "hwloc://NUMANode", &["numa", "ddr"]),
    (Level::L3, "hwloc://L3Cache", &["l3", "l3dcache", "l3ucache"]),
    (Level::L2, "hwloc://L2Cache", &["l2", "l2dcache", "l2ucache"]),
    (Level::L1, "hwloc://L1Cache", &["l1", "l1dcache", "l1ucache"]),
    (Level::Core, "hwloc://Core", &[]),
    (Level::Thread, "hwloc://PU", &["hwthread"]),
];

fn bare(name: &str) -> String {
    name.trim().to_ascii_lowercase().trim_start_matches(PROVIDER).to_owned()
}

/// The level that a resource's name means, in any case, and with or without `hwloc://`.
pub fn level_named(name: &str) -> Option<Level> {
    let name = bare(name);
    NAMES.iter().find(|(_, own, others)| bare(own) == name || others.contains(&&*name)).map(|row| row.0)
}

/// The name that Rankwire gives a level.
pub fn name_of(level: Level) -> &'static str {
    NAMES.iter().find(|row| row.0 == level).map_or("", |row| row.1)
}

/// For each resource that this host has, whether the calling thread is bound within one of its kind.
pub fn resources() -> Result<Info> {
    let affinity = rankwire_engine::affinity()?;
    let value = |level| affinity.is_within(level).map(|is_within| is_within.to_string());
    Ok(NAMES.iter().filter_map(|&(level, name, _)| Some((name, value(level)?))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_the_standard_mpich_and_open_mpi_write_them() {
        for name in ["hwloc://NUMANode", "NUMANode", "numanode", "HWLOC://numa"] {
            assert_eq!(level_named(name), Some(Level::Numa));
        }
        for (level, ..) in NAMES {
            assert_eq!(level_named(name_of(level)), Some(level));
        }
        for name in ["", "hwloc://", "l1icache", "pci:x", "other://Core"] {
            assert_eq!(level_named(name), None);
        }
    }
}
