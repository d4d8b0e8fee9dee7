//! Works out among the ranks what our own launcher would have told them: hosts, cores and the secret.

use super::pidfd::Mailbox;
use super::server::Place;
use super::{Pmi, watchdog};
use crate::Error;
use crate::environment::variable;
use crate::sealing::Sealer;
use crate::wire::{Description, host_name, kernel_identity};
use rustix::thread::{CpuSet, sched_getaffinity};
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

fn introduce(key: [u8; 32], alone: &Description) -> Vec<u8> {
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
    [introduction.as_bytes(), variable("SLURMD_NODENAME").unwrap_or_else(host_name).as_bytes()].concat()
}

/// Greets the other ranks.
pub(super) fn describe(pmi: &mut Pmi, place: Place) -> Result<Description, Error> {
    let (sealer, alone) = (Sealer::new()?, Description::new(1, None)?);
    let mailbox = Mailbox::open(sealer.public())?;
    let said = pmi.exchange(&introduce(sealer.public(), &alone))?;
    let ranks: Option<Vec<_>> = said.iter().map(|bytes| Introduction::ref_from_prefix(bytes).ok()).collect();
    let ranks = ranks.ok_or(Error::Protocol("a rank comes from another release of Rankwire"))?;

    let (mut numbers, mut host_names, mut hosts) = (HashMap::new(), Vec::new(), Vec::new());
    let mut kernels = HashMap::<_, Vec<_>>::new();
    for &(rank, name) in &ranks {
        hosts.push(*numbers.entry((rank.kernel, rank.network, name)).or_insert_with(|| {
            host_names.push(String::from_utf8_lossy(name).into_owned());
            host_names.len() as u32 - 1
        }));
        kernels.entry(rank.kernel).or_default().push(rank);
    }
    let (me, host) = (pmi.rank() as usize, hosts[pmi.rank() as usize]);
    let here = || (0..ranks.len()).filter(|&rank| hosts[rank] == host);
    // The ranks of a host watch each other in a ring.
    let next = here().find(|&rank| rank > me).or(here().find(|&rank| rank < me));
    if let Some(previous) = here().rfind(|&rank| rank < me).or(here().rfind(|&rank| rank > me)) {
        // This fails on an old kernel, which leaves deaths to the launcher.
        let _ = mailbox.send_own(&ranks[previous].0.key);
    }

    let seal = |(peer, _): &(&Introduction, _)| sealer.seal_or_open(peer.key, alone.secret);
    let sealed = pmi.broadcast(|| Ok(ranks.iter().map(seal).collect::<Result<Vec<_>, _>>()?.concat()))?;
    let own = sealed.as_chunks().0.get(me).ok_or(Error::Protocol("the secret is damaged"))?;
    let secret = sealer.seal_or_open(ranks[0].0.key, *own)?;

    if let Some((next, process)) = next.zip(mailbox.take()) {
        watchdog::start(
            process,
            format!("rank {next} on {} ended without calling MPI_Finalize", host_names[host as usize]),
        );
    }
    Ok(Description {
        id: ranks[0].0.id.get(),
        family: ranks[0].0.id.get(),
        secret,
        size: place.size,
        cores: cores(&here().map(|rank| ranks[rank].0).collect::<Vec<_>>()),
        crowded: kernels.values().any(|ranks| ranks.len() as u32 > cores(ranks)),
        hosts,
        host_names,
        application: place.application,
        universe: place.universe.unwrap_or(alone.universe),
        ..alone
    })
}
