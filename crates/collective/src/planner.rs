//! Appends steps to a schedule, leaving out those that would do nothing.
//!
//! An empty message is sent all the same: its receiver may expect a longer one, or the other way round.

use core::iter::once;

use crate::team::Group;
use crate::tuning::Tuning;
use crate::{Buffer, LONGEST_AWAITED, Peer, Round, Schedule, Span, Step};

pub(crate) struct Planner<'a> {
    schedule: &'a mut Schedule,
    pub tuning: &'a Tuning,
    pub crowded: bool,
    /// Whether a message has started since the last wait.
    unfinished: bool,
    scratch_in_use: usize,
}

impl<'a> Planner<'a> {
    pub fn new(schedule: &'a mut Schedule, tuning: &'a Tuning, crowded: bool) -> Self {
        schedule.steps.clear();
        (schedule.scratch_bytes, schedule.findings) = (0, None);
        Planner { schedule, tuning, crowded, unfinished: false, scratch_in_use: 0 }
    }

    /// Fresh scratch. There is no padding, so that a reduction's spans stay on element boundaries.
    pub fn scratch(&mut self, len: usize) -> Span {
        let offset = self.scratch_in_use;
        self.scratch_in_use += len;
        self.schedule.scratch_bytes = self.schedule.scratch_bytes.max(self.scratch_in_use);
        Span { buffer: Buffer::Scratch, block: 0, offset, len }
    }

    /// Plans a phase, waits for it, and frees the scratch that it took.
    pub fn phase(&mut self, body: impl FnOnce(&mut Self)) {
        let in_use = self.scratch_in_use;
        body(self);
        self.wait();
        self.scratch_in_use = in_use;
    }

    /// Appends a step as it is.
    pub fn push(&mut self, step: Step) {
        self.unfinished |= matches!(step, Step::Send { .. } | Step::Receive { .. } | Step::ReceiveReduce { .. });
        self.schedule.steps.push(step);
    }

    pub fn send(&mut self, to: Peer, from: Span) {
        self.push(Step::Send { to, from });
    }

    pub fn receive(&mut self, from: Peer, into: Span) {
        self.push(Step::Receive { from, into });
    }

    pub fn receive_reduce(&mut self, from: Peer, operand: Span, into: Span, incoming_first: bool) {
        self.push(Step::ReceiveReduce { from, operand, into, incoming_first });
    }

    pub fn reduce(&mut self, left: Span, right: Span, into: Span) {
        if into.len > 0 {
            self.push(Step::Reduce { left, right, into });
        }
    }

    /// Copies to the start of `into`.
    pub fn copy(&mut self, from: Span, into: Span) {
        if from.len > 0 && from != into {
            // It goes ahead of short receives, at each of which the executor may wait. Unfinished steps share no bytes with it.
            let is_awaited = |step: &&Step| matches!(step, Step::Receive { into, .. } if into.len <= LONGEST_AWAITED);
            let steps = &mut self.schedule.steps;
            let place = steps.len() - steps.iter().rev().take_while(is_awaited).count();
            steps.insert(place, Step::Copy { from, into: into.part(0, from.len) });
        }
    }

    /// Copies `count` runs of bytes. Each side is its first run, and the distance to the next.
    pub fn copy_blocks(&mut self, count: usize, from: (Span, usize), into: (Span, usize)) {
        self.copy_runs(count, from, into, false);
    }

    /// Copies blocks of `bytes`, the first of which lands last.
    pub fn copy_reversed(&mut self, from: Span, into: Span, bytes: usize) {
        let first = |span: Span| (Span { len: bytes, ..span }, bytes);
        self.copy_runs(from.len.checked_div(bytes).unwrap_or(0), first(from), first(into), true);
    }

    fn copy_runs(&mut self, count: usize, from: (Span, usize), into: (Span, usize), reverses: bool) {
        if count == 1 {
            self.copy(from.0, into.0);
        } else if count > 1 && from.0.len > 0 {
            let all = |(first, stride): (Span, usize)| Span { len: (count - 1) * stride + first.len, ..first };
            let (strides, count) = ([from.1, into.1], count as u32);
            self.push(Step::CopyRuns { from: all(from), into: all(into), strides, count, reverses });
        }
    }

    /// Ends a first stage, whose findings are `findings`.
    pub fn find(&mut self, findings: Span) {
        self.schedule.findings = Some(findings);
    }

    pub fn wait(&mut self) {
        if core::mem::take(&mut self.unfinished) {
            self.schedule.steps.push(Step::Wait);
        }
    }

    /// Lets the last messages run on beside whatever comes next.
    pub fn drop_last_wait(&mut self) {
        self.unfinished |= self.schedule.steps.pop_if(|step| *step == Step::Wait).is_some();
    }

    pub fn without_empty_messages(&mut self, body: impl FnOnce(&mut Self)) {
        let start = self.schedule.steps.len();
        body(self);
        let mut steps = self.schedule.steps.split_off(start);
        steps.retain(|step| {
            !matches!(
                step,
                Step::Send { from: Span { len: 0, .. }, .. } | Step::Receive { into: Span { len: 0, .. }, .. }
            )
        });
        steps.dedup_by(|step, before| *step == Step::Wait && *before == Step::Wait);
        self.schedule.steps.append(&mut steps);
    }

    /// Starts `sends` and whatever `receives` starts. Short sends go first; long ones should find a posted receive.
    pub fn exchange(&mut self, sends: impl Iterator<Item = (Peer, Span)> + Clone, receives: impl FnOnce(&mut Self)) {
        if sends.clone().all(|(_, from)| from.len <= self.tuning.short_send) {
            sends.for_each(|(to, from)| self.send(to, from));
            receives(self);
        } else {
            receives(self);
            sends.for_each(|(to, from)| self.send(to, from));
        }
    }

    /// Starts one message each way.
    pub fn swap(&mut self, peer: Peer, from: Span, into: Span) {
        self.exchange(once((peer, from)), |plan| plan.receive(peer, into));
    }

    /// Whether `group` should trade notes of `bytes` through its slots.
    pub fn fits_slots(&self, group: &Group, bytes: usize) -> bool {
        self.has_slots(group) && bytes <= group.slot_bytes.min(self.tuning.short_note)
    }

    /// The same for data that is only moved.
    pub fn moves_by_slots(&self, group: &Group, bytes: usize) -> bool {
        self.fits_slots(group, bytes) && (group.size > 2 || bytes <= self.tuning.short_note_of_pair)
    }

    /// Whether a crowded `group` can write `bytes` once for all their readers, in one note.
    pub fn shares_in_one_note(&self, group: &Group, bytes: usize) -> bool {
        self.shares_long_data(group) && bytes <= group.slot_bytes
    }

    pub fn has_slots(&self, group: &Group) -> bool {
        group.slot_bytes > 0 && (2..=self.tuning.slot_ranks).contains(&group.size)
    }

    /// Whether `group` should pass long data through its slots. On a crowded host every copy takes its turn on a core,
    /// and a note is written once for all its readers.
    pub fn shares_long_data(&self, group: &Group) -> bool {
        self.crowded && group.size > 2 && self.has_slots(group)
    }

    /// Whether a message between each pair of `group` beats forwarding short blocks.
    pub fn is_small(&self, group: &Group) -> bool {
        group.size <= if self.crowded { self.tuning.crowded_radix / 2 } else { self.tuning.few_ranks }
    }

    /// Up to how many members long data go between any two, where forwarding them would need fewer connections.
    pub fn most_peers(&self, group: &Group) -> usize {
        if group.is_local { self.tuning.slot_ranks } else { self.tuning.few_ranks }
    }

    /// Whether each member should have three partners in a round of messages of `bytes`, which halves the rounds.
    pub fn has_radix_four(&self, group: &Group, bytes: usize) -> bool {
        let tuning = self.tuning;
        !self.crowded && !group.is_local && group.size > tuning.few_ranks && bytes <= tuning.short_between_hosts
    }

    pub fn signal(&mut self, group: &Group, round: Round, from: Span) {
        self.push(Step::Signal { level: group.level, round, from });
    }

    /// Awaits a whole note.
    pub fn read_note(&mut self, member: usize, into: Span) {
        self.push(Step::Await { from: member as u32, length: Some(into.len), offset: 0, into });
    }

    /// One round of slots: publishes `note`, and copies each other member's to `into(member)`.
    pub fn slot_round(&mut self, group: &Group, note: Span, into: impl Fn(usize) -> Span) {
        self.signal(group, Round::All, note);
        group.others().for_each(|member| self.read_note(member, into(member)));
    }

    /// The same where only member 0 reads. [`Planner::note_down`] must be the group's next round.
    pub fn notes_up(&mut self, group: &Group, note: Span, into: impl Fn(usize) -> Span) {
        self.signal(group, Round::Up, if group.me == 0 { Span::EMPTY } else { note });
        if group.me == 0 {
            group.others().for_each(|member| self.read_note(member, into(member)));
        }
    }

    /// Member 0 gives the others its `data`.
    pub fn note_down(&mut self, group: &Group, data: Span) {
        self.signal(group, Round::Down, if group.me == 0 { data } else { Span::EMPTY });
        if group.me > 0 {
            self.read_note(0, data);
        }
    }
}
