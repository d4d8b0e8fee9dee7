//! From the options to a plan, and from the plan to this rank's work, in whichever mode.

use anyhow::{Context, Result};
use tnslice::exec::{ExecError, Program, Scalar, order_slices, split_inputs};
use tnslice::network::Network;
use tnslice::plan::Plan;
use tnslice::search::Partition;

use crate::checkpoint::{self, Checkpoint, Header};
use crate::data::Data;
use crate::job::Job;
use crate::options::Mode;
use crate::parts::Parts;
use crate::planning;
use crate::share::count;
use crate::slices::{self, Outcome};
use crate::sum::Adding;

pub enum Planned {
    Fresh(Plan),
    Resumed(Plan, Checkpoint),
    Partitioned(Partition),
}

pub enum Work<T> {
    Slices { plan: Box<Plan>, program: Box<Program<T>>, adding: Adding, resumed: Option<Box<Checkpoint>> },
    Parts(Box<Parts<T>>),
}

impl Planned {
    pub fn new<T: Scalar>(job: &Job, network: &Network) -> Result<Self> {
        let ranks = job.world.size();
        if job.options.mode() == Mode::Partition {
            let tensors = network.inputs().len();
            if tensors < ranks {
                job.warn(&format!("more ranks ({ranks}) than tensors ({tensors}), so some ranks are idle"));
            }
            return planning::partitioned(job, network).map(Self::Partitioned);
        }
        let given = planning::given(job, network)?;
        let planned = match Self::resume(job, network, given.as_ref())? {
            Some(resumed) => resumed,
            None => Self::Fresh(planning::sliced::<T>(job, network, given)?),
        };
        if let Some(slices) = planned.plan().report().slices.exact().filter(|&slices| slices < ranks as u64) {
            job.warn(&format!("more ranks ({ranks}) than slices ({slices}), so some ranks are idle"));
        }
        Ok(planned)
    }

    /// A checkpoint brings its plan with it, since a search on other ranks or against the clock would find another.
    fn resume(job: &Job, network: &Network, given: Option<&Plan>) -> Result<Option<Self>> {
        let Some(path) = &job.options.checkpoint else { return Ok(None) };
        let loaded = job.on_root(|| Checkpoint::load(path).with_context(|| checkpoint::refusal(path)))?.flatten();
        let text = job.share(0, || Ok(serde_json::to_vec(&loaded.as_ref().map(|loaded| &loaded.header))?))?;
        let Some(header) = serde_json::from_slice::<Option<Header>>(&text)? else { return Ok(None) };
        // With --plan-time, a given plan was only where the search began.
        let plan = header.plan(network, job.options.dtype, given.filter(|_| job.options.plan_time.is_none()));
        let plan = plan.and_then(|plan| planning::check_size(job, &plan).map(|()| plan));
        let plan = job.agree(plan.with_context(|| checkpoint::refusal(path)))?;
        Ok(Some(Self::Resumed(plan, Checkpoint { header, sum: loaded.map(|loaded| loaded.sum).unwrap_or_default() })))
    }

    pub fn plan(&self) -> &Plan {
        match self {
            Self::Fresh(plan) | Self::Resumed(plan, _) => plan,
            Self::Partitioned(partition) => partition.plan(),
        }
    }

    pub fn compile<T: Scalar>(self, job: &Job, network: &Network) -> Result<Work<T>, ExecError> {
        let (plan, resumed) = match self {
            Self::Partitioned(partition) => return Ok(Work::Parts(Parts::new(job, network, &partition)?.into())),
            Self::Fresh(plan) => (order_slices(network, &plan), None),
            // Its order stays, since that numbers the slices.
            Self::Resumed(plan, checkpoint) => (plan, Some(Box::new(checkpoint))),
        };
        let program = Program::on(&job.device(), network, &plan)?.into();
        Ok(Work::Slices {
            program,
            adding: Adding::new::<T>(job, network, &plan, resumed.as_deref()),
            plan: plan.into(),
            resumed,
        })
    }
}

impl<T: Scalar> Work<T> {
    /// Not counting the inputs.
    pub fn peak_bytes(&self) -> u64 {
        match self {
            Self::Slices { program, adding, .. } => {
                program.peak_bytes(rayon::current_num_threads()).saturating_add(adding.bytes())
            }
            Self::Parts(parts) => parts.peak_bytes(rayon::current_num_threads()),
        }
    }

    pub fn peak_gpu_bytes(&self) -> u64 {
        match self {
            Self::Slices { program, .. } => program.peak_gpu_bytes(),
            Self::Parts(parts) => parts.peak_gpu_bytes(),
        }
    }

    /// For an even share of what is left.
    pub fn estimated_seconds(&self, ranks: usize) -> Option<f64> {
        let threads = rayon::current_num_threads();
        match self {
            Self::Slices { plan, program, .. } => {
                let left = plan.report().slices.exact()? - self.slices_done().unwrap_or(0);
                Some(program.estimated_seconds(left.div_ceil(ranks as u64), threads))
            }
            Self::Parts(parts) => Some(parts.estimated_seconds(threads)),
        }
    }

    /// By earlier runs, if this one resumes.
    pub fn slices_done(&self) -> Option<u64> {
        let Self::Slices { plan, resumed: Some(resumed), .. } = self else { return None };
        Some(plan.report().slices.exact()? - count(&resumed.header.remaining))
    }

    pub fn run(self, job: &Job, network: &Network, data: &Data<T>) -> Result<Outcome<T>> {
        match self {
            Self::Slices { plan, program, adding, resumed } => {
                slices::run(job, (network, &plan, &program), adding, data, resumed.map(|resumed| *resumed))
            }
            Self::Parts(parts) => parts.run(job, &split_inputs(network, data.elements())?),
        }
    }
}
