//! The progress bar.

use std::io::{IsTerminal, Write, stderr};
use std::time::Instant;

const WIDTH: usize = 30;

/// Whether a person is watching. `mpiexec` gives its ranks pipes, and says so if it has a terminal itself.
pub fn is_watched() -> bool {
    stderr().is_terminal() || std::env::var_os("RANKWIRE_TERMINAL").is_some_and(|value| value == "1")
}

/// A line on standard error, which is wiped when this is dropped.
pub struct Bar {
    total: u64,
    left_at_start: u64,
    start: Instant,
}

impl Bar {
    pub fn new(total: u64, left: u64) -> Self {
        let bar = Self { total, left_at_start: left, start: Instant::now() };
        bar.show(left);
        bar
    }

    pub fn show(&self, left: u64) {
        let (total, done) = (self.total, self.total - left);
        let filled = "#".repeat((WIDTH as f64 * done as f64 / total as f64) as usize);
        let estimate = match self.left_at_start - left {
            0 => String::new(),
            new => format!(", {:.0} s left", self.start.elapsed().as_secs_f64() * left as f64 / new as f64),
        };
        draw(&format!("[{filled:WIDTH$}] {done}/{total} slices{estimate}"));
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        draw("");
    }
}

/// Clears the line, and leaves the cursor at its start, where any other message will overwrite the bar.
fn draw(line: &str) {
    let _ = stderr().write_all(format!("\x1b[K{line}\r").as_bytes());
}
