//! Finds the user's call into Rankwire on a stack, its source line, and the lines that led there.

#[allow(unsafe_code)]
mod cache;
mod frame;
#[allow(unsafe_code)]
mod loader;
#[allow(unsafe_code)]
mod python;

use core::cell::RefCell;
use core::fmt;
use std::boxed::Box;
use std::collections::BTreeMap;
use std::format;
use std::string::String;
use std::sync::{Mutex, PoisonError};
use std::vec::Vec;

pub use cache::SiteCache;
use frame::{Frame, Owner};
pub use frame::{function_at, module_at};
use python::PythonFrame;

use crate::{Activity, on_large_stack};

/// Deeper than Rankwire's own frames go in an unoptimised build, with room for the program's.
const MAX_ADDRESSES: usize = 160;
/// A site has this many of the program's frames: its place, and the callers of that.
const SITE_FRAMES: usize = 4;
/// The search for them gives up after this many frames of libraries.
const MAX_WRAPPERS: usize = 32;
/// A whole stack is cut off after this many lines.
const STACK_LINES: usize = 20;

/// A place in the user's program that calls Rankwire. It prints as `MPI_Recv at halo.c:7 (called from main.c:20)`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Site {
    /// The function called, such as `MPI_Recv`, unless it was inlined and there is no debug information.
    pub call: Option<&'static str>,
    /// `file:line`, or else a function and an offset.
    pub place: &'static str,
    /// The program's lines that led there, and then the wrappers between it and MPI, such as
    /// `called from main.py:20; through mpi4py`. It may be empty.
    pub path: &'static str,
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.without_path())?;
        if self.path.is_empty() { Ok(()) } else { write!(formatter, " ({})", self.path) }
    }
}

impl Site {
    /// The place of a site that has none of the program's frames.
    pub const UNKNOWN_PLACE: &str = "an unknown place";

    /// For a call whose place is not worth finding.
    pub const UNKNOWN: Self = Self { call: None, place: Self::UNKNOWN_PLACE, path: "" };

    /// The call that this thread is in. The first look at a place reads debug information; later ones are [cached](SiteCache).
    pub fn here() -> &'static Self {
        std::thread_local!(static KNOWN: RefCell<SiteCache<&'static Site>> = RefCell::default());
        // A thread may call MPI while it ends, when its cache is gone.
        let cached = KNOWN.try_with(|known| known.try_borrow_mut().ok().map(|mut known| known.here(|site| site)));
        cached.ok().flatten().unwrap_or_else(|| with_resolver(|resolver| resolver.find(&Live, SITE_FRAMES)))
    }

    /// The same with no callers.
    pub fn innermost() -> &'static Self {
        with_resolver(|resolver| resolver.find(&Live, 1))
    }

    /// The call and its place.
    pub fn without_path(&self) -> String {
        format!("{} at {}", self.call.unwrap_or("a call"), self.place)
    }

    /// A thread that is here, and waits for that.
    pub fn activity(&self, awaits: String) -> Activity {
        Activity { site: self.without_path(), awaits, path: self.path.into() }
    }

    /// `text`, and the path on a line below it.
    pub fn with_path_below(&self, text: String) -> String {
        if self.path.is_empty() { text } else { format!("{text}\n    {}", self.path) }
    }
}

/// A thread's frames, the innermost first. Each method goes on until `visit` answers `false`.
trait Walk {
    fn addresses(&self, visit: &mut dyn FnMut(usize) -> bool);
    fn python_frames(&self, visit: &mut dyn FnMut(&PythonFrame) -> bool);
}

/// This thread, now.
struct Live;

impl Walk for Live {
    fn addresses(&self, visit: &mut dyn FnMut(usize) -> bool) {
        backtrace::trace(|frame| visit(frame.ip().addr()));
    }

    fn python_frames(&self, visit: &mut dyn FnMut(&PythonFrame) -> bool) {
        python::walk(visit);
    }
}

/// A thread's frames, kept with no look at debug information, for when the site may never be wanted.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    addresses: Vec<usize>,
    python_frames: Vec<PythonFrame>,
}

impl Walk for Stack {
    fn addresses(&self, visit: &mut dyn FnMut(usize) -> bool) {
        _ = self.addresses.iter().all(|&address| visit(address));
    }

    fn python_frames(&self, visit: &mut dyn FnMut(&PythonFrame) -> bool) {
        _ = self.python_frames.iter().all(visit);
    }
}

impl Stack {
    /// This thread's.
    pub fn here() -> Self {
        let mut stack = Self::default();
        on_large_stack(|| {
            Live.addresses(&mut |address| {
                stack.addresses.push(address);
                stack.addresses.len() < MAX_ADDRESSES
            });
            Live.python_frames(&mut |frame| {
                stack.python_frames.push(frame.clone());
                stack.python_frames.len() < MAX_WRAPPERS
            });
        });
        stack
    }

    /// The frame of one instruction.
    pub fn of_instruction(instruction: usize) -> Self {
        // Any other address is one to return to, and stands for the instruction before it.
        Self { addresses: std::vec![instruction.wrapping_add(1)], ..Self::default() }
    }

    /// For a signal's handler: this thread's, from the `instruction` that the signal has interrupted.
    pub fn interrupted_at(instruction: usize) -> Self {
        let Self { addresses, python_frames } = Self::here();
        let mut stack = Self { python_frames, ..Self::of_instruction(instruction) };
        stack.addresses.extend(addresses.into_iter().skip_while(|&address| address != instruction).skip(1));
        stack
    }

    /// The call that the thread was in.
    pub fn site(&self) -> &'static Site {
        with_resolver(|resolver| resolver.site(self))
    }
}

/// Reads debug information. A program has only so many call sites, so each is resolved once and kept for good.
///
/// The process has one, behind a lock. Code that may have interrupted its holder makes another.
#[derive(Default)]
pub struct Resolver {
    native: BTreeMap<usize, &'static [Frame]>,
    python: BTreeMap<PythonFrame, &'static Frame>,
    /// By the addresses of the frames that they are made of.
    sites: BTreeMap<Vec<usize>, &'static Site>,
}

fn with_resolver<R>(work: impl FnOnce(&mut Resolver) -> R) -> R {
    static RESOLVER: Mutex<Option<Resolver>> = Mutex::new(None);
    on_large_stack(|| work(RESOLVER.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default()))
}

impl Resolver {
    /// Shows `visit` the frames until it answers `false`. Python's stand in for its interpreter's.
    fn frames(&mut self, walk: &dyn Walk, visit: &mut dyn FnMut(&'static Frame) -> bool) {
        let mut wants_more = true;
        walk.addresses(&mut |address| {
            let frames = *self.native.entry(address).or_insert_with(|| Frame::at(address).leak());
            address != 0
                && frames.iter().all(|frame| {
                    wants_more = frame.owner == Owner::Interpreter || visit(frame) && !frame.is_main();
                    wants_more && frame.owner != Owner::Interpreter
                })
        });
        if wants_more {
            walk.python_frames(&mut |frame| match self.python.get(frame) {
                Some(known) => visit(known),
                None => visit(self.python.entry(frame.clone()).or_insert(Box::leak(Box::new(Frame::of_python(frame))))),
            });
        }
    }

    /// The call that a thread was in.
    pub fn site(&mut self, stack: &Stack) -> &'static Site {
        self.find(stack, SITE_FRAMES)
    }

    fn find(&mut self, walk: &dyn Walk, wanted: usize) -> &'static Site {
        let (mut call, mut outside, mut own) = (None, Vec::new(), 0);
        self.frames(walk, &mut |frame| {
            match frame.owner {
                Owner::Rankwire if outside.is_empty() => call = frame.function.or(call),
                Owner::Rankwire | Owner::Runtime | Owner::Interpreter => {}
                owner => {
                    outside.push(frame);
                    let is_own = matches!(owner, Owner::Source | Owner::Executable);
                    own += usize::from(is_own || owner == Owner::Library && wanted == 1);
                }
            }
            own < wanted && outside.len() < own + MAX_WRAPPERS
        });
        // The best kind of frame that there is counts as the program's.
        let grade = |frame: &Frame| match frame.owner {
            Owner::Source => 0,
            Owner::Library | Owner::Executable => 1,
            _ => 2,
        };
        let best = outside.iter().map(|frame| grade(frame)).min();
        let first = outside.iter().position(|frame| Some(grade(frame)) == best).unwrap_or(0);
        let own = outside.iter().copied().filter(|frame| Some(grade(frame)) == best).take(wanted);
        let wrappers = outside[..first].first().into_iter().chain(outside[..first].last()).copied();

        let identities = own.clone().chain(wrappers.clone()).map(|frame| core::ptr::from_ref(frame).addr());
        let key = identities.chain(call.map(|call| call.as_ptr().addr())).collect();
        self.sites.entry(key).or_insert_with(|| {
            let place = own.clone().next().map_or(Site::UNKNOWN_PLACE, |frame| frame.place);
            let callers = list("called from", own.skip(1).map(|frame| frame.short_place().into()));
            let parts = Vec::from_iter(callers.into_iter().chain(list("through", wrappers.map(Frame::wrapper_name))));
            Box::leak(Box::new(Site { call, place, path: parts.join("; ").leak() }))
        })
    }

    /// A line for each frame, the innermost first. Rankwire's are one line, and so are those of a recursion.
    pub fn lines(&mut self, stack: &Stack) -> Vec<String> {
        let mut frames: Vec<&Frame> = Vec::new();
        self.frames(stack, &mut |frame| {
            let last = frames.last().map(|last| last.owner);
            match frame.owner {
                Owner::Rankwire if frame.function.is_none() => {}
                // Of a row of these, the outermost is the one that the program has called.
                Owner::Rankwire | Owner::Runtime
                    if last.is_none_or(|it| it == Owner::Runtime || it == Owner::Rankwire) =>
                {
                    frames.pop();
                    frames.push(frame);
                }
                Owner::Runtime => {}
                _ => frames.push(frame),
            }
            true
        });
        let line = |same: &[&Frame]| match same.len() {
            1 => same[0].line(),
            _ => format!("{}, again and again", same[0].line()),
        };
        let mut lines: Vec<String> = frames.chunk_by(|one, next| core::ptr::eq(*one, *next)).map(line).collect();
        if lines.len() > STACK_LINES {
            lines.splice(STACK_LINES.., ["and more".into()]);
        }
        lines
    }
}

fn list(words: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let mut items = Vec::from_iter(items);
    items.dedup();
    (!items.is_empty()).then(|| format!("{words} {}", items.join(", ")))
}
