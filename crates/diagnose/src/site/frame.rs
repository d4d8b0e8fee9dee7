//! What one address of code stands for, and whose code it is.

use core::ptr::without_provenance_mut;
use std::borrow::ToOwned;
use std::format;
use std::path::{Path, PathBuf};
use std::string::String;
use std::vec::Vec;

use super::loader::{CodeLocation, export_at, function_start, locate};
use super::python::{self, PythonFrame};
use crate::on_large_stack;

/// The crates whose frames lie between a user's call and a wait or an error.
const CRATES: [&str; 7] = ["capi", "diagnose", "engine", "io", "objects", "protocol", "rankwire"];
/// How the names begin of the libraries that lie between a program and the C library: ours, and other MPIs' for C++.
const BINDINGS: [&str; 7] =
    ["librankwire_fortran.", "libmpi.", "libmpifort.", "libmpi_mpifh.", "libmpicxx.", "libmpichcxx.", "libmpi_cxx."];

/// How the names begin of the C library, the languages' runtimes, and libfabric, in which a rank may wait.
const RUNTIMES: [&str; 15] = [
    "ld-linux",
    "libasan.",
    "libc++.",
    "libc.",
    "libfabric.",
    "libffi",
    "libgcc_s",
    "libgfortran",
    "libgomp",
    "libiomp5.",
    "libm.",
    "libomp.",
    "libpthread",
    "libstdc++.",
    "linux-vdso.",
];
/// Where installed packages lie, and how many folders lie between that and a package's own.
const PACKAGE_FOLDERS: [(&str, usize); 8] = [
    ("/site-packages/", 0),
    ("/dist-packages/", 0),
    ("/lib-dynload/", 0),
    ("/lib/python3.", 1),
    ("/lib64/python3.", 1),
    ("/registry/src/", 1),
    ("/git/checkouts/", 0),
    ("/usr/include/", 0),
];

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Rankwire,
    /// The C library's, or a language's.
    Runtime,
    /// Python's interpreter, whose own frames say more.
    Interpreter,
    /// The installed package of this name, such as `mpi4py`.
    Package(&'static str),
    /// A shared library with no source lines.
    Library,
    /// An executable with no source lines.
    Executable,
    /// The program's, with a source line.
    Source,
}

/// One function that is in progress. With inlining, an address stands for several.
#[derive(Debug)]
pub(super) struct Frame {
    pub owner: Owner,
    /// In Rankwire's frames, the name by which a program would call it.
    pub function: Option<&'static str>,
    /// `file:line`, or else a function or module and an offset.
    pub place: &'static str,
    /// The executable or library, if there is no source line.
    pub module: Option<&'static str>,
}

/// One function at an address; there are several if some were inlined.
struct Symbol {
    name: Option<String>,
    line: Option<(PathBuf, u32)>,
}

/// Only C++'s and Rust's names are demangled: a C function `f` would pass for the type `float`.
fn readable(name: &backtrace::SymbolName<'_>) -> String {
    match name.as_bytes() {
        [b'_', b'Z' | b'R', ..] => format!("{name:#}"),
        plain => String::from_utf8_lossy(plain).into_owned(),
    }
}

/// The innermost first, for the instruction before `address`.
fn symbols(address: usize) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    backtrace::resolve(without_provenance_mut(address), |symbol| {
        let line = symbol.filename().map(Path::to_owned).zip(symbol.lineno());
        symbols.push(Symbol { name: symbol.name().map(|name| readable(&name)), line });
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
            || self.name.as_deref() == Some("_start")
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

/// The name of the executable or library that holds `address`, without its folder.
pub fn module_at(address: usize) -> String {
    locate(address).module().into()
}

fn package_of(path: &str) -> Option<Owner> {
    let (rest, skipped) =
        PACKAGE_FOLDERS.iter().find_map(|&(folder, skip)| Some((path.split_once(folder)?.1, skip)))?;
    Some(Owner::Package(String::from(rest.split('/').nth(skipped)?.split(".cpython").next()?).leak()))
}

fn is_fortran(file: &Path) -> bool {
    file.extension().and_then(|it| it.to_str()).is_some_and(|it| it.starts_with(['f', 'F']))
}

/// A file below the current folder is named from there.
fn line_in(file: &Path, line: u32) -> &'static str {
    let nearby = std::env::current_dir().ok().and_then(|here| file.strip_prefix(here).ok());
    format!("{}:{line}", nearby.unwrap_or(file).display()).leak()
}

impl Frame {
    /// The frames of a return address, the innermost first.
    pub fn at(address: usize) -> Vec<Self> {
        let found = locate(address.wrapping_sub(1));
        let export = || export_at(address.wrapping_sub(1));
        let is_among = |starts: &[&str]| starts.iter().any(|start| found.module().starts_with(start));
        // These are known by their exports, which saves reading their symbols.
        let known = match () {
            () if is_among(&["libmpi_abi"]) => Some((Owner::Rankwire, export())),
            () if is_among(&BINDINGS) => Some((Owner::Rankwire, None)),
            () if is_among(&RUNTIMES) => Some((Owner::Runtime, export())),
            () if python::module_start() == Some(found.module_start) => Some((Owner::Interpreter, export())),
            () => package_of(&found.path).filter(|_| python::module_start().is_some()).map(|it| (it, export())),
        };
        if let Some((owner, name)) = known {
            return std::vec![Self::new(owner, Symbol { name, line: None }, &found, address)];
        }
        let mut symbols = symbols(address);
        if symbols.is_empty() {
            symbols.push(Symbol { name: export(), line: None });
        }
        let owner = |symbol: &Symbol| match &symbol.line {
            _ if symbol.is_ours() => Owner::Rankwire,
            _ if symbol.is_runtime() => Owner::Runtime,
            // gfortran writes a `main` of its own, and gives it one of the program's lines.
            Some((file, _)) if symbol.name.as_deref() == Some("main") && is_fortran(file) => Owner::Runtime,
            Some((file, _)) => file.to_str().and_then(package_of).unwrap_or(Owner::Source),
            None if found.is_in_executable => Owner::Executable,
            None => Owner::Library,
        };
        symbols.into_iter().map(|symbol| Self::new(owner(&symbol), symbol, &found, address)).collect()
    }

    fn new(owner: Owner, Symbol { name, line }: Symbol, found: &CodeLocation, address: usize) -> Self {
        if owner == Owner::Rankwire {
            return Self { owner, function: name.as_deref().and_then(short_name), place: "", module: None };
        }
        let function = name.map(|name| &*String::from(without_parameters(&name)).leak());
        let module = line.is_none().then(|| &*String::from(found.module()).leak());
        let place = match (line, function.zip(function_start(address))) {
            (Some((file, line)), _) => line_in(&file, line),
            (None, Some((function, start))) => format!("{function}+{:#x}", address - start).leak(),
            (None, None) if found.path.is_empty() => format!("address {address:#x}").leak(),
            (None, None) => format!("{}+{:#x}", found.module(), address - found.module_start).leak(),
        };
        Self { owner, function, place, module }
    }

    pub fn of_python(PythonFrame { file, line, function }: &PythonFrame) -> Self {
        let is_runtime = file.starts_with("<frozen ") || file == "<shim>";
        let owner = if is_runtime { Owner::Runtime } else { package_of(file).unwrap_or(Owner::Source) };
        Self { owner, function: Some(function.clone().leak()), place: line_in(Path::new(file), *line), module: None }
    }

    /// Whether only the start of the process lies beyond it.
    pub fn is_main(&self) -> bool {
        let is_native = !self.place.contains(".py:");
        is_native && self.function.is_some_and(|name| ["main", "MAIN__"].contains(&name) || name.ends_with("::main"))
    }

    /// Its place, with no folders unless it is below the current one.
    pub fn short_place(&self) -> &'static str {
        if self.place.starts_with('/') { self.place.rsplit('/').next().unwrap_or(self.place) } else { self.place }
    }

    /// What to call it as a wrapper between the program and MPI.
    pub fn wrapper_name(&self) -> String {
        match (self.owner, self.function.zip(self.module)) {
            (Owner::Package(name), _) => name.into(),
            (_, Some((function, module))) => format!("{function} in {module}"),
            (_, None) => self.module.unwrap_or(self.place).into(),
        }
    }

    /// Its line in a whole stack.
    pub fn line(&self) -> String {
        match (self.function, self.module) {
            (Some(function), _) if self.owner == Owner::Rankwire => function.into(),
            (Some(function), None) => format!("{function} at {}", self.place),
            (Some(_), Some(module)) => format!("{} in {module}", self.place),
            (None, _) => self.place.into(),
        }
    }
}

/// C++ gives a function's parameters with its name.
fn without_parameters(name: &str) -> &str {
    let mut depth = 0;
    let opens_last_list = |&(_, letter): &(usize, char)| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth == 0
    };
    let bare = name.trim_end_matches(" const");
    let start = bare.ends_with(')').then(|| bare.char_indices().rev().find(opens_last_list)).flatten();
    start.map_or(name, |(start, _)| &name[..start])
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn a_short_c_name_is_not_taken_for_a_mangled_type() {
        for (symbol, name) in [("f", "f"), ("Pi", "Pi"), ("_Z4haloi", "halo(int)")] {
            assert_eq!(readable(&backtrace::SymbolName::new(symbol.as_bytes())), name);
        }
    }

    #[test]
    fn an_installed_package_is_known_by_its_folder() {
        for (path, package) in [
            ("/env/lib/python3.12/site-packages/mpi4py/util/pkl5.py", Some("mpi4py")),
            ("/usr/lib/python3.11/threading.py", Some("threading.py")),
            ("/home/a/.cargo/registry/src/index-1/mpi-0.8.0/src/request.rs", Some("mpi-0.8.0")),
            ("/usr/include/boost/mpi/communicator.hpp", Some("boost")),
            ("/home/a/solver/include/halo.h", None),
        ] {
            assert_eq!(package_of(path), package.map(Owner::Package));
        }
    }

    #[test]
    fn a_function_of_cxx_loses_its_parameters() {
        assert_eq!(without_parameters("(anonymous namespace)::a(void (*)(int)) const"), "(anonymous namespace)::a");
        assert_eq!(without_parameters("solver::step<()>"), "solver::step<()>");
    }
}
