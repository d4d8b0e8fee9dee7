//! Carries our standard input to a rank on another host, one piece at a time.

use crate::polling::{CHUNK, Ready, Watch};
use crate::tree::frame::Order;
use rustix::io::Errno;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// How often a job in the background looks whether it has been brought to the foreground.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const STDIN: BorrowedFd<'static> = rustix::stdio::stdin();

#[derive(Default)]
pub struct Input {
    /// The rank that is ready for the next piece.
    pub wanted_by: Option<u32>,
}

impl Input {
    pub fn watch(&self, watch: &mut Watch) {
        if self.wanted_by.is_none() {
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

    pub fn serve(&mut self, ready: &Ready) -> Option<Order> {
        let rank = self.wanted_by.filter(|_| ready.has(STDIN))?;
        let mut bytes = vec![0; CHUNK];
        let length = match rustix::io::read(STDIN, &mut bytes) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            outcome => outcome.unwrap_or(0),
        };
        bytes.truncate(length);
        self.wanted_by = None;
        Some(Order::Input { rank, bytes: bytes.into() })
    }
}
