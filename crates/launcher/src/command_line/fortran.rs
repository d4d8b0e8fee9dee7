//! What `mpifort` has to know that `mpicc` does not: a Fortran module can be read only by the compiler that made it.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

pub const VARIABLE: &str = "RANKWIRE_FC";

/// The compiler that made a prefix's modules, as `cargo xtask install` recorded it.
pub struct Modules {
    pub command: String,
    version: String,
}

impl Modules {
    /// `None` if the prefix has no modules.
    pub fn of(prefix: &Path) -> Option<Self> {
        let record = std::fs::read_to_string(prefix.join("lib/rankwire/fortran-compiler.txt")).ok()?;
        let mut lines = record.lines().map(String::from);
        Some(Self { command: lines.next()?, version: lines.next()? })
    }
}

/// The first line of the compiler's `--version`, if it can be run.
pub fn version(compiler: &[OsString]) -> Option<String> {
    let mut command = Command::new(&compiler[0]);
    let output =
        command.args(&compiler[1..]).arg("--version").env_remove(VARIABLE).stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).lines().find(|line| !line.is_empty()).unwrap_or_default().into())
}

/// From version 10, gfortran refuses a file that passes different types to one routine, as those with `mpif.h` do.
pub fn flag_for_mpif_h(version: &str) -> Option<&'static str> {
    let (_, number) = version.strip_prefix("GNU Fortran")?.split_once(") ")?;
    (number.split('.').next()?.parse::<u32>().ok()? >= 10).then_some("-fallow-argument-mismatch")
}

/// What to say if the compiler of this `version` fails. It is tried, since `mpif.h` suits any compiler, and most read
/// the modules of nearby versions.
pub fn advice(modules: Option<&Modules>, version: &str) -> Option<String> {
    let cause = match modules {
        Some(modules) if modules.version == version => return None,
        Some(modules) => format!("the modules mpi and mpi_f08 were made by '{}', not by '{version}'", modules.version),
        None => "this Rankwire was installed without the modules mpi and mpi_f08".into(),
    };
    Some(format!("{cause}. If that is why compiling failed, install Rankwire with {VARIABLE} set to this compiler"))
}
