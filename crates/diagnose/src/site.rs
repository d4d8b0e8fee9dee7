//! Finds the user's call into Rankwire on a stack, and its source line.

use core::fmt;
use core::ptr::without_provenance_mut;
use std::borrow::ToOwned;
use std::boxed::Box;
use std::collections::BTreeMap;
use std::format;
use std::path::{Path, PathBuf};
use std::string::String;
use std::sync::{Mutex, PoisonError};
use std::vec::Vec;

use crate::loader::{function_start, locate};
use crate::on_large_stack;

/// Deeper than Rankwire's own frames go in an unoptimised build.
const MAX_FRAMES: usize = 96;
/// The crates whose frames lie between a user's call and a wait or an error.
const CRATES: [&str; 7] = ["capi", "diagnose", "engine", "io", "objects", "protocol", "rankwire"];
/// How the names begin of the libraries that lie between a program and the C library: ours, and other MPIs' for C++.
const BINDINGS: [&str; 7] =
    ["librankwire_fortran.", "libmpi.", "libmpifort.", "libmpi_mpifh.", "libmpicxx.", "libmpichcxx.", "libmpi_cxx."];

/// A place in the user's program that calls Rankwire.
#[derive(Debug)]
#[non_exhaustive]
pub struct Site {
    /// The function called, such as `MPI_Recv`, unless it was inlined and there is no debug information.
    pub call: Option<&'static str>,
    /// `file:line`, or else a function and an offset.
    pub place: &'static str,
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} at {}", self.call.unwrap_or("a call"), self.place)
    }
}

/// What one return address stands for. With inlining, it may be both a call and its place.
#[derive(Clone, Copy)]
struct Frame {
    /// The outermost of Rankwire's functions in it.
    call: Option<&'static str>,
    /// The user's innermost line in it.
    place: Option<&'static str>,
}

/// A program has only so many call sites, so each is resolved once and kept.
struct Known {
    frames: BTreeMap<usize, Frame>,
    sites: BTreeMap<(usize, Option<&'static str>), &'static Site>,
}

static KNOWN: Mutex<Known> = Mutex::new(Known { frames: BTreeMap::new(), sites: BTreeMap::new() });

/// Shows `visit` return addresses, the innermost first, until it answers `false`.
type Walk<'a> = &'a dyn Fn(&mut dyn FnMut(usize) -> bool);

fn walk_here(visit: &mut dyn FnMut(usize) -> bool) {
    backtrace::trace(|frame| visit(frame.ip().addr()));
}

fn find(walk: Walk<'_>) -> &'static Site {
    let Known { frames, sites } = &mut *KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut call, mut caller) = (None, None);
    walk(&mut |address| {
        let frame = *frames.entry(address).or_insert_with(|| Frame::at(address));
        (call, caller) = (frame.call.or(call), frame.place.map(|place| (address, place)));
        caller.is_none()
    });
    let (address, place) = caller.unwrap_or((0, "an unknown place"));
    sites.entry((address, call)).or_insert_with(|| Box::leak(Box::new(Site { call, place })))
}

impl Site {
    /// The call that this thread is in. The first look at a place reads debug information; later ones only unwind.
    pub fn here() -> &'static Self {
        on_large_stack(|| find(&walk_here))
    }
}

/// A thread's return addresses, for when the site may never be wanted.
#[derive(Clone, Debug)]
pub struct Stack(Vec<usize>);

impl Stack {
    /// This thread's.
    pub fn here() -> Self {
        let mut addresses = Vec::new();
        on_large_stack(|| {
            walk_here(&mut |address| {
                addresses.push(address);
                addresses.len() < MAX_FRAMES
            })
        });
        Self(addresses)
    }

    /// The call that the thread was in.
    pub fn site(&self) -> &'static Site {
        on_large_stack(|| find(&|visit| _ = self.0.iter().all(|&address| visit(address))))
    }
}

/// One function at an address; there are several if some were inlined.
struct Symbol {
    name: Option<String>,
    line: Option<(PathBuf, u32)>,
}

/// The innermost first, for the instruction before `address`.
fn symbols(address: usize) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    backtrace::resolve(without_provenance_mut(address), |symbol| {
        let line = symbol.filename().map(Path::to_owned).zip(symbol.lineno());
        symbols.push(Symbol { name: symbol.name().map(|name| format!("{name:#}")), line });
    });
    symbols
}

/// The name of the function that starts at `address`, unless its program is stripped.
pub fn function_at(address: usize) -> Option<String> {
    on_large_stack(|| symbols(address.wrapping_add(1))).pop()?.name
}

impl Symbol {
    fn is_in(&self, prefixes: &[&str]) -> bool {
        let name = self.name.as_deref().unwrap_or_default();
        // A trait's method is `<Type as Trait>::method`, and the type may be a parameter or a reference.
        let starts = |path: &str| prefixes.iter().any(|prefix| path.trim_start_matches(['<', '&']).starts_with(prefix));
        starts(name) || name.starts_with('<') && self.line.is_none() && name.split(" as ").skip(1).any(starts)
    }

    /// A profiler's wrapper counts too.
    fn is_ours(&self) -> bool {
        // The crates lie side by side, in the workspace and among Cargo's downloads.
        let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new(""));
        let is_our_file = |file: &Path| {
            let mut folders = file.strip_prefix(crates).into_iter().flatten().filter_map(|folder| folder.to_str());
            let is_ours = folders.next().is_some_and(|name| CRATES.contains(&name) || name.starts_with("rankwire-"));
            is_ours && folders.next() == Some("src")
        };
        let modules = [
            "rankwire::",
            "rankwire_engine::",
            "rankwire_io::",
            "rankwire_objects::",
            "rankwire_diagnose::",
            "mpi_abi::",
        ];
        self.is_in(&["MPI_", "PMPI_", "rankwire_MPI"])
            || self.is_in(&modules)
            || self.line.as_ref().is_some_and(|it| is_our_file(&it.0))
    }

    /// Whether it belongs to Rust's library, to the unwinder's, or to the one that switches stacks.
    fn is_runtime(&self) -> bool {
        let file = self.line.as_ref().and_then(|line| line.0.to_str()).unwrap_or_default();
        self.is_in(&["core::", "std::", "alloc::", "backtrace::", "__rust", "corosensei::", "stack_call_trampoline"])
            || ["/rustc/", "/rustlib/src/", "/backtrace-0.", "/corosensei-0."]
                .iter()
                .any(|folder| file.contains(folder))
    }
}

/// The last part of a path such as `rankwire::messages::<impl Comm>::send<u8>::{{closure}}`.
fn short_name(path: &str) -> Option<&'static str> {
    let mut depth = 0;
    let outside = |&letter: &char| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        depth == 0 && letter != '>'
    };
    let bare: String = path.replace("->", "").chars().filter(outside).collect();
    let name = bare.rsplit("::").find(|part| !part.is_empty() && !part.starts_with('{'))?;
    Some(name.replace("PMPI_", "MPI_").replace("rankwire_MPI", "MPI").leak())
}

impl Frame {
    fn at(address: usize) -> Self {
        let found = locate(address.wrapping_sub(1));
        // The C library is known by its exports, which saves reading its symbols.
        if found.module.starts_with("libmpi_abi") {
            return Self { call: found.export.as_deref().and_then(short_name), place: None };
        }
        if BINDINGS.iter().any(|start| found.module.starts_with(start)) {
            return Self { call: None, place: None };
        }
        let (mut symbols, mut call) = (symbols(address), None);
        if symbols.is_empty() {
            symbols.push(Symbol { name: found.export, line: None });
        }
        for symbol in symbols {
            if symbol.is_ours() {
                call = symbol.name.as_deref().and_then(short_name).or(call);
            } else if !symbol.is_runtime() {
                let place = match (symbol.line, symbol.name.zip(function_start(address))) {
                    (Some((file, line)), _) => {
                        let nearby = std::env::current_dir().ok().and_then(|here| file.strip_prefix(here).ok());
                        format!("{}:{line}", nearby.unwrap_or(&file).display())
                    }
                    (None, Some((function, start))) => format!("{function}+{:#x}", address - start),
                    (None, None) => format!("{}+{:#x}", found.module, address - found.module_start),
                };
                return Self { call, place: Some(place.leak()) };
            }
        }
        Self { call, place: None }
    }
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn a_call_is_named_as_the_user_wrote_it() {
        for (path, name) in [
            ("rankwire::messages::<impl rankwire::comm::Comm>::receive", "receive"),
            ("scope<(), fn() -> a::B>", "scope"),
            ("rankwire::lifecycle::run::{{closure}}", "run"),
            ("PMPI_Recv", "MPI_Recv"),
        ] {
            assert_eq!(short_name(path), Some(name));
        }
    }
}
