//! Which library a program gets. Each mock library has a function `who`, which names it.

use crate::prefix::Prefix;
use crate::{Outcome, can_run, run};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const LOADER: &str = "lib/rankwire/librankwire_loader.so";
const AUDITOR: &str = "unsigned la_version(unsigned version) { return version; }";
const CALLER: &str = "int puts(const char *); const char *who(void); int main(void) { puts(who()); }";
/// Prints the `who` of each library that it is given, or "none".
const OPENER: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int count, char **names) {
        for (int i = 1; i < count; i++) {
            void *library = dlopen(names[i], RTLD_NOW);
            puts(library ? ((const char *(*)(void))dlsym(library, "who"))() : "none");
        }
    }"#;

static BUILT_LOADER: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["rustc", "--package=rankwire-loader", "--profile=loader", "--crate-type=cdylib", "--target-dir"]);
    succeed(cargo.arg(target));
    target.join("loader/librankwire_loader.so")
});

fn succeed(command: &mut Command) -> String {
    let outcome = run(command);
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    outcome.stdout
}

/// The output of a command that must also print no warning.
fn quietly(command: &mut Command) -> String {
    let Outcome { status, stdout, stderr } = run(command);
    assert_eq!((status, &*stderr), (Some(0), ""));
    stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A prefix with mock libraries. Other MPIs and programs go to its folder `theirs`, where commands run.
impl Prefix {
    fn with_loader(self) -> Self {
        ["lib/rankwire", "theirs"].into_iter().for_each(|name| fs::create_dir_all(self.path(name)).unwrap());
        fs::copy(&*BUILT_LOADER, self.path(LOADER)).unwrap();
        self
    }

    fn with_libraries(self) -> Self {
        let prefix = self.with_loader();
        prefix.library("../lib/libmpi_abi.so.1", "libmpi_abi.so.1", "engine", "");
        prefix.library("../lib/rankwire/libmpi.so.12", "libmpi.so.12", "our-mpich", "");
        prefix.library("../lib/rankwire/libmpi.so.40", "libmpi.so.40", "our-open-mpi", "");
        prefix
    }

    fn compile(&self, source: &str, flags: &str) {
        fs::write(self.path("theirs/source.c"), source).unwrap();
        succeed(Command::new("cc").arg("source.c").args(flags.split_whitespace()).current_dir(self.path("theirs")));
    }

    fn library(&self, file: &str, soname: &str, who: &str, more: &str) {
        let source = format!("const char *who(void) {{ return \"{who}\"; }} {more}");
        self.compile(&source, &format!("-shared -fPIC -o {file} -Wl,-soname,{soname}"));
    }

    fn other_mpi(&self, file: &str, soname: &str) {
        self.library(file, soname, "theirs", "void PMPI_Init(void) {}");
    }

    /// Makes `./program`, whose `DT_RPATH` names `libraries`' folder.
    fn link(&self, libraries: &str) {
        self.compile(CALLER, &format!("-o program -Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN {libraries}"));
    }

    fn command(&self, name: &str, arguments: &str) -> Command {
        let mut command = Command::new(self.path("bin").join(name));
        command.args(shell_words::split(arguments).unwrap()).current_dir(self.path("theirs")).env_remove("LD_AUDIT");
        command
    }

    fn mpiexec(&self, arguments: &str) -> Command {
        self.command("mpiexec", arguments)
    }
}

#[test]
fn the_loader_needs_no_other_library_and_no_thread_local_data() {
    let headers = succeed(Command::new("readelf").args(["--dynamic", "--segments"]).arg(&*BUILT_LOADER));
    assert!(headers.contains("INIT_ARRAY") && !headers.contains("NEEDED") && !headers.contains(" TLS "), "{headers}");
}

#[test]
fn ours_outranks_rpath_preloading_and_scripts_that_set_the_search_path() {
    let prefix = Prefix::new().with_libraries();
    for (soname, ours) in
        [("libmpi_abi.so.1", "engine"), ("libmpich.so.12", "our-mpich"), ("libmpi-1a2b3c4d.so.40.3", "our-open-mpi")]
    {
        prefix.other_mpi(soname, soname);
        prefix.link(soname);
        assert_eq!(quietly(&mut Command::new(prefix.path("theirs/program"))), "theirs");
        assert_eq!(quietly(&mut prefix.mpiexec("-n 2 ./program")), format!("{ours} {ours}"));
        let script = format!("-n 1 sh -c 'LD_LIBRARY_PATH=. LD_PRELOAD=./{soname} ./program'");
        assert_eq!(quietly(&mut prefix.mpiexec(&script)), ours);
    }
}

#[test]
fn dlopen_gets_ours_by_soname_by_path_and_by_a_name_with_no_version() {
    let prefix = Prefix::new().with_libraries();
    prefix.compile(OPENER, "-o open -ldl");
    prefix.other_mpi("libmpi.so.40.30.4", "libmpi.so.40");
    prefix.other_mpi("libmpi.so", "libmpi.so.40");
    prefix.other_mpi("libmpifort.so.12", "libmpifort.so.12");
    for (name, expected) in [
        ("libmpi.so.12", "our-mpich"),
        ("./libmpi.so.40.30.4", "our-open-mpi"),
        ("./libmpi.so", "our-open-mpi"),
        ("libmpi.so", "our-open-mpi"),
        ("./libmpi.so.12", "none"),
        // This prefix was built without Fortran.
        ("libmpifort.so.12", "theirs"),
    ] {
        assert_eq!(quietly(prefix.mpiexec("-n 1 ./open").arg(name).env("LD_LIBRARY_PATH", ".")), expected, "{name}");
    }
}

#[test]
fn cxx_bindings_stay_the_program_s_own_and_are_not_missed() {
    let prefix = Prefix::new().with_libraries();
    prefix.library("libmpi_cxx.so.40", "libmpi_cxx.so.40", "bindings", "");
    prefix.link("libmpi_cxx.so.40");
    assert_eq!(quietly(&mut prefix.mpiexec("-n 1 ./program")), "bindings");
    fs::remove_file(prefix.path("theirs/libmpi_cxx.so.40")).unwrap();
    // Unless this machine has the real ones.
    if !succeed(Command::new("ldd").arg(prefix.path("theirs/program"))).contains("libmpi_cxx.so.40 => /") {
        assert_eq!(quietly(&mut prefix.mpiexec("-n 1 ./program")), "our-open-mpi");
    }
}

#[test]
fn an_mpi_of_another_abi_is_refused_to_several_ranks_but_a_serial_stub_is_not() {
    let prefix = Prefix::new().with_libraries();
    prefix.other_mpi("libmpi.so.20", "libmpi.so.20");
    prefix.link("libmpi.so.20");
    let outcome = run(&mut prefix.mpiexec("-n 1 true : -n 1 ./program"));
    assert_eq!((outcome.status, &*outcome.stdout), (Some(127), ""));
    assert!(outcome.stderr.starts_with("rankwire: rank 1: ./program needs /"), "{outcome:?}");
    assert!(outcome.stderr.contains("libmpi.so.20, an MPI that Rankwire cannot replace"), "{outcome:?}");
    assert_eq!(quietly(&mut prefix.mpiexec("-n 1 ./program")), "theirs");
    assert_eq!(quietly(&mut prefix.mpiexec("-n 2 -x RANKWIRE_ALLOW_OTHER_MPI=1 ./program")), "theirs theirs");

    prefix.library("libmpi.so.20", "libmpi.so.20", "stub", "void MPI_Init(void) {}");
    assert_eq!(quietly(&mut prefix.mpiexec("-n 2 ./program")), "stub stub");
}

#[test]
fn the_user_s_auditors_are_kept_and_another_prefix_s_is_dropped() {
    let (prefix, other) = (Prefix::new().with_loader(), Prefix::new().with_loader());
    prefix.compile(AUDITOR, "-shared -fPIC -o auditor.so");
    let (ours, theirs) = (prefix.path(LOADER), other.path(LOADER));
    let mut job = prefix.mpiexec("-n 1 printenv LD_AUDIT");
    let printed = succeed(job.env("LD_AUDIT", format!("{}:./auditor.so", theirs.display())));
    assert_eq!(printed, format!("{}:./auditor.so\n", ours.display()));
}

#[test]
fn each_host_gives_the_libraries_of_its_own_prefix() {
    let (here, there) = (Prefix::new().with_libraries(), Prefix::new().with_loader());
    there.library("../lib/libmpi_abi.so.1", "libmpi_abi.so.1", "engine-there", "");
    here.link("../lib/libmpi_abi.so.1");
    let agent = there.path("bin/rankwire").display().to_string();
    let shell = shell_words::join(["sh", "-c", "exec \"$0\" --rankwire-agent", &agent]);
    assert_eq!(quietly(here.mpiexec("--host a --launcher-exec").args([&shell, "./program"])), "engine-there");
}

#[test]
fn a_prefix_that_glibc_would_misread_is_reported_and_other_programs_still_run() {
    for (name, reason) in [("a:b", "contains ':'"), ("a$LIB-", "contains '$LIB'"), (&"a".repeat(240), "over 254")] {
        let prefix = Prefix::named(name).with_loader();
        let outcome = run(&mut prefix.mpiexec("-n 2 sh -c 'echo ${LD_AUDIT-unset}'"));
        assert_eq!((outcome.status, &*outcome.stdout), (Some(0), "unset\nunset\n"));
        assert!(outcome.stderr.starts_with("rankwire: cannot replace other MPIs"), "{outcome:?}");
        assert_eq!(outcome.stderr.matches(reason).count(), 1, "{outcome:?}");
        let outcome = run(&mut prefix.command("rankwire", "exec true"));
        assert!(outcome.status == Some(2) && outcome.stderr.contains(reason), "{outcome:?}");
    }
}

#[test]
fn exec_becomes_the_program_and_gives_it_our_library() {
    let prefix = Prefix::new().with_libraries();
    prefix.other_mpi("libmpi.so.12", "libmpi.so.12");
    prefix.link("libmpi.so.12");
    assert_eq!(quietly(&mut prefix.command("rankwire", "exec ./program --help")), "our-mpich");
    let parent = quietly(&mut prefix.command("rankwire", "exec -- sh -c 'echo $PPID'"));
    assert_eq!(parent, std::process::id().to_string());

    for (arguments, status, message) in
        [("exec", 2, "usage: "), ("exec -n 2 true", 2, "usage: "), ("exec ./missing", 127, "cannot start './missing'")]
    {
        let outcome = run(&mut prefix.command("rankwire", arguments));
        assert!(outcome.status == Some(status) && outcome.stderr.contains(message), "{outcome:?}");
    }
    let commands_only = Prefix::new();
    let outcome = run(Command::new(commands_only.path("bin/rankwire")).args(["exec", "true"]));
    assert!(outcome.status == Some(2) && outcome.stderr.contains("cargo xtask install"), "{outcome:?}");
}

#[test]
fn libraries_with_much_static_thread_local_data_still_load() {
    let prefix = Prefix::new().with_loader();
    for (name, bytes) in [("small", 8), ("large", 3_000), ("huge", 800_000)] {
        let data = format!(
            "__attribute__((tls_model(\"initial-exec\"))) __thread char {name}[{bytes}]; char *of_{name}(void) {{ return {name}; }}"
        );
        prefix.library(&format!("lib{name}.so"), &format!("lib{name}.so"), name, &data);
    }
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **words) { printf("%s|%s|%s", words[0], words[count - 1], getenv("GLIBC_TUNABLES")); }"#;
    let run_with = |libraries: &str| {
        prefix.compile(source, &format!("-o program -Wl,--no-as-needed,-rpath,$ORIGIN {libraries}"));
        quietly(prefix.command("rankwire", "exec ./program 'a b'").env("GLIBC_TUNABLES", "glibc.malloc.check=0"))
    };
    assert_eq!(run_with("libsmall.so"), "./program|a b|glibc.malloc.check=0");
    for libraries in ["liblarge.so", "liblarge.so libsmall.so libhuge.so"] {
        assert!(run_with(libraries).starts_with("./program|a b|glibc.malloc.check=0:glibc.rtld."));
    }
    prefix.compile(AUDITOR, "-shared -fPIC -o auditor.so");
    quietly(prefix.command("rankwire", "exec ./program").env("LD_AUDIT", "./auditor.so"));
    assert!(succeed(&mut prefix.command("rankwire", "exec ldd ./program")).contains("libhuge.so"));
}

#[test]
fn valgrind_reports_nothing_of_the_loader_and_keeps_its_options() {
    if can_run(Command::new("valgrind").arg("--version").output().is_ok(), "valgrind") {
        let prefix = Prefix::named("plain").with_loader();
        let suppressions = concat!(env!("CARGO_MANIFEST_DIR"), "/../loader/valgrind.supp");
        fs::copy(suppressions, prefix.path("lib/rankwire/valgrind.supp")).unwrap();
        quietly(prefix.command("rankwire", "exec valgrind --leak-check=full true").env("VALGRIND_OPTS", "--quiet"));
    }
}
