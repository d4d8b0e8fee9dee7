//! What the kernel says of its processors. Each question reads only the files that answer it.

use std::path::PathBuf;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::{Level, Part, number_list};

/// The processors that this thread may run on, in rising order. None if the kernel will not say.
pub(crate) fn allowed_processors() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor)).take(allowed.count() as usize).collect()
}

/// The folder that has a folder for each processor.
#[derive(Clone, Debug)]
pub(crate) struct Sysfs(pub PathBuf);

impl Sysfs {
    pub fn here() -> Self {
        Self("/sys/devices/system/cpu".into())
    }

    /// The part at `level` that holds `processor`, if the kernel tells of one.
    pub fn part(&self, level: Level, processor: usize) -> Option<Part> {
        let list = |file: &str| number_list::processors(&self.read(processor, file)?, ',');
        let cache = |level| list(&format!("cache/index{}/shared_cpu_list", self.cache_index(processor, level)?));
        Part::of(match level {
            Level::Thread => vec![processor],
            Level::Core => list("topology/thread_siblings_list")?,
            Level::L1 => cache(1)?,
            Level::L2 => cache(2)?,
            Level::L3 => cache(3)?,
            Level::Numa => {
                let number = self.numa_node(processor)?;
                return Some(Part { number, processors: list(&format!("node{number}/cpulist"))? });
            }
            Level::Socket => list("topology/core_siblings_list")?,
            Level::Host => return None,
        })
    }

    pub fn socket_number(&self, processor: usize) -> Option<usize> {
        self.number(processor, "topology/physical_package_id")
    }

    /// The kernel lists caches by rising level, and a data cache before the instruction cache beside it.
    fn cache_index(&self, processor: usize, level: usize) -> Option<usize> {
        let with_level = |index| Some((index, self.number(processor, &format!("cache/index{index}/level"))?));
        (level - 1..).map_while(with_level).find(|&(_, found)| found == level).map(|(index, _)| index)
    }

    fn numa_node(&self, processor: usize) -> Option<usize> {
        let mut entries = std::fs::read_dir(self.0.join(format!("cpu{processor}"))).ok()?.flatten();
        entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
    }

    fn number(&self, processor: usize, file: &str) -> Option<usize> {
        self.read(processor, file)?.trim().parse().ok()
    }

    fn read(&self, processor: usize, file: &str) -> Option<String> {
        std::fs::read_to_string(self.0.join(format!("cpu{processor}/{file}"))).ok()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Sixteen processors, of which N and N + 8 are a core. The cores go to two sockets in turn. Each socket is a NUMA
    /// node, and has two L3 caches if `has_l3`.
    pub fn written(has_l3: bool) -> (tempfile::TempDir, Sysfs) {
        let root = tempfile::tempdir().unwrap();
        for processor in 0..16 {
            let every = |step| number_list::show(&(processor % step..16).step_by(step).collect::<Vec<_>>());
            let mut files = vec![
                ("topology/physical_package_id".to_owned(), (processor % 2).to_string()),
                ("topology/thread_siblings_list".to_owned(), every(8)),
                ("topology/core_siblings_list".to_owned(), every(2)),
                (format!("node{}/cpulist", 4 + processor % 2), every(2)),
            ];
            for (index, level) in [1, 1, 2, 3].into_iter().filter(|&level| has_l3 || level < 3).enumerate() {
                files.push((format!("cache/index{index}/level"), level.to_string()));
                files.push((format!("cache/index{index}/shared_cpu_list"), every(if level == 3 { 4 } else { 8 })));
            }
            for (name, text) in files {
                let path = root.path().join(format!("cpu{processor}/{name}"));
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text + "\n").unwrap();
            }
        }
        let sysfs = Sysfs(root.path().into());
        (root, sysfs)
    }
}
