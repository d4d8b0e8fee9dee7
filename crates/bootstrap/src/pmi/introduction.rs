//! Works out among the ranks what our own launcher would have told them: hosts, cores and the secret.

use super::pidfd::Mailbox;
use super::{Pmi, watchdog};
use crate::sealing::Sealer;
use crate::wire::{Description, kernel_identity};
use crate::{Error, HostMap};
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// What each rank says of itself. Its host's name follows.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Introduction {
    key: [u8; 32],
    /// Rank 0's is the job's.
    id: U64,
    kernel: [u8; 16],
    /// Ranks share a host only if they see the same network, and so the same abstract sockets.
    network: U64,
    /// What the cgroup's quota is worth in cores, if that is fewer than `processors`.
    quota: U32,
    /// A bit for each processor that the rank may use. Launchers bind ranks, so only the union says what the job has.
    processors: [u8; CpuSet::MAX_CPU / 8],
}

/// How many cores these ranks can use between them.
fn cores(ranks: &[&Introduction]) -> u32 {
    let union = |index: usize| ranks.iter().fold(0, |bits, rank| bits | rank.processors[index]).count_ones();
    let quota = ranks.iter().map(|rank| rank.quota.get()).max().unwrap_or(1);
    (0..CpuSet::MAX_CPU / 8).map(union).sum::<u32>().min(quota).max(1)
}

fn own_introduction(key: [u8; 32], alone: &Description) -> Vec<u8> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let byte = |index: usize| (0..8).map(|bit| u8::from(allowed.is_set(8 * index + bit)) << bit).sum();
    let introduction = Introduction {
        key,
        id: alone.id.into(),
        kernel: kernel_identity(),
        network: std::fs::metadata("/proc/self/ns/net").map_or(0, |file| file.ino()).into(),
        quota: if alone.cores < allowed.count() { alone.cores } else { u32::MAX }.into(),
        processors: std::array::from_fn(byte),
    };
    [introduction.as_bytes(), alone.host_name.as_bytes()].concat()
}

/// What rank 0 tells all ranks.
#[derive(Serialize, Deserialize)]
struct ForJob {
    id: u64,
    key: [u8; 32],
    hosts: HostMap,
    crowded: bool,
}

/// What it tells those of one host.
#[derive(Serialize, Deserialize)]
struct ForHost {
    cores: u32,
    /// Each one's key, and the job's secret under that.
    ranks: Vec<([u8; 32], [u8; 32])>,
}

fn merge(said: &[ByteBuf], sealer: &Sealer, secret: [u8; 32]) -> Result<(ForJob, Vec<ForHost>), Error> {
    let ranks: Option<Vec<_>> = said.iter().map(|bytes| Introduction::ref_from_prefix(bytes).ok()).collect();
    let ranks = ranks.ok_or(Error::Protocol("a rank comes from another release of Rankwire"))?;
    let (mut numbers, mut by_host, mut hosts) = (HashMap::new(), Vec::new(), Vec::new());
    let mut kernels = HashMap::<_, Vec<_>>::new();
    for &(rank, name) in &ranks {
        let host = *numbers.entry((rank.kernel, rank.network, name)).or_insert_with(|| {
            by_host.push(Vec::new());
            by_host.len() - 1
        });
        hosts.push(host as u32);
        by_host[host].push(rank);
        kernels.entry(rank.kernel).or_default().push(rank);
    }
    let seal = |rank: &&Introduction| Ok((rank.key, sealer.seal_or_open(rank.key, secret)?));
    let for_host = |ranks: &Vec<_>| {
        Ok(ForHost { cores: cores(ranks), ranks: ranks.iter().map(seal).collect::<Result<_, Error>>()? })
    };
    let for_job = ForJob {
        id: ranks[0].0.id.get(),
        key: ranks[0].0.key,
        hosts: hosts.into_iter().collect(),
        crowded: kernels.values().any(|ranks| ranks.len() as u32 > cores(ranks)),
    };
    Ok((for_job, by_host.iter().map(for_host).collect::<Result<_, Error>>()?))
}

/// Greets the other ranks, and completes the `description` that this one has made alone.
pub(crate) fn introduce(pmi: &mut Pmi, description: &mut Description) -> Result<(), Error> {
    let (sealer, me) = (Sealer::new()?, pmi.rank());
    let mailbox = Mailbox::open(sealer.public())?;
    let own = ByteBuf::from(own_introduction(sealer.public(), description));
    let (ForJob { id, key, hosts, crowded }, ForHost { cores, ranks }) =
        pmi.through_rank_0(own, |said| merge(&said, &sealer, description.secret), |job| job.hosts.host_of(me))?;

    let here: Vec<u32> = hosts.ranks_on(hosts.host_of(me)).collect();
    let position = here.partition_point(|&rank| rank < me);
    let (_, sealed) = ranks.get(position).ok_or(Error::Protocol("the secret is damaged"))?;
    let secret = sealer.seal_or_open(key, *sealed)?;

    // The ranks of a host watch each other in a ring. Sending fails on an old kernel, which leaves deaths to the launcher.
    if here.len() > 1 {
        let (previous, _) = &ranks[(position + ranks.len() - 1) % ranks.len()];
        let _ = watchdog::be_watched(&mailbox, previous);
        let next = here[(position + 1) % here.len()];
        watchdog::start(
            mailbox,
            format!("rank {next} on {} ended without calling MPI_Finalize", description.host_name),
        );
    }
    *description = Description { id, family: id, secret, cores, crowded, hosts, ..description.clone() };
    Ok(())
}
