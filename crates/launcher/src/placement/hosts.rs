//! Which hosts a job may use, and which rank goes to which.

use crate::command_line::options::{Launcher, Options, Section};
use crate::placement::allocation::Allocation;
use crate::placement::binding::Policy;
use crate::placement::binding::mapping::{Turn, in_turns};
use crate::placement::hostfile::{self, Entry};
use crate::placement::rankfile::RankHost;
use anyhow::{Context, Result, ensure};
use rankwire_bootstrap::request::Launch;
use rankwire_hardware::Machine;
use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, UdpSocket};

/// The most ranks in a job.
pub const MAX_RANKS: u32 = 1_000_000;
/// Far more than any host has cores, and few enough that a mistyped count does not exhaust its processes.
const MAX_RANKS_ON_A_HOST: u32 = 16_384;

/// A host, and how many ranks it takes at a time. No number means one for each core.
type Slots = (u32, Option<u32>);

pub struct Hosts {
    /// Every host that is mentioned, once. Its place here is its number.
    pub names: Vec<String>,
    /// The one that `mpiexec` runs on.
    pub local: Option<u32>,
    numbers: HashMap<String, u32>,
    /// The hosts of each section. One that has none carries on with those of the first.
    lists: Vec<Vec<Slots>>,
    /// The host of each rank, if there is a rank file.
    by_rank: Vec<u32>,
}

/// Where the ranks run.
pub struct Placement {
    /// The host of each rank.
    pub hosts: Vec<u32>,
    /// How many ranks each program has.
    pub counts: Vec<u32>,
    /// How many slots each host has for the first program.
    pub slots: Vec<u32>,
    pub exceeds_slots: bool,
}

impl Hosts {
    /// Reads the host files. `allocation` serves if no host is named, and `here` if that is empty too.
    pub fn gather(options: &Options, allocation: &Allocation, here: &str) -> Result<Self> {
        let mapping = options.policy.mapping;
        let mut sections = options
            .sections
            .iter()
            .map(|section| named_by(section, mapping.keeps_to_slots))
            .collect::<Result<Vec<_>>>()?;
        sections.resize_with(sections.len().max(1), Vec::new);
        if let Some(entries) = sections.first_mut().filter(|entries| entries.is_empty()) {
            let given = allocation.default_hosts();
            entries.extend(given.iter().map(|node| Entry { slots: node.slots.or(Some(1)), ..node.clone() }));
            entries.extend(given.is_empty().then(|| Entry { name: here.to_owned(), slots: None }));
        }
        let nodes: HashMap<String, &str> = allocation.nodes.iter().map(|node| (key(&node.name), &*node.name)).collect();
        let of_ranks = options.rank_hosts.iter().filter_map(RankHost::name);
        let names = sections.iter().flatten().map(|entry| &*entry.name).chain(of_ranks);
        let namesakes: HashSet<String> = names.filter(|name| shortens_to(name, here)).map(key).collect();
        let is_here = |name: &str| match allocation.launcher == Some(Launcher::Slurm) && nodes.contains_key(&key(name))
        {
            // A shell that Slurm did not start is outside the allocation, even on one of its nodes.
            true => allocation.slurm_node.as_deref() == Some(name),
            // Our own name has no domain, so it cannot tell which of several is ours. The remote shell can.
            false if namesakes.len() > 1 && name.contains('.') && shortens_to(name, here) => false,
            false => means_this_host(name, here),
        };
        let mut hosts =
            Self { names: Vec::new(), local: None, numbers: HashMap::new(), lists: Vec::new(), by_rank: Vec::new() };
        let as_allocated = |name| nodes.get(&key(name)).copied().unwrap_or(name);
        for entries in &sections {
            let mut list: Vec<Slots> =
                entries.iter().map(|entry| (hosts.number(as_allocated(&entry.name), is_here), entry.slots)).collect();
            list.retain(|entry| !mapping.avoids_local_host || Some(entry.0) != hosts.local);
            ensure!(
                list.is_empty() == entries.is_empty(),
                "ranks may not run on this host (nolocal), and there is no other"
            );
            hosts.lists.push(list);
        }
        let mut seen = HashSet::new();
        let listed: Vec<u32> = hosts.lists[0].iter().map(|entry| entry.0).filter(|&host| seen.insert(host)).collect();
        for host in &options.rank_hosts {
            let number = match host {
                RankHost::Named(name) => hosts.number(as_allocated(name), is_here),
                RankHost::Relative(place) => *listed.get(*place).with_context(|| {
                    format!("the rank file names the host +n{place}, but the job's last is +n{}", listed.len() - 1)
                })?,
            };
            hosts.by_rank.push(number);
        }
        Ok(hosts)
    }

    fn number(&mut self, name: &str, is_here: impl Fn(&str) -> bool) -> u32 {
        *self.numbers.entry(key(name)).or_insert_with(|| {
            let next = self.names.len() as u32;
            let number = if is_here(name) { *self.local.get_or_insert(next) } else { next };
            self.names.extend((number == next).then(|| name.to_owned()));
            number
        })
    }

    /// Places the ranks, given what each host offers. Larger machines never bring further hosts into use.
    pub fn place(&self, options: &Options, machines: &[Machine]) -> Result<Placement> {
        let policy = &options.policy;
        let shared = if self.by_rank.is_empty() { &round(&self.lists[0], policy, machines) } else { &self.by_rank };
        let (slots, mut dealt) = (loads(shared, self.names.len()), 0);
        let mut placement = Placement { hosts: Vec::new(), counts: Vec::new(), slots, exceeds_slots: false };
        for (index, (section, list)) in options.sections.iter().zip(&self.lists).enumerate() {
            let own = (index > 0 && !list.is_empty() && self.by_rank.is_empty()).then(|| round(list, policy, machines));
            let (round, start) = own.as_ref().map_or((shared, dealt), |own| (own, 0));
            let count = section.ranks.map_or(round.len(), |ranks| ranks as usize);
            ensure!(count > 0, "no host has a slot");
            ensure!(placement.hosts.len() + count <= MAX_RANKS as usize, "a job has at most {MAX_RANKS} ranks");
            placement.exceeds_slots |= start + count > round.len();
            ensure!(self.by_rank.is_empty() || !placement.exceeds_slots, "the rank file has no rank {}", round.len());
            let hosts = round.iter().copied().cycle().skip(start).take(count).collect();
            let ranking = policy.mapping.ranking.filter(|_| self.by_rank.is_empty());
            placement.hosts.extend(taking_turns(hosts, ranking.map_or(Turn::Slots, |it| it.0), policy, machines));
            placement.counts.push(count as u32);
            dealt += if own.is_none() { count } else { 0 };
        }
        self.check_loads(&loads(&placement.hosts, self.names.len()))?;
        Ok(placement)
    }

    fn check_loads(&self, loads: &[u32]) -> Result<()> {
        for (name, &load) in self.names.iter().zip(loads) {
            ensure!(load <= MAX_RANKS_ON_A_HOST, "{load} ranks on {name}: a host takes at most {MAX_RANKS_ON_A_HOST}");
        }
        Ok(())
    }

    /// The hosts of a spawned program's ranks: those that it names, or else the free slots and then round again.
    /// `loads` has how many ranks run on each host. It and `machines` grow with the hosts that are new.
    pub fn place_more(
        &mut self,
        launch: &Launch,
        policy: &Policy,
        machines: &mut Vec<Machine>,
        loads: &mut Vec<u32>,
    ) -> Result<Vec<u32>> {
        ensure!(launch.ranks <= MAX_RANKS, "a job has at most {MAX_RANKS} ranks, not {}", launch.ranks);
        // If this host was not among the job's, nothing here can run ranks but an agent.
        let here = self.local.map(|_| rankwire_bootstrap::wire::host_name());
        let is_here = |name: &str| here.as_ref().is_some_and(|here| means_this_host(name, here));
        let named = launch.hosts.as_deref().map(hostfile::parse_list).transpose().context("the key host")?;
        let numbered = |entry: &Entry| (self.number(&entry.name, is_here), entry.slots.or(Some(1)));
        let named: Option<Vec<Slots>> = named.map(|entries| entries.iter().map(numbered).collect());
        machines.resize(self.names.len(), Machine::default());
        loads.resize(self.names.len(), 0);

        let round = round(named.as_ref().unwrap_or(&self.lists[0]), policy, machines);
        ensure!(!round.is_empty(), "no host has a slot");
        let mut taken = loads.clone();
        let is_free =
            |&host: &u32| taken[host as usize].checked_sub(1).map(|rest| taken[host as usize] = rest).is_none();
        let placed: Vec<u32> = round.into_iter().cycle().filter(is_free).take(launch.ranks as usize).collect();
        placed.iter().for_each(|&host| loads[host as usize] += 1);
        self.check_loads(loads).map(|()| placed)
    }
}

/// What all spellings of a host's name have in common.
fn key(name: &str) -> String {
    name.to_ascii_lowercase()
}

/// Whether `name` is `short`, with or without a domain.
fn shortens_to(name: &str, short: &str) -> bool {
    name.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short))
}

/// How many ranks each of `count` hosts has.
pub fn loads(hosts: &[u32], count: usize) -> Vec<u32> {
    let mut loads = vec![0; count];
    hosts.iter().for_each(|&host| loads[host as usize] += 1);
    loads
}

/// The hosts that a section names. Slots are left open only where they should be counted in cores.
fn named_by(section: &Section, keeps_to_slots: bool) -> Result<Vec<Entry>> {
    let file = section.hostfile.as_ref().map_or(Ok(Vec::new()), |file| hostfile::read(&file.path, hostfile::parse))?;
    let mut mentions = HashMap::<String, (u32, u32)>::new();
    for entry in &file {
        let (times, slots) = mentions.entry(key(&entry.name)).or_default();
        (*times, *slots) = (*times + 1, slots.saturating_add(entry.slots.unwrap_or(1)));
    }
    if !section.hosts.is_empty() {
        let slots = |entry: &Entry| entry.slots.or(mentions.get(&key(&entry.name)).map(|known| known.1)).or(Some(1));
        return Ok(section.hosts.iter().map(|entry| Entry { slots: slots(entry), ..entry.clone() }).collect());
    }
    let by_cores =
        (section.ranks.is_none() || keeps_to_slots) && section.hostfile.as_ref().is_some_and(|file| file.counts_cores);
    let slots = |entry: &Entry| entry.slots.or((!by_cores || mentions[&key(&entry.name)].0 > 1).then_some(1));
    Ok(file.iter().map(|entry| Entry { slots: slots(entry), ..entry.clone() }).collect())
}

/// The host of each slot, in the order in which they are filled. It is cut off just past the most ranks in a job.
fn round(list: &[Slots], policy: &Policy, machines: &[Machine]) -> Vec<u32> {
    let (mapping, mut seen) = (policy.mapping, HashSet::new());
    let per_part = mapping.per_host.or(mapping.per_part.zip(mapping.parts.map(|parts| parts.level)));
    let resolve = |&(host, slots): &Slots| {
        let machine = &machines[host as usize];
        let slots = match per_part {
            Some(_) if !seen.insert(host) => 0,
            Some((each, level)) => each.saturating_mul(policy.usable(machine).parts(level).len().max(1) as u32),
            None if mapping.turn == Turn::Entry => 1,
            None => slots.unwrap_or_else(|| policy.capacity(machine)),
        };
        std::iter::repeat_n(host, slots as usize)
    };
    taking_turns(list.iter().flat_map(resolve).take(MAX_RANKS as usize + 1).collect(), mapping.turn, policy, machines)
}

/// Puts `hosts` in the order in which they take such turns.
fn taking_turns(hosts: Vec<u32>, turn: Turn, policy: &Policy, machines: &[Machine]) -> Vec<u32> {
    let at_a_time: Vec<usize> = match turn {
        Turn::Slots | Turn::Entry => return hosts,
        Turn::Parts(level) => machines.iter().map(|machine| policy.usable(machine).parts(level).len().max(1)).collect(),
        Turn::All => vec![usize::MAX; machines.len()],
    };
    in_turns(hosts, |&host| host as usize, |host| at_a_time[host])
}

/// Whether `name` plainly means the host that calls itself `here`. No name is looked up, since that can take long.
fn means_this_host(name: &str, here: &str) -> bool {
    if let Some(address) = name.parse::<IpAddr>().ok().filter(|_| name != here) {
        // Connecting sends nothing, but picks the source address, which for one of our own is itself.
        let any = if address.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { IpAddr::from([0; 16]) };
        let source = UdpSocket::bind((any, 0)).and_then(|socket| socket.connect((address, 9)).and(socket.local_addr()));
        return source.is_ok_and(|source| source.ip() == address);
    }
    key(name) == key(here) || shortens_to(name, "localhost") || shortens_to(name, here) || shortens_to(here, name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command_line::options;
    use crate::placement::tests::small;

    /// The host of each rank, where every host has 8 cores on 2 sockets and FILE holds `file`.
    fn placed(line: &str, file: &str) -> Result<String> {
        let path = tempfile::NamedTempFile::new()?;
        std::fs::write(&path, file)?;
        let options = options::tests::parsed(&line.replace("FILE", path.path().to_str().unwrap()))?;
        let hosts = Hosts::gather(&options, &Allocation::default(), "h")?;
        let placement = hosts.place(&options, &vec![small(); hosts.names.len()])?;
        Ok(placement.hosts.iter().map(|&host| &*hosts.names[host as usize]).collect())
    }

    #[test]
    fn ranks_fill_the_slots_in_order_and_then_go_round() {
        for (line, file, expected) in [
            ("x", "", "hhhhhhhh"),
            ("--map-by slot:PE=4 x", "", "hh"),
            ("--host a,b:2 x", "", "abb"),
            ("-n 5 -hosts a,b x", "", "ababa"),
            ("--host h,localhost,127.0.0.1,A,a x", "", "hhhAA"),
            ("-n 7 -f FILE x", "a:2\nb slots=3", "aabbbaa"),
            ("-f FILE x", "a\nb", "ab"),
            ("--hostfile FILE x", "a\nb\nb", "aaaaaaaabb"),
            ("-n 2 --hostfile FILE x", "a\nb", "ab"),
            ("--hostfile FILE --host b x", "a:2\nb:3", "bbb"),
            ("--hostfile FILE --host node1 x", "Node1 slots=2", "node1node1"),
            ("--hostfile FILE x", "a\nA", "aa"),
            ("-ppn 2 -f FILE x", "a:4\nb\na", "aabb"),
            ("-N 2 -n 5 --host a,b x", "", "aabba"),
            ("--map-by node --host a:3,b:1,c:2 x", "", "abcaca"),
            ("--map-by ppr:2:socket --host a,b x", "", "aaaabbbb"),
            ("--npersocket 1 --host a,b x", "", "aabb"),
            ("-genv I_MPI_PERHOST allcores -n 9 --host a,b x", "", "aaaaaaaab"),
            ("-genv I_MPI_PERHOST 3 -ppn 1 --host a,b x", "", "ab"),
            ("-n 6 --host a:4,b:4 --map-by socket:span x", "", "aabbaa"),
            ("-n 6 --host a:4,b:4 --map-by socket --rank-by node x", "", "ababaa"),
            ("-n 3 --host a:4,b:4 --map-by node --rank-by slot x", "", "aab"),
            ("--host a,b --map-by ppr:2:socket --rank-by socket:span x", "", "aabbaabb"),
            ("--map-by seq:file=FILE x", "b slots=4\na\nb", "bab"),
            ("--host h:2,a --nolocal x", "", "a"),
            ("--cpu-set 0-2 x", "", "hhh"),
            (
                "--host a,b --rankfile FILE x",
                "rank 0=+n1 slot=0\nrank 2=localhost slot=0\nrank 1=c slot=0",
                "bclocalhost",
            ),
            ("--map-by rankfile:file=FILE -n 1 x : -n 1 y", "rank 0=b slot=0\nrank 1=a slot=0\nrank 2=c slot=0", "ba"),
            ("--host a:2,b:2 -n 1 x : -n 2 --host c y : -n 2 z", "", "accab"),
        ] {
            assert_eq!(placed(line, file).unwrap(), expected, "{line}");
        }
    }

    #[test]
    fn spawned_ranks_take_the_free_slots_or_the_hosts_that_they_name() {
        let options = options::tests::parsed("-n 1 --host a:2,b:2 x").unwrap();
        let (mut hosts, mut loads) = (Hosts::gather(&options, &Allocation::default(), "h").unwrap(), vec![1]);
        let mut place = |ranks, named: Option<&str>| {
            let launch = Launch { ranks, hosts: named.map(String::from), ..Launch::default() };
            hosts.place_more(&launch, &options.policy, &mut Vec::new(), &mut loads).map_err(|error| error.to_string())
        };
        assert_eq!(place(2, None).unwrap(), [0, 1]);
        assert_eq!(place(2, None).unwrap(), [1, 0]);
        assert_eq!(place(2, Some("c")).unwrap(), [2, 2]);
        assert!(place(20_000, Some("c")).unwrap_err().contains("20002 ranks on c"));
    }

    #[test]
    fn a_host_that_a_spawn_names_has_one_slot_however_many_cores_it_has() {
        let options = options::tests::parsed("-n 1 --host a,b x").unwrap();
        let mut hosts = Hosts::gather(&options, &Allocation::default(), "h").unwrap();
        let launch = Launch { ranks: 2, hosts: Some("a,b".into()), ..Launch::default() };
        let mut machines = vec![Machine::cores_here(); 2];
        assert_eq!(hosts.place_more(&launch, &options.policy, &mut machines, &mut Vec::new()).unwrap(), [0, 1]);
    }

    #[test]
    fn ranks_with_no_place_are_refused() {
        for (line, file, says) in [
            ("-n 2 -rf FILE x", "rank 0=a slot=0", "the rank file has no rank 1"),
            ("-rf FILE x", "rank 0=+n1 slot=0", "the job's last is +n0"),
            ("--map-by :nolocal x", "", "there is no other"),
        ] {
            assert!(placed(line, file).unwrap_err().to_string().contains(says), "{line}");
        }
    }

    #[test]
    fn too_many_ranks_are_refused() {
        assert!(placed("-n 16385 x", "").unwrap_err().to_string().contains("16385 ranks on h"));
        assert!(placed("-f FILE x", &"a:1000000\n".repeat(9999)).unwrap_err().to_string().contains("at most 1000000"));
    }

    #[test]
    fn a_short_name_means_this_host_but_another_domain_does_not() {
        assert!(means_this_host("n1", "n1.a.example") && means_this_host("N1.a.example", "n1"));
        assert!(!means_this_host("n1.b.example", "n1.a.example") && !means_this_host("n10", "n1"));
    }

    #[test]
    fn hosts_that_differ_only_in_domain_are_not_both_this_one() {
        for (list, here, count, local) in [
            ("gpu1.site-a,gpu1.site-b", "gpu1", 2, None),
            ("gpu1.site-b,gpu1", "gpu1", 2, Some(1)),
            ("gpu1.site-b,gpu1.site-a,gpu1", "gpu1.site-a", 2, Some(1)),
            ("gpu1.site-a,GPU1.site-a,gpu2.site-a", "gpu1", 2, Some(0)),
        ] {
            let options = options::tests::parsed(&format!("--host {list} x")).unwrap();
            let hosts = Hosts::gather(&options, &Allocation::default(), here).unwrap();
            assert_eq!((hosts.names.len(), hosts.local), (count, local), "{list} on {here}");
        }
    }

    #[test]
    fn an_allocated_node_is_known_in_any_case() {
        let (options, nodes) = (options::tests::parsed("--host N1,N2 x").unwrap(), hostfile::parse_list("n1,n2"));
        let (launcher, slurm_node) = (Some(Launcher::Slurm), Some("n2".to_owned()));
        let allocation = Allocation { nodes: nodes.unwrap(), listed: Vec::new(), launcher, slurm_node };
        let hosts = Hosts::gather(&options, &allocation, "h").unwrap();
        assert_eq!((hosts.names.join(","), hosts.local), ("n1,n2".to_owned(), Some(1)));
    }
}
