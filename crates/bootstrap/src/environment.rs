//! What the environment says about who started this process.

use crate::Error;

const SOCKET: &str = "RANKWIRE_LAUNCHER";
const KEY: &str = "RANKWIRE_KEY";
const RANK: &str = "RANKWIRE_RANK";

/// Other launchers, each with the variable that counts its ranks and those that number them.
const FOREIGN: [(&str, &str, &[&str]); 8] = [
    ("Open MPI's mpiexec without its PMIX_ variables", "OMPI_COMM_WORLD_SIZE", &["OMPI_COMM_WORLD_RANK"]),
    (PMI_WITHOUT_FD, "PMI_SIZE", &["PMI_RANK", "PMI_ID"]),
    ("MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_SIZE", &["MV2_COMM_WORLD_RANK"]),
    ("Slurm's srun without --mpi=pmix or --mpi=pmi2", "SLURM_STEP_NUM_TASKS", &[]),
    ("a PMIx launcher that gave no PMIX_NAMESPACE", "PMIX_SIZE", &["PMIX_RANK"]),
    ("IBM's jsrun", "JSM_NAMESPACE_SIZE", &["JSM_NAMESPACE_RANK"]),
    ("Cray's PALS", "PMI_SIZE", &["PALS_RANKID"]),
    ("Cray's aprun", "PMI_SIZE", &["ALPS_APP_PE"]),
];
const PMI_WITHOUT_FD: &str = "a PMI launcher that gave no PMI_FD";

/// What the launcher tells a process, through its environment, so that it can join as one rank.
#[derive(Clone)]
pub struct Invitation {
    pub(crate) socket: String,
    pub(crate) key: u128,
    pub(crate) rank: u32,
}

impl Invitation {
    /// Invites `rank` to the abstract socket named `socket`, whose listener admits those who know `key`.
    pub fn new(socket: &str, key: u128, rank: u32) -> Self {
        Self { socket: socket.to_owned(), key, rank }
    }

    /// The environment variables that carry it.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        [(SOCKET, self.socket.clone()), (KEY, self.key.to_string()), (RANK, self.rank.to_string())].into_iter()
    }

    /// The invitation of this process, if Rankwire's launcher started it.
    pub(crate) fn received() -> Result<Option<Self>, Error> {
        if [SOCKET, KEY].iter().all(|name| variable(name).is_none()) {
            return Ok(None);
        }
        Ok(Some(Self { socket: parsed(SOCKET)?, key: parsed(KEY)?, rank: parsed(RANK)? }))
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub(crate) fn parsed<T: std::str::FromStr>(name: &'static str) -> Result<T, Error> {
    variable(name).and_then(|text| text.parse().ok()).ok_or(Error::Environment { variable: name })
}

/// Our launcher gives the size under all of these names, for the sake of wrappers, and no other does.
fn size_by_our_launcher(lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
    let [size, others @ ..] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"].map(lookup);
    size.filter(|size| others.iter().all(|other| other.as_ref() == Some(size)))
}

/// Whether a PMIx server may have started this process as one of several. A single task needs no server: it may be a
/// shell, as under `srun --pty`, in which any number of programs run.
pub(crate) fn is_offered_pmix(lookup: impl Fn(&str) -> Option<String>) -> bool {
    let Some(namespace) = lookup("PMIX_NAMESPACE") else { return false };
    // Slurm's is `slurm.pmix.JOB.STEP`, and a step inside that one inherits it.
    let slurms_step = namespace.strip_prefix("slurm.pmix.").and_then(|numbers| numbers.rsplit('.').next());
    let is_stale = slurms_step.zip(lookup("SLURM_STEP_ID")).is_some_and(|(its, ours)| its != ours);
    let count = lookup(if slurms_step.is_some() { "SLURM_STEP_NUM_TASKS" } else { "OMPI_COMM_WORLD_SIZE" });
    !is_stale && count.as_deref() != Some("1") && size_by_our_launcher(lookup).is_none()
}

/// Fails if another launcher started this process as one of several. Launchers nest, so one that counts a single rank
/// does not speak for the others.
pub(crate) fn refuse_foreign_launcher(lookup: impl Fn(&str) -> Option<String>) -> Result<(), Error> {
    let allow = |launcher, variable, harmless: Option<&str>| match lookup(variable) {
        Some(value) if Some(&*value) != harmless => Err(Error::ForeignLauncher { launcher, variable, value }),
        _ => Ok(()),
    };
    if size_by_our_launcher(&lookup).is_some_and(|size| size != "1") {
        return Err(Error::Environment { variable: SOCKET });
    }
    // With no count at all, rank 0 may be the first of many.
    let is_counted = FOREIGN.iter().any(|(_, count, _)| lookup(count).is_some());
    for (launcher, count, ranks) in FOREIGN {
        allow(launcher, count, Some("1"))?;
        ranks.iter().try_for_each(|rank| allow(launcher, rank, is_counted.then_some("0")))?;
    }
    if lookup("PMI_SIZE").is_some() { Ok(()) } else { allow(PMI_WITHOUT_FD, "PMI_PORT", None) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(variables: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
    }

    fn refusal(variables: &[(&str, &str)]) -> Option<String> {
        refuse_foreign_launcher(among(variables)).err().map(|error| error.to_string())
    }

    #[test]
    fn pmix_is_used_unless_its_own_launcher_counts_one_task_or_is_not_the_innermost() {
        for (variables, expected) in [
            ("PMIX_RANK=1", false),
            ("PMIX_NAMESPACE=slurm.pmix.7.0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=1", true),
            ("PMIX_NAMESPACE=slurm.pmix.7.0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1", false),
            ("PMIX_NAMESPACE=slurm.pmix.7.0 SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=2", false),
            ("PMIX_NAMESPACE=prterun-n1-9@1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1", true),
            ("PMIX_NAMESPACE=prterun-n1-9@1 OMPI_COMM_WORLD_SIZE=2", true),
            ("PMIX_NAMESPACE=prterun-n1-9@1 OMPI_COMM_WORLD_SIZE=1", false),
            ("PMIX_NAMESPACE=outer OMPI_COMM_WORLD_SIZE=2 PMI_SIZE=2 MV2_COMM_WORLD_SIZE=2", false),
        ] {
            let pairs: Vec<_> = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
            assert_eq!(is_offered_pmix(among(&pairs)), expected, "{variables}");
        }
    }

    #[test]
    fn one_of_several_foreign_ranks_is_refused_with_the_evidence() {
        for (name, value) in
            [("PMI_SIZE", "4"), ("OMPI_COMM_WORLD_SIZE", "2"), ("PMIX_RANK", "0"), ("SLURM_STEP_NUM_TASKS", "8")]
        {
            assert!(refusal(&[(name, value)]).unwrap().contains(&format!("{name}={value}")));
        }
    }

    #[test]
    fn a_single_foreign_task_or_a_batch_script_is_a_world_of_one() {
        assert_eq!(refusal(&[("OMPI_COMM_WORLD_SIZE", "1"), ("PMIX_RANK", "0")]), None);
        assert_eq!(refusal(&[("SLURM_STEP_NUM_TASKS", "1"), ("PMIX_RANK", "0")]), None);
        assert_eq!(refusal(&[("PMI_SIZE", "1"), ("PMI_PORT", "n1:7000")]), None);
        assert_eq!(refusal(&[("SLURM_NTASKS", "8"), ("SLURM_PROCID", "0")]), None);
    }

    #[test]
    fn a_launcher_of_one_task_does_not_hide_another_inside_or_around_it() {
        for (_, single, _) in FOREIGN {
            let counts = FOREIGN.iter().map(|row| row.1).filter(|&count| count != single);
            for name in counts.chain(FOREIGN.iter().flat_map(|row| row.2).copied()) {
                assert!(refusal(&[(single, "1"), (name, "3")]).unwrap().contains(&format!("{name}=3")));
            }
        }
        assert!(refusal(&[("SLURM_STEP_NUM_TASKS", "1"), ("PMI_PORT", "n1:7000")]).unwrap().contains("PMI_PORT=n1"));
    }
}
