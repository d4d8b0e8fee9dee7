//! `launch`: builds what an application needs, and becomes its `mpiexec`.

use crate::cargo::{Build, Target, Workspace};
use crate::install::{install, replace};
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
    let executable = prepare(&application.context("launch needs an application, such as pi")?, &build)?;
    let error = Command::new(build.make(&Target::launcher())?)
        .arg("run")
        .args(options)
        .arg("--")
        .arg(executable)
        .args(arguments)
        .exec();
    Err(error).context("cannot run the launcher")
}

/// The executable for `application`, built if it is ours or a source file.
fn prepare(application: &Path, build: &Build) -> Result<PathBuf> {
    let workspace = Workspace::read()?;
    let of_kind = |kind: &'static str| workspace.targets.iter().filter(move |target| target.kind == kind);
    let examples = of_kind("example").filter(|target| target.package == "rankwire");
    if let Some(target) =
        examples.clone().chain(of_kind("bin")).find(|target| application.as_os_str() == target.name.as_str())
    {
        return build.make(target);
    }
    if program::wrapper_for(application).is_some() {
        ensure!(application.is_file(), "there is no file {}", application.display());
        let prefix = workspace.scratch.join("launch");
        install(&prefix, build)?;
        let executable = prefix.join(application.with_extension("out").file_name().unwrap_or_default());
        replace(&executable, |draft| program::compile(&prefix, application, draft).map_err(std::io::Error::other))?;
        return Ok(executable);
    }
    if application.is_file() {
        return Ok(std::path::absolute(application)?);
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    ensure!(
        std::env::split_paths(&path).any(|folder| folder.join(application).is_file()),
        "'{}' is not a file, a command or an example; the examples are {}",
        application.display(),
        examples.map(|target| &*target.name).collect::<Vec<_>>().join(", ")
    );
    Ok(application.to_owned())
}
