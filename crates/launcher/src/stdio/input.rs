//! Carries our standard input to ranks that cannot inherit it, one piece at a time.
//!
//! Several readers go at the pace of the fastest: it may be waiting for one that never reads.

use crate::placement::plan::Plan;
use crate::polling::{CHUNK, Ready, Watch};
use crate::tree::frame::Order;
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// How often a job in the background looks whether it has been brought to the foreground.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const STDIN: BorrowedFd<'static> = rustix::stdio::stdin();

pub struct Input {
    readers: Vec<u32>,
    /// Those that have not asked yet, and would miss what was sent now.
    unstarted: BTreeSet<u32>,
    /// A reader is ready for the next piece.
    is_wanted: bool,
}

impl Input {
    pub fn new(plan: &Plan) -> Self {
        let readers: BTreeSet<u32> = plan.readers.iter().cloned().flatten().collect();
        Self { readers: readers.iter().copied().collect(), unstarted: readers, is_wanted: false }
    }

    pub fn wanted_by(&mut self, rank: u32) {
        self.unstarted.remove(&rank);
        self.is_wanted = self.unstarted.is_empty() && !self.readers.is_empty();
    }

    pub fn watch(&self, watch: &mut Watch) {
        if !self.is_wanted {
            return;
        }
        // In the background, what is typed is for the shell.
        match rustix::termios::tcgetpgrp(STDIN) {
            Ok(foreground) if foreground != rustix::process::getpgrp() => {
                watch.until(Some(Instant::now() + POLL_INTERVAL))
            }
            _ => watch.input(&STDIN),
        }
    }

    pub fn serve(&mut self, ready: &Ready) -> Vec<Order> {
        if !self.is_wanted || !ready.has(STDIN) {
            return Vec::new();
        }
        let mut bytes = vec![0; CHUNK];
        let length = match rustix::io::read(STDIN, &mut bytes) {
            Err(Errno::AGAIN | Errno::INTR) => return Vec::new(),
            outcome => outcome.unwrap_or(0),
        };
        bytes.truncate(length);
        self.is_wanted = false;
        let orders = self.readers.iter().map(|&rank| Order::Input { rank, bytes: bytes.clone().into() }).collect();
        self.readers.retain(|_| length > 0);
        orders
    }
}
