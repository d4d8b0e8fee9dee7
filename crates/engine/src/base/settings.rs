//! Every setting that a user can turn, read from the environment unless the program has set it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use rankwire_bootstrap::Job;
use rankwire_diagnose::OnDeadlock;
use rankwire_transport::MAX_PAYLOAD;

use super::{Result, locked, refuse};

/// An environment variable that changes what Rankwire does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The variable's name.
    pub name: &'static str,
    /// What it does, and what happens without it.
    pub meaning: &'static str,
}

/// Who chooses a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingScope {
    /// The launcher, which acts on it too. A program cannot set it.
    Launcher,
    /// All ranks, alike.
    Job,
    /// Each rank for itself.
    Rank,
}

/// What the program has set.
struct Chosen {
    by_name: BTreeMap<&'static str, String>,
    /// MPI has begun to start, and has read them.
    is_frozen: bool,
}

fn chosen() -> MutexGuard<'static, Chosen> {
    static CHOSEN: Mutex<Chosen> = Mutex::new(Chosen { by_name: BTreeMap::new(), is_frozen: false });
    locked(&CHOSEN)
}

/// Refuses all later changes.
pub(crate) fn freeze() {
    chosen().is_frozen = true;
    STRICTNESS.get_or_init(Strictness::read);
}

macro_rules! settings {
    ($($name:ident: $meaning:literal,)*) => {
        $(pub(crate) const $name: Setting =
            Setting { name: concat!("RANKWIRE_", stringify!($name)), meaning: $meaning };)*

        /// Every setting that a rank reads.
        pub const SETTINGS: &[Setting] = &[$($name),*];
    };
}

settings! {
    TRANSPORT: "the transport that carries all traffic, unless --transport names one; else the best to each rank",
    EAGER_LIMIT: "the longest message sent before its receive is posted; else the transport's own limit",
    OVERLAP: "0 starts no thread to move long messages and nonblocking collectives while the program computes",
    VERBOSE: "1 says which transports a job uses, and why (--verbose)",
    ON_DEADLOCK: "abort, warn or off (--on-deadlock); else abort",
    CHECK: "1 looks for misuse (--check), and leaks also counts what is not freed (--check-leaks)",
    CHECK_TYPES: "1 compares the types of messages and collectives without --check; else only Rust's debug builds do",
    CATCH_SIGNALS: "0 leaves crashes and SIGTERM alone; else a rank that they end says where it was",
    LENIENT: "1 accepts mistakes that Open MPI accepts and MPICH refuses, such as aliased buffers",
    TRACE: "1 sends every call and match to mpiexec, which sets it for --trace",
    TRACE_FILE: "the file to write a trace to (--trace); else there is none",
    PROFILE: "1 sends the totals of all calls to mpiexec, which sets it for --profile",
    PROFILE_FILE: "the file to write a profile to (--profile); else there is none",
    RECORD_FILE: "the file to record the choices that timing makes in (--record); else there is none",
    REPLAY_FILE: "the record whose choices to make again (--replay); else timing makes them",
    CHOICES: "1 asks mpiexec what to record or replay, which sets it for --record, --replay and --explore",
    INTERFACE: "names, addresses or networks to use between hosts (--interface); else all that are up",
    PORT_RANGE: "LOW-HIGH, the ports to listen on (--port-range); else any",
    RDMA_DEVICE: "the RDMA device, or several with commas; else the nearest of the fastest",
    RDMA_PORT: "the device's port; else the best active one",
    RDMA_GID_INDEX: "the port's GID; else RoCE v2 before v1, and routable before link-local",
    RDMA_MTU: "the largest path MTU, 256 to 4096, for verbs and roce; else what the port allows",
    RDMA_SL: "the service level, 0 to 15; else 0",
    RDMA_TRAFFIC_CLASS: "the traffic class, 0 to 255; else 106 on RoCE v2 and 0 elsewhere",
    RDMA_PKEY: "the partition key, in hex or decimal; else the port's default partition",
    RDMA_CONNECTIONS: "the most peers that get a queue pair, while the rest get datagrams; else 128",
    RDMA_CACHE: "the MiB that may stay registered after their messages; else half the locked-memory limit",
}

impl Setting {
    /// Its value in this process, unless that is blank.
    pub fn value(&self) -> Option<String> {
        let chosen = chosen().by_name.get(self.name).cloned();
        let text = chosen.or_else(|| Some(std::env::var_os(self.name)?.to_string_lossy().into_owned()))?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Who chooses it.
    pub fn scope(&self) -> SettingScope {
        let is_among = |settings: &[Setting]| settings.iter().any(|setting| setting.name == self.name);
        match () {
            () if is_among(&[ON_DEADLOCK, TRACE, TRACE_FILE, PROFILE, PROFILE_FILE]) => SettingScope::Launcher,
            () if is_among(&[RECORD_FILE, REPLAY_FILE, CHOICES]) => SettingScope::Launcher,
            () if is_among(&[TRANSPORT, EAGER_LIMIT, CHECK, RDMA_MTU, RDMA_PKEY]) => SettingScope::Job,
            () => SettingScope::Rank,
        }
    }

    /// Overrides the environment, which only works before MPI first starts. The value is judged when it is read then.
    pub fn set(&self, value: &str) -> Result<()> {
        let name = self.name;
        if self.scope() == SettingScope::Launcher {
            refuse!(Arg, "{name} is for the launcher to set, and not for the program");
        }
        let mut chosen = chosen();
        if chosen.is_frozen {
            refuse!(Other, "{name} cannot change once MPI has started");
        }
        chosen.by_name.insert(name, value.into());
        Ok(())
    }

    pub(crate) fn is_on(&self) -> bool {
        self.value().is_some_and(|text| !["0", "no", "off", "false"].contains(&&*text.to_lowercase()))
    }
}

static COMPARES_TYPES_BY_DEFAULT: AtomicBool = AtomicBool::new(false);

/// Makes 1 the default of `RANKWIRE_CHECK_TYPES`, if MPI has yet to start.
pub fn compare_types_by_default() {
    COMPARES_TYPES_BY_DEFAULT.store(true, Ordering::Relaxed);
}

pub(crate) fn compares_types() -> bool {
    CHECK_TYPES.value().map_or(COMPARES_TYPES_BY_DEFAULT.load(Ordering::Relaxed), |_| CHECK_TYPES.is_on())
}

/// The settings that calls ask about while MPI runs.
#[derive(Clone, Copy)]
struct Strictness {
    /// If the user has said.
    is_lenient: Option<bool>,
    is_checked: bool,
}

static STRICTNESS: OnceLock<Strictness> = OnceLock::new();

impl Strictness {
    fn read() -> Self {
        Self { is_lenient: LENIENT.value().map(|_| LENIENT.is_on()), is_checked: CHECK.is_on() }
    }

    fn now() -> Self {
        STRICTNESS.get().copied().unwrap_or_else(Self::read)
    }
}

static IS_LENIENT_BY_DEFAULT: AtomicBool = AtomicBool::new(false);

/// For a program that was built with Open MPI, and so may rely on what that accepts.
pub fn be_lenient_by_default() {
    IS_LENIENT_BY_DEFAULT.store(true, Ordering::Relaxed);
}

/// Whether mistakes that only Open MPI accepts are accepted.
#[cold]
pub fn is_lenient() -> bool {
    let Strictness { is_lenient, is_checked } = Strictness::now();
    is_lenient.unwrap_or_else(|| IS_LENIENT_BY_DEFAULT.load(Ordering::Relaxed)) && !is_checked
}

/// Whether a call may go on although its send and receive buffers overlap. If they lie as they would in place, that is
/// what the program means, and MPICH refuses it.
#[cold]
pub fn accepts_overlap(means_in_place: bool) -> bool {
    if means_in_place { is_lenient() } else { !Strictness::now().is_checked }
}

pub(crate) fn on_deadlock() -> Result<OnDeadlock> {
    match ON_DEADLOCK.value().as_deref() {
        None | Some("abort") => Ok(OnDeadlock::Abort),
        Some("warn") => Ok(OnDeadlock::Warn),
        Some("off") => Ok(OnDeadlock::Off),
        Some(other) => refuse!(Arg, "{} is {other:?}, but must be abort, warn or off", ON_DEADLOCK.name),
    }
}

/// The transport that the user has named.
pub(crate) fn chosen_transport(job: &Job) -> Option<String> {
    job.description().transport.clone().or_else(|| TRANSPORT.value())
}

pub(crate) fn chosen_eager_limit() -> Result<Option<usize>> {
    eager_limit(&EAGER_LIMIT.value().unwrap_or_default())
}

fn eager_limit(text: &str) -> Result<Option<usize>> {
    match parse_size::Config::new().with_binary().parse_size(text) {
        _ if text.is_empty() => Ok(None),
        Ok(bytes) if bytes <= MAX_PAYLOAD as u64 => Ok(Some(bytes as usize)),
        _ => refuse!(
            Arg,
            "{} is {text:?}, but must be a number of bytes from 0 to 1GiB, such as 64KiB",
            EAGER_LIMIT.name
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::eager_limit;

    #[test]
    fn the_eager_limit_is_read_as_users_type_it() {
        for text in ["65536", "64k", "64K", "64KiB", "64 kb"] {
            assert_eq!(eager_limit(text), Ok(Some(65536)));
        }
        assert_eq!((eager_limit("0"), eager_limit("")), (Ok(Some(0)), Ok(None)));
        for text in ["-1", "lots", "2G"] {
            assert!(eager_limit(text).unwrap_err().to_string().contains(text));
        }
    }
}
