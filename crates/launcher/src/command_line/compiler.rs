//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with the flags that find Rankwire.

use super::fortran::{self, Modules};
use super::{VERSION, answer};
use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

const HELP: &str = include_str!("compiler_help.txt");
/// Flags that stop the compiler before it links.
const NO_LINK: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];

/// What build systems ask of a wrapper, in MPICH's spelling or Open MPI's.
#[derive(Clone, Copy, PartialEq)]
enum Query {
    Command,
    CompileCommand,
    CompileFlags,
    LinkFlags,
    Version,
    Help,
}

impl Query {
    fn parse(argument: &OsStr) -> Option<Self> {
        let name = argument.to_str()?.strip_prefix('-')?;
        Some(match name.strip_prefix('-').unwrap_or(name) {
            "show" | "showme" | "link-info" | "link_info" => Self::Command,
            "compile-info" | "compile_info" => Self::CompileCommand,
            "showme:compile" => Self::CompileFlags,
            "showme:link" => Self::LinkFlags,
            "showme:version" => Self::Version,
            "showme:help" => Self::Help,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

pub fn run(language: Language, mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let query = arguments.iter().find_map(|argument| Query::parse(argument));
    arguments.retain(|argument| Query::parse(argument).is_none());

    let prefix = crate::tree::prefix::find().context("cannot tell where Rankwire is installed")?;
    let header = prefix.join("include/mpi.h");
    ensure!(header.exists(), "{} is missing; `cargo xtask install --prefix DIR` installs it", header.display());
    let modules = (language == Language::Fortran).then(|| Modules::of(&prefix)).flatten();
    let (variable, default, libraries): (_, _, &[_]) = match (language, &modules) {
        (Language::C, _) => ("RANKWIRE_CC", "cc", &[]),
        (Language::Cxx, _) => ("RANKWIRE_CXX", "c++", &[]),
        (Language::Fortran, None) => (fortran::VARIABLE, "gfortran", &["-lrankwire_fortran"]),
        (Language::Fortran, Some(modules)) => {
            (fortran::VARIABLE, &modules.command, &["-lrankwire_fortran_modules", "-lrankwire_fortran"])
        }
    };
    let compiler = compiler(variable, default)?;
    let version = if language == Language::Fortran { fortran::version(&compiler) } else { None };
    let mut compile_flags = vec![flag("-I", &prefix.join("include"))];
    compile_flags.extend(version.as_deref().and_then(fortran::flag_for_mpif_h).map(OsString::from));
    let link_flags = link_flags(&prefix.join("lib"), libraries);

    // With nothing to work on, as in `mpicc -v`, a library would make the compiler try to link.
    let has_input = query.is_some() || arguments.iter().any(|argument| is_input(argument.as_bytes()));
    let stops_early = arguments.iter().any(|argument| NO_LINK.iter().any(|flag| argument == flag));
    let links = has_input && !stops_early && query != Some(Query::CompileCommand);
    // Our header's folder comes first, so that another MPI's mpi.h among the user's folders cannot shadow it.
    let command = [&compiler[..], &compile_flags, &arguments, if links { &link_flags } else { &[] }].concat();
    match query {
        Some(Query::Command | Query::CompileCommand) => answer(shown(&command)),
        Some(Query::CompileFlags) => answer(shown(&compile_flags)),
        Some(Query::LinkFlags) => answer(shown(&link_flags)),
        Some(Query::Version) => answer(VERSION),
        Some(Query::Help) => answer(HELP),
        None => {
            let mut process = Command::new(&command[0]);
            // A wrapper that is named as its own compiler then uses the default.
            process.args(&command[1..]).env_remove(variable);
            let advice = version.filter(|_| has_input).and_then(|it| fortran::advice(modules.as_ref(), &it));
            let error = match advice.map(|advice| (process.status(), advice)) {
                None => process.exec(),
                Some((Err(error), _)) => error,
                Some((Ok(status), _)) if status.success() => return Ok(ExitCode::SUCCESS),
                Some((Ok(status), advice)) => {
                    crate::complain(&advice);
                    return Ok(ExitCode::from(status.code().unwrap_or(1) as u8));
                }
            };
            crate::complain(&format!("cannot run '{}': {error}; {variable} names the compiler", command[0].display()));
            Ok(ExitCode::from(127))
        }
    }
}

/// The words of the command that `variable` holds, or else of `default`.
fn compiler(variable: &str, default: &str) -> Result<Vec<OsString>> {
    let setting = std::env::var_os(variable).unwrap_or_default();
    if Path::new(&setting).is_file() {
        return Ok(vec![setting]);
    }
    let mut words =
        shell_words::split(&setting.to_string_lossy()).with_context(|| format!("cannot read {variable}"))?;
    if words.is_empty() {
        words = shell_words::split(default)?;
    }
    ensure!(!words.is_empty(), "no compiler is named; set {variable}");
    Ok(words.into_iter().map(OsString::from).collect())
}

fn is_input(argument: &[u8]) -> bool {
    !argument.starts_with(b"-") || argument == b"-" || argument.starts_with(b"-l") || argument.starts_with(b"-Wl,")
}

fn flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

fn link_flags(library: &Path, libraries: &[&str]) -> Vec<OsString> {
    let mut flags = vec![flag("-L", library)];
    // `-Wl,` splits at commas.
    if library.as_os_str().as_bytes().contains(&b',') {
        flags.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), library.into()]);
    } else {
        flags.push(flag("-Wl,-rpath,", library));
    }
    flags.extend(libraries.iter().chain(&["-lmpi_abi"]).map(OsString::from));
    flags
}

/// A line that a shell reads back as `words`. CMake reads it too, and knows only the form `-I"a b"`.
fn shown(words: &[OsString]) -> Vec<u8> {
    let quote = |word: &OsString| {
        let word = word.as_bytes();
        if !word.is_empty() && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_=+,./:@%".contains(byte)) {
            return word.to_vec();
        }
        let name = [&b"-I"[..], b"-L", b"-Wl,"].into_iter().find(|name| word.starts_with(name)).unwrap_or_default();
        let mut quoted = [name, b"\""].concat();
        for byte in &word[name.len()..] {
            quoted.extend(b"\"\\$`".contains(byte).then_some(b'\\'));
            quoted.push(*byte);
        }
        [&quoted[..], b"\""].concat()
    };
    [words.iter().map(quote).collect::<Vec<_>>().join(&b' '), vec![b'\n']].concat()
}
