//! How a file is opened: its access mode and its hints.

use rankwire_engine::Result;

use crate::error::refuse;

/// What an aggregator holds at a time, by default: a stripe of most parallel file systems, and small enough to stay
/// in the processor's cache between its arrival and its write.
const WINDOW_BYTES: u64 = 1 << 20;
/// A page, and a size that every aggregator can allocate.
const WINDOW_LIMITS: (u64, u64) = (4096, 1 << 28);
/// By default. Each rank sends two messages a round to each, so their number must not grow with the job.
const MOST_AGGREGATORS: u64 = 32;

bitflags::bitflags! {
    /// The standard's access modes, with the standard ABI's values.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Mode: i32 {
        /// The file pointers start at the end.
        const APPEND = 1;
        /// The file is made if it does not exist.
        const CREATE = 2;
        /// Closing removes it.
        const DELETE_ON_CLOSE = 4;
        /// With `CREATE`, it must not exist.
        const EXCLUSIVE = 8;
        /// Only reads.
        const READ_ONLY = 16;
        /// Reads and writes.
        const READ_WRITE = 32;
        /// Only the shared pointer is used.
        const SEQUENTIAL = 64;
        /// A promise that nobody else has it open.
        const UNIQUE_OPEN = 128;
        /// Only writes.
        const WRITE_ONLY = 256;
    }
}

impl Mode {
    pub(crate) fn check(self) -> Result<()> {
        let fault = if !Self::all().contains(self) {
            "has a bit that is no file mode"
        } else if (self & (Self::READ_ONLY | Self::READ_WRITE | Self::WRITE_ONLY)).bits().count_ones() != 1 {
            "must be exactly one of read-only, write-only and read-write"
        } else if self.contains(Self::READ_ONLY) && self.intersects(Self::CREATE | Self::EXCLUSIVE) {
            "is read-only, and so cannot create a file"
        } else if self.contains(Self::READ_WRITE | Self::SEQUENTIAL) {
            "is sequential, and so cannot both read and write"
        } else {
            return Ok(());
        };
        refuse!(Amode, "the access mode {} {fault}", self.bits())
    }
}

/// How a file is dealt to its servers, as far as that is known or asked for. Neither number is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Striping {
    /// The bytes that each server gets in its turn.
    pub unit: Option<u64>,
    /// How many servers there are.
    pub factor: Option<u64>,
}

/// The hints that have an effect. Those of rank 0 count.
#[derive(Clone, Debug)]
pub struct Hints {
    pub(crate) window_bytes: u64,
    pub(crate) aggregators: u64,
    pub(crate) two_phase: bool,
    pub(crate) permissions: u32,
    pub(crate) pointer_in_memory: bool,
    pub(crate) striping: Striping,
}

impl Default for Hints {
    fn default() -> Self {
        Self {
            window_bytes: WINDOW_BYTES,
            aggregators: MOST_AGGREGATORS,
            two_phase: true,
            permissions: 0o666,
            pointer_in_memory: true,
            striping: Striping::default(),
        }
    }
}

impl Hints {
    /// Takes the hints that `value_of` knows by their keys. A value that makes no sense is ignored.
    pub fn update<'a>(&mut self, value_of: impl Fn(&str) -> Option<&'a str>) {
        let positive = |key| value_of(key)?.trim().parse::<u64>().ok().filter(|&number| number > 0);
        let flag = |key| value_of(key)?.trim().parse::<bool>().ok();
        let (least, most) = WINDOW_LIMITS;
        self.window_bytes = positive("cb_buffer_size").unwrap_or(self.window_bytes).clamp(least, most);
        self.aggregators = positive("cb_nodes").unwrap_or(self.aggregators);
        self.striping.unit = positive("striping_unit").or(self.striping.unit);
        self.striping.factor = positive("striping_factor").or(self.striping.factor);
        self.two_phase = flag("collective_buffering").unwrap_or(self.two_phase);
        self.pointer_in_memory = flag("shared_pointer_in_memory").unwrap_or(self.pointer_in_memory);
        let permissions = value_of("file_perm").and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok());
        self.permissions = permissions.unwrap_or(self.permissions) & 0o777;
    }

    /// Whole stripes, so that no two aggregators compete for the file system's lock on one.
    pub(crate) fn aligned_window_bytes(&self) -> u64 {
        let (least, most) = WINDOW_LIMITS;
        let unit = self.striping.unit.filter(|&unit| unit <= most).unwrap_or(1);
        (self.window_bytes / unit * unit).max(least.next_multiple_of(unit))
    }

    /// A multiple of the servers, if there are enough, so that each aggregator's windows are on the same servers.
    pub(crate) fn aligned_aggregators(&self) -> u64 {
        let factor = self.striping.factor.filter(|&factor| factor <= self.aggregators).unwrap_or(1);
        self.aggregators / factor * factor
    }

    /// Each key and its value.
    pub fn pairs(&self) -> impl Iterator<Item = (&'static str, String)> {
        let striping = [("striping_factor", self.striping.factor), ("striping_unit", self.striping.unit)];
        [
            ("cb_buffer_size", self.window_bytes.to_string()),
            ("cb_nodes", self.aggregators.to_string()),
            ("collective_buffering", self.two_phase.to_string()),
            ("file_perm", format!("{:04o}", self.permissions)),
            ("shared_pointer_in_memory", self.pointer_in_memory.to_string()),
        ]
        .into_iter()
        .chain(striping.into_iter().filter_map(|(key, value)| Some((key, value?.to_string()))))
    }
}
