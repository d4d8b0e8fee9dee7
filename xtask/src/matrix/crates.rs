//! The crates as other projects get them: by git, as packages, and one at a time.

use super::computes_pi;
use super::table::Row;
use crate::cargo::{self, Workspace, printed};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::Path;
use std::process::Command;

/// The programs in `examples/`, each of which checks its own result.
const EXAMPLES: [&str; 6] = ["matching", "datatype", "protocol", "roce", "tnslice", "channel-transport"];

pub fn run(row: &mut Row, workspace: &Workspace) {
    row.record("by git", git_dependency_computes_pi(workspace));
    row.record("packaged", packages_compute_pi(workspace));
    for name in EXAMPLES {
        let run = workspace.outside(&cargo::root().join("examples"), "run");
        row.record(name, run.and_then(|mut run| printed(run.arg(format!("--package=example-{name}")))));
    }
    row.record("no-std", static_library_needs_no_std(workspace));
}

fn static_library_needs_no_std(workspace: &Workspace) -> Result<()> {
    let (folder, program) = (cargo::root().join("examples/no-std"), workspace.scratch.join("no-std"));
    printed(&mut workspace.outside(&folder, "build")?)?;
    let library = workspace.target.join("debug/libexample_no_std.a");
    printed(Command::new("cc").arg(folder.join("main.c")).arg(library).arg("-o").arg(&program))?;
    printed(&mut Command::new(program)).map(drop)
}

/// Writes a user's crate whose program is the example `pi`. `rest` ends its manifest.
fn write_pi(folder: &Path, rest: &str) -> Result<()> {
    fs::create_dir(folder.join("src"))?;
    fs::copy(cargo::root().join("crates/examples/src/bin/pi.rs"), folder.join("src/main.rs"))?;
    let manifest = format!("[package]\nname = \"outside-pi\"\nedition = \"2024\"\n[dependencies]\n{rest}");
    Ok(fs::write(folder.join("Cargo.toml"), manifest)?)
}

/// Commits the checkout as it is now to a repository of its own, and returns the URL.
fn snapshot(workspace: &Workspace) -> Result<String> {
    let repository = workspace.scratch.join("rankwire.git");
    if repository.exists() {
        fs::remove_dir_all(&repository)?;
    }
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("GIT_INDEX_FILE");
        // The same files make the same commit, which Cargo need not build again.
        for role in ["AUTHOR", "COMMITTER"] {
            let identity = [("NAME", "xtask"), ("EMAIL", "xtask@localhost"), ("DATE", "2000-01-01T00:00:00Z")];
            git.envs(identity.map(|(key, value)| (format!("GIT_{role}_{key}"), value)));
        }
        printed(git.current_dir(cargo::root()).arg("--git-dir").arg(&repository).arg("--work-tree=.").args(arguments))
    };
    git(&["init"])?;
    git(&["add", "Cargo.toml", "Cargo.lock", "README.md", "LICENSE-*", "crates", "docs", "examples", "fuzz", "xtask"])?;
    git(&["commit", "--message=The checkout"])?;
    Ok(format!("file://{}", repository.display()))
}

fn git_dependency_computes_pi(workspace: &Workspace) -> Result<()> {
    let (url, scratch) = (snapshot(workspace)?, tempfile::tempdir()?);
    let folder = scratch.path();
    write_pi(folder, &format!("rankwire = {{ git = {url:?} }}\n"))?;
    printed(&mut workspace.outside(folder, "build")?)?;
    let mut install = workspace.outside(folder, "install")?;
    printed(install.args(["--debug", "--locked", "--root=.", "--git", &url, "rankwire-launcher"]))?;
    computes_pi(&mut Command::new(folder.join("bin/mpiexec")), &workspace.target.join("debug/outside-pi"))
}

fn packages_compute_pi(workspace: &Workspace) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let mut package = cargo::command("package");
    package.args(["--workspace", "--exclude=xtask", "--exclude=rankwire-cluster-tests", "--no-verify"]);
    package.arg("--exclude=rankwire-simulator");
    package.args(["--exclude", cargo::EXAMPLES, "--exclude", cargo::TRANSLATION, "--exclude", cargo::PYTHON]);
    printed(package.args(["--allow-dirty", "--exclude-lockfile", "--target-dir"]).arg(folder))?;

    let version = env!("CARGO_PKG_VERSION");
    let mut manifest =
        format!("rankwire = \"{version}\"\n[workspace]\nmembers = [\"*-{version}\"]\n[patch.crates-io]\n");
    for entry in fs::read_dir(folder.join("package"))? {
        let (file, archive) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let Some(name) = file.to_str().and_then(|file| file.strip_suffix(&format!("-{version}.crate"))) else {
            continue;
        };
        // With the archive's fixed dates, Cargo would take an earlier build for fresh.
        printed(Command::new("tar").arg("-xmzf").arg(archive).current_dir(folder))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            let packed = fs::read(folder.join(format!("{name}-{version}/{file}")));
            let packed = packed.with_context(|| format!("{name} has no {file}"))?;
            ensure!(packed == fs::read(cargo::root().join(file))?, "{name} has another {file}");
        }
        manifest += &format!("{name} = {{ path = \"{name}-{version}\" }}\n");
    }
    write_pi(folder, &manifest)?;
    // Apart, they ask the same features of other people's crates as by git, which are thus built already.
    for target in [["--package=outside-pi", "--bins"], ["--package=rankwire-launcher", "--bin=mpiexec"]] {
        printed(workspace.outside(folder, "build")?.args(target))?;
    }
    let built = workspace.target.join("debug");
    computes_pi(&mut Command::new(built.join("mpiexec")), &built.join("outside-pi"))
}
