//! Merges the ranks' output, from whichever host, into ours.

use crate::command_line::options::Options;
use crate::placement::plan::Plan;
use crate::polling::{Ready, Watch};
use crate::processes::signals::{Notice, Signals};
use crate::stdio::files::{self, OutputFiles};
use crate::stdio::lines::Lines;
use crate::stdio::pattern::Pattern;
use crate::stdio::writer::{self, Destination, Writer};
use crate::supervision::lifecycle::ABORT_GRACE;
use crate::supervision::stopping::Stopping;
use crate::supervision::verdict::Verdict;
use crate::tree::frame::{Order, OutputStream};
use anyhow::{Context, Result};
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

/// With this many bytes waiting for a reader, ranks are held up. Enough to keep the writing thread busy.
const MOST_BACKLOG: usize = 1 << 20;

/// One of our streams, or both if they go to one place.
struct Sink {
    /// What it carries. Each has a source in `lines` for each rank.
    streams: &'static [OutputStream],
    lines: Lines,
    /// For tags: whether each source has begun a line.
    mid_line: Vec<bool>,
    /// The sources that wait to be resumed.
    paused: Vec<usize>,
    /// When `lines` may have something to release.
    due: Option<Instant>,
    descriptor: BorrowedFd<'static>,
    writer: Writer,
    closed: bool,
}

pub struct Output {
    /// The last takes our own messages.
    sinks: Vec<Sink>,
    /// What each line begins with.
    tag: Option<Pattern>,
    start: Instant,
    /// They have been made already.
    files: OutputFiles,
    file_writer: Option<Writer>,
}

impl Sink {
    fn write(&mut self, bytes: Vec<u8>) {
        self.writer.write(Destination::Stream(self.descriptor), bytes);
    }

    fn release(&mut self, now: Instant) {
        let mut released = Vec::new();
        self.due = self.lines.release(now, &mut released);
        self.write(released);
    }

    fn reader_left(&self) -> bool {
        self.writer.error().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Output {
    pub fn new(options: &Options, plan: &Plan) -> Result<Self> {
        let (size, stdout, stderr) = (plan.size() as usize, rustix::stdio::stdout(), rustix::stdio::stderr());
        let sink = |&(streams, descriptor): &(&'static [OutputStream], _)| {
            let sources = streams.len() * size;
            let prompter = streams.len() * plan.sole_reader().unwrap_or(0) as usize;
            let (lines, mid_line) = (Lines::new(sources, prompter, Instant::now()), vec![false; sources]);
            let (writer, paused) = (Writer::new()?, Vec::new());
            io::Result::Ok(Sink { streams, lines, mid_line, paused, due: None, descriptor, writer, closed: false })
        };
        let sinks: &[(&[OutputStream], _)] = match (plan.two_pipes, writer::streams_differ()) {
            (false, false) => &[(&[OutputStream::Stdout], stderr)],
            (false, true) => &[(&[OutputStream::Stdout], stdout), (&[], stderr)],
            (true, false) => &[(&[OutputStream::Stdout, OutputStream::Stderr], stderr)],
            (true, true) => &[(&[OutputStream::Stdout], stdout), (&[OutputStream::Stderr], stderr)],
        };
        let sinks = sinks.iter().map(sink).collect::<io::Result<_>>().context("cannot forward the ranks' output")?;
        let (tag, files) = (options.streams.line_start(), options.streams.files.clone());
        let file_writer = (!files.is_empty()).then(Writer::new).transpose().context("cannot save the ranks' output")?;
        Ok(Self { sinks, tag, start: Instant::now(), files, file_writer })
    }

    /// Makes room for the ranks of a spawned job.
    pub fn add(&mut self, plan: &Plan) -> Result<()> {
        files::create(&self.files, plan)?;
        for sink in &mut self.sinks {
            let sources = sink.streams.len() * plan.numbers().end as usize;
            sink.lines.grow(sources, Instant::now());
            sink.mid_line.resize(sources, false);
        }
        Ok(())
    }

    fn writers(&self) -> impl Iterator<Item = &Writer> {
        self.sinks.iter().map(|sink| &sink.writer).chain(&self.file_writer)
    }

    /// Takes what `rank` of a job has written. No bytes means that it will write no more.
    pub fn push(&mut self, plan: &Plan, rank: u32, stream: OutputStream, bytes: &[u8]) {
        for sink in &mut self.sinks {
            let Some(position) = sink.streams.iter().position(|&carried| carried == stream) else { continue };
            let (source, now) = ((plan.first + rank) as usize * sink.streams.len() + position, Instant::now());
            let tag = self.tag.as_ref().map(|tag| tag.fill(plan, rank, stream, now - self.start));
            let tagged = tag.map(|tag| with_tag(tag.as_encoded_bytes(), bytes, &mut sink.mid_line[source]));
            let (tagged, file) = (tagged.as_deref().unwrap_or(bytes), self.files.get(&stream));
            if let Some((file, writer)) = file.zip(self.file_writer.as_mut()) {
                let saved = if file.is_exact { bytes } else { tagged };
                writer.write(Destination::File(file.path(plan, rank, stream)), saved.to_vec());
            }
            if file.is_none_or(|file| file.is_shown) {
                sink.lines.push(source, tagged, now);
            }
            sink.paused.extend((!bytes.is_empty()).then_some(source));
            sink.due = Some(now);
        }
    }

    /// Prints a message of ours, on lines of its own.
    pub fn say(&mut self, message: &str) {
        if let Some(sink) = self.sinks.last_mut() {
            sink.release(Instant::now());
            let newline = if sink.lines.end_open_line() { "\n" } else { "" };
            sink.write(format!("{newline}rankwire: {message}\n").into());
        }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.writers().for_each(|writer| watch.input(writer.progress()));
        for sink in &self.sinks {
            watch.until(sink.due.filter(|_| sink.writer.backlog() < MOST_BACKLOG));
        }
    }

    /// Writes what is due, and returns the orders that let the ranks go on.
    pub fn serve(&mut self, ready: &Ready) -> Vec<Order> {
        let (mut orders, now) = (Vec::new(), Instant::now());
        self.writers().filter(|writer| ready.has(writer.progress())).for_each(Writer::note_progress);
        let files_keep_up = self.file_writer.as_ref().is_none_or(|writer| writer.backlog() < MOST_BACKLOG);
        for sink in &mut self.sinks {
            if sink.due.is_some_and(|due| due <= now) && sink.writer.backlog() < MOST_BACKLOG {
                sink.release(now);
            }
            if sink.writer.error().is_some() && !std::mem::replace(&mut sink.closed, true) {
                orders.extend(sink.streams.iter().copied().map(Order::Close));
            }
            let each = sink.streams.len();
            let resume = |source| Order::Resume { rank: (source / each) as u32, stream: sink.streams[source % each] };
            let may_go_on = |source: &mut usize| files_keep_up && sink.lines.has_room(*source);
            orders.extend(sink.paused.extract_if(.., may_go_on).map(resume));
        }
        orders
    }

    /// Whether the reader of our output has closed it.
    pub fn reader_left(&self) -> bool {
        self.sinks.iter().any(Sink::reader_left)
    }

    /// Writes the rest of the output and then the verdict, and returns the job's status. A slow reader has as long as
    /// it likes, until a signal to stop. If that has come already, it has the rest of the grace period.
    pub fn finish(
        mut self,
        verdict: Verdict,
        mut stopping: Option<&mut Stopping>,
        signals: &Signals,
    ) -> io::Result<u8> {
        let now = Instant::now();
        for sink in &mut self.sinks {
            (0..sink.mid_line.len()).for_each(|source| sink.lines.push(source, &[], now));
            sink.release(now);
        }
        verdict.messages.iter().for_each(|message| self.say(message));
        while self.writers().any(|writer| writer.backlog() > 0) {
            let deadline = stopping.as_ref().map(|stopping| stopping.deadline().max(now + ABORT_GRACE));
            let mut watch = Watch::default();
            watch.input(signals);
            watch.until(deadline);
            self.writers().for_each(|writer| watch.input(writer.progress()));
            if watch.wait()?.has(signals)
                && let Notice::Stop { signal, sender } = signals.next()?
            {
                let Some(stopping) = &mut stopping else { return Ok(128 + signal.as_raw() as u8) };
                stopping.hear(sender, Instant::now());
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(verdict.status);
            }
            self.writers().for_each(Writer::note_progress);
        }
        let failed = self.sinks.iter().filter(|sink| !sink.reader_left()).find_map(|sink| sink.writer.error());
        let Some(error) = failed.or(self.file_writer.as_ref().and_then(Writer::error)) else {
            return Ok(verdict.status);
        };
        crate::complain(&format!("cannot write the ranks' output: {error}"));
        Ok(verdict.status.max(1))
    }
}

fn with_tag(tag: &[u8], bytes: &[u8], mid_line: &mut bool) -> Vec<u8> {
    let mut tagged = Vec::new();
    for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
        if !std::mem::replace(mid_line, !piece.ends_with(b"\n")) {
            tagged.extend(tag);
        }
        tagged.extend(piece);
    }
    tagged
}
