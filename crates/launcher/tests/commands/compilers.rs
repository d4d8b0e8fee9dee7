//! The compiler wrappers, installed in a prefix with an awkward name, and with `printf` for a compiler.

use crate::prefix::Prefix;
use crate::run;
use std::process::Command;

impl Prefix {
    fn mpicc(&self, arguments: &[&str]) -> String {
        run(Command::new(self.path("bin/mpicc")).args(arguments).env("RANKWIRE_CC", "printf '%s|'")).stdout
    }
}

#[test]
fn the_library_is_added_only_when_linking() {
    let prefix = Prefix::new();
    let [include, lib] = ["include", "lib"].map(|name| prefix.path(name).display().to_string());
    assert_eq!(prefix.mpicc(&["a b.c"]), format!("-I{include}|a b.c|-L{lib}|-Wl,-rpath,{lib}|-lmpi_abi|"));
    for flag in ["-c", "-E", "-S"] {
        assert_eq!(prefix.mpicc(&[flag, "a.c"]), format!("-I{include}|{flag}|a.c|"));
    }
    assert_eq!(prefix.mpicc(&["-v"]), format!("-I{include}|-v|"));
}

#[test]
fn a_shell_reads_what_is_shown_as_the_command_that_would_run() {
    let prefix = Prefix::new();
    let arguments = ["-DTEXT=\"`a` $b \\\"", "", "*.c"];
    for query in ["-show", "-showme", "--showme", "-link-info"] {
        let shown = prefix.mpicc(&[&[query], &arguments[..]].concat());
        assert_eq!(run(Command::new("sh").args(["-c", &shown])).stdout, prefix.mpicc(&arguments));
    }
}

#[test]
fn the_queries_divide_the_command_between_them() {
    let prefix = Prefix::new();
    let [all, compile, compile_flags, link_flags] =
        ["-show", "-compile-info", "-showme:compile", "-showme:link"].map(|query| prefix.mpicc(&[query]));
    assert_eq!(all, format!("{} {link_flags}", compile.trim_end()));
    assert_eq!(compile, format!("printf \"%s|\" {compile_flags}"));
}

#[test]
fn a_missing_compiler_names_the_variable_that_chooses_it() {
    let prefix = Prefix::new();
    let outcome = run(Command::new(prefix.path("bin/mpicxx")).arg("a.cc").env("RANKWIRE_CXX", "no-such-c++"));
    assert!(outcome.status == Some(127) && outcome.stderr.contains("RANKWIRE_CXX"), "{outcome:?}");
}
