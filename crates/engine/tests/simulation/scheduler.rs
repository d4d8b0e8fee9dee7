//! Runs blocking programs as coroutines of one thread, on a virtual clock.
//!
//! A program's *turn* lasts until it spins, yields or sleeps. The seed then chooses how much time has passed and whose
//! turn is next.

use std::cell::Cell;
use std::time::{Duration, Instant};

use corosensei::CoroutineResult::{Return, Yield};
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use fastrand::Rng;
use rankwire_engine::Platform;

/// For each program. The longest run that ends takes less than a fifth of it.
const MOST_TURNS: usize = 100_000;
/// Most turns take up to this long, and one in [`SELDOM`] up to [`LONG_TURN`]. So waits reach each stage of the
/// engine's policy, from spinning to checking in, within some hundreds of turns.
const SHORT_TURN: Duration = Duration::from_micros(20);
const LONG_TURN: Duration = Duration::from_millis(8);
const SELDOM: u32 = 32;
/// A program that is delayed lets each of the others have up to this many turns.
const LONGEST_DELAY: usize = 24;

/// Why a program has ended its turn.
enum Pause {
    Sleep(Duration),
    Dawdle,
    DieAfter(usize),
}

thread_local! {
    static CLOCK: Cell<Instant> = Cell::new(Instant::now());
    /// That of the program whose turn it is.
    static YIELDER: Cell<Option<*const Yielder<(), Pause>>> = const { Cell::new(None) };
}

/// Outside [`run`] it does nothing.
fn pause(reason: Pause) {
    if let Some(yielder) = YIELDER.take() {
        // SAFETY: it is set only during its own coroutine's turn.
        unsafe { &*yielder }.suspend(reason);
        YIELDER.set(Some(yielder));
    }
}

/// Stands for computing: the caller may make no progress for a while.
pub fn dawdle() {
    pause(Pause::Dawdle);
}

/// Has the caller killed after so many more turns, unless it has returned by then.
pub fn die_after(turns: usize) {
    pause(Pause::DieAfter(turns));
}

pub struct Virtual;

impl Platform for Virtual {
    fn now() -> Instant {
        CLOCK.get()
    }

    fn spin() {
        Self::sleep(Duration::ZERO);
    }

    fn yield_now() {
        Self::sleep(Duration::ZERO);
    }

    fn sleep(time: Duration) {
        pause(Pause::Sleep(time));
    }
}

/// What the scheduler's owner must see to.
pub enum Event {
    Killed,
    /// It is the turn of a program that has returned.
    Idle,
}

struct Process<R> {
    coroutine: Coroutine<(), Pause, R>,
    result: Option<R>,
    wakes_at: Instant,
    turns_to_miss: usize,
    turns_to_live: Option<usize>,
}

/// Runs `program` with each number below `count`, until all have returned or been killed. The killed have no result.
pub fn run<R>(
    count: usize,
    seed: u64,
    program: impl Fn(usize) -> R,
    mut on: impl FnMut(Event, usize),
) -> Vec<Option<R>> {
    let (program, mut rng) = (&program, Rng::with_seed(seed));
    let process = |number| {
        let body = move |yielder: &Yielder<(), Pause>, ()| {
            YIELDER.set(Some(yielder));
            let result = program(number);
            YIELDER.set(None);
            result
        };
        // SAFETY: the coroutines are dropped before this function returns, and so before `program` is.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(DefaultStack::default(), body) };
        Process { coroutine, result: None, wakes_at: CLOCK.get(), turns_to_miss: 0, turns_to_live: None }
    };
    let mut processes: Vec<Process<R>> = (0..count).map(process).collect();
    let mut unfinished: Vec<usize> = (0..count).collect();
    for _ in 0..MOST_TURNS * count {
        if unfinished.is_empty() {
            return processes.into_iter().map(|process| process.result).collect();
        }
        let longest = if rng.u32(..SELDOM) == 0 { LONG_TURN } else { SHORT_TURN };
        let (now, number) = (CLOCK.get() + longest * rng.u32(..=100) / 100, rng.usize(..count));
        CLOCK.set(now);
        let process = &mut processes[number];
        if process.result.is_some() {
            on(Event::Idle, number);
        } else if process.turns_to_miss > 0 {
            process.turns_to_miss -= 1;
        } else if process.wakes_at <= now && process.turns_to_live != Some(0) {
            process.take_turn(now, &mut rng);
            if process.result.is_some() {
                unfinished.retain(|&other| other != number);
            } else if process.turns_to_live == Some(0) {
                unfinished.retain(|&other| other != number);
                on(Event::Killed, number);
            }
        }
    }
    panic!("ranks {unfinished:?} get nowhere");
}

impl<R> Process<R> {
    fn take_turn(&mut self, now: Instant, rng: &mut Rng) {
        self.turns_to_live = self.turns_to_live.map(|turns| turns - 1);
        let mut is_delayed = rng.u32(..SELDOM) == 0;
        match self.coroutine.resume(()) {
            Yield(Pause::Sleep(time)) => self.wakes_at = now + time,
            Yield(Pause::Dawdle) => is_delayed |= rng.bool(),
            Yield(Pause::DieAfter(turns)) => self.turns_to_live = Some(turns),
            Return(result) => self.result = Some(result),
        }
        self.turns_to_miss = if is_delayed { rng.usize(..=LONGEST_DELAY) } else { 0 };
    }
}
