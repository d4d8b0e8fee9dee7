//! The settings and the counters that C sees through `MPI_T`.
//!
//! ```
//! use rankwire::{op, tools};
//!
//! tools::set("RANKWIRE_EAGER_LIMIT", "16KiB")?;
//! let mpi = rankwire::init()?;
//! let receiving = mpi.alone().start(op::receive(vec![0u8], 0, 0))?;
//! let counters = tools::counters(mpi.alone());
//! assert!(counters.iter().any(|counter| (counter.name, counter.value) == ("posted_recvq_length", 1)));
//! # receiving.cancel()?;
//! # Ok::<(), rankwire::Error>(())
//! ```

use rankwire_engine::{COUNTERS, SETTINGS};

use crate::error::refuse;
use crate::{Comm, Result};

/// A setting or a counter, as it was when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable<T> {
    /// Its name; a setting's is that of its environment variable.
    pub name: &'static str,
    /// What it does or counts.
    pub meaning: &'static str,
    /// Its value.
    pub value: T,
}

/// Every setting, with `None` for one that is left to its default.
pub fn settings() -> Vec<Variable<Option<String>>> {
    SETTINGS.iter().map(|it| Variable { name: it.name, meaning: it.meaning, value: it.value() }).collect()
}

/// Gives a setting a value in place of the environment's, or with `""` its default. That works until MPI first starts,
/// which is also when a bad value is refused.
pub fn set(name: &str, value: &str) -> Result<()> {
    let Some(setting) = SETTINGS.iter().find(|setting| setting.name == name) else {
        refuse!(Arg, "there is no setting {name:?}: `rankwire info` lists them");
    };
    Ok(setting.set(value)?)
}

/// The counters of the whole process. Any communicator will do, to show that this thread may call MPI.
pub fn counters(_any: &Comm<'_>) -> Vec<Variable<u64>> {
    // SAFETY: the communicator holds a permit, which allows an access.
    COUNTERS.iter().map(|it| Variable { name: it.name, meaning: it.meaning, value: unsafe { it.read() } }).collect()
}
