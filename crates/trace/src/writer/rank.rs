//! Decodes one rank's records, and follows its names, its clock and its threads' calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use zerocopy::TryFromBytes;
use zerocopy::little_endian::{U16, U32};

use super::tracks::{End, Matched, OpenCall, Tracks};
use crate::event::{MAX_RANKS, PAUSE, RESUME, track};
use crate::record::{Begin, Channel, ChunkNumber, Kind, Match, Moment, Transfer};
use crate::role::Role;
use crate::{MAX_CHUNK, Name};

/// Calls nest only through callbacks, so this many at once means that their ends are missing.
const MAX_DEPTH: usize = 1024;
/// Over a century, and far from overflow.
const MAX_TIME: u64 = 1 << 62;

struct Interned {
    text: Arc<str>,
    /// Worked out when it is first used as a call's name.
    role: Option<Role>,
}

pub(super) struct Rank {
    rank: u32,
    /// The rank's clock at the trace's time 0.
    origin: u64,
    latest: Option<u64>,
    next_chunk: u32,
    names: Vec<Interned>,
    /// By track.
    threads: BTreeMap<u32, Thread>,
}

#[derive(Default)]
struct Thread {
    /// Those under way, outermost first.
    calls: Vec<OpenCall>,
    /// When a probe began to wait for the message that the next receive takes.
    probed: Option<u64>,
}

fn read<T: TryFromBytes>(records: &mut &[u8]) -> Result<T, String> {
    let (record, rest) = T::try_read_from_prefix(records).map_err(|_| "a record is malformed or cut short")?;
    *records = rest;
    Ok(record)
}

impl Rank {
    pub fn new(rank: u32, origin: u64) -> Self {
        Self { rank, origin, latest: None, next_chunk: 0, names: Vec::new(), threads: BTreeMap::new() }
    }

    pub fn chunk(&mut self, mut records: &[u8], tracks: &mut Tracks) -> Result<(), String> {
        if records.len() > MAX_CHUNK {
            return Err(format!("a chunk has {} bytes", records.len()));
        }
        let number = read::<ChunkNumber>(&mut records)?.get();
        if number != self.next_chunk {
            return Err(format!("chunk {number} is out of order"));
        }
        self.next_chunk = number.wrapping_add(1);
        let mut outcome = Ok(());
        while outcome.is_ok() && !records.is_empty() {
            outcome = self.record(&mut records, tracks);
        }
        // They may never end, and the launcher may not live to say so.
        for (&track, thread) in &mut self.threads {
            thread.calls.iter_mut().for_each(|call| tracks.open(track, call));
        }
        outcome
    }

    fn record(&mut self, records: &mut &[u8], tracks: &mut Tracks) -> Result<(), String> {
        match read(records)? {
            Kind::Name => {
                let length = read::<U16>(records)?.get().into();
                let text = records.split_off(..length).ok_or("a name is cut short")?;
                if self.names.len() == usize::from(Name::NONE.0) {
                    return Err("there are too many names".into());
                }
                self.names.push(Interned { text: String::from_utf8_lossy(text).into(), role: None });
            }
            Kind::Begin => self.begin(read(records)?, tracks)?,
            Kind::End => {
                let (track, time) = self.place(read(records)?, tracks);
                let thread = self.threads.entry(track).or_default();
                let call = thread.calls.pop().ok_or("a call ends that never began")?;
                if call.role == Role::Probe {
                    thread.probed = Some(call.blocked_since);
                }
                tracks.close(track, &call, time);
            }
            Kind::Send => {
                let transfer: Transfer = read(records)?;
                let end = self.end(transfer, tracks)?;
                tracks.send(self.outgoing(transfer.channel), Some(end));
            }
            Kind::Match => self.matched(read(records)?, tracks)?,
            Kind::HiddenSend => tracks.send(self.outgoing(read(records)?), None),
            Kind::HiddenMatch => tracks.matched(self.incoming(read(records)?), None),
            Kind::SharedCore => tracks.shares_core(track(self.rank, 0), read::<U32>(records)?.get()),
            kind @ (Kind::Pause | Kind::Resume) => {
                let (track, time) = self.place(read(records)?, tracks);
                tracks.mark(if matches!(kind, Kind::Pause) { PAUSE } else { RESUME }, track, time);
            }
        }
        Ok(())
    }

    fn begin(&mut self, record: Begin, tracks: &mut Tracks) -> Result<(), String> {
        let (track, time) = self.place(record.moment, tracks);
        let name = self.name(record.name)?.ok_or("a call has no name")?;
        let mut call = OpenCall {
            role: *name.role.get_or_insert_with(|| Role::of(&name.text)),
            name: name.text.clone(),
            site: self.site(record.site)?,
            communicator: self.name(record.communicator)?.map(|name| name.text.clone()),
            record,
            began: time,
            blocked_since: time,
            written: false,
        };
        let Thread { calls, probed } = self.threads.entry(track).or_default();
        if call.role == Role::Receive {
            call.blocked_since = probed.take().unwrap_or(time);
        }
        if calls.len() == MAX_DEPTH {
            return Err(format!("calls are nested more than {MAX_DEPTH} deep"));
        }
        calls.push(call);
        Ok(())
    }

    fn matched(&mut self, record: Match, tracks: &mut Tracks) -> Result<(), String> {
        let mut end = self.end(record.transfer, tracks)?;
        end.site = self.site(record.site)?.or(end.site);
        // A call that waits for several messages is blocked on each only from the one before.
        let call = self.innermost(end.track).filter(|call| matches!(call.role, Role::Receive | Role::Probe));
        let blocked = call.map(|call| end.time - std::mem::replace(&mut call.blocked_since, end.time));
        let matched = Matched { end, unexpected: record.unexpected, waited: record.waited.get(), blocked };
        tracks.matched(self.incoming(record.transfer.channel), Some(matched));
        Ok(())
    }

    fn end(&mut self, transfer: Transfer, tracks: &mut Tracks) -> Result<End, String> {
        if transfer.channel.peer.get() >= MAX_RANKS {
            return Err(format!("a message names rank {}", transfer.channel.peer));
        }
        let (track, time) = self.place(transfer.moment, tracks);
        let transport = self.name(transfer.transport)?.ok_or("a message has no transport")?.text.clone();
        let call = self.innermost(track);
        let collective = call.as_ref().is_some_and(|call| call.role == Role::Collective);
        let site = call.and_then(|call| call.site.clone());
        Ok(End { track, time, transfer, transport, site, collective })
    }

    fn innermost(&mut self, track: u32) -> Option<&mut OpenCall> {
        self.threads.get_mut(&track)?.calls.last_mut()
    }

    /// The track and the trace's time. Times only grow, and no two are equal, so that slices nest in any viewer.
    fn place(&mut self, moment: Moment, tracks: &mut Tracks) -> (u32, u64) {
        if self.latest.is_none() {
            // Only a clock that is behind can say that a rank began before its job.
            self.origin = self.origin.min(moment.time.get());
        }
        let time = moment.time.get().saturating_sub(self.origin).min(MAX_TIME);
        let time = self.latest.map_or(time, |latest| time.max(latest + 1));
        self.latest = Some(time);
        let track = track(self.rank, moment.thread.get());
        self.threads.entry(track).or_insert_with(|| {
            tracks.introduce(track);
            Thread::default()
        });
        tracks.latest = tracks.latest.max(time);
        (track, time)
    }

    fn name(&mut self, name: U16) -> Result<Option<&mut Interned>, String> {
        match self.names.get_mut(usize::from(name.get())) {
            None if name != Name::NONE.0 => Err(format!("name {name} was never given")),
            found => Ok(found),
        }
    }

    fn site(&mut self, name: U16) -> Result<Option<Arc<str>>, String> {
        Ok(self.name(name)?.map(|interned| interned.text.clone()))
    }

    fn outgoing(&self, channel: Channel) -> [u32; 4] {
        [self.rank, channel.peer.get(), channel.context.get(), channel.tag.get()]
    }

    fn incoming(&self, channel: Channel) -> [u32; 4] {
        [channel.peer.get(), self.rank, channel.context.get(), channel.tag.get()]
    }
}
