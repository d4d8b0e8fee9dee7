//! The flags that job scripts hold, and the commands beside `mpiexec`.

use crate::{fakes, mpiexec, run, shell, sorted_lines};
use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::{Command, Stdio};

fn rankwire() -> Command {
    Command::new(env!("CARGO_BIN_EXE_rankwire"))
}

#[test]
fn each_program_has_its_own_ranks_variables_and_folder() {
    let script = "echo $RANKWIRE_RANK/$RANKWIRE_SIZE $0 $ALL,$EXPORTED,$OWN $PWD";
    let mut job = mpiexec(1);
    job.args(["-genv", "ALL", "a", "-x", "EXPORTED=b=c", "-env", "OWN", "d", "sh", "-c", script, "first", ":"]);
    job.args(["-n", "2", "-wdir", "/dev", "sh", "-c", script, "second"]).current_dir("/");
    let expected = ["0/3 first a,b=c,d /", "1/3 second a,b=c, /dev", "2/3 second a,b=c, /dev"];
    assert_eq!(sorted_lines(&run(&mut job).stdout), expected);
}

#[test]
fn a_program_beside_mpiexec_is_found_by_its_bare_name_and_from_another_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("mine")).unwrap();
    for options in [&["mine"][..], &["-wdir", "/dev", "./mine"]] {
        assert_eq!(run(mpiexec(1).args(options).args(["-c", "echo ran"]).current_dir(&folder)).stdout, "ran\n");
    }
}

#[test]
fn flags_for_the_library_become_its_variables() {
    let flags = "--check-leaks --check --verbose --on-deadlock warn --interface ib0,10.0.0.0/8 --port-range 10:20";
    let script =
        "echo $RANKWIRE_CHECK $RANKWIRE_VERBOSE $RANKWIRE_ON_DEADLOCK $RANKWIRE_INTERFACE $RANKWIRE_PORT_RANGE";
    assert_eq!(
        run(mpiexec(1).args(flags.split(' ')).args(["sh", "-c", script])).stdout,
        "leaks 1 warn ib0,10.0.0.0/8 10-20\n"
    );
}

#[test]
fn an_mca_setting_is_ignored_aloud() {
    let outcome = run(mpiexec(1).args(["--mca", "btl", "^openib", "true"]));
    assert!(outcome.status == Some(0) && outcome.stderr.starts_with("rankwire: --mca btl ^openib is ignored"));
}

#[test]
fn lines_are_tagged_once_and_files_get_them_untagged() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = mpiexec(2);
    job.args(["--tag-output", "--output-filename"]).arg(folder.path());
    let outcome = run(job.args(["sh", "-c", "printf a; sleep 0.1; echo $RANKWIRE_RANK; echo e >&2"]));
    assert_eq!(sorted_lines(&outcome.stdout), ["[1,0]<stdout>:a0", "[1,1]<stdout>:a1"]);
    assert_eq!(sorted_lines(&outcome.stderr), ["[1,0]<stderr>:e", "[1,1]<stderr>:e"]);
    let copy = |name| std::fs::read_to_string(folder.path().join("1/rank.1").join(name)).unwrap();
    assert_eq!([copy("stdout"), copy("stderr")], ["a1\n", "e\n"]);
}

#[test]
fn the_reported_binding_is_the_kernel_s() {
    let options = ["--bind-to", "core", "--map-by", "numa", "--report-bindings"];
    let outcome = run(mpiexec(1).args(options).args(["grep", "Cpus_allowed_list", "/proc/self/status"]));
    let processors = outcome.stdout.split_whitespace().nth(1).unwrap();
    assert!(outcome.stderr.ends_with(&format!(" is bound to processors {processors}\n")), "{outcome:?}");
}

#[test]
fn only_the_named_rank_runs_under_the_debugger() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("gdb"), "#!/bin/sh\necho gdb $RANKWIRE_RANK \"$@\"").unwrap();
    std::fs::set_permissions(folder.path().join("gdb"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let debugged = |rank| run(mpiexec(2).args(["--gdb", rank, "/bin/echo", "plain"]).env("PATH", folder.path()));
    let gdb = "gdb 1 -quiet -return-child-result -batch -ex run -ex thread apply all backtrace --args /bin/echo plain";
    assert_eq!(sorted_lines(&debugged("1").stdout), [gdb, "plain"]);
    assert!(debugged("2").stderr.contains("--gdb 2 names no rank"));
}

#[test]
fn a_trace_that_cannot_be_made_stops_the_job_before_it_starts() {
    let outcome = run(mpiexec(1).args(["--trace", "/no/such/folder", "echo", "ran"]));
    assert!(outcome.status == Some(2) && outcome.stdout.is_empty() && outcome.stderr.contains("/no/such/folder"));
}

#[test]
fn a_failed_job_leaves_a_trace_that_becomes_a_page() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(mpiexec(2).args(["--trace", "job.json", "false"]).current_dir(&folder)).status, Some(1));
    assert_eq!(run(rankwire().args(["report", "job.json"]).current_dir(&folder)).status, Some(0));
    assert!(std::fs::read_to_string(folder.path().join("job.html")).unwrap().contains("<html"));
    assert_eq!(run(rankwire().args(["report", "job.json", "-o", "./job.json"]).current_dir(&folder)).status, Some(2));
}

#[test]
fn failed_jobs_leave_profiles_that_can_be_compared() {
    let folder = tempfile::tempdir().unwrap();
    let status = |command: &mut std::process::Command| run(command.current_dir(&folder)).status;
    assert_eq!(status(mpiexec(2).args(["--profile", "old.profile", "false"])), Some(1));
    assert_eq!(status(mpiexec(2).env("RANKWIRE_PROFILE_FILE", "new.profile").arg("false")), Some(1));
    assert_eq!(status(rankwire().args(["report", "old.profile", "new.profile"])), Some(0));
    assert!(std::fs::read_to_string(folder.path().join("old-new.html")).unwrap().contains("The two runs"));
    assert_eq!(status(rankwire().args(["report", "old.profile", "new.profile", "-o", "new.profile"])), Some(2));
    assert_eq!(status(mpiexec(1).args(["--profile", "no/such/folder", "true"])), Some(2));
    assert_eq!(status(mpiexec(1).args(["--profile", "same", "--trace", "same", "true"])), Some(2));
}

#[test]
fn status_finds_a_job_by_its_process() {
    let mut job = shell(1, "echo; cat").stdin(Stdio::piped()).spawn().unwrap();
    job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let pid = job.id().to_string();
    let status = run(rankwire().args(["status", &pid])).stdout;
    assert!(status.starts_with(&format!("mpiexec {pid}: sh, size 1\n")) && status.contains("running"), "{status}");
    assert!(job.wait().unwrap().success());
    assert!(run(rankwire().args(["status", &pid])).stderr.contains("no mpiexec of yours"));
}

#[test]
fn ranks_join_past_silent_and_garbled_connections() {
    let rank = fakes(1, "plain");
    let mut job = mpiexec(1);
    job.args(["sh", "-c", "echo $RANKWIRE_LAUNCHER; cat; exec \"$@\"", "sh"]).args(rank.get_args().skip(2));
    let mut job = job.env("FAKE_RANK", "plain").stdin(Stdio::piped()).spawn().unwrap();
    let mut name = [0; 64];
    let length = job.stdout.as_mut().unwrap().read(&mut name).unwrap();
    let address = SocketAddr::from_abstract_name(name[..length].trim_ascii()).unwrap();
    let strangers: Vec<_> = (0..200).map(|_| UnixStream::connect_addr(&address).unwrap()).collect();
    for mut stranger in strangers.iter().step_by(2) {
        let _ = std::io::Write::write_all(&mut stranger, &[b'x'; 300]);
    }
    assert!(job.wait_with_output().unwrap().status.success());
}

#[test]
fn ranks_are_dealt_the_gpus_that_the_driver_lists() {
    let folder = tempfile::tempdir().unwrap();
    let job = |flags: &str| {
        let mut job = mpiexec(3);
        job.args(flags.split(' ')).args(["/bin/sh", "-c", "echo $RANKWIRE_RANK $CUDA_VISIBLE_DEVICES"]);
        run(job.env("PATH", folder.path()).env_remove("CUDA_VISIBLE_DEVICES"))
    };
    let refused = job("--gpus-per-rank 1");
    assert!(refused.status == Some(2) && refused.stderr.contains("no NVIDIA driver"), "{refused:?}");

    // Another process writes it: a file that this one held open for writing while a test forks could not be run.
    let writes = "printf '#!/bin/sh\\necho GPU-a, ffff:01:00.0; echo GPU-b, ffff:02:00.0' > $0; chmod +x $0";
    assert!(Command::new("sh").args(["-c", writes]).arg(folder.path().join("nvidia-smi")).status().unwrap().success());
    assert_eq!(sorted_lines(&job("--gpus-per-rank 1").stdout), ["0 GPU-a", "1 GPU-b", "2 GPU-a"]);
    assert_eq!(sorted_lines(&job("--gpus-per-rank 1 -x CUDA_VISIBLE_DEVICES=1").stdout), ["0 1", "1 1", "2 1"]);
    let refused = job("--gpus-per-rank 3");
    assert!(refused.status == Some(2) && refused.stderr.contains("may use 2 of this host's GPUs"), "{refused:?}");
}
