//! The flags of other launchers do here what they do there. The unit tests of `binding` cover large machines.

use crate::{Outcome, can_run, run, sorted_lines};
use std::process::{Command, Stdio};
use tempfile::TempDir;

const PRINTS: &str = "echo out $RANKWIRE_RANK; echo err $RANKWIRE_RANK >&2";
const AFFINITY: &str = "echo $RANKWIRE_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)";
/// Two hosts, whose agents run on this one.
const TWO_HOSTS: &str = "-launcher fork --host a,b";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn mpiexec(&self, flags: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mpiexec"));
        command.args(shell_words::split(flags).unwrap()).current_dir(&self.0).stdin(Stdio::null());
        command.env_remove("OMP_NUM_THREADS");
        command
    }

    fn run(&self, flags: &str, script: &str) -> Outcome {
        run(self.mpiexec(flags).args(["sh", "-c", script]))
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

/// The processors of the first two cores, as the kernel lists them.
fn two_cores() -> Option<[String; 2]> {
    let outcome = Folder::new().run("-n 2 --bind-to core", AFFINITY);
    let cores: [String; 2] = std::array::from_fn(|rank| sorted_lines(&outcome.stdout)[rank][2..].to_owned());
    can_run(cores[0] != cores[1], "two cores").then_some(cores)
}

#[test]
fn a_file_of_programs_starts_one_world() {
    let folder = Folder::new();
    folder.write("apps", "-n 1 sh -c 'echo a $PMI_RANK/$PMI_SIZE'\r\n\r\n-n 2 -x A=b sh -c 'echo $A $PMI_RANK'\r\n");
    for flags in ["--app apps", "-configfile apps"] {
        assert_eq!(sorted_lines(&run(&mut folder.mpiexec(flags)).stdout), ["a 0/3", "b 1", "b 2"]);
    }
}

#[test]
fn the_kernel_binds_ranks_as_each_dialect_says() {
    let (folder, Some([first, second])) = (Folder::new(), two_cores()) else { return };
    folder.write("ranks", "rank 0=localhost slot=1\nrank 1=localhost slot=0\n");
    folder.write("hosts", "rank 0=b slot=1\nrank 1=a slot=0\n");
    let listed = format!("-n 2 -bind-to user:{},{}", second.replace(',', "+"), first.replace(',', "+"));
    for flags in ["--rankfile ranks", "-launcher fork -rf hosts", "--map-by pe-list=1,0:ordered", &listed] {
        let outcome = folder.run(flags, AFFINITY);
        assert_eq!(sorted_lines(&outcome.stdout), [format!("0 {second}"), format!("1 {first}")], "{flags}");
    }
    assert_eq!(folder.run("--cpu-set 1", AFFINITY).stdout, format!("0 {second}\n"));

    let one = second.split([',', '-']).next().unwrap();
    let pinned = run(folder.mpiexec("-n 1").args(["sh", "-c", AFFINITY]).env("I_MPI_PIN_PROCESSOR_LIST", one));
    assert_eq!(pinned.stdout, format!("0 {one}\n"));
    let unpinned = folder.run("-n 2 -genv I_MPI_PIN 0 --report-bindings", "true");
    assert_eq!(unpinned.stderr.matches("is not bound").count(), 2);
}

#[test]
fn a_core_that_the_host_lacks_stops_the_job_before_it_starts() {
    let outcome = Folder::new().run("--cpu-set 0,60000", PRINTS);
    assert!(outcome.status == Some(2) && outcome.stdout.is_empty() && outcome.stderr.contains("no core 60000"));
}

#[test]
fn too_few_cores_for_the_threads_get_one_warning_for_the_job() {
    let (folder, Some(_)) = (Folder::new(), two_cores()) else { return };
    for flags in ["-n 2 --bind-to core", &format!("-n 4 --bind-to core {TWO_HOSTS}")] {
        let outcome = run(folder.mpiexec(flags).arg("true").env("OMP_NUM_THREADS", "4,2"));
        assert_eq!((outcome.status, outcome.stderr.lines().count()), (Some(0), 1), "{outcome:?}");
        assert!(outcome.stderr.contains("has OMP_NUM_THREADS=4 but is bound to 1 core"), "{outcome:?}");
    }
    let second = run(&mut folder.mpiexec("--bind-to core -n 1 true : -n 1 -env OMP_NUM_THREADS 2 true"));
    assert!(second.stderr.starts_with("rankwire: rank 1 has OMP_NUM_THREADS=2"), "{second:?}");
    for flags in ["--bind-to none", "--bind-to core -q --mca btl self"] {
        assert_eq!(folder.run(&format!("-n 2 -x OMP_NUM_THREADS=4 {flags}"), "true").stderr, "");
    }
}

#[test]
fn the_placement_is_shown_on_request() {
    let shown = |flags| Folder::new().run(&format!("-launcher fork --host a:2,b --bind-to none {flags}"), "echo ran");
    let map = "rankwire: the job's map:\n  a\n    rank 0 (sh) is not bound\n  b\n    rank 1 (sh) is not bound\n";
    assert_eq!(shown("-n 2 --map-by node --display map").stderr, map);
    assert_eq!(shown("--display-allocation").stderr, "rankwire: the job's hosts:\n  a slots=2\n  b slots=1\n");
    assert_eq!(shown("-n 4 -print-rank-map").stderr, "rankwire: the ranks of each host:\n(a:0,1,3)\n(b:2)\n");
    let planned = shown("-n 2 --map-by node --do-not-launch");
    assert_eq!((planned.status, &*planned.stdout, &*planned.stderr), (Some(0), "", map));
    let refused = shown("-n 4 --nooversubscribe");
    assert!(refused.status == Some(2) && refused.stderr.contains("more than the hosts have slots"), "{refused:?}");
}

#[test]
fn patterns_send_tagged_lines_to_files_in_place_of_the_streams() {
    let folder = Folder::new();
    folder.write("log.a.0", "an older job's lines\n");
    let outcome = folder.run(&format!("{TWO_HOSTS} -prepend-pattern '%r%%%p ' -outfile-pattern log.%h.%g"), PRINTS);
    assert_eq!((&*outcome.stdout, sorted_lines(&outcome.stderr)), ("", vec!["0%0 err 0", "1%1 err 1"]));
    assert_eq!([folder.read("log.a.0"), folder.read("log.b.0")], ["0%0 out 0\n", "1%1 out 1\n"]);

    let outcome = folder.run("-n 2 -outfile-pattern all -errfile-pattern all", PRINTS);
    assert_eq!((outcome.status, outcome.stdout + &outcome.stderr), (Some(0), String::new()));
    assert_eq!(sorted_lines(&folder.read("all")), ["err 0", "err 1", "out 0", "out 1"]);

    folder.run("-n 1 -outfile-pattern long", "head -c 3000000 /dev/zero");
    assert_eq!(folder.read("long").len(), 3_000_000);
}

#[test]
fn open_mpi_s_files_are_copies_unless_it_says_nocopy() {
    let folder = Folder::new();
    assert_eq!(folder.run("-n 1 --output tag,file=log", PRINTS).stdout, "[1,0]<stdout>:out 0\n");
    assert_eq!([folder.read("log.1.0.out"), folder.read("log.1.0.err")], ["out 0\n", "err 0\n"]);
    for (flags, name) in [("--output dir=One:NOCOPY", "One"), ("--output-filename two:nocopy", "two")] {
        assert_eq!(folder.run(&format!("-n 1 {flags} --merge-stderr-to-stdout"), PRINTS).stdout, "");
        assert_eq!(folder.read(&format!("{name}/1/rank.0/stdout")), "out 0\nerr 0\n");
    }
}

#[test]
fn merged_streams_leave_only_our_own_messages_on_standard_error() {
    let outcome = Folder::new().run("-n 1 --output merge", &format!("{PRINTS}; exit 3"));
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("out 0\nerr 0\n", "rankwire: rank 0 exited with status 3\n"));
}

#[test]
fn timestamps_have_each_launcher_s_form() {
    let stamped = |flags| Folder::new().run(flags, "echo text").stdout;
    for (flags, form) in [
        ("-n 1 --timestamp-output", "[%a %b %e %H:%M:%S %Y]<stdout>:text\n"),
        ("-n 1 --output timestamp,tag", "[%a %b %e %H:%M:%S %Y][1,0]<stdout>:text\n"),
        ("-n 1 -prepend-timestamp", "%Y-%m-%d %H:%M:%S : text\n"),
    ] {
        jiff::civil::DateTime::strptime(form, stamped(flags)).unwrap();
    }
}

#[test]
fn the_chosen_ranks_get_all_of_the_input_though_one_never_reads() {
    let folder = Folder::new();
    folder.write("input", &"x".repeat(300_000));
    let counts = |flags: &str, script| {
        let input = std::fs::File::open(folder.0.path().join("input")).unwrap();
        let outcome =
            run(folder.mpiexec(&format!("-n 3 --timeout 60 {flags}")).args(["sh", "-c", script]).stdin(input));
        sorted_lines(&outcome.stdout).join(" ")
    };
    for hosts in ["", TWO_HOSTS] {
        for (flags, expected) in [
            ("--stdin none", "0:0 1:0 2:0"),
            ("--stdin 1", "0:0 1:300000 2:0"),
            ("-s 0,2", "0:300000 1:0 2:300000"),
            ("--stdin all", "0:300000 1:300000 2:300000"),
        ] {
            assert_eq!(counts(&format!("{hosts} {flags}"), "echo $PMI_RANK:$(wc -c)"), expected, "{hosts} {flags}");
        }
    }
    let one_reads = "if [ $PMI_RANK = 1 ]; then wc -c; touch read; else until [ -e read ]; do sleep 0.01; done; fi";
    assert_eq!(counts("-s all", one_reads), "300000");
    assert!(folder.run("-n 2 --stdin 2", "true").stderr.contains("rank 2 cannot get the standard input"));
}

#[test]
fn every_rank_s_exit_code_is_printed() {
    let folder = Folder::new();
    let codes = |script| folder.run(&format!("-n 3 {TWO_HOSTS} -print-all-exitcodes"), script).stderr;
    assert_eq!(codes("true"), "rankwire: Exit codes: [a] 0,0 [b] 0\n");
    assert!(codes("[ $PMI_RANK = 1 ] && exit 7; exec sleep 99").ends_with("Exit codes: [a] killed,killed [b] 7\n"));
}

#[test]
fn genvnone_keeps_all_but_the_listed_variables_from_other_hosts() {
    let flags = r#"--host a --launcher-exec "sh -c 'env -u A -u B sh -c \"\$1\"'" -genvnone -genvlist B"#;
    let outcome = run(Folder::new().mpiexec(flags).args(["sh", "-c", "echo $A,$B"]).envs([("A", "a"), ("B", "b")]));
    assert_eq!(outcome.stdout, ",b\n", "{outcome:?}");
}

#[test]
fn path_and_gwdir_find_the_program_and_its_folder() {
    let folder = Folder::new();
    std::fs::create_dir(folder.0.path().join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.0.path().join("bin/mine")).unwrap();
    let outcome = run(&mut folder.mpiexec("-gwdir /dev -n 1 -path bin mine -c pwd : -n 1 pwd : -n 1 -wdir / pwd"));
    assert_eq!(sorted_lines(&outcome.stdout), ["/", "/dev", "/dev"]);
}
