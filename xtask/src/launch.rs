//! `launch`: builds what an application needs, and becomes its `mpiexec`.

use crate::cargo::{Build, EXAMPLES, Profile, Target, Workspace};
use crate::install::{fortran, install, replace};
use crate::program;
use anyhow::{Context, Result, bail, ensure};
use lexopt::{Arg, Parser, ValueExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn run(parser: &mut Parser) -> Result<()> {
    let (mut application, mut build) = (None, Build::default());
    let (mut options, mut arguments) = (Vec::new(), Vec::new());
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Short('n') => options.extend(["-n".into(), parser.value()?]),
            Arg::Long("transport") => options.extend(["--transport".into(), parser.value()?]),
            Arg::Long("features") => build.add_features(&parser.value()?.string()?),
            Arg::Long("no-default-features") => build.no_default_features = true,
            Arg::Value(value) if application.is_none() => application = Some(PathBuf::from(value)),
            Arg::Value(value) => arguments.push(value),
            other => bail!("{}; the application's own options go after --", other.unexpected()),
        }
    }
    let [launcher, executable] = prepare(&application.context("launch needs an application, such as pi")?, build)?;
    let error = Command::new(launcher).arg("run").args(options).arg("--").arg(executable).args(arguments).exec();
    Err(error).context("cannot run the launcher")
}

/// The launcher, and the executable for `application`, which is built if it is ours or a source file.
fn prepare(application: &Path, mut build: Build) -> Result<[PathBuf; 2]> {
    let workspace = Workspace::read()?;
    let programs = workspace.targets.iter().filter(|target| target.kind == "bin");
    if let Some(target) = programs.clone().find(|target| application.as_os_str() == target.name.as_str()) {
        // The others do real work, and repay the longer build.
        if target.package == EXAMPLES {
            build.profile = Profile::Launch;
            build.features.extend(target.features.iter().cloned());
        }
        let built = build.make_all(&[Target::launcher(), target.clone()])?;
        return Ok([built[0].clone(), built[1].clone()]);
    }
    let prefix = workspace.scratch.join("launch");
    if let Some(wrapper) = program::wrapper_for(application) {
        ensure!(application.is_file(), "there is no file {}", application.display());
        install(&prefix, &build, &[])?;
        if wrapper == "mpifort" {
            fortran::install(&prefix)?;
        }
        let executable = prefix.join(application.with_extension("out").file_name().unwrap_or_default());
        replace(&executable, |draft| program::compile(&prefix, application, draft).map_err(std::io::Error::other))?;
        return Ok([prefix.join("bin/rankwire"), executable]);
    }
    let executable = if application.is_file() { std::path::absolute(application)? } else { application.to_owned() };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let examples: Vec<&str> =
        programs.filter(|target| target.package == EXAMPLES).map(|target| &*target.name).collect();
    let Some(file) = std::env::split_paths(&path).map(|folder| folder.join(&executable)).find(|file| file.is_file())
    else {
        let examples = examples.join(", ");
        bail!("'{}' is not a file, a command or an example; the examples are {examples}", application.display());
    };
    if has_its_own_engine(&file) {
        return Ok([build.make(&Target::launcher())?, executable]);
    }
    install(&prefix, &build, &[])?;
    Ok([prefix.join("bin/rankwire"), executable])
}

/// The variable by which a rank finds its launcher.
const IN_EVERY_RANK: &[u8] = b"RANKWIRE_LAUNCHER";

/// Whether `file` is a Rust program with Rankwire inside, and so needs none of the libraries, which take minutes to
/// build. Any other may load an MPI.
fn has_its_own_engine(file: &Path) -> bool {
    std::fs::read(file).is_ok_and(|bytes| bytes.windows(IN_EVERY_RANK.len()).any(|part| part == IN_EVERY_RANK))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cargo;

    /// Depending on that crate would make users wait for it to be built twice.
    #[test]
    fn a_rank_is_recognised_by_the_name_that_bootstrap_puts_in_it() {
        let source = std::fs::read_to_string(cargo::root().join("crates/bootstrap/src/environment.rs")).unwrap();
        assert!(source.contains(&format!("const SOCKET: &str = \"{}\";", IN_EVERY_RANK.escape_ascii())));
        let program = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&program, [b"\x7fELF\xff", IN_EVERY_RANK].concat()).unwrap();
        assert!(has_its_own_engine(program.path()) && !has_its_own_engine(Path::new("/bin/sh")));
    }

    /// The packages that Cargo builds for a binary of `package`.
    fn built_for(package: &str, options: &[&str]) -> Vec<String> {
        let mut tree = cargo::command("tree");
        tree.args(["--package", package, "--edges=normal,build", "--prefix=none"]).args(options);
        cargo::printed(&mut tree).unwrap().lines().filter_map(|line| Some(line.split_once(' ')?.0.into())).collect()
    }

    /// Cargo builds dev-dependencies for every kind of program but a binary.
    #[test]
    fn launching_an_example_builds_no_dev_dependency() {
        let targets = Workspace::read().unwrap().targets;
        let pi = targets.iter().find(|target| target.name == "pi").unwrap();
        for target in [pi, &Target::launcher()] {
            assert_eq!(target.kind, "bin");
            let built = built_for(&target.package, &[]);
            assert!(built.iter().any(|name| name == "rankwire-bootstrap"), "{built:?}");
            for tool in ["criterion", "loom", "tempfile", "trybuild"] {
                assert!(!built.iter().any(|name| name == tool), "{} needs {tool}", target.name);
            }
        }
    }

    #[test]
    fn launching_builds_no_dependency_of_the_other_tasks() {
        let direct = built_for("xtask", &["--no-default-features", "--depth=1"]);
        assert_eq!(
            direct,
            ["xtask", "anyhow", "lexopt", "serde_json", "shell-words"],
            "put the others under the feature `develop`"
        );
    }
}
