//! Recognises a call site in nanoseconds, where unwinding takes microseconds.
//!
//! The first call from a site is unwound, which shows where on the stack each return address lies. A later call with the
//! same stack pointer is from that site if those words hold the same addresses.

use core::cell::{Cell, RefCell};
use core::hash::{Hash, Hasher};
use std::vec::Vec;

use rustc_hash::{FxHashMap, FxHasher};

use super::python::{self, PythonFrame};
use super::{Live, MAX_WRAPPERS, SITE_FRAMES, Site, Walk, with_resolver};

/// At this many entries, a few megabytes, a cache starts again. Only recursion and arrays on the stack come near it.
const MAX_ENTRIES: usize = 1 << 16;
const WORD: usize = size_of::<usize>();
/// A return address lies within this many words of one end of its frame.
const SEARCHED_WORDS: usize = 32;
/// Arm may keep a signature in the other bits of a return address.
const ADDRESS_BITS: usize = usize::MAX >> usize::BITS.saturating_sub(48);

/// A word of the stack that held a return address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot {
    address: usize,
    value: usize,
}

/// What follows from the slots that have matched so far.
#[derive(Clone, Copy)]
enum Next<T> {
    Unknown,
    Node(u32),
    Site(T),
    /// The site depends on Python's frames too.
    Python,
}

struct Node<T> {
    slot: Slot,
    matched: Next<T>,
    /// Another node to try if the slot holds something else.
    otherwise: Option<u32>,
}

/// Keeps a `T` for each site that one thread has called from.
pub struct SiteCache<T> {
    /// By stack pointer.
    roots: FxHashMap<usize, Next<T>>,
    nodes: Vec<Node<T>>,
    /// By the last node, and a hash of Python's frames.
    python: FxHashMap<(u32, u64), T>,
}

impl<T> Default for SiteCache<T> {
    fn default() -> Self {
        Self { roots: FxHashMap::default(), nodes: Vec::new(), python: FxHashMap::default() }
    }
}

/// # Safety
/// `address` is aligned, and lies in this thread's stack.
#[inline(always)]
unsafe fn stack_word(address: usize) -> usize {
    // SAFETY: passed on to the caller.
    unsafe { core::ptr::with_exposed_provenance::<usize>(address).read_volatile() }
}

fn python_hash() -> u64 {
    let mut hasher = FxHasher::default();
    python::positions(MAX_WRAPPERS + SITE_FRAMES, |position| position.hash(&mut hasher));
    hasher.finish()
}

impl<T: Copy> SiteCache<T> {
    /// What `make` gives for [`Site::here`]. It is asked again only for a stack that is new, or has been forgotten.
    #[inline(never)]
    pub fn here(&mut self, make: impl FnOnce(&'static Site) -> T) -> T {
        let marker = 0_u8;
        let pointer = core::ptr::from_ref(core::hint::black_box(&marker)).addr();
        // The marker must outlive the call, so that this frame is still there to be unwound.
        let found = self.recall(pointer).unwrap_or_else(|| self.learn(pointer, make));
        core::hint::black_box(&marker);
        found
    }

    #[inline(always)]
    fn recall(&self, pointer: usize) -> Option<T> {
        let Next::Node(mut index) = *self.roots.get(&pointer)? else { return None };
        loop {
            let node = &self.nodes[index as usize];
            // SAFETY: it lay in a frame of this stack when the stack pointer and all frames below it were the same.
            if unsafe { stack_word(node.slot.address) } != node.slot.value {
                index = node.otherwise?;
                continue;
            }
            match node.matched {
                Next::Node(next) => index = next,
                Next::Site(found) => return Some(found),
                Next::Python => return self.python.get(&(index, python_hash())).copied(),
                Next::Unknown => return None,
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, pointer: usize, make: impl FnOnce(&'static Site) -> T) -> T {
        let walk = NotedWalk::default();
        let made = make(with_resolver(|resolver| resolver.find(&walk, SITE_FRAMES)));
        if self.nodes.len() + self.python.len() >= MAX_ENTRIES {
            *self = Self::default();
        }
        let mut last = None;
        for slot in walk.slots_above(pointer).unwrap_or_default() {
            last = Some(self.node_after(pointer, last, slot));
        }
        if let Some(last) = last {
            self.nodes[last as usize].matched = if walk.has_python.get() {
                self.python.insert((last, python_hash()), made);
                Next::Python
            } else {
                Next::Site(made)
            };
        }
        made
    }

    /// Finds or adds the node for `slot` among those that follow `parent`.
    fn node_after(&mut self, pointer: usize, parent: Option<u32>, slot: Slot) -> u32 {
        let link = parent.map_or(self.roots.get(&pointer).copied(), |it| Some(self.nodes[it as usize].matched));
        let first = if let Some(Next::Node(first)) = link { Some(first) } else { None };
        let mut siblings = core::iter::successors(first, |&it| self.nodes[it as usize].otherwise);
        if let Some(known) = siblings.find(|&it| self.nodes[it as usize].slot == slot) {
            return known;
        }
        let index = self.nodes.len() as u32;
        self.nodes.push(Node { slot, matched: Next::Unknown, otherwise: first });
        match parent {
            Some(parent) => self.nodes[parent as usize].matched = Next::Node(index),
            None => _ = self.roots.insert(pointer, Next::Node(index)),
        }
        index
    }
}

/// This thread's frames, with a note of those that were looked at.
#[derive(Default)]
struct NotedWalk {
    /// The address to which each returns, and its stack pointer.
    frames: RefCell<Vec<(usize, usize)>>,
    has_python: Cell<bool>,
}

impl Walk for NotedWalk {
    fn addresses(&self, visit: &mut dyn FnMut(usize) -> bool) {
        backtrace::trace(|frame| {
            self.frames.borrow_mut().extend((!frame.ip().is_null()).then(|| (frame.ip().addr(), frame.sp().addr())));
            visit(frame.ip().addr())
        });
    }

    fn python_frames(&self, visit: &mut dyn FnMut(&PythonFrame) -> bool) {
        self.has_python.set(python::module_start().is_some());
        Live.python_frames(visit);
    }
}

impl NotedWalk {
    /// The slots from the frame that holds `pointer` outwards. `None` if one is not found, as across a signal's frame.
    fn slots_above(&self, pointer: usize) -> Option<Vec<Slot>> {
        let frames = self.frames.borrow();
        let extents = frames.windows(2).map(|pair| (pair[0].1..pair[1].1, pair[1].0));
        let slot = |(extent, value): (core::ops::Range<usize>, usize)| {
            // x86 pushes it first. On Arm, Clang saves it near the top of the frame, and GCC near the bottom.
            let words = extent.step_by(WORD);
            let mut ends = words.clone().rev().take(SEARCHED_WORDS).chain(words.take(SEARCHED_WORDS));
            ends.find_map(|address| {
                // SAFETY: it lies between the stack pointers of two frames that are under way.
                let word = unsafe { stack_word(address) };
                (word & ADDRESS_BITS == value & ADDRESS_BITS).then_some(Slot { address, value: word })
            })
        };
        extents.skip_while(|(extent, _)| !extent.contains(&pointer)).map(slot).collect()
    }
}
