//! `bench`: the Criterion benchmarks, then a ping-pong between two ranks on each transport.

use crate::TRANSPORTS;
use crate::cargo::{self, Build, Target, Workspace, succeed};
use anyhow::Result;
use std::process::Command;

pub fn run() -> Result<()> {
    for target in Workspace::read()?.targets.iter().filter(|target| target.kind == "bench") {
        succeed(cargo::command("bench").args(["--package", &target.package, "--bench", &target.name]))?;
    }
    let build = Build::default();
    let (launcher, pingpong) = (build.launcher()?, build.make(&Target::new("rankwire", "example", "pingpong"))?);
    for transport in TRANSPORTS {
        println!("\nping-pong over {transport}");
        succeed(Command::new(&launcher).args(["run", "-n", "2", "--transport", transport]).arg(&pingpong))?;
    }
    Ok(())
}
