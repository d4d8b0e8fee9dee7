//! Times the links from each host to a few others. All hosts do that at once, in pairs.

use std::time::{Duration, Instant};

use anyhow::Result;
use rankwire::Comm;
use serde::{Deserialize, Serialize};

/// How many partners a host has at most.
const ROUNDS: usize = 12;
/// Each figure takes this long, or the fewest trips.
const TIME_A_FIGURE: Duration = Duration::from_millis(150);
const FEWEST_TRIPS: usize = 3;
const LONG_MESSAGE: usize = 4 << 20;
const GO_ON: u32 = 0;
const STOP: u32 = 1;

/// From one host to another, each given by its leader's rank.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub from: usize,
    pub to: usize,
    /// In microseconds, half a round trip.
    pub latency: f64,
    /// In MB/s.
    pub bandwidth: f64,
}

/// Those from this host.
pub fn measure(leaders: &Comm) -> Result<Vec<Measurement>> {
    let (from, mut buffer) = (leaders.rank(), vec![1u8; LONG_MESSAGE]);
    let mut measured = Vec::new();
    for to in partners(from, leaders.size()).flatten() {
        for leads in [from < to, from > to] {
            if leads {
                let latency = time_trips(leaders, to, &buffer[..8])? / 2.0;
                let one_way = time_trips(leaders, to, &buffer)?;
                measured.push(Measurement { from, to, latency, bandwidth: LONG_MESSAGE as f64 / one_way });
            } else {
                (0..2).try_for_each(|_| answer(leaders, to, &mut buffer))?;
            }
        }
    }
    Ok(measured)
}

/// The partner of `host` in each round, if it has one. These are rounds of a tournament in which all would meet all, spread
/// out so that a host meets both near and far ones.
fn partners(host: usize, hosts: usize) -> impl Iterator<Item = Option<usize>> {
    // Two of so many hosts meet when their numbers add up to the round's. An even one more meets the one left over.
    let circle = hosts - 1 + hosts % 2;
    let rounds = ROUNDS.min(circle);
    (0..rounds).map(move |nth| {
        let left_over = nth * circle / rounds;
        let partner = match host {
            _ if host == circle => left_over,
            _ if host == left_over => circle,
            _ => (2 * left_over + circle - host) % circle,
        };
        (partner < hosts).then_some(partner)
    })
}

/// The median of the microseconds from sending `message` until the answer is here.
fn time_trips(leaders: &Comm, to: usize, message: &[u8]) -> Result<f64> {
    let trip = || -> Result<f64> {
        let began = Instant::now();
        leaders.send(message, to, GO_ON)?;
        leaders.receive_value::<u8>(to, GO_ON)?;
        Ok(began.elapsed().as_secs_f64() * 1e6)
    };
    // It waits for the partner, connects, and registers memory.
    trip()?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < FEWEST_TRIPS || began.elapsed() < TIME_A_FIGURE {
        times.push(trip()?);
    }
    leaders.send(&0u8, to, STOP)?;
    Ok(super::outliers::median(times))
}

fn answer(leaders: &Comm, to: usize, buffer: &mut [u8]) -> Result<()> {
    while leaders.receive(buffer, to, rankwire::Any)?.tag() == Some(GO_ON) {
        leaders.send(&0u8, to, GO_ON)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn hosts_agree_on_their_pairs_and_meet_all_others_or_a_bounded_number() {
        for hosts in (1..30).chain([4096, 10_001]) {
            let all: Vec<Vec<Option<usize>>> = (0..hosts).map(|host| partners(host, hosts).collect()).collect();
            for (host, own) in all.iter().enumerate() {
                assert!(own.iter().enumerate().all(|(round, it)| it.is_none_or(|it| all[it][round] == Some(host))));
                let met: BTreeSet<usize> = own.iter().flatten().copied().collect();
                assert!(own.len() <= ROUNDS && !met.contains(&host) && met.len() == own.iter().flatten().count());
                assert!(met.len() >= (hosts - 1).min(ROUNDS - 1), "{host} of {hosts}");
            }
        }
    }
}
