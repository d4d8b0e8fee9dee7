//! Chooses a job's transports, and tells them of every rank.
//!
//! Each rank opens all that the job might use and publishes an offer for each: an address, or why it has none. All
//! see the same offers, so all choose alike.

use std::fmt::Display;
use std::sync::Arc;

use rankwire_bootstrap::Job;
use rankwire_protocol::{Limits, greeting, read_greeting};
use rankwire_transport::{Capabilities, PeerId, Transport};
use zerocopy::little_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::opening::{self, Place};
use super::{Links, Mixed, Single, TRANSPORTS};
use crate::error::refuse;
use crate::settings::{SETTINGS, VERBOSE, chosen_eager_limit, chosen_transport};
use crate::{Engine, Error, Result, device};

const SHM: &str = "shm";
/// An offer of no transport: the rank's host has a GPU's driver.
const GPUS: &str = "cuda";

/// Followed by the transport's name, then its address or the reason for having none.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    is_open: u8,
    name: u8,
    body: U16,
}

fn write_offer(card: &mut Vec<u8>, name: &str, address: Result<Vec<u8>, &Error>) {
    let (is_open, mut body) = (address.is_ok().into(), address.unwrap_or_else(|cause| cause.to_string().into_bytes()));
    body.truncate(u16::MAX.into());
    let offer = Offer { is_open, name: name.len() as u8, body: (body.len() as u16).into() };
    card.extend([offer.as_bytes(), name.as_bytes(), &body].concat());
}

fn read_offer<'a>(mut card: &'a [u8], wanted: &str) -> Result<&'a [u8], String> {
    while let Ok((offer, rest)) = Offer::read_from_prefix(card)
        && let Some((name, rest)) = rest.split_at_checked(offer.name.into())
        && let Some((body, rest)) = rest.split_at_checked(offer.body.get().into())
    {
        if name == wanted.as_bytes() {
            return if offer.is_open == 1 { Ok(body) } else { Err(String::from_utf8_lossy(body).into_owned()) };
        }
        card = rest;
    }
    Err(format!(
        "its program does not offer {wanted}; build all programs alike, and give all one --transport or RANKWIRE_TRANSPORT"
    ))
}

fn is_spread(job: &Job) -> bool {
    job.hosts().iter().any(|&host| host > 0)
}

/// The transports of this build that reach every rank, the best first.
fn reaching_all(job: &Job) -> Vec<&'static str> {
    TRANSPORTS.iter().copied().filter(|&name| name != SHM || !is_spread(job)).collect()
}

/// The transports that could carry all of the job's traffic.
pub(crate) fn candidates(job: &Job) -> Vec<&'static str> {
    match chosen_transport(job) {
        Some(named) => TRANSPORTS.iter().copied().filter(|&name| name == named).collect(),
        None => reaching_all(job),
    }
}

/// The transports to try for reaching every rank, the best first.
fn preferences(job: &Job, named: Option<&str>) -> Result<Vec<String>> {
    let mut names: Vec<&str> = named.map_or_else(|| reaching_all(job), |name| vec![name]);
    match names.first() {
        None => refuse!(Other, "the job has several hosts, but this program was built with only the transport shm"),
        Some(&SHM) if is_spread(job) => refuse!(Other, "the transport shm cannot carry a job that has several hosts"),
        // Only verbs has something to fall back on, and not once the user has said how to use it.
        Some(&"verbs") if !SETTINGS.iter().any(|it| it.name.contains("_RDMA_") && it.value().is_some()) => {
            names.truncate(2)
        }
        Some(_) => names.truncate(1),
    }
    Ok(names.into_iter().map(str::to_owned).collect())
}

/// The transports that a process has tried to open, the best first.
pub(crate) struct Offered(Vec<(String, Result<Single>)>);

/// What the processes have published.
struct Offers<'a> {
    cards: Vec<&'a [u8]>,
    me: u32,
    /// What messages call each process.
    title: &'a dyn Fn(u32) -> String,
    explains: bool,
}

impl Offered {
    pub fn open(names: &[impl AsRef<str>], place: Place, job: &Job) -> Self {
        Self(names.iter().map(|name| (name.as_ref().into(), opening::open(name.as_ref(), place, job))).collect())
    }

    pub fn card(&self) -> Vec<u8> {
        let mut card = Vec::new();
        self.0.iter().for_each(|(name, link)| write_offer(&mut card, name, link.as_ref().map(Single::address)));
        card
    }

    /// The first that all have, told of all, given each one's card.
    pub fn choose(self, cards: &[Vec<u8>], me: u32, title: impl Fn(u32) -> String) -> Result<Single> {
        let offers = Offers { cards: cards.iter().map(Vec::as_slice).collect(), me, title: &title, explains: false };
        offers.choose(self, &Vec::from_iter(0..cards.len() as u32))
    }
}

impl Offers<'_> {
    /// Tells `link` of `ranks`, which it numbers in that order.
    fn introduce(&self, name: &str, link: Result<Single>, ranks: &[u32]) -> Result<Single> {
        let refusal =
            |rank, cause| Error::other(format_args!("cannot use {name} with {}: {cause}", (self.title)(rank)));
        let address = |&rank: &u32| read_offer(self.cards[rank as usize], name).map_err(|cause| refusal(rank, cause));
        let addresses = ranks.iter().map(address).collect::<Result<Vec<&[u8]>>>()?;
        let mut link = link?;
        for ((peer, &rank), address) in (0..).zip(ranks).zip(addresses).filter(|((_, rank), _)| **rank != self.me) {
            link.add_peer(PeerId(peer), address).map_err(|cause| refusal(rank, cause.0))?;
        }
        Ok(link)
    }

    /// The first of `opened` that every rank has.
    fn choose(&self, mut opened: Offered, ranks: &[u32]) -> Result<Single> {
        let (name, link) = opened.0.remove(0);
        let is_common = || self.cards.iter().all(|card| read_offer(card, &name).is_ok());
        match self.introduce(&name, link, ranks) {
            Err(cause) if !opened.0.is_empty() && !is_common() => {
                self.explain(cause);
                self.choose(opened, ranks)
            }
            outcome => outcome,
        }
    }

    fn explain(&self, choice: impl Display) {
        if self.explains && VERBOSE.is_on() {
            eprintln!("rankwire: {choice}");
        }
    }
}

/// Opens the job's transports, or else the one that is `named`, and tells them of every other rank.
pub(crate) fn connect(job: &mut Job, named: Option<&str>) -> Result<Engine> {
    let eager_limit = chosen_eager_limit()?;
    let named = named.map(str::to_owned).or_else(|| chosen_transport(job));
    let (me, spread) = (job.rank(), is_spread(job));
    let everyone: Vec<u32> = (0..job.size()).collect();
    let is_here = |&rank: &u32| job.hosts()[rank as usize] == job.hosts()[me as usize];
    let neighbours: Vec<u32> = everyone.iter().copied().filter(is_here).collect();
    let place = |ranks: &[u32]| {
        let me = PeerId(ranks.partition_point(|&rank| rank < me) as u32);
        Place { me, size: ranks.len() as u32, secret: job.secret(), spread, is_start: true }
    };
    let far = Offered::open(&preferences(job, named.as_deref())?, place(&everyone), job);
    let has_near = spread && named.is_none() && neighbours.len() > 1 && TRANSPORTS.contains(&SHM);
    let near = has_near.then(|| Offered::open(&[SHM], place(&neighbours), job));

    let mut card: Vec<u8> = std::iter::once(&far).chain(&near).flat_map(Offered::card).collect();
    if device::is_supported() {
        write_offer(&mut card, GPUS, Ok(Vec::new()));
    }
    let greetings = job.exchange(&greeting(&card)).map_err(Error::other)?;
    let title = |rank| format!("rank {rank} on {}", job.host_name(rank));
    let refusal = |rank, cause| Error::other(format_args!("cannot talk to {}: {cause}", title(rank)));
    let read = |(rank, text)| read_greeting(text).map_err(|cause| refusal(rank, cause));
    let cards = (0..).zip(greetings.iter().map(Vec::as_slice)).map(read).collect::<Result<_>>()?;
    let offers = Offers { cards, me, title: &title, explains: me == 0 };

    let far = offers.choose(far, &everyone)?;
    let near = near.map(|near| offers.choose(near, &neighbours)).transpose()?;
    let Capabilities { name, eager_limit: far_limit, .. } = far.capabilities();
    match (&named, spread) {
        (Some(_), _) => offers.explain(format_args!("all traffic uses {name}, as asked")),
        (None, false) => offers.explain(format_args!("all traffic uses {name}: the job has one host")),
        (None, true) if TRANSPORTS.contains(&"verbs") => offers.explain(format_args!("hosts talk over {name}")),
        (None, true) => offers.explain(format_args!("hosts talk over {name}: this build lacks the feature verbs")),
    }
    let links = if spread { mix(job, near.map(|near| (near, &*neighbours)), (far, &everyone)) } else { far.into() };
    // The window must be the same on all ranks, though only some have shared memory beside the network.
    let mut limits = Limits::new(eager_limit.unwrap_or(far_limit), job.size());
    limits.eager = eager_limit.unwrap_or(links.capabilities().eager_limit);
    limits.device_eager = eager_limit.unwrap_or(limits.device_eager);
    let mut engine = Engine::new(links, job.id(), me, job.size(), limits, job.is_crowded());
    engine.set_hosts(job.hosts());
    engine.has_gpus = offers.cards.iter().all(|card| read_offer(card, GPUS).is_ok());
    engine.cores = job.cores();
    engine.others.first = job.first();
    Ok(engine)
}

fn mix(job: &Job, near: Option<(Single, &[u32])>, far: (Single, &[u32])) -> Links {
    let mut names: Vec<Arc<str>> = Vec::new();
    for (rank, &host) in (0..).zip(job.hosts()) {
        names.extend((host as usize == names.len()).then(|| job.host_name(rank).into()));
    }
    let peer = |&rank: &u32| (PeerId(rank), names[job.hosts()[rank as usize] as usize].clone());
    let mut mixed = Mixed::default();
    for (link, ranks) in near.into_iter().chain([far]) {
        mixed.add(link, ranks.iter().map(peer).collect());
    }
    Links::Mixed(Box::new(mixed))
}
