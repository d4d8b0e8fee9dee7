//! Collective reads and writes.
//!
//! The file is cut into *windows*, which are dealt in turn to some of the ranks, the *aggregators*. In each round,
//! every rank tells each aggregator which stripes of one window are its own, and the data go straight between the
//! user's memory and their place in the aggregator's copy of the window. Rounds start at the first byte that any rank
//! has left, so holes cost nothing.

use std::ops::Range;
use std::sync::Mutex;

use rankwire_datatype::{Datatype, Primitive};
use rankwire_engine::{Buffer, RequestId, Result};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::coverage::Coverage;
use crate::driving::{finish_all, lock};
use crate::independent::Portion;
use crate::representation::primitive;
use crate::storage::Storage;
use crate::team::{Channel, Team, Topic, Values, readable, writable};
use crate::tiling::Stripe;
use crate::{Direction, Hints};

/// Runs this long are large accesses already, and passing them on would only add a copy.
const LONG_RUN_BYTES: u64 = 256 << 10;
/// A datatype for a stripe costs about as much to build as this many entries in a list of runs.
const RUNS_A_DATATYPE: u64 = 16;
/// In place of an offset, from a rank that has no bytes left.
const NOTHING_LEFT: u64 = u64::MAX;
/// A window up to this size is kept for the next call. Faulting 128 KiB in afresh doubled the time of a write.
const KEPT_WINDOW_BYTES: usize = 4 << 20;

static SPARE_WINDOW: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// What a rank tells each other rank in a round.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Notice {
    /// How many it has in that rank's window.
    stripes: u64,
    /// Its first byte after this round.
    next_offset: u64,
}

#[derive(Clone, Copy)]
struct Plan {
    first_offset: u64,
    window_bytes: u64,
    aggregators: u64,
}

impl Plan {
    /// There is none unless the ranks' spans overlap and some rank has short runs. Rank 0's hints count.
    fn new(all_values: &[Values]) -> Option<Self> {
        let [.., window_bytes, aggregators] = all_values[0];
        let mut spans: Vec<_> =
            all_values.iter().map(|values| (values[0], values[1])).filter(|span| span.0 < span.1).collect();
        spans.sort_unstable();
        let interleave = spans.windows(2).any(|pair| pair[1].0 < pair[0].1);
        let is_worthwhile = aggregators > 0 && interleave && all_values.iter().any(|values| values[2] != 0);
        is_worthwhile.then(|| Self { first_offset: spans[0].0, window_bytes, aggregators })
    }

    /// They are spread evenly over the ranks, and so over the hosts.
    fn aggregator(self, window: u64, team: Team) -> usize {
        (window % self.aggregators * team.size as u64 / self.aggregators) as usize
    }
}

/// Moves every rank's portion, and says how many bytes this rank's had.
pub(crate) async fn move_together(team: Team, hints: Hints, portion: Result<Portion<'_>>) -> Result<usize> {
    let is_read = portion.as_ref().is_ok_and(|portion| portion.direction == Direction::Read);
    let topic = if is_read { Topic::Read } else { Topic::Write };
    let values = portion.as_ref().map_err(Clone::clone).map(|portion| {
        let Range { start, end } = if can_be_shared(portion) { portion.span.clone() } else { 0..0 };
        let has_gaps = end - start > portion.positions.end - portion.positions.start;
        let has_short_runs = has_gaps && portion.tiling.mean_run_bytes < LONG_RUN_BYTES;
        let aggregators = if hints.two_phase { hints.aligned_aggregators() } else { 0 };
        [start, end, has_short_runs.into(), hints.aligned_window_bytes(), aggregators]
    });
    let plan = Plan::new(&team.agree(topic, values).await?);
    let mut portion = portion?;
    let moved = match plan {
        None => portion.move_alone().await,
        Some(plan) => {
            let moved = share(&mut portion).await;
            run_rounds(team, plan, portion).await.and(moved)
        }
    };
    team.confirm(topic, moved).await
}

/// An atomic access needs its own lock, and a window must be one range of a rank's positions.
fn can_be_shared(portion: &Portion) -> bool {
    let Portion { storage, tiling, positions, exclusion, .. } = portion;
    exclusion.is_none() && storage.is_regular && !positions.is_empty() && tiling.rises(positions)
}

/// How many bytes the portion moves. It keeps only the positions that it leaves to the aggregators.
async fn share(portion: &mut Portion<'_>) -> Result<usize> {
    let Range { start, end } = portion.positions;
    if !can_be_shared(portion) {
        let moved = portion.move_alone().await;
        portion.positions.end = start;
        return moved;
    }
    let end = match portion.direction {
        Direction::Read => portion.storage.size().map(|size| portion.tiling.first_from(start..end, size)),
        Direction::Write => Ok(end),
    };
    portion.positions.end = end.clone().unwrap_or(start);
    end.map(|end| (end - start) as usize)
}

/// After an error it still takes part in every round.
async fn run_rounds(team: Team, plan: Plan, portion: Portion<'_>) -> Result<()> {
    let Portion { storage, tiling, direction, positions, memory, .. } = portion;
    let window = std::mem::take(&mut *lock(&SPARE_WINDOW));
    let mut aggregator = Aggregator { team, storage, direction, window, outcome: Ok(()) };
    let (mut position, mut first_offset) = (positions.start, plan.first_offset);
    while first_offset != NOTHING_LEFT {
        let mut shares = Vec::new();
        for window in (first_offset / plan.window_bytes..).take(plan.aggregators as usize) {
            let end = tiling.first_from(position..positions.end, (window + 1) * plan.window_bytes);
            if end > position {
                let data = memory.part((position - positions.start) as usize, (end - position) as usize);
                shares.push((plan.aggregator(window, team), tiling.stripes(position..end).collect::<Vec<_>>(), data));
                position = end;
            }
        }
        let next_offset = if position < positions.end { tiling.offset(position)? } else { NOTHING_LEFT };
        let mut notices = vec![Notice { stripes: 0, next_offset }; team.size];
        shares.iter().for_each(|(rank, stripes, _)| notices[*rank].stripes = stripes.len() as u64);
        team.all_to_all(&mut notices).await?;
        first_offset = notices.iter().map(|notice| notice.next_offset).min().unwrap_or(NOTHING_LEFT);

        let mut requests = Vec::new();
        for (rank, stripes, data) in &shares {
            // SAFETY: the shares are kept until the requests have ended, below.
            requests.push(team.send(*rank, Channel::Stripes, unsafe { readable(&stripes[..]) }));
            requests.push(match direction {
                Direction::Read => team.receive(Some(*rank), Channel::Data, data.clone()),
                Direction::Write => team.send(*rank, Channel::Data, data.clone()),
            });
        }
        let served = aggregator.serve(&notices).await;
        finish_all(requests).await.and(served)?;
    }
    if aggregator.window.capacity() <= KEPT_WINDOW_BYTES {
        *lock(&SPARE_WINDOW) = aggregator.window;
    }
    aggregator.outcome
}

struct Aggregator<'a> {
    team: Team,
    storage: &'a Storage,
    direction: Direction,
    window: Vec<u8>,
    /// The file's first error. Nothing is read or written after it.
    outcome: Result<()>,
}

impl Aggregator<'_> {
    /// Reads or writes this round's window, if any rank has stripes in it. It fails only if a link does.
    async fn serve(&mut self, notices: &[Notice]) -> Result<()> {
        let team = self.team;
        let clients = notices.iter().enumerate().filter(|(_, notice)| notice.stripes > 0);
        let mut lists: Vec<_> =
            clients.map(|(rank, notice)| (rank, vec![Stripe::new_zeroed(); notice.stripes as usize])).collect();
        let receive = |(rank, stripes): &mut (usize, Vec<Stripe>)| {
            // SAFETY: the requests are awaited at once.
            team.receive(Some(*rank), Channel::Stripes, unsafe { writable(&mut stripes[..]) })
        };
        let requests: Vec<_> = lists.iter_mut().map(receive).collect();
        finish_all(requests).await?;

        let Some(start) = lists.iter().map(|(_, stripes)| stripes[0].offset).min() else { return Ok(()) };
        let end = lists.iter().map(|(_, stripes)| stripes[stripes.len() - 1].end()).max().unwrap_or(start);
        self.window.resize((end - start) as usize, 0);
        lists.iter_mut().flat_map(|(_, stripes)| stripes).for_each(|stripe| stripe.offset -= start);

        if self.direction == Direction::Read && self.outcome.is_ok() {
            self.outcome = self.storage.read(start, &mut self.window).map(|read| self.window[read..].fill(0));
        }
        let requests: Vec<_> = lists.iter().map(|(rank, stripes)| self.start_data(*rank, stripes)).collect();
        finish_all(requests).await?;
        if self.direction == Direction::Write && self.outcome.is_ok() {
            let mut coverage = Coverage::new(self.window.len());
            let runs = lists.iter().flat_map(|(_, stripes)| stripes).flat_map(|stripe| stripe.runs());
            runs.for_each(|run| coverage.add(run.start as usize..run.end as usize));
            let write = |run: Range<usize>| self.storage.write(start + run.start as u64, &self.window[run]);
            self.outcome = coverage.runs().try_for_each(write);
        }
        Ok(())
    }

    /// Starts the message between `rank` and its stripes of the window. The caller leaves the window alone meanwhile.
    fn start_data(&mut self, rank: usize, stripes: &[Stripe]) -> Result<RequestId> {
        assert!(stripes.iter().all(|stripe| stripe.end() <= self.window.len() as u64), "a stripe outside its window");
        let datatype = datatype_of(stripes).expect("a window is too small for anything to overflow");
        // SAFETY: the stripes lie in the window. Where two ranks write one byte, the engine stores one after the other.
        let place = unsafe { Buffer::typed(self.window.as_mut_ptr(), 1, &datatype) };
        match self.direction {
            Direction::Read => self.team.send(rank, Channel::Data, place),
            Direction::Write => self.team.receive(Some(rank), Channel::Data, place),
        }
    }
}

fn datatype_of(stripes: &[Stripe]) -> Result<Datatype, rankwire_datatype::Error> {
    // Only this type matches whatever the other side holds.
    let byte = primitive(Primitive::Packed);
    if stripes.iter().map(|stripe| stripe.times).sum::<u64>() < stripes.len() as u64 * RUNS_A_DATATYPE {
        let runs = stripes.iter().flat_map(|stripe| stripe.runs());
        let (lengths, starts): (Vec<_>, Vec<_>) =
            runs.map(|run| ((run.end - run.start) as usize, run.start as isize)).unzip();
        return Datatype::hindexed(&lengths, &starts, byte);
    }
    let vector =
        |each: &Stripe| Datatype::hvector(each.times as usize, each.length as usize, each.stride as isize, byte);
    let vectors = stripes.iter().map(vector).collect::<Result<Vec<_>, _>>()?;
    let starts: Vec<_> = stripes.iter().map(|stripe| stripe.offset as isize).collect();
    Datatype::structure(&vec![1; stripes.len()], &starts, &vectors)
}
