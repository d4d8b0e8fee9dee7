//! One host's place in the tree: its own ranks, and the branches to its children. `mpiexec` and each agent have one.

use crate::placement::job_table::JobTable;
use crate::placement::plan::Plan;
use crate::polling::{Ready, Watch};
use crate::processes::descendants;
use crate::supervision::verdict::{Ending, Verdict};
use crate::tree::branch::{Branch, BranchSettings};
use crate::tree::frame::{self, Order, RankEvent, Remote, Report, Requests};
use crate::tree::host::{Host, HostIdentity};
use crate::tree::page_cache::PageCache;
use crate::tree::remote_shell::Route;
use anyhow::Result;
use rankwire_bootstrap::PageId;
use rankwire_bootstrap::sealing::Sealer;
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Default)]
pub struct Node {
    /// Absent where `mpiexec` runs on a host that is not among the job's.
    host: Option<Host>,
    job_table: JobTable,
    branches: Vec<Branch>,
    /// For each job, what its ranks on and below this host have asked for, and how many ranks those are.
    requests: BTreeMap<u32, (Requests, usize)>,
    pages: PageCache,
    quiet: bool,
    ended: bool,
    reports: Vec<Report>,
}

/// Splits `hosts` among at most `fanout` children, evenly. The first of each part is the child.
fn subtrees<T>(hosts: &[T], fanout: u32) -> impl Iterator<Item = &[T]> {
    let (count, parts) = (hosts.len(), hosts.len().min(fanout.max(1) as usize));
    (0..parts).map(move |part| &hosts[part * count / parts..(part + 1) * count / parts])
}

impl Node {
    pub fn new(identity: Option<HostIdentity>) -> Self {
        Self { host: identity.map(Host::new), quiet: true, ..Self::default() }
    }

    /// Starts the agents of `hosts`. Each is reported as arrived or as lost.
    pub fn reach(&mut self, hosts: &[Remote], route: Route, secret: [u8; 32]) -> Result<()> {
        if hosts.is_empty() {
            return Ok(());
        }
        crate::tree::child::raise_descriptor_limit(route.fanout.min(hosts.len() as u32), "agents", 0)?;
        let is_relayed = self.host.as_ref().is_some_and(|host| !host.identity().beside_mpiexec);
        let settings = Rc::new(BranchSettings { route, sealer: Sealer::new()?, secret, is_relayed });
        let fanout = if settings.route.needs_step(hosts) { 1 } else { settings.route.fanout };
        for subtree in subtrees(hosts, fanout) {
            match Branch::start(subtree, &settings) {
                Ok(branch) => self.branches.push(branch),
                Err(error) => {
                    let (name, program) = (&subtree[0].name, settings.route.program(&subtree[0]));
                    let cause = format!("cannot start on host {name}: cannot run '{program}': {error:#}");
                    self.reports.push(Report::Lost { hosts: subtree.iter().map(|host| host.number).collect(), cause });
                }
            }
        }
        Ok(())
    }

    /// Carries out `order` here and below.
    pub fn obey(&mut self, order: Order) {
        match &order {
            Order::Page { page, frame, .. } => {
                let askers = self.pages.insert(*page, frame.clone());
                return askers.into_iter().for_each(|rank| self.give_page(rank, *page, frame.clone()));
            }
            // Most of them will be of an earlier program.
            Order::Published { .. } => self.pages.forget_pages(),
            _ => {}
        }
        self.pass_down(&order);
        let shells = self.shells();
        match (order, &mut self.host) {
            (Order::Start(plan), _) => self.start(Rc::from(plan)),
            (Order::SignalAll(signal), _) => {
                Signal::from_named_raw(signal).map(|signal| descendants::signal_all(signal, &shells));
            }
            (Order::End, host) => {
                self.ended = true;
                self.branches.iter_mut().for_each(Branch::end);
                descendants::kill_all(&shells);
                host.take().into_iter().for_each(|host| host.end(&mut self.reports));
            }
            (order @ (Order::Cancel(_) | Order::ListDying), Some(host)) => {
                host.obey(order, &mut self.reports);
                self.reap();
            }
            (order, Some(host)) => host.obey(order, &mut self.reports),
            (_, None) => {}
        }
    }

    fn give_page(&mut self, rank: u32, page: PageId, frame: ByteBuf) {
        let order = Order::Page { rank, page, frame };
        self.pass_down(&order);
        if let Some(host) = &mut self.host {
            host.obey(order, &mut self.reports);
        }
    }

    /// Sends `order` to the hosts below that it concerns.
    pub fn pass_down(&mut self, order: &Order) {
        let host = order.addressee().and_then(|rank| self.job_table.host(rank));
        let mut frame = None;
        for branch in self.branches.iter_mut().filter(|branch| host.is_none_or(|host| branch.leads_to(host))) {
            branch.send(frame.get_or_insert_with(|| frame::encode(order)).clone());
        }
    }

    fn start(&mut self, plan: Rc<Plan>) {
        let host = self.host.as_mut().filter(|host| plan.hosts.contains(&host.identity().host));
        let here = host.as_ref().map(|host| host.identity().host);
        let is_ours = |host| here == Some(host) || self.branches.iter().any(|branch| branch.leads_to(host));
        let runs = plan.hosts.chunk_by(|one, next| one == next);
        let ranks = runs.filter(|run| is_ours(run[0])).map(<[u32]>::len).sum();
        self.requests.insert(plan.number, (Requests::default(), ranks));
        self.quiet &= here.is_none();
        if let Some(Err(error)) = host.map(|host| host.add(plan.clone())) {
            let name = here.filter(|_| plan.is_remote).map(|host| &plan.host_names[host as usize]);
            let place = name.map(|name| format!("on host {name}: ")).unwrap_or_default();
            let verdict = Verdict::new(2, format!("{place}{error:#}"));
            self.reports.push(Report::CannotStart { job: plan.number, verdict });
        }
        self.job_table.add(plan);
    }

    /// This host's number, once a job has begun on the tree.
    pub fn host_at_work(&self) -> Option<u32> {
        self.host.as_ref().filter(|_| self.job_table.size() > 0).map(|host| host.identity().host)
    }

    fn shells(&self) -> Vec<Pid> {
        self.branches.iter().filter_map(|branch| branch.shell).collect()
    }

    /// While not `listening`, ranks and children are held up, and nothing that could be long is reported.
    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>, listening: bool) {
        self.host.iter().for_each(|host| host.watch(watch, listening));
        self.branches.iter().for_each(|branch| branch.watch(watch, listening));
        watch.until((!self.reports.is_empty()).then(std::time::Instant::now));
    }

    pub fn serve(&mut self, ready: &Ready, listening: bool) {
        self.host.iter_mut().for_each(|host| host.serve(ready, &mut self.reports));
        self.branches.iter_mut().for_each(|branch| branch.serve(ready, listening, &mut self.reports));
    }

    /// Collects the children that have ended.
    pub fn reap(&mut self) {
        let has_children = loop {
            let (pid, ending) = match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => (pid, Ending::from(status)),
                other => break other.is_ok(),
            };
            match (self.branches.iter_mut().find(|branch| branch.shell == Some(pid)), &mut self.host) {
                (Some(branch), _) => branch.shell_ended(ending, &mut self.reports),
                (None, Some(host)) => host.child_ended(pid, ending, &mut self.reports),
                (None, None) => {}
            }
        };
        if let Some(host) = self.host.as_ref().filter(|host| !self.quiet && host.all_ended()) {
            self.quiet = !has_children || descendants::list(&self.shells()).is_empty();
            self.reports.extend(self.quiet.then(|| host.quiet()));
        }
    }

    /// What has happened on and below this host since the last call.
    pub fn reports(&mut self) -> Vec<Report> {
        let reports = std::mem::take(&mut self.reports);
        let gather = |report| match report {
            Report::Rank(rank, RankEvent::WantsPage(page)) => match self.pages.get(page) {
                Some(frame) => {
                    self.give_page(rank, page, frame.clone());
                    None
                }
                None => self.pages.add_asker(page, rank).then_some(report),
            },
            Report::Requests(requests) => {
                let (gathered, ranks) = self.requests.get_mut(&requests.job)?;
                gathered.merge(requests);
                (gathered.count() >= *ranks).then(|| Report::Requests(std::mem::take(gathered)))
            }
            report => Some(report),
        };
        reports.into_iter().filter_map(gather).collect()
    }

    /// Whether [`Order::End`] has been carried out everywhere, and all has been reported.
    pub fn is_over(&self) -> bool {
        self.ended && self.reports.is_empty() && self.shells().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depth(hosts: &[u32], reached: &mut Vec<u32>) -> u32 {
        let below = |subtree: &[u32]| {
            reached.push(subtree[0]);
            1 + depth(&subtree[1..], reached)
        };
        subtrees(hosts, 16).map(below).max().unwrap_or(0)
    }

    #[test]
    fn the_tree_reaches_each_host_once_in_logarithmic_depth() {
        for (count, levels) in [(1, 1), (16, 1), (17, 2), (272, 2), (782, 3), (4368, 3), (4369, 4), (100_000, 5)] {
            let (hosts, mut reached): (Vec<u32>, _) = ((0..count).collect(), Vec::new());
            assert_eq!(depth(&hosts, &mut reached), levels, "{count} hosts");
            assert!(reached == hosts);
        }
    }
}
