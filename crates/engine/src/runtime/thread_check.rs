//! Under `--check`, finds a call from a thread that the thread level forbids.

use std::cell::Cell;
use std::sync::{Mutex, OnceLock};

use rankwire_diagnose::Site;
use rankwire_diagnose::memory::ignore_this_thread;

use super::lifecycle::{ThreadLevel, enforced_level, is_main_thread};
use crate::base::{abort, locked};

static INITIALIZATION: OnceLock<&'static Site> = OnceLock::new();
static SERIALIZED: Mutex<Serialized> = Mutex::new(Serialized { is_shared: false, inside: None });

struct Serialized {
    /// A second thread has called, so it is worth finding the line of each call.
    is_shared: bool,
    /// The call that a thread is in.
    inside: Option<Option<&'static Site>>,
}

thread_local! {
    /// A reduction's function may make calls inside a call.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// The current call initializes MPI.
pub(super) fn note_initialization() {
    INITIALIZATION.get_or_init(Site::here);
}

fn refuse(level: &str, deed: &str) -> ! {
    let asked = INITIALIZATION.get().map(|site| format!(", which {site} asked for,")).unwrap_or_default();
    abort(1, &format!("{}: the thread level MPI_THREAD_{level}{asked} forbids a call {deed}", Site::here()))
}

/// This thread is about to take the engine. [`leave`] must follow.
pub(super) fn enter() {
    if DEPTH.replace(DEPTH.get() + 1) > 0 {
        return;
    }
    ignore_this_thread(true);
    match enforced_level() {
        ThreadLevel::Single if !is_main_thread() => refuse("SINGLE", "from a second thread"),
        ThreadLevel::Funneled if !is_main_thread() => refuse("FUNNELED", "from any thread but the main one"),
        ThreadLevel::Serialized => {
            let mut calls = locked(&SERIALIZED);
            if let Some(site) = calls.inside {
                let call = site.map_or("a call".into(), Site::to_string);
                refuse("SERIALIZED", &format!("while another thread is in {call}"));
            }
            calls.is_shared |= !is_main_thread();
            calls.inside = Some(calls.is_shared.then(Site::here));
        }
        _ => {}
    }
}

pub(super) fn leave() {
    if DEPTH.replace(DEPTH.get() - 1) == 1 {
        ignore_this_thread(false);
        if enforced_level() == ThreadLevel::Serialized {
            locked(&SERIALIZED).inside = None;
        }
    }
}
