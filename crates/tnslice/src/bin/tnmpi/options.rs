//! The command line.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lexopt::{Arg, Parser, ValueExt};

use crate::problem::Question;

const HELP: &str = "\
Plans and contracts a tensor network across MPI ranks.

usage: mpiexec -n RANKS tnmpi --net FILE [OPTIONS]
       mpiexec -n RANKS tnmpi --circuit FILE --bits BITS [OPTIONS]

circuits:
  --circuit FILE       a circuit in OpenQASM 2 or qsim's format, in place of --net; it needs one of the next three
  --bits BITS          the amplitude of these bits, qubit 0 first, with . for an open qubit
  --bits-file FILE     the amplitudes of such strings, one on each line
  --pauli STRING       the expectation value of a Pauli string, such as IZIX or 'Z1 X3'

planning:
  --net FILE           the network, in cotengra's or OMEinsum's JSON
  --leg-size N         the size of every leg, for a --net from OMEinsum's writejson, which has no sizes
  --trials N           random-greedy searches a rank (64)
  --seed N             for the searches, and for the inputs if there is no --data (0)
  --target-size N      the most elements of any pairwise result in a slice
  --slices-min N       with no --target-size, aim at N slices a rank or more; 0 for no floor (4)
  --plan-time SECONDS  refine the plan on all ranks until then; 0 for not at all (while it pays, up to 10)
  --plan FILE          take this plan; with --plan-time, start from it
  --plan-out FILE      write the plan
  --scaling-mode       the same plan on any number of ranks; needs --target-size
  --partition          give each rank a part of the network, not slices
  --json               report in JSON

contracting:
  --exec               contract the network; without it, only plan and report
  --dtype TYPE         the type of number: f32, f64, c64 or c128 (that of --data; c128 for a circuit; otherwise f64)
  --device cpu|cuda    where to contract; with no --target-size or --plan, slices are sized to the GPU (cpu)
  --data FILE          the tensors in order: .npy, .npz, safetensors, or raw row-major little-endian numbers
  --out FILE           write the result, row-major: raw, unless FILE ends in .npy, .npz or .safetensors
  --check              compare with an independent contraction on one rank
  --checkpoint FILE    save progress there, and resume from it if it exists
  --max-time SECONDS   stop this long after starting; the status is 75 if the run can be resumed

RAYON_NUM_THREADS sets the threads a rank; otherwise the ranks on a host share its cores.
";
/// About 30 years, which any clock can add.
const MOST_SECONDS: f64 = 1e9;

pub enum Request {
    Run(Box<Options>),
    Print(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Normal,
    Scaling,
    Partition,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Dtype {
    F32,
    #[default]
    F64,
    C64,
    C128,
}

impl Dtype {
    /// In the order of their numbers.
    pub const ALL: [Self; 4] = [Self::F32, Self::F64, Self::C64, Self::C128];

    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::C64 => "c64",
            Self::C128 => "c128",
        }
    }
}

#[derive(Default)]
pub struct Options {
    pub net: PathBuf,
    pub circuit: Option<PathBuf>,
    pub question: Option<Question>,
    pub leg_size: Option<u64>,
    pub trials: usize,
    pub seed: u64,
    pub target_size: Option<u64>,
    pub slices_min: u64,
    pub plan_time: Option<Duration>,
    pub plan: Option<PathBuf>,
    pub plan_out: Option<PathBuf>,
    scaling_mode: bool,
    partition: bool,
    pub json: bool,
    pub exec: bool,
    pub asked_dtype: Option<Dtype>,
    /// As asked, or else as the input has it.
    pub dtype: Dtype,
    pub uses_gpu: bool,
    pub data: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub check: bool,
    pub checkpoint: Option<PathBuf>,
    pub max_time: Option<Duration>,
}

pub fn parse(mut parser: Parser) -> Result<Request> {
    let mut options = Options { trials: 64, slices_min: 4, ..Options::default() };
    while let Some(argument) = parser.next()? {
        let name = match argument {
            Arg::Long(name) => name.to_owned(),
            Arg::Short('h') => "help".to_owned(),
            other => bail!("{}; see tnmpi --help", other.unexpected()),
        };
        let parser = &mut parser;
        match &*name {
            "help" => return Ok(Request::Print(HELP)),
            "version" => return Ok(Request::Print(concat!("tnmpi ", env!("CARGO_PKG_VERSION"), "\n"))),
            "net" => options.net = parser.value()?.into(),
            "circuit" => options.circuit = Some(parser.value()?.into()),
            "bits" => options.ask(Question::Bits(parser.value()?.string()?))?,
            "bits-file" => options.ask(Question::BitsFile(parser.value()?.into()))?,
            "pauli" => options.ask(Question::Pauli(parser.value()?.string()?))?,
            "leg-size" => options.leg_size = Some(whole(parser, &name)?),
            "trials" => options.trials = value::<NonZeroUsize>(parser, &name, "a whole number from 1")?.get(),
            "seed" => options.seed = whole(parser, &name)?,
            "target-size" => options.target_size = Some(whole(parser, &name)?),
            "slices-min" => options.slices_min = whole(parser, &name)?,
            "plan-time" => options.plan_time = Some(seconds(parser, &name)?),
            "plan" => options.plan = Some(parser.value()?.into()),
            "plan-out" => options.plan_out = Some(parser.value()?.into()),
            "scaling-mode" => options.scaling_mode = true,
            "partition" => options.partition = true,
            "json" => options.json = true,
            "exec" => options.exec = true,
            "dtype" => {
                let text = parser.value()?;
                options.asked_dtype = Dtype::ALL.into_iter().find(|dtype| text == dtype.name());
                ensure!(options.asked_dtype.is_some(), "--dtype takes f32, f64, c64 or c128, not '{}'", text.display());
            }
            "device" => {
                let text = parser.value()?;
                ensure!(text == "cpu" || text == "cuda", "--device takes cpu or cuda, not '{}'", text.display());
                options.uses_gpu = text == "cuda";
            }
            "data" => options.data = Some(parser.value()?.into()),
            "out" => options.out = Some(parser.value()?.into()),
            "check" => options.check = true,
            "checkpoint" => options.checkpoint = Some(parser.value()?.into()),
            "max-time" => options.max_time = Some(seconds(parser, &name)?),
            _ => bail!("there is no option --{name}; see tnmpi --help"),
        }
    }
    options.validate()?;
    Ok(Request::Run(Box::new(options)))
}

fn value<T: FromStr>(parser: &mut Parser, name: &str, kind: impl Display) -> Result<T> {
    let text = parser.value()?;
    let value = text.to_str().and_then(|text| text.parse().ok());
    value.with_context(|| format!("--{name} takes {kind}, not '{}'", text.display()))
}

fn whole(parser: &mut Parser, name: &str) -> Result<u64> {
    value(parser, name, "a whole number below 2^64")
}

fn seconds(parser: &mut Parser, name: &str) -> Result<Duration> {
    let seconds: f64 = value(parser, name, "a number of seconds")?;
    ensure!((0.0..=MOST_SECONDS).contains(&seconds), "--{name} takes 0 to {MOST_SECONDS} seconds, not {seconds:?}");
    Ok(Duration::from_secs_f64(seconds.abs()))
}

impl Options {
    pub fn mode(&self) -> Mode {
        match (self.partition, self.scaling_mode) {
            (true, _) => Mode::Partition,
            (false, true) => Mode::Scaling,
            (false, false) => Mode::Normal,
        }
    }

    fn ask(&mut self, question: Question) -> Result<()> {
        ensure!(self.question.replace(question).is_none(), "a run takes only one --bits, --bits-file or --pauli");
        Ok(())
    }

    fn validate_input(&self) -> Result<()> {
        let has_net = !self.net.as_os_str().is_empty();
        if self.circuit.is_none() {
            ensure!(self.question.is_none(), "--bits, --bits-file and --pauli need --circuit");
            ensure!(has_net, "--net FILE is required, or --circuit FILE; see tnmpi --help");
            return Ok(());
        }
        ensure!(!has_net && self.data.is_none(), "--circuit makes its own tensors; it refuses --net and --data");
        ensure!(self.question.is_some(), "--circuit needs --bits, --bits-file or --pauli");
        ensure!(!matches!(self.asked_dtype, Some(Dtype::F32 | Dtype::F64)), "--circuit needs --dtype c64 or c128");
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        self.validate_input()?;
        let for_slices = [
            ("target-size", self.target_size.is_some()),
            ("scaling-mode", self.scaling_mode),
            ("plan", self.plan.is_some()),
            ("plan-time", self.plan_time.is_some_and(|time| !time.is_zero())),
            ("checkpoint", self.checkpoint.is_some()),
        ];
        for (name, given) in for_slices {
            ensure!(!(given && self.partition), "--partition makes its own plan, with no slices; it refuses --{name}");
        }
        ensure!(
            !self.scaling_mode || self.target_size.is_some() || self.plan.is_some(),
            "--scaling-mode needs --target-size, so that the slices do not depend on the number of ranks"
        );
        let for_exec = [
            ("data", self.data.is_some()),
            ("check", self.check),
            ("out", self.out.is_some()),
            ("checkpoint", self.checkpoint.is_some()),
        ];
        for (name, given) in for_exec {
            ensure!(!given || self.exec, "--{name} needs --exec");
        }
        Ok(())
    }
}
