//! The launcher's process on another host. It talks to its parent over standard input and output.

use crate::polling::{Inflow, Outflow, Watch};
use crate::processes::signals::{Notice, Sender, Signals};
use crate::tree::frame::{self, Assignment, GREETING, Order, RELEASE, Report};
use crate::tree::heartbeat::Heartbeat;
use crate::tree::host::HostIdentity;
use crate::tree::node::Node;
use crate::tree::remote_shell::HOST_TIMEOUT;
use anyhow::{Result, bail};
use rankwire_bootstrap::sealing::Sealer;
use rankwire_hardware::Machine;
use std::io::{self, Stdin, Stdout};
use std::process::ExitCode;
use std::time::Instant;

/// With this many bytes waiting to go up, ranks and children are not read. A few of the longest messages of a rank.
const MOST_BACKLOG: usize = 4 << 20;

struct Agent {
    down: Inflow<Stdin>,
    up: Outflow<Stdout>,
    heartbeat: Heartbeat,
    sealer: Sealer,
    node: Node,
}

/// Serves the parent until it ends the job or is lost. The caller kills whatever is left.
pub fn run(signals: &Signals) -> Result<ExitCode> {
    Agent::new()?.serve(signals).map(|()| ExitCode::SUCCESS)
}

/// The same, for an agent whose standard error does not lead to its parent. Whether the parent has ended the job.
pub fn run_reporting_failure(signals: &Signals) -> Result<bool> {
    let mut agent = Agent::new()?;
    Ok(agent.serve(signals).map_err(|error| agent.report(&Report::Failed(format!("{error:#}")))).is_ok())
}

impl Agent {
    fn new() -> Result<Self> {
        Ok(Self {
            down: Inflow::new(io::stdin())?,
            up: Outflow::new(io::stdout())?,
            heartbeat: Heartbeat::new(HOST_TIMEOUT, Instant::now()),
            sealer: Sealer::new()?,
            node: Node::default(),
        })
    }

    fn serve(&mut self, signals: &Signals) -> Result<()> {
        self.up.send(format!("{GREETING}{RELEASE}\n").as_bytes().into());
        self.report(&Report::Key(self.sealer.public()));
        while !self.node.is_over() {
            self.step(signals)?;
        }
        self.report(&Report::Done);
        while self.up.backlog() > 0 {
            self.step(signals)?;
        }
        Ok(())
    }

    fn report(&mut self, report: &Report) {
        self.up.send(frame::encode(report));
    }

    fn step(&mut self, signals: &Signals) -> Result<()> {
        let (mut watch, listening) = (Watch::default(), self.up.backlog() < MOST_BACKLOG);
        watch.input(signals);
        watch.until(Some(self.heartbeat.next_beat));
        self.down.watch(&mut watch);
        self.up.watch(&mut watch);
        self.node.watch(&mut watch, listening);
        let ready = watch.wait()?;

        match ready.has(signals).then(|| signals.next()).transpose()? {
            Some(Notice::ChildEnded) => self.node.reap(),
            Some(Notice::Stop { signal, sender }) => match self.node.host_at_work() {
                Some(host) if sender != Sender::DeadGuard => {
                    self.report(&Report::Signalled { host, signal: signal.as_raw() });
                }
                _ => {
                    self.report(&Report::Stopped(signal.as_raw()));
                    return self.leave("the agent was stopped");
                }
            },
            _ => {}
        }
        self.up.flush();
        if ready.has(&self.down.source) && self.down.read() {
            self.heartbeat.hear();
            frame::take_all(&mut self.down.received)?.into_iter().try_for_each(|order| self.obey(order))?;
        }
        self.node.serve(&ready, listening);
        self.node.reports().iter().for_each(|report| self.report(report));
        if self.heartbeat.is_due(Instant::now()) {
            self.report(&Report::Beat);
        }
        if self.down.ended || self.up.broken || self.heartbeat.has_stopped() {
            return self.leave("the agent has lost mpiexec");
        }
        Ok(())
    }

    /// Ends what is on and below this host, without waiting to hear of it.
    fn leave(&mut self, why: &'static str) -> Result<()> {
        self.node.obey(Order::End);
        bail!(why)
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Beat => {}
            Order::Assign(assignment) => {
                let Assignment { host, below, route, key, sealed_secret } = *assignment;
                let (secret, machine) = (
                    self.sealer.seal_or_open(key, sealed_secret)?,
                    Machine::here(rankwire_bootstrap::wire::kernel_identity()),
                );
                self.report(&Report::Arrived { host, machine: machine.clone() });
                self.heartbeat = Heartbeat::new(route.patience, Instant::now());
                self.node = Node::new(Some(HostIdentity { host, machine, secret, beside_mpiexec: false }));
                self.node.reach(&below, route, secret)?;
            }
            Order::Start(plan) if !plan.is_sound() => bail!("the agent was sent a plan that makes no sense"),
            order => self.node.obey(order),
        }
        Ok(())
    }
}
