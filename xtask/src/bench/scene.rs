//! The scenes, and running one.

use super::contender::Contender;
use super::imb;
use super::results::{Round, Table, Times};
use crate::cargo::{self, printed};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Instant;

/// The columns that are no rivals: Rankwire through its Rust API, and no MPI at all.
pub const RUST: &str = "rust";
pub const BARE: &str = "bare";
/// The scene and the group of Intel's benchmarks.
pub const IMB: &str = "imb";
/// A hypervisor moves cores, which changes the time between them severalfold; noise stays well under this factor.
const MOVED: f64 = 1.7;
/// How often a group is run in the hope that the cores stay where they are.
const ATTEMPTS: usize = 3;

pub struct Scene {
    pub name: &'static str,
    pub transport: &'static str,
    /// With none, each group is a number of ranks, whose whole job is timed.
    ranks: Option<&'static str>,
    pub groups: &'static [&'static str],
}

pub static SCENES: [Scene; 12] = [
    Scene {
        name: "shm",
        transport: "shm",
        ranks: Some("2"),
        groups: &["p2p", "match", "type", "coll", "rma", "thread"],
    },
    Scene { name: "tcp", transport: "tcp", ranks: Some("2"), groups: &["p2p", "type", "coll"] },
    Scene { name: "crowded", transport: "shm", ranks: Some("8"), groups: &["coll"] },
    Scene { name: "startup", transport: "shm", ranks: None, groups: &["4", "32"] },
    Scene { name: "shm-sweep", transport: "shm", ranks: Some("2"), groups: &["sweep"] },
    Scene { name: "tcp-sweep", transport: "tcp", ranks: Some("2"), groups: &["sweep"] },
    Scene { name: "shm-patterns", transport: "shm", ranks: Some("2"), groups: &["patterns"] },
    Scene { name: "tcp-patterns", transport: "tcp", ranks: Some("2"), groups: &["patterns"] },
    Scene { name: "crowded-patterns", transport: "shm", ranks: Some("8"), groups: &["patterns"] },
    Scene { name: "shm-overlap", transport: "shm", ranks: Some("2"), groups: &["overlap"] },
    Scene { name: "tcp-overlap", transport: "tcp", ranks: Some("2"), groups: &["overlap"] },
    Scene { name: IMB, transport: "shm", ranks: Some("2"), groups: &[IMB] },
];

impl Scene {
    pub fn named(name: &str) -> Result<&'static Self> {
        let scene = SCENES.iter().find(|scene| scene.name == name);
        scene.with_context(|| format!("there is no scene '{name}'; see bench --help"))
    }

    pub fn is_pair(&self) -> bool {
        self.ranks == Some("2")
    }
}

/// The programs, built.
pub struct Programs {
    contenders: Vec<Contender>,
    folder: tempfile::TempDir,
    rust: Option<PathBuf>,
    batch_seconds: f64,
}

/// Keeps two cores from idling, which is when a hypervisor moves them.
struct Awake(Child);

impl Drop for Awake {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The cases that `command` reports, and whether it succeeded.
fn times(name: &str, command: &mut Command) -> Result<(Times, bool)> {
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    if !output.status.success() {
        eprintln!("rankwire: {name} failed ({})\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    }
    let case = |line: &str| line.split_once('\t').and_then(|(case, time)| Some((case.to_owned(), time.parse().ok()?)));
    let printed = String::from_utf8_lossy(&output.stdout);
    Ok((printed.lines().filter_map(case).chain(imb::parse(&printed)).collect(), output.status.success()))
}

impl Programs {
    pub fn build(contenders: Vec<Contender>, rust: Option<PathBuf>, batch_seconds: f64) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let compilers = contenders.iter().map(|contender| (contender.name(), contender.mpicc(), "cases.c"));
        for (name, mut compiler, source) in compilers.chain([(BARE, Command::new("cc"), "bare.c")]) {
            compiler.arg("-O2").arg(cargo::root().join("bench").join(source)).arg("-o").arg(folder.path().join(name));
            printed(&mut compiler).with_context(|| format!("cannot compile for {name}"))?;
        }
        std::fs::write(folder.path().join(IMB), imb::LENGTHS)?;
        Ok(Self { contenders, folder, rust, batch_seconds })
    }

    /// Intel's binary, if Intel MPI is among the contenders.
    pub fn imb(&self) -> Option<PathBuf> {
        self.contenders.iter().find(|contender| contender.name() == "intel").map(|it| it.prefix.join(imb::PROGRAM))
    }

    fn bare(&self, batch_seconds: f64, mode: &str) -> Command {
        let mut command = Command::new(self.folder.path().join(BARE));
        command.args([&batch_seconds.to_string(), mode]);
        command
    }

    pub fn run(&self, scene: &Scene, groups: &[&str], rounds: usize) -> Result<Table> {
        let is_steadied = scene.is_pair() && self.batch_seconds > 0.0;
        let _awake = is_steadied.then(|| self.bare(0.0, "awake").spawn().map(Awake)).transpose()?;
        let mut finished = Vec::new();
        for group in groups.iter().cycle().take(rounds.saturating_mul(groups.len())) {
            for attempt in 1..=ATTEMPTS {
                let (round, has_moved) = self.round(scene, group, is_steadied)?;
                if !has_moved || attempt == ATTEMPTS {
                    if has_moved {
                        eprintln!("rankwire: the cores kept moving, so a round of {} {group} is unsure", scene.name);
                    }
                    finished.push(round);
                    break;
                }
            }
        }
        Ok(Table::of(scene.name, &finished))
    }

    /// Runs `group` on each contender, and says whether the cores were seen to move meanwhile.
    fn round(&self, scene: &Scene, group: &str, is_watched: bool) -> Result<(Round, bool)> {
        let mut jobs = Vec::new();
        for contender in &self.contenders {
            let mut job = contender.mpiexec(scene, scene.ranks.unwrap_or(group), self.batch_seconds);
            match self.imb().filter(|_| group == IMB) {
                Some(_) if contender.name().starts_with("openmpi") => continue,
                Some(program) => {
                    job.arg(program).arg("-msglen").arg(self.folder.path().join(IMB));
                    job.args(imb::ARGUMENTS.split_whitespace())
                }
                None => {
                    job.arg(self.folder.path().join(contender.name())).arg(self.batch_seconds.to_string());
                    job.args(scene.ranks.map(|_| group))
                }
            };
            jobs.push((contender.name(), job));
        }
        if let ("p2p", Some(program)) = (group, &self.rust) {
            let mut rust = self.contenders[0].mpiexec(scene, "2", self.batch_seconds);
            rust.arg(program).arg(self.batch_seconds.to_string());
            jobs.splice(1..1, [(RUST, rust), (BARE, self.bare(self.batch_seconds, scene.transport))]);
        }

        let (mut round, mut nearest, mut farthest) = (Round::new(), f64::INFINITY, 0f64);
        let mut watch = || -> Result<()> {
            let probe = is_watched.then(|| times(BARE, &mut self.bare(self.batch_seconds / 8.0, "distance")));
            for (_, distance) in probe.transpose()?.unwrap_or_default().0 {
                (nearest, farthest) = (nearest.min(distance), farthest.max(distance));
            }
            Ok(())
        };
        watch()?;
        for (name, mut job) in jobs {
            let start = Instant::now();
            let (mut times, has_succeeded) = times(name, &mut job)?;
            if scene.ranks.is_none() && has_succeeded {
                times.push((format!("launch-{group}-ranks"), start.elapsed().as_secs_f64() * 1e6));
            }
            round.push((name, times));
            watch()?;
        }
        Ok((round, farthest > MOVED * nearest))
    }
}
