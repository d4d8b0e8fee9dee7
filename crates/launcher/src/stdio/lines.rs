//! Merges the output of many ranks by whole lines, with no I/O and no clock of its own.
//!
//! An unfinished line is normally held back. Three kinds are let through: that of the rank with our input, since it may
//! be a prompt; a progress bar, which is a line that its rank draws over; and one too long to hold. It is then the open
//! line. The other ranks wait for its end, unless it is a bar.

use std::time::{Duration, Instant};

/// Bounds the memory held for one rank. Beyond it, a line is streamed, and a rank that must wait is not read.
const HELD_LIMIT: usize = 256 << 10;
/// How long a prompt or a bar is held, in case its line ends: about the least that a person notices.
const SHOW_AFTER: Duration = Duration::from_millis(50);
/// How long a rank may make others wait for its open line. It may be waiting for them, so it cannot be for ever.
const OPEN_LINE_TIMEOUT: Duration = Duration::from_secs(2);
/// The bytes with which a rank draws over its line: carriage return and backspace.
const REDRAWING: [u8; 2] = *b"\r\x08";

struct Source {
    held: Vec<u8>,
    /// How much of `held` is whole lines.
    whole: usize,
    /// When the oldest of the rest came.
    unfinished_since: Instant,
    /// Its last line, shown or not, has one of [`REDRAWING`].
    redraws: bool,
    ended: bool,
    /// It has written a NUL, so it is not text, and no newline may be added to it.
    binary: bool,
}

/// The line that the output has stopped in the middle of.
#[derive(Clone, Copy)]
struct OpenLine {
    rank: usize,
    /// How much of it has been written, and the last byte of that.
    length: usize,
    last: u8,
    is_bar: bool,
    /// When the others' patience began.
    since: Instant,
}

pub struct Lines {
    sources: Vec<Source>,
    open_line: Option<OpenLine>,
    /// The rank that has our input.
    prompter: usize,
}

impl Source {
    fn draws_bar(&self) -> bool {
        self.redraws && !self.binary
    }
}

impl Lines {
    pub fn new(ranks: usize, prompter: usize, now: Instant) -> Self {
        let mut lines = Self { sources: Vec::new(), open_line: None, prompter };
        lines.grow(ranks, now);
        lines
    }

    /// Adds sources, until there are `ranks`.
    pub fn grow(&mut self, ranks: usize, now: Instant) {
        let source = || Source {
            held: Vec::new(),
            whole: 0,
            unfinished_since: now,
            redraws: false,
            ended: false,
            binary: false,
        };
        self.sources.resize_with(ranks, source);
    }

    /// Takes what `rank` has written. No bytes means that it will write no more.
    pub fn push(&mut self, rank: usize, bytes: &[u8], now: Instant) {
        let source = &mut self.sources[rank];
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        if whole > 0 || source.whole == source.held.len() {
            source.unfinished_since = now;
        }
        if whole > 0 {
            (source.whole, source.redraws) = (source.held.len() + whole, false);
        }
        source.held.extend(bytes);
        source.redraws |= REDRAWING.iter().any(|byte| bytes[whole..].contains(byte));
        source.ended |= bytes.is_empty();
        source.binary |= bytes.contains(&0);
    }

    pub fn has_room(&self, rank: usize) -> bool {
        self.sources[rank].held.len() < HELD_LIMIT
    }

    /// Makes way for a line that is no rank's. Whether the output had stopped in the middle of a line.
    pub fn end_open_line(&mut self) -> bool {
        self.open_line.take().is_some()
    }

    /// Appends to `output` all that may be written now. Returns when to call again, if nothing is pushed before.
    pub fn release(&mut self, now: Instant, output: &mut Vec<u8>) -> Option<Instant> {
        // The rest of an open line goes first. Then the others have their turn before its rank can open another.
        let ranks = self.sources.len();
        let first = self.open_line.map_or(0, |open_line| open_line.rank + 1);
        if let Some(OpenLine { rank, .. }) = self.open_line {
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
            let is_watched = unfinished > 0 && (rank == self.prompter || source.draws_bar());
            let everything = source.ended
                || ranks == 1
                || unfinished >= HELD_LIMIT
                || (is_watched && not_before(source.unfinished_since + SHOW_AFTER));
            let length = if everything { source.held.len() } else { source.whole };
            if length == 0 {
                continue;
            }
            if let Some(open_line) = self.open_line {
                let holder = &self.sources[open_line.rank];
                if !holder.ended && !open_line.is_bar && !not_before(open_line.since + OPEN_LINE_TIMEOUT) {
                    continue;
                }
                // Bars draw over each other, as at a terminal. A line for each drawing would flood the screen.
                let draws_over = open_line.is_bar
                    && !holder.ended
                    && source.whole == 0
                    && source.draws_bar()
                    && [open_line.last, source.held[0]].contains(&b'\r');
                output.extend((!holder.binary && !draws_over).then_some(b'\n'));
                self.open_line = None;
            }
            self.emit(rank, length, now, output);
        }
        wake
    }

    /// There must be no open line, except that of `rank`.
    fn emit(&mut self, rank: usize, length: usize, now: Instant, output: &mut Vec<u8>) {
        let source = &mut self.sources[rank];
        let Some(&last) = source.held[..length].last() else { return };
        let open = self.open_line.filter(|_| source.whole == 0);
        let line = open.map_or(0, |open_line| open_line.length) + length - source.whole;
        // A line that is streamed stays open while it flows. A row of dots cannot stay open by adding more.
        let since = open.filter(|_| line < HELD_LIMIT).map_or(now, |open_line| open_line.since);
        let is_bar = source.draws_bar();
        self.open_line = (last != b'\n').then_some(OpenLine { rank, length: line, last, is_bar, since });
        output.extend(&source.held[..length]);
        source.held.drain(..length);
        source.whole = 0;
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
    fn the_open_line_of_a_silent_rank_is_ended() {
        let script = [(0, 0, Some("n? ")), (60, 0, None), (70, 1, Some("x\n")), (2100, 0, None)];
        assert_eq!(play(&script), ["", "n? ", "", "\nx\n"]);
    }

    #[test]
    fn any_ranks_bar_is_shown_though_it_never_pauses_and_gives_way_to_lines() {
        for (rank, back) in [(0, "\r"), (1, "\r"), (1, "\x08")] {
            let [one, two, three] = [1, 2, 3].map(|number| format!("{back}{number}"));
            let draw = |time, text| (time, rank, Some(text));
            let script = [draw(0, &*one), draw(30, &two), draw(60, &three), (61, 2, Some("x\n"))];
            assert_eq!(play(&script), ["", "", &format!("{one}{two}{three}"), "\nx\n"]);
        }
    }

    #[test]
    fn bars_of_several_ranks_draw_over_each_other() {
        let script = [(0, 1, Some("\ra1")), (0, 2, Some("\rb1")), (60, 0, None), (70, 1, Some("\ra2")), (130, 0, None)];
        assert_eq!(play(&script).concat(), "\ra1\rb1\ra2");
    }

    #[test]
    fn a_line_that_ends_in_crlf_or_holds_binary_data_is_no_bar() {
        let script =
            [(0, 1, Some("a\r")), (1, 2, Some("b\r\n")), (2, 1, Some("\nc")), (3, 2, Some("\0\r")), (99, 0, None)];
        assert_eq!(play(&script), ["", "b\r\n", "a\r\n", "", ""]);
    }

    #[test]
    fn a_row_of_dots_is_shown_and_does_not_hold_up_others() {
        let dot = |time| (time, 0, Some("."));
        let script = [dot(0), dot(30), dot(60), (70, 1, Some("x\n")), dot(1500), dot(2100)];
        assert_eq!(play(&script), ["", "", "...", "", ".", ".\nx\n"]);
    }

    #[test]
    fn a_streamed_line_stays_open_while_it_flows() {
        let long = "a".repeat(HELD_LIMIT);
        let script = [(0, 1, Some(&*long)), (1, 2, Some("x\n")), (1500, 1, Some("b")), (3000, 1, Some("c"))];
        assert!(play(&script).concat() == long + "bc");
    }

    #[test]
    fn last_lines_are_kept_apart_unless_binary() {
        let script = |text| [(0, 1, Some(text)), (0, 1, Some("")), (0, 2, Some(text)), (0, 2, Some(""))];
        assert_eq!(play(&script("x")).concat(), "x\nx");
        assert_eq!(play(&script("\0")).concat(), "\0\0");
    }
}
