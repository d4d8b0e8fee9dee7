//! Text with places for a rank's number, host and so on: what its lines begin with, or the name of its file.

use crate::placement::plan::Plan;
use crate::tree::frame::OutputStream;
use anyhow::{Result, bail};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(OsString),
    Rank,
    /// With as many digits as the job's size has.
    PaddedRank,
    /// The job's number, where the user's job has this one.
    Job(u32),
    HostNumber,
    Host,
    Stream,
    /// Since the job began.
    Seconds,
    /// The local time, in this format of `strftime`.
    Date(&'static str),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pattern(pub Vec<Piece>);

pub fn text(text: impl Into<OsString>) -> Piece {
    Piece::Text(text.into())
}

impl Pattern {
    /// Reads one of MPICH's, such as `log.%r`.
    pub fn parse(pattern: &OsStr) -> Result<Self> {
        let (mut pieces, mut rest) = (Vec::new(), pattern.as_bytes());
        while let Some(mark) = rest.iter().position(|&byte| byte == b'%') {
            pieces.push(text(OsStr::from_bytes(&rest[..mark])));
            pieces.push(match rest.get(mark + 1) {
                Some(b'r') => Piece::Rank,
                Some(b'g') => Piece::Job(0),
                Some(b'p') => Piece::HostNumber,
                Some(b'h') => Piece::Host,
                Some(b't') => Piece::Seconds,
                Some(b'%') => text("%"),
                _ => bail!("in '{}', each % must be one of %r, %g, %p, %h, %t and %%", pattern.display()),
            });
            rest = &rest[mark + 2..];
        }
        pieces.push(text(OsStr::from_bytes(rest)));
        Ok(Self(pieces))
    }

    pub fn fill(&self, plan: &Plan, rank: u32, stream: OutputStream, elapsed: Duration) -> OsString {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Rank => rank.to_string().into(),
            Piece::PaddedRank => format!("{rank:00$}", plan.size().ilog10() as usize + 1).into(),
            Piece::Job(first) => (plan.number + first).to_string().into(),
            Piece::HostNumber => plan.hosts[rank as usize].to_string().into(),
            Piece::Host => plan.host_name(rank).into(),
            Piece::Stream if stream == OutputStream::Stdout => "stdout".into(),
            Piece::Stream => "stderr".into(),
            Piece::Seconds => elapsed.as_secs().to_string().into(),
            Piece::Date(format) => jiff::ZonedDateTime::now().strftime(format).to_string().into(),
        };
        self.0.iter().map(fill).collect()
    }
}
