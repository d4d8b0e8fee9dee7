//! Runs the commands and examples of README.md and docs/*.md. `docs/developing.md` has the rules for their blocks.

mod page;
mod settings;

use crate::cargo::{self, Workspace, printed};
use anyhow::{Result, ensure};
use page::{Example, Page};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// What the pages call a program of the reader's. Each is `examples/c/ring.c`.
const PROGRAMS: [&str; 5] = ["app", "program", "ring", "solver", "stencil"];
const NETWORK: &str =
    r#"{"inputs": [["i", "j"], ["j", "k"]], "output": ["i", "k"], "size_dict": {"i": 2, "j": 3, "k": 4}}"#;
/// Names the example that the program of all Rust examples should be.
const EXAMPLE: &str = "MANUAL_EXAMPLE";

/// That of the crate of all Rust examples, but for where `rankwire` is.
const MANIFEST: &str = r#"[package]
name = "manual"
edition = "2024"
[workspace]
[dependencies]
ndarray = { version = "0.17", default-features = false }
num-complex = { version = "0.4", default-features = false }
pollster = "1"
[dependencies.rankwire]
features = ["ndarray", "num-complex", "serde", "testing"]
"#;

/// Tells `record` how each page's commands, and each example, fared.
pub fn run(workspace: &Workspace, prefix: &Path, record: &mut dyn FnMut(&str, Result<()>)) -> Result<()> {
    let docs = fs::read_dir(cargo::root().join("docs"))?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<PathBuf> = docs.chain([Ok(cargo::root().join("README.md"))]).collect::<Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();

    record("the list of settings", settings::check(prefix));
    let mut rust = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let page = match Page::parse(&name, &fs::read_to_string(&path)?) {
            Ok(page) => page,
            Err(error) => {
                record(&name, Err(error));
                continue;
            }
        };
        page.stand_ins.iter().for_each(|test| record(&name, exists(test)));
        if !page.script.is_empty() || !page.c.is_empty() {
            let user = UserFolder::new(prefix)?;
            record(&name, user.shell(&page.script).and_then(|printed| page.check_output(&printed)));
            page.c.iter().for_each(|example| record(&example.place, user.run_c(example)));
        }
        rust.extend(page.rust);
    }

    let (folder, user) = (workspace.scratch.join("manual"), UserFolder::new(prefix)?);
    write_crate(&folder, &rust)?;
    printed(&mut workspace.outside(&folder, "build")?)?;
    record("the examples of tests", printed(&mut workspace.outside(&folder, "test")?).map(drop));
    symlink(workspace.target.join("debug/manual"), user.folder.path().join("manual"))?;
    for (index, example) in rust.iter().enumerate().filter(|(_, example)| example.runs && !is_test(example)) {
        record(&example.place, user.shell(&format!("{EXAMPLE}={index} mpiexec -n 4 ./manual")).map(drop));
    }
    Ok(())
}

/// Whether `test` is a file of the checkout, or a function in one.
fn exists(test: &str) -> Result<()> {
    let mut grep = Command::new("grep");
    grep.args(["-rqF", "--include=*.rs", &format!("fn {test}("), "crates", "xtask"]).current_dir(cargo::root());
    ensure!(cargo::root().join(test).is_file() || grep.status()?.success(), "there is no test '{test}'");
    Ok(())
}

fn is_test(example: &Example) -> bool {
    example.code.contains("#[test]") || example.code.contains("#[rankwire::test")
}

/// Writes one program that holds every Rust example, so that there is one link.
fn write_crate(folder: &Path, examples: &[Example]) -> Result<()> {
    let (mut modules, mut arms) = (String::new(), String::new());
    for (index, example @ Example { place, code, .. }) in examples.iter().enumerate() {
        if is_test(example) {
            modules += &format!("// {place}\n#[cfg(test)]\nmod example_{index} {{\n{code}\n}}\n");
            continue;
        }
        // As in a doctest, `main` may be left out.
        let code = if code.contains("fn main(") { code.clone() } else { format!("fn main() {{\n{code}}}") };
        let entry = "pub fn run() -> std::process::ExitCode { std::process::Termination::report(main()) }";
        modules += &format!("// {place}\nmod example_{index} {{\n{code}\n{entry}\n}}\n");
        arms += &format!("Ok(\"{index}\") => example_{index}::run(),\n");
    }
    let choice = format!("match std::env::var({EXAMPLE:?}).as_deref() {{\n{arms}other => panic!(\"{{other:?}}\") }}");
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("src/main.rs"), format!("{modules}fn main() -> std::process::ExitCode {{ {choice} }}\n"))?;
    let manifest = format!("{MANIFEST}path = {:?}\n", cargo::root().join("crates/rankwire"));
    Ok(fs::write(folder.join("Cargo.toml"), manifest)?)
}

/// A reader's home folder, with Rankwire installed in `~/rankwire` and on the `PATH`.
struct UserFolder {
    folder: tempfile::TempDir,
}

impl UserFolder {
    fn new(prefix: &Path) -> Result<Self> {
        let user = Self { folder: tempfile::tempdir()? };
        let folder = user.folder.path();
        symlink(prefix, folder.join("rankwire"))?;
        fs::create_dir(folder.join("target"))?;
        symlink(prefix.join("bin"), folder.join("target/release"))?;
        fs::write(folder.join("network.json"), NETWORK)?;
        fs::copy(cargo::root().join("examples/c/ring.c"), folder.join("ring.c"))?;
        user.shell(&format!("mpicc ring.c; for name in {}; do cp a.out $name; done", PROGRAMS.join(" ")))?;
        Ok(user)
    }

    /// Returns all that `script` printed, on either stream.
    fn shell(&self, script: &str) -> Result<String> {
        let (folder, inherited) = (self.folder.path(), env::var_os("PATH").unwrap_or_default());
        let path = env::join_paths([folder.join("rankwire/bin")].into_iter().chain(env::split_paths(&inherited)))?;
        let mut bash = Command::new("bash");
        bash.args(["-euxo", "pipefail", "-c", &format!("exec 2>&1\n{script}")]).current_dir(folder);
        printed(bash.env("HOME", folder).env("PATH", path))
    }

    /// A program is run, a file with no `main` is preloaded into one, and statements are given a `main`.
    fn run_c(&self, Example { code, runs, .. }: &Example) -> Result<()> {
        let is_program = code.contains("main(");
        let is_library = !is_program && code.contains("#include");
        let source = if is_program || is_library {
            code.clone()
        } else {
            let headers = "#include <mpi.h>\n#include <stdio.h>\n#include <stdlib.h>";
            format!("{headers}\nint main(void) {{\nMPI_Init(0, 0);\n{{\n{code}}}\nreturn MPI_Finalize();\n}}\n")
        };
        fs::write(self.folder.path().join("example.c"), source)?;
        let (flags, job) =
            if is_library { ("-shared -fPIC", "-x LD_PRELOAD=./example ./ring") } else { ("", "./example") };
        self.shell(&format!("mpicc -Wall -Werror {flags} example.c -o example"))?;
        if *runs { self.shell(&format!("mpiexec -n 4 {job}")).map(drop) } else { Ok(()) }
    }
}
