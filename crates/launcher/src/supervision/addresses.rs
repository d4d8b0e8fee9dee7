//! The addresses that ranks have published. `mpiexec` keeps them, and sends a page of them to whoever asks.

use crate::placement::plan::Plan;
use rankwire_bootstrap::wire::Answer;
use rankwire_bootstrap::{Entry, PAGE, PageId, Summaries};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;

struct Exchange {
    job: u32,
    /// Which of the MPI programs that the job's ranks run in turn.
    program: u32,
    /// In order of rank.
    addresses: Vec<ByteBuf>,
}

#[derive(Default)]
pub struct Addresses {
    exchanges: BTreeMap<u32, Exchange>,
    count: u32,
}

impl Addresses {
    /// Keeps the address of each rank of `plan`, and gives what all are to be told.
    pub fn add(
        &mut self,
        plan: &Plan,
        program: u32,
        summaries: Summaries,
        mut addresses: Vec<(u32, ByteBuf)>,
    ) -> Answer {
        addresses.sort_unstable_by_key(|&(rank, _)| rank);
        let addresses = addresses.into_iter().map(|(_, address)| address).collect();
        self.exchanges.retain(|_, earlier| earlier.job != plan.number || earlier.program == program);
        self.count += 1;
        let exchange = self.count;
        self.exchanges.insert(exchange, Exchange { job: plan.number, program, addresses });
        let entries = if plan.size() <= PAGE { self.page(plan, PageId { exchange, first: 0 }) } else { Vec::new() };
        Answer { exchange, summaries, entries }
    }

    /// It is empty unless the job of `plan` has such a page.
    pub fn page(&self, plan: &Plan, page: PageId) -> Vec<Entry> {
        let exchange = self.exchanges.get(&page.exchange).filter(|exchange| exchange.job == plan.number);
        let addresses = exchange.and_then(|exchange| exchange.addresses.get(page.first as usize..)).unwrap_or_default();
        let entry = |(address, rank): (&ByteBuf, u32)| Entry {
            host_name: plan.host_name(rank).into(),
            address: address.to_vec(),
        };
        addresses.iter().zip(page.first..page.first.saturating_add(PAGE)).map(entry).collect()
    }

    pub fn forget_job(&mut self, job: u32) {
        self.exchanges.retain(|_, exchange| exchange.job != job);
    }
}
