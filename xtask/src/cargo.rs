//! Asking Cargo to build things, and where it put them.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Only a job that hangs should reach this.
const JOB_SECONDS: &str = "120";
const LAUNCHER: &str = "rankwire-launcher";
/// The package of the libraries for Fortran and other ABIs.
pub const TRANSLATION: &str = "rankwire-translation";
/// The package of the library in the wheel `tnslice`.
pub const PYTHON: &str = "tnslice-python";
/// The package whose binaries are the examples.
pub const EXAMPLES: &str = "rankwire-examples";

/// The root of the workspace.
pub fn root() -> PathBuf {
    let xtask = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).parent().unwrap_or(Path::new("..")).to_owned()
}

/// `cargo SUBCOMMAND` on the workspace. It runs in the user's folder, so that a relative `CARGO_TARGET_DIR` holds.
pub fn command(subcommand: &str) -> Command {
    let mut command = cargo(subcommand);
    command.arg("--manifest-path").arg(root().join("Cargo.toml"));
    command
}

fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.arg(subcommand);
    command
}

/// Runs `command`, which must succeed, and returns its standard output. A failure shows all that it printed.
pub fn printed(command: &mut Command) -> Result<String> {
    // Cargo sets the path for xtask; a user would not have it.
    if command.get_envs().all(|(name, _)| name != "LD_LIBRARY_PATH") {
        command.env_remove("LD_LIBRARY_PATH");
    }
    let output = command.env("MPIEXEC_TIMEOUT", JOB_SECONDS).output();
    let output = output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{} failed ({})\n{stdout}{stderr}", name(command), output.status);
    Ok(stdout.into_owned())
}

/// Runs `command`, which must succeed.
pub fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "{} failed ({status})", name(command));
    Ok(())
}

fn stdout_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "{} failed ({})", name(command), output.status);
    Ok(output.stdout)
}

fn name(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    format!("{} {}", program.display(), command.get_args().next().unwrap_or_default().display())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A binary, benchmark or library of a package.
#[derive(Clone)]
pub struct Target {
    pub package: String,
    pub kind: String,
    pub name: String,
    /// Those that Cargo's manifest requires for it.
    pub features: Vec<String>,
}

impl Target {
    /// The `rankwire` command, which is also every other command.
    pub fn launcher() -> Self {
        Self::new(LAUNCHER, "bin", "rankwire")
    }

    pub fn new(package: &str, kind: &str, name: &str) -> Self {
        Self { package: package.to_owned(), kind: kind.to_owned(), name: name.to_owned(), features: Vec::new() }
    }
}

pub struct Workspace {
    /// Cargo's target folder.
    pub target: PathBuf,
    /// Where xtask may keep what it makes: a folder inside Cargo's target folder.
    pub scratch: PathBuf,
    pub targets: Vec<Target>,
}

impl Workspace {
    pub fn read() -> Result<Self> {
        let json = stdout_of(command("metadata").args(["--no-deps", "--format-version=1"]))?;
        let metadata: Value = serde_json::from_slice(&json)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let targets = items(&metadata["packages"]).flat_map(|package| {
            items(&package["targets"]).map(|target| Target {
                package: text(&package["name"]),
                kind: text(&target["kind"][0]),
                name: text(&target["name"]),
                features: items(&target["required-features"]).map(text).collect(),
            })
        });
        let target = PathBuf::from(text(&metadata["target_directory"]));
        Ok(Self { scratch: target.join("xtask"), target, targets: targets.collect() })
    }

    /// `cargo SUBCOMMAND` in another workspace. With our versions, profile and target folder, it finds most
    /// dependencies built already.
    pub fn outside(&self, folder: &Path, subcommand: &str) -> Result<Command> {
        std::fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock")).context("cannot copy Cargo.lock")?;
        let mut command = cargo(subcommand);
        command.current_dir(folder).env("CARGO_TARGET_DIR", &self.target);
        command.env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
        Ok(command)
    }
}

/// One of the profiles in the workspace's `Cargo.toml`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Profile {
    Dev,
    Launch,
    #[default]
    Release,
}

impl Profile {
    fn flag(self) -> &'static str {
        match self {
            Self::Dev => "--profile=dev",
            Self::Launch => "--profile=launch",
            Self::Release => "--profile=release",
        }
    }
}

/// How to build.
#[derive(Clone, Default)]
pub struct Build {
    pub profile: Profile,
    /// As in Cargo, they add to the default ones.
    pub features: Vec<String>,
    pub no_default_features: bool,
}

impl Build {
    /// An unoptimised build with no features but these.
    pub fn debug_with_only(features: &[&str]) -> Self {
        let features = features.iter().map(|&name| name.into()).collect();
        Self { profile: Profile::Dev, features, no_default_features: true }
    }

    /// Takes the value of one `--features`.
    pub fn add_features(&mut self, list: &str) {
        self.features.extend(list.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from));
    }

    /// Builds `target` and returns its executable or shared library.
    pub fn make(&self, target: &Target) -> Result<PathBuf> {
        Ok(self.make_all(std::slice::from_ref(target))?.remove(0))
    }

    /// The same for several. In one run of Cargo they share their dependencies, and so the features of those.
    pub fn make_all(&self, targets: &[Target]) -> Result<Vec<PathBuf>> {
        Self::artifacts(&mut self.command(targets)?, targets)
    }

    /// Tries `package` with one of its features, and prints nothing.
    pub fn can_build(&self, package: &str, feature: &str) -> bool {
        let mut check = command("check");
        check.args([self.profile.flag(), "--package", package, "--features", feature]);
        check.output().is_ok_and(|output| output.status.success())
    }

    /// Builds `librankwire_loader.so`, which has a profile of its own and no features.
    pub fn make_loader() -> Result<PathBuf> {
        let (mut build, target) = (command("rustc"), Target::new("rankwire-loader", "cdylib", "rankwire_loader"));
        build.args(["--package", &target.package, "--profile=loader", "--crate-type=cdylib"]);
        Ok(Self::artifacts(&mut build, &[target])?.remove(0))
    }

    fn artifacts(build: &mut Command, targets: &[Target]) -> Result<Vec<PathBuf>> {
        let json = stdout_of(build.arg("--message-format=json-render-diagnostics"))?;
        let messages: Vec<Value> =
            serde_json::Deserializer::from_slice(&json).into_iter().map_while(Result::ok).collect();
        let path_of = |target: &Target| {
            let mut artifacts = messages.iter().filter(|message| {
                message["target"]["name"] == target.name
                    && items(&message["target"]["kind"]).any(|kind| *kind == target.kind)
            });
            let path = artifacts.find_map(|artifact| {
                let library = items(&artifact["filenames"])
                    .filter_map(Value::as_str)
                    .find(|file| file.ends_with(".so") || file.ends_with(".a"));
                artifact["executable"].as_str().or(library).map(PathBuf::from)
            });
            path.with_context(|| format!("{} has no {} named {}", target.package, target.kind, target.name))
        };
        targets.iter().map(path_of).collect()
    }

    fn command(&self, targets: &[Target]) -> Result<Command> {
        ensure!(
            !self.no_default_features || !self.features.is_empty(),
            "--no-default-features leaves no transport; name one with --features"
        );
        let mut build = command("build");
        build.arg(self.profile.flag());
        build.args(self.no_default_features.then_some("--no-default-features"));
        build.args(targets.iter().any(|target| target.kind.ends_with("lib")).then_some("--lib"));
        for Target { package, kind, name, .. } in targets {
            build.args(["--package", package]);
            if !kind.ends_with("lib") {
                build.args([&format!("--{kind}"), name]);
            }
            let owner = match &**package {
                LAUNCHER | TRANSLATION | PYTHON => continue,
                // It has no transports of its own, and its program needs a feature.
                "tnslice" => {
                    build.arg("--features=tnslice/mpi");
                    "rankwire"
                }
                package => package,
            };
            build.args(self.features.iter().map(|name| format!("--features={owner}/{name}")));
        }
        Ok(build)
    }

    pub fn has_default_transports(&self) -> bool {
        !self.no_default_features || ["shm", "tcp"].iter().all(|wanted| self.features.iter().any(|name| name == wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words about features that Cargo is given for the C library.
    fn passed_on(no_default_features: bool, lists: &[&str]) -> Result<String> {
        let mut build = Build { no_default_features, ..Build::default() };
        lists.iter().for_each(|list| build.add_features(list));
        let command = build.command(&[Target::new("capi", "cdylib", "mpi_abi")])?;
        let words = command.get_args().filter_map(|word| word.to_str());
        Ok(words.filter(|word| word.starts_with("--") && word.contains("features")).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn features_add_to_the_default_ones_unless_those_are_removed() {
        assert_eq!(passed_on(false, &["verbs"]).unwrap(), "--features=capi/verbs");
        assert_eq!(passed_on(false, &["a, b", "c"]).unwrap(), "--features=capi/a --features=capi/b --features=capi/c");
        assert_eq!(passed_on(true, &["tcp"]).unwrap(), "--no-default-features --features=capi/tcp");
        assert!(passed_on(true, &[]).unwrap_err().to_string().contains("no transport"));
    }
}
