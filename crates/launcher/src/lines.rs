//! Merges the output of many ranks by whole lines, with no I/O and no clock of its own.
//!
//! An unfinished line is normally held back. Two kinds are let through: that of the rank with our input once it
//! pauses, since it may be a prompt, and one too long to hold. Its rank then has the floor, and the others wait until
//! the line ends.

use std::time::{Duration, Instant};

/// Bounds the memory held for one rank. Beyond it, a line is streamed, and a rank that must wait is not read.
const HELD_LIMIT: usize = 256 << 10;
/// How long the rank with our input must pause for its unfinished line to be shown: about the least that a person notices.
const PROMPT_PAUSE: Duration = Duration::from_millis(50);
/// How long a silent rank keeps the floor from others. It may be waiting for them, so it cannot be for ever.
const FLOOR_PATIENCE: Duration = Duration::from_secs(2);

struct Source {
    held: Vec<u8>,
    /// How much of `held` is whole lines.
    whole: usize,
    heard: Instant,
    ended: bool,
    /// It has written a NUL, so it is not text, and no newline may be added to it.
    binary: bool,
}

pub struct Lines {
    sources: Vec<Source>,
    /// The rank whose line the output has stopped in the middle of.
    floor: Option<usize>,
    /// The rank that has our input.
    prompter: usize,
}

impl Lines {
    pub fn new(ranks: usize, prompter: usize, now: Instant) -> Self {
        let mut lines = Self { sources: Vec::new(), floor: None, prompter };
        lines.grow(ranks, now);
        lines
    }

    /// Adds sources, until there are `ranks`.
    pub fn grow(&mut self, ranks: usize, now: Instant) {
        let source = || Source { held: Vec::new(), whole: 0, heard: now, ended: false, binary: false };
        self.sources.resize_with(ranks, source);
    }

    /// Takes what `rank` has written. No bytes means that it will write no more.
    pub fn push(&mut self, rank: usize, bytes: &[u8], now: Instant) {
        let source = &mut self.sources[rank];
        if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            source.whole = source.held.len() + last + 1;
        }
        source.held.extend(bytes);
        source.heard = now;
        source.ended |= bytes.is_empty();
        source.binary |= bytes.contains(&0);
    }

    pub fn has_room(&self, rank: usize) -> bool {
        self.sources[rank].held.len() < HELD_LIMIT
    }

    /// Makes way for a line that is no rank's. Whether the output had stopped in the middle of a line.
    pub fn take_floor(&mut self) -> bool {
        self.floor.take().is_some()
    }

    /// Appends to `output` all that may be written now. Returns when to call again, if nothing is pushed before.
    pub fn release(&mut self, now: Instant, output: &mut Vec<u8>) -> Option<Instant> {
        // The rest of an open line goes first. Then the others have their turn before its rank can open another.
        let ranks = self.sources.len();
        let first = self.floor.map_or(0, |rank| rank + 1);
        if let Some(rank) = self.floor {
            let source = &self.sources[rank];
            self.emit(rank, if source.whole > 0 { source.whole } else { source.held.len() }, now, output);
        }
        let mut wake = None;
        let mut not_before = |time: Instant| {
            if now < time {
                wake = Some(wake.map_or(time, |earlier: Instant| earlier.min(time)));
            }
            now >= time
        };
        for rank in (first..first + ranks).map(|rank| rank % ranks) {
            let source = &self.sources[rank];
            let unfinished = source.held.len() - source.whole;
            let everything = source.ended
                || ranks == 1
                || unfinished >= HELD_LIMIT
                || (rank == self.prompter && unfinished > 0 && not_before(source.heard + PROMPT_PAUSE));
            let length = if everything { source.held.len() } else { source.whole };
            if length == 0 {
                continue;
            }
            if let Some(holder) = self.floor.map(|holder| &self.sources[holder]) {
                if !holder.ended && !not_before(holder.heard + FLOOR_PATIENCE) {
                    continue;
                }
                output.extend((!holder.binary).then_some(b'\n'));
            }
            self.emit(rank, length, now, output);
        }
        wake
    }

    fn emit(&mut self, rank: usize, length: usize, now: Instant, output: &mut Vec<u8>) {
        let source = &mut self.sources[rank];
        if let Some(&last) = source.held[..length].last() {
            self.floor = (last != b'\n').then_some(rank);
            output.extend(&source.held[..length]);
            source.held.drain(..length);
            source.whole = 0;
            // It may have been kept from writing for long; its silence counts from now.
            if self.floor.is_some() {
                source.heard = now;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays (milliseconds, rank, bytes) to three ranks' lines, and returns what had been released after each.
    fn play(script: &[(u64, usize, Option<&str>)]) -> Vec<String> {
        let start = Instant::now();
        let mut lines = Lines::new(3, 0, start);
        let step = |&(milliseconds, rank, text): &(u64, usize, Option<&str>)| {
            let (now, mut output) = (start + Duration::from_millis(milliseconds), Vec::new());
            if let Some(text) = text {
                lines.push(rank, text.as_bytes(), now);
            }
            lines.release(now, &mut output);
            String::from_utf8(output).unwrap()
        };
        script.iter().map(step).collect()
    }

    #[test]
    fn a_line_written_in_pieces_comes_out_whole() {
        let script = [(0, 1, Some("a\nb")), (9000, 2, Some("c\n")), (9001, 1, Some("d\n"))];
        assert_eq!(play(&script), ["a\n", "c\n", "bd\n"]);
    }

    #[test]
    fn a_prompt_is_shown_and_others_wait_for_its_end() {
        let script = [(0, 0, Some("n? ")), (60, 0, None), (70, 1, Some("x\n")), (80, 0, Some("ok\n"))];
        assert_eq!(play(&script), ["", "n? ", "", "ok\nx\n"]);
    }

    #[test]
    fn a_silent_rank_loses_the_floor() {
        let script = [(0, 0, Some("n? ")), (60, 0, None), (70, 1, Some("x\n")), (2100, 0, None)];
        assert_eq!(play(&script), ["", "n? ", "", "\nx\n"]);
    }

    #[test]
    fn last_lines_are_kept_apart_unless_binary() {
        let script = |text| [(0, 1, Some(text)), (0, 1, Some("")), (0, 2, Some(text)), (0, 2, Some(""))];
        assert_eq!(play(&script("x")).concat(), "x\nx");
        assert_eq!(play(&script("\0")).concat(), "\0\0");
    }
}
