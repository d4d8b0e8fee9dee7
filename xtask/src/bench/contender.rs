//! The MPIs that are compared: where each is installed, and how its manual says to run it in each setting.

use super::scene::Scene;
use crate::cargo::succeed;
use anyhow::{Context, Result, bail, ensure};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const OURS: &str = "rankwire";
/// After this long a job is ended, and the cases that it has not reported count as not finished.
const JOB_SECONDS: f64 = 30.0;
/// It gets the time of this many batches on top: more than the cases of the longest group need.
const JOB_BATCHES: f64 = 1000.0;

#[derive(Clone, Copy)]
struct Recipe {
    name: &'static str,
    /// In conda-forge.
    package: Option<&'static str>,
    /// Options of `mpiexec`: always, with a core for each rank, and to carry everything by TCP on loopback.
    always: &'static str,
    bound: &'static str,
    tcp: &'static str,
}

const PEERS: [Recipe; 4] = [
    Recipe {
        name: "openmpi",
        package: Some("openmpi=5"),
        always: "--allow-run-as-root --oversubscribe --mca pml ob1",
        bound: "",
        tcp: "--mca btl self,tcp --mca btl_tcp_if_include lo --mca osc ^sm,ucx",
    },
    Recipe {
        name: "openmpi-ucx",
        package: Some("openmpi=5"),
        always: "--allow-run-as-root --oversubscribe --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
        bound: "",
        tcp: "-x UCX_TLS=self,tcp -x UCX_NET_DEVICES=lo --mca btl self --mca osc ucx",
    },
    Recipe {
        name: "mpich",
        // conda-forge's build of MPICH 5 is the slower one.
        package: Some("mpich=4.3"),
        always: "",
        bound: "-bind-to core",
        tcp: "-genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo",
    },
    Recipe {
        name: "intel",
        package: None,
        always: "",
        bound: "",
        tcp: "-genv I_MPI_FABRICS ofi -genv I_MPI_SHM off -genv I_MPI_COLL_INTRANODE pt2pt \
              -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo",
    },
];

pub struct Contender {
    recipe: Recipe,
    pub prefix: PathBuf,
}

impl Contender {
    pub fn ours(prefix: &Path) -> Self {
        let recipe = Recipe { name: OURS, package: None, always: "", bound: "", tcp: "--transport tcp" };
        Self { recipe, prefix: prefix.to_owned() }
    }

    /// From `NAME=PREFIX`, or from `NAME`, which is installed if need be.
    pub fn peer(word: &str) -> Result<Self> {
        let (name, prefix) = word.split_once('=').map_or((word, None), |(name, prefix)| (name, Some(prefix)));
        let Some(&recipe) = PEERS.iter().find(|recipe| recipe.name == name) else {
            bail!("there is no peer '{name}'; there are {}", PEERS.map(|recipe| recipe.name).join(", "));
        };
        let prefix = match (prefix, recipe.package) {
            (Some(prefix), _) => std::path::absolute(prefix)?,
            (None, Some(package)) => from_conda(package)?,
            (None, None) => bail!("say where {name} is installed, as {name}=PREFIX"),
        };
        ensure!(prefix.join("bin/mpicc").exists(), "{name}: {} has no bin/mpicc", prefix.display());
        Ok(Self { recipe, prefix })
    }

    pub fn name(&self) -> &'static str {
        self.recipe.name
    }

    fn command(&self, program: impl Into<OsString>) -> Command {
        let (mut command, mut path) = (Command::new(program.into()), self.prefix.join("bin:").into_os_string());
        path.push(env::var_os("PATH").unwrap_or_default());
        let libraries = self.prefix.join("lib");
        command.env("PATH", path).envs([("OMPI_CC", "cc"), ("MPICH_CC", "cc")]);
        // Only these need it, and each folder on it slows the start of every process.
        match self.name() {
            "mpich" | "intel" => command.env("LD_LIBRARY_PATH", &libraries),
            _ => command.env_remove("LD_LIBRARY_PATH"),
        };
        if self.name() == "intel" {
            command.env("I_MPI_ROOT", &self.prefix).env("FI_PROVIDER_PATH", libraries).env("I_MPI_FABRICS", "shm");
        }
        command
    }

    pub fn mpicc(&self) -> Command {
        self.command(self.prefix.join("bin/mpicc"))
    }

    /// All of the command but the program.
    pub fn mpiexec(&self, scene: &Scene, ranks: &str, batch_seconds: f64) -> Command {
        let Recipe { always, bound, tcp, .. } = self.recipe;
        let options =
            [always, if scene.is_pair() { bound } else { "" }, if scene.transport == "tcp" { tcp } else { "" }];
        let mut command = self.command("timeout");
        let limit = (JOB_SECONDS + JOB_BATCHES * batch_seconds).to_string();
        command.args(["--foreground", "--kill-after=3", &limit]).arg(self.prefix.join("bin/mpiexec"));
        command.args(options.iter().flat_map(|words| words.split_whitespace())).args(["-n", ranks]);
        command
    }
}

fn from_conda(package: &str) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let prefix = cache.context("HOME is not set")?.join("rankwire").join(package.replace('=', "-"));
    if !prefix.join("bin/mpicc").exists() {
        let mut create = Command::new("micromamba");
        create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", package, "--prefix"]).arg(&prefix);
        succeed(&mut create).with_context(|| format!("cannot install {package}; name a prefix with --peers"))?;
    }
    Ok(prefix)
}
