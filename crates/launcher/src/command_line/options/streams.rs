//! The options about the ranks' input and output, and about what `mpiexec` itself prints.

use crate::command_line::options::Options;
use crate::command_line::options::flag::{Flag, keyword};
use crate::stdio::files::{OutputFile, OutputFiles};
use crate::stdio::pattern::{Pattern, Piece, text};
use crate::tree::frame::OutputStream;
use anyhow::{Context, Result, ensure};
use rankwire_hardware::number_list;
use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

const OUTPUTS: [&str; 13] = [
    "tag",
    "tag-detailed",
    "tag-fullname",
    "rank",
    "timestamp",
    "merge-stderr-to-stdout",
    "dir",
    "directory",
    "file",
    "filename",
    "copy",
    "nocopy",
    "raw",
];
const DISPLAYS: [&str; 8] = ["allocation", "bindings", "map", "map-devel", "topo", "cpus", "parseable", "parsable"];

/// Who reads the standard input of `mpiexec`.
#[derive(Clone, Debug, PartialEq)]
pub enum Readers {
    All,
    Ranks(Vec<RangeInclusive<u32>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Timestamp {
    OpenMpi,
    Intel,
}

#[derive(Debug, Default, PartialEq)]
pub struct Streams {
    pub readers: Option<Readers>,
    tag: Option<Pattern>,
    timestamp: Option<Timestamp>,
    pub files: OutputFiles,
    /// Each rank's standard error goes where its standard output does.
    pub are_merged: bool,
}

/// What `mpiexec` is asked to print.
#[derive(Debug, Default, PartialEq)]
pub struct Shown {
    pub allocation: bool,
    pub map: bool,
    pub rank_map: bool,
    pub bindings: bool,
    pub exit_codes: bool,
}

/// One of Open MPI's tags, which end with the stream.
fn with_stream(pieces: &[Piece]) -> Pattern {
    Pattern([pieces, &[text("<"), Piece::Stream, text(">:")]].concat())
}

fn job_and_rank() -> Vec<Piece> {
    vec![text("["), Piece::Job(1), text(","), Piece::Rank, text("]")]
}

impl Streams {
    /// What each line begins with.
    pub fn line_start(&self) -> Option<Pattern> {
        let (stamp, alone) = match self.timestamp {
            None => return self.tag.clone(),
            Some(Timestamp::OpenMpi) => (Piece::Date("[%a %b %e %H:%M:%S %Y]"), with_stream(&[])),
            Some(Timestamp::Intel) => (Piece::Date("%Y-%m-%d %H:%M:%S : "), Pattern::default()),
        };
        Some(Pattern([vec![stamp], self.tag.clone().unwrap_or(alone).0].concat()))
    }

    /// Copies the streams to the files that `name` gives for the ending of each, `out` or `err`.
    fn copy_to(&mut self, name: impl Fn(&str) -> Vec<Piece>) {
        for (stream, ending) in [(OutputStream::Stdout, "out"), (OutputStream::Stderr, "err")] {
            self.files.insert(stream, OutputFile { name: Pattern(name(ending)), is_exact: true, is_shown: true });
        }
    }

    fn copy_to_folder(&mut self, folder: &OsStr) {
        let folder = if folder.is_empty() { OsStr::new(".") } else { folder };
        let rank = [text(folder), text("/"), Piece::Job(1), text("/rank."), Piece::PaddedRank];
        self.copy_to(|ending| [&rank[..], &[text("/std"), text(ending)]].concat());
    }

    fn show_copies(&mut self, is_shown: bool) {
        self.files.values_mut().filter(|file| file.is_exact).for_each(|file| file.is_shown = is_shown);
    }

    fn redirect(&mut self, stream: OutputStream, flag: &mut Flag) -> Result<()> {
        let name = Pattern::parse(&flag.value()?).with_context(|| flag.name.to_owned())?;
        ensure!(!name.0.contains(&Piece::Seconds), "{}: a file's name cannot have %t", flag.name);
        self.files.insert(stream, OutputFile { name, is_exact: false, is_shown: false });
        Ok(())
    }
}

fn readers(text: &str) -> Option<Readers> {
    match text {
        "all" => Some(Readers::All),
        "none" => Some(Readers::Ranks(Vec::new())),
        _ => number_list::ranges(text, ',').map(Readers::Ranks),
    }
}

impl Options {
    /// Whether `flag` is about input or output.
    pub(super) fn stream_option(&mut self, flag: &mut Flag) -> Result<bool> {
        let (streams, shown) = (&mut self.streams, &mut self.shown);
        match flag.bare() {
            "stdin" | "s" => streams.readers = Some(flag.read("all, none, or ranks such as 0,2-3", readers)?),
            "output" => flag.parse(|text| self.output(text))?,
            "tag-output" => self.output("tag")?,
            "timestamp-output" => self.output("timestamp")?,
            "merge-stderr-to-stdout" => streams.are_merged = true,
            "l" | "prepend-rank" => streams.tag = Some(Pattern(vec![text("["), Piece::Rank, text("] ")])),
            "prepend-pattern" => streams.tag = Some(Pattern::parse(&flag.value()?).context("-prepend-pattern")?),
            "prepend-timestamp" => streams.timestamp = Some(Timestamp::Intel),
            "outfile-pattern" | "outfile" => streams.redirect(OutputStream::Stdout, flag)?,
            "errfile-pattern" | "errfile" => streams.redirect(OutputStream::Stderr, flag)?,
            "output-filename" | "output-directory" => {
                let value = flag.value()?;
                let folder = value.as_bytes().strip_suffix(b":nocopy").or(value.as_bytes().strip_suffix(b":NOCOPY"));
                streams.copy_to_folder(folder.map_or(&value, OsStr::from_bytes));
                streams.show_copies(folder.is_none());
            }
            "display" => flag.parse(|text| self.display(text))?,
            "display-map" | "display-devel-map" | "display-diffable-map" => shown.map = true,
            "display-allocation" | "display-devel-allocation" => shown.allocation = true,
            "report-bindings" => shown.bindings = true,
            "print-rank-map" => shown.rank_map = true,
            "print-all-exitcodes" => shown.exit_codes = true,
            "do-not-launch" => self.only_plans = true,
            "q" | "quiet" => self.is_quiet = true,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn output(&mut self, list: &str) -> Result<()> {
        let (streams, mut is_shown) = (&mut self.streams, None);
        for word in list.split([',', ':']) {
            let (name, path) = word.split_once('=').unwrap_or((word, ""));
            match keyword(name, &OUTPUTS)? {
                "tag" | "tag-fullname" => streams.tag = Some(with_stream(&job_and_rank())),
                "tag-detailed" => {
                    streams.tag =
                        Some(with_stream(&[job_and_rank(), vec![text("["), Piece::Host, text("]")]].concat()));
                }
                "rank" => streams.tag = Some(with_stream(&[text("["), Piece::Rank, text("]")])),
                "timestamp" => streams.timestamp = Some(Timestamp::OpenMpi),
                "merge-stderr-to-stdout" => streams.are_merged = true,
                name @ ("copy" | "nocopy") => is_shown = Some(name == "copy"),
                "raw" => self.notes.push("--output raw is ignored: output is always merged by lines".to_owned()),
                name => {
                    ensure!(!path.is_empty(), "write {name}=PATH");
                    let rank = [text(path), text("."), Piece::Job(1), text("."), Piece::PaddedRank, text(".")];
                    match name {
                        "dir" | "directory" => streams.copy_to_folder(path.as_ref()),
                        _ => streams.copy_to(|ending| [&rank[..], &[text(ending)]].concat()),
                    }
                }
            }
        }
        is_shown.into_iter().for_each(|is_shown| streams.show_copies(is_shown));
        Ok(())
    }

    fn display(&mut self, list: &str) -> Result<()> {
        for word in list.split([',', ':']) {
            match keyword(word.split('=').next().unwrap_or_default(), &DISPLAYS)? {
                "allocation" => self.shown.allocation = true,
                "bindings" => self.shown.bindings = true,
                "map" | "map-devel" => self.shown.map = true,
                _ => {
                    self.notes.push(format!("--display {word} is ignored: mpiexec shows allocation, bindings and map"))
                }
            }
        }
        Ok(())
    }
}
