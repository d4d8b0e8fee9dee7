//! Merges the ranks' output, from whichever host, into ours.

use crate::frame::{Order, Outlet};
use crate::lines::Lines;
use crate::options::Options;
use crate::plan::Plan;
use crate::signals::{Notice, Signals};
use crate::stream::{Ready, Watch};
use crate::verdict::Verdict;
use crate::writer::{self, Writer};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// With this many bytes waiting for a reader, ranks are held up. Enough to keep the writing thread busy.
const MOST_BACKLOG: usize = 1 << 20;

/// What each line begins with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tag {
    /// As MPICH writes it.
    Rank,
    /// As Open MPI writes it.
    RankAndStream,
}

/// One of our streams, or both if they go to one place.
struct Sink {
    /// What it carries. Each has a source in `lines` for each rank.
    outlets: &'static [Outlet],
    lines: Lines,
    /// For tags: whether each source has begun a line.
    mid_line: Vec<bool>,
    /// The sources that wait to be resumed.
    paused: Vec<usize>,
    /// When `lines` may have something to release.
    due: Option<Instant>,
    writer: Writer,
    closed: bool,
}

pub struct Output {
    /// The last takes our own messages.
    sinks: Vec<Sink>,
    size: usize,
    tag: Option<Tag>,
    /// Where copies go, until one cannot be written.
    folder: Option<PathBuf>,
    copy_error: Option<anyhow::Error>,
}

fn name(outlet: Outlet) -> &'static str {
    match outlet {
        Outlet::Stdout => "stdout",
        Outlet::Stderr => "stderr",
    }
}

impl Sink {
    fn release(&mut self, now: Instant) {
        let mut released = Vec::new();
        self.due = self.lines.release(now, &mut released);
        self.writer.write(released);
    }

    fn reader_left(&self) -> bool {
        self.writer.error().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Output {
    pub fn new(options: &Options, plan: &Plan) -> Result<Self> {
        let (size, stdout, stderr) = (plan.size() as usize, rustix::stdio::stdout(), rustix::stdio::stderr());
        let sink = |&(outlets, destination): &(&'static [Outlet], _)| {
            let sources = outlets.len() * size;
            let (lines, mid_line) = (Lines::new(sources, plan.reader() as usize, Instant::now()), vec![false; sources]);
            let writer = Writer::new(destination)?;
            io::Result::Ok(Sink { outlets, lines, mid_line, paused: Vec::new(), due: None, writer, closed: false })
        };
        let streams: &[(&[Outlet], _)] = match (plan.two_pipes, writer::streams_differ()) {
            (false, _) => &[(&[Outlet::Stdout], stderr)],
            (true, false) => &[(&[Outlet::Stdout, Outlet::Stderr], stderr)],
            (true, true) => &[(&[Outlet::Stdout], stdout), (&[Outlet::Stderr], stderr)],
        };
        let sinks = streams.iter().map(sink).collect::<io::Result<_>>().context("cannot forward the ranks' output")?;
        let output = Self { sinks, size, tag: options.tag, folder: options.output_folder.clone(), copy_error: None };
        for rank in 0..plan.size() {
            for path in [Outlet::Stdout, Outlet::Stderr].into_iter().filter_map(|outlet| output.copy(rank, outlet)) {
                let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
                made.with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        Ok(output)
    }

    /// The file that gets a copy, named as Open MPI names it.
    fn copy(&self, rank: u32, outlet: Outlet) -> Option<PathBuf> {
        let (folder, digits) = (self.folder.as_ref()?, self.size.ilog10() as usize + 1);
        Some(folder.join(format!("1/rank.{rank:0digits$}/{}", name(outlet))))
    }

    /// Takes what `rank` has written. No bytes means that it will write no more.
    pub fn push(&mut self, rank: u32, outlet: Outlet, bytes: &[u8]) {
        if let Some(path) = self.copy(rank, outlet)
            && let Err(error) = File::options().append(true).open(&path).and_then(|mut file| file.write_all(bytes))
        {
            (self.folder, self.copy_error) = (None, Some(anyhow::anyhow!("{}: {error}", path.display())));
        }
        for sink in &mut self.sinks {
            let Some(position) = sink.outlets.iter().position(|&carried| carried == outlet) else { continue };
            let (source, now) = (position * self.size + rank as usize, Instant::now());
            let tagged = self.tag.map(|tag| {
                let tag = match tag {
                    Tag::Rank => format!("[{rank}] "),
                    Tag::RankAndStream => format!("[1,{rank}]<{}>:", name(outlet)),
                };
                with_tag(&tag, bytes, &mut sink.mid_line[source])
            });
            sink.lines.push(source, tagged.as_deref().unwrap_or(bytes), now);
            sink.paused.extend((!bytes.is_empty()).then_some(source));
            sink.due = Some(now);
        }
    }

    /// Prints a message of ours, on lines of its own.
    pub fn say(&mut self, message: &str) {
        if let Some(sink) = self.sinks.last_mut() {
            sink.release(Instant::now());
            let newline = if sink.lines.take_floor() { "\n" } else { "" };
            sink.writer.write(format!("{newline}rankwire: {message}\n").into());
        }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        for sink in &self.sinks {
            watch.input(sink.writer.progress());
            watch.until(sink.due.filter(|_| sink.writer.backlog() < MOST_BACKLOG));
        }
    }

    /// Writes what is due, and returns the orders that let the ranks go on.
    pub fn serve(&mut self, ready: &Ready) -> Vec<Order> {
        let (mut orders, now) = (Vec::new(), Instant::now());
        for sink in &mut self.sinks {
            if ready.has(sink.writer.progress()) {
                sink.writer.note_progress();
            }
            if sink.due.is_some_and(|due| due <= now) && sink.writer.backlog() < MOST_BACKLOG {
                sink.release(now);
            }
            if sink.writer.error().is_some() && !std::mem::replace(&mut sink.closed, true) {
                orders.extend(sink.outlets.iter().copied().map(Order::Close));
            }
            let resume =
                |source| Order::Resume { rank: (source % self.size) as u32, outlet: sink.outlets[source / self.size] };
            orders.extend(sink.paused.extract_if(.., |source| sink.lines.has_room(*source)).map(resume));
        }
        orders
    }

    /// Whether the reader of our output has closed it.
    pub fn reader_left(&self) -> bool {
        self.sinks.iter().any(Sink::reader_left)
    }

    /// Writes the rest of the output and then the verdict, and returns the job's status. Gives up on a stalled reader
    /// after `patience`, or at a signal to stop.
    pub fn finish(mut self, verdict: Verdict, patience: Option<Duration>, signals: &Signals) -> io::Result<u8> {
        let now = Instant::now();
        for sink in &mut self.sinks {
            (0..sink.mid_line.len()).for_each(|source| sink.lines.push(source, &[], now));
            sink.release(now);
        }
        verdict.messages.iter().for_each(|message| self.say(message));
        let deadline = patience.map(|patience| now + patience);
        while self.sinks.iter().any(|sink| sink.writer.backlog() > 0) {
            let mut watch = Watch::default();
            watch.input(signals);
            watch.until(deadline);
            self.sinks.iter().for_each(|sink| watch.input(sink.writer.progress()));
            if watch.wait()?.has(signals)
                && let (Notice::Stop { signal, .. }, None) = (signals.next()?, patience)
            {
                return Ok(128 + signal.as_raw() as u8);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(verdict.status);
            }
            self.sinks.iter().for_each(|sink| sink.writer.note_progress());
        }
        let failed = self.sinks.iter().filter(|sink| !sink.reader_left()).find_map(|sink| sink.writer.error());
        let Some(error) = failed.map(io::Error::to_string).or(self.copy_error.map(|error| error.to_string())) else {
            return Ok(verdict.status);
        };
        crate::complain(&format!("cannot write the ranks' output: {error}"));
        Ok(verdict.status.max(1))
    }
}

fn with_tag(tag: &str, bytes: &[u8], mid_line: &mut bool) -> Vec<u8> {
    let mut tagged = Vec::new();
    for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
        if !std::mem::replace(mid_line, !piece.ends_with(b"\n")) {
            tagged.extend(tag.as_bytes());
        }
        tagged.extend(piece);
    }
    tagged
}
