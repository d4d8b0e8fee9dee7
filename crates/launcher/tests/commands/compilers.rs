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

impl Prefix {
    /// A compiler that gives `version` as its version, and else prints its arguments and fails if one is `bad.f90`.
    fn fortran_compiler(version: &str) -> String {
        let script = r#"case "$*" in --version) echo "$0";; *bad.f90*) exit 3;; *) printf '%s|' "$@";; esac"#;
        shell_words::join(["sh", "-c", script, version])
    }

    fn with_modules_by(self, version: &str) -> Self {
        std::fs::create_dir_all(self.path("lib/rankwire")).unwrap();
        let record = format!("{}\n{version}\n", Self::fortran_compiler(version));
        std::fs::write(self.path("lib/rankwire/fortran-compiler.txt"), record).unwrap();
        self
    }

    fn mpifort(&self, version: Option<&str>, source: &str) -> crate::Outcome {
        let compiler = version.map(Self::fortran_compiler).unwrap_or_default();
        run(Command::new(self.path("bin/mpifort")).arg(source).env("RANKWIRE_FC", compiler))
    }
}

#[test]
fn mpifort_runs_the_compiler_that_made_the_modules_and_links_them() {
    let prefix = Prefix::new().with_modules_by("flang version 19");
    let [include, lib] = ["include", "lib"].map(|name| prefix.path(name).display().to_string());
    let libraries = "-lrankwire_fortran_modules|-lrankwire_fortran|-lmpi_abi";
    assert_eq!(prefix.mpifort(None, "a.f").stdout, format!("-I{include}|a.f|-L{lib}|-Wl,-rpath,{lib}|{libraries}|"));
}

#[test]
fn only_gfortran_from_version_10_is_told_to_allow_mismatched_arguments() {
    let prefix = Prefix::new();
    for (version, is_told) in [
        ("GNU Fortran (GCC) 10.1.0", true),
        ("GNU Fortran (GCC) 8.5.0 2021 (Red Hat 8)", false),
        ("ifx (IFX) 25.0", false),
    ] {
        assert_eq!(prefix.mpifort(Some(version), "a.f").stdout.contains("|-fallow-argument-mismatch|"), is_told);
    }
}

#[test]
fn a_failure_is_explained_if_the_modules_are_missing_or_another_compilers() {
    let (bare, prefix) = (Prefix::new(), Prefix::new().with_modules_by("one"));
    for (prefix, version, said) in
        [(&bare, "one", "without the modules"), (&prefix, "two", "made by 'one', not by 'two'"), (&prefix, "one", "")]
    {
        let failed = prefix.mpifort(Some(version), "bad.f90");
        assert!(failed.status == Some(3) && failed.stderr.contains(said), "{failed:?}");
        assert_eq!(failed.stderr.is_empty(), said.is_empty());
        assert_eq!(prefix.mpifort(Some(version), "good.f90").stderr, "");
    }
}
