//! A rank built on the bootstrap crate alone. `FAKE_RANK` says how it behaves; it reports on standard error.

use rankwire_bootstrap::request::{Launch, LauncherRequest, Outcome, Spawn};
use rankwire_bootstrap::wire::Parents;
use rankwire_bootstrap::{Error, Job, Notice, PAGE, Publication, abort};
use rankwire_diagnose::{Activity, Need, Reporter, Snapshot, Stall};
use rustix::process::{Signal, getpid, kill_process};
use std::ffi::OsString;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio, exit};
use std::time::Duration;

/// The arguments that make this test program a rank.
pub const ARGUMENTS: [&str; 4] = ["--exact", "fake_rank::act", "--ignored", "--nocapture"];

#[test]
#[ignore = "not a test: the other tests start it as their ranks"]
fn act() {
    let Ok(behaviour) = std::env::var("FAKE_RANK") else { return };
    if behaviour == "abort-early" {
        abort(5, "too early");
    }
    let mut job = Job::join().unwrap_or_else(|error| abort(1, &error.to_string()));
    let (rank, size) = (job.rank(), job.size());
    let address = |rank: u32| vec![rank as u8; if behaviour == "long-addresses" { 300_000 } else { rank as usize }];
    assert!(exchange(&mut job, &address(rank)).unwrap().into_iter().eq((0..size).map(address)));
    match (&*behaviour, rank) {
        ("introduce", _) => eprintln!("{rank} of {size} over {:?}", job.description().transport),
        ("secret", _) => eprintln!("{:?}", (job.description().id, job.description().secret)),
        ("look-up", _) => look_up(&mut job),
        ("linger", _) => {
            std::fs::write("joined", "").unwrap();
            while !Path::new("stop").exists() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        ("deadlock", _) => wait_for_the_next_rank(&job),
        ("leak", _) => job.side_channel().unwrap().send(&Reporter::leaks("a window".into())).unwrap(),
        ("leave", 1) => exit(0),
        ("crash" | "mourn", 1) => crash(),
        ("abort", 1) | ("all-abort", _) => abort(256, "gave up"),
        ("mourn", _) => mourn(&mut job),
        ("save-and-abort", _) => save_and_abort(&mut job),
        ("knock-on", _) => lose_a_peer(&mut job),
        ("spawn-twice", 0) if job.description().parents == Parents::None => {
            (0..2).for_each(|_| eprintln!("{:?}", spawn(&job)))
        }
        ("spawn-twice", 0) => assert!(ask(&job, LauncherRequest::Started("a port".into())).is_ok()),
        ("background", _) => {
            // The tool begins once its shell has gone. Its output closes when it ends.
            let script = "(while kill -0 $$ 2>&-; do sleep 0.01; done; exec \"$0\" \"$@\") &";
            let mut shell = Command::new("sh");
            shell.args(["-c", script]).arg(std::env::current_exe().unwrap()).args(ARGUMENTS);
            let mut shell = shell.env("FAKE_RANK", "introduce").stdout(Stdio::piped()).spawn().unwrap();
            shell.wait().unwrap();
            shell.stdout.unwrap().read_to_end(&mut Vec::new()).unwrap();
        }
        ("parent", _) => {
            let child = |behaviour| {
                let mut command = Command::new(std::env::current_exe().unwrap());
                command.args(ARGUMENTS).env("FAKE_RANK", behaviour).status().unwrap().code()
            };
            assert_eq!([child("introduce"), child("abort-early")], [Some(0), Some(5)]);
        }
        _ => {}
    }
    job.begin_finalize().unwrap();
    while !job.all_finalizing(Duration::from_secs(1)).unwrap() {}
    match (&*behaviour, rank) {
        ("fail-late", 1) => exit(7),
        ("fail-late", _) => {
            // Longer than a failing job would let it live.
            std::thread::sleep(Duration::from_secs(1));
            eprintln!("finished");
        }
        _ => {}
    }
    exit(0);
}

/// Gives every rank's address.
fn exchange(job: &mut Job, address: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let mut directory =
        job.publish(Publication { address: address.into(), ..Publication::default() })?.finish()?.directory;
    (0..job.size()).map(|rank| Ok(directory.get(rank, Duration::MAX)?.unwrap().address.clone())).collect()
}

/// Publishes in a job of several pages. All ranks look up the last one's address, which has a mark.
fn look_up(job: &mut Job) {
    let (rank, last) = (job.rank(), job.size() - 1);
    let address = if rank < PAGE {
        "unwanted"
    } else if rank == last {
        "wanted"
    } else {
        ""
    }
    .into();
    let own = Publication { summary: vec![u8::from(rank > 2)], for_host: vec![rank as u8], address };
    let mut published = job.publish(own).unwrap().finish().unwrap();
    assert_eq!(published.summaries.list(), [(0, &[0][..]), (3, &[1])]);
    let neighbors = job.description().hosts.ranks_on(job.host()).map(|rank| [rank as u8]);
    assert!(published.neighbors.iter().eq(neighbors));
    let entry = published.directory.get(last, Duration::MAX).unwrap().unwrap();
    eprintln!("{} on {}", entry.address.escape_ascii(), entry.host_name);
    assert!(!published.directory.is_complete() && published.directory.get(last + 1, Duration::MAX).is_err());
}

fn ask(job: &Job, request: LauncherRequest) -> Outcome {
    let channel = job.side_channel().unwrap();
    channel.outcome(channel.ask(request).unwrap(), Duration::MAX).unwrap().unwrap()
}

/// Spawns a rank like this one on each of the hosts a, b and c.
fn spawn(job: &Job) -> Outcome {
    let command = [std::env::current_exe().unwrap().into()].into_iter().chain(ARGUMENTS.map(OsString::from)).collect();
    let programs = vec![Launch { command, ranks: 3, hosts: Some("a,b,c".into()), ..Launch::default() }];
    ask(job, LauncherRequest::Spawn(Spawn { programs, folder: std::env::current_dir().unwrap().into() }))
}

/// Hears of a death on one thread while another waits for an exchange.
fn mourn(job: &mut Job) -> ! {
    let channel = job.side_channel().unwrap();
    let listener = std::thread::spawn(move || channel.receive(Duration::MAX));
    let error = exchange(job, &[]).unwrap_err().to_string();
    assert_eq!(listener.join().unwrap(), Some(Notice::Lost { rank: 1, cause: error.clone() }));
    assert_eq!(channel.try_receive(), None);
    eprintln!("told that {error}");
    abort(9, "lost my peer")
}

/// Once the file `stop` exists, rank 0 aborts. The others wait for it, and then take their time to save.
fn save_and_abort(job: &mut Job) -> ! {
    eprintln!("ready");
    while !Path::new("stop").exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
    if job.rank() > 0 {
        exchange(job, &[]).unwrap_err();
        std::thread::sleep(Duration::from_secs(1));
        eprintln!("saved");
    }
    abort(1, "stopped")
}

fn wait_for_the_next_rank(job: &Job) -> ! {
    let (channel, mut reporter) = (job.side_channel().unwrap(), Reporter::default());
    let stall = Some(Stall { needs: Need::Program((job.rank() + 1) % job.size()), ..Stall::default() });
    channel.send(&reporter.update(stall.clone()).unwrap()).unwrap();
    while let Some(Notice::Diagnostic(question)) = channel.receive(Duration::MAX) {
        let activities = vec![Activity { site: "MPI_Recv".into(), ..Activity::default() }];
        let snapshot = Snapshot { activities, ..Snapshot::default() };
        channel.send(&reporter.answer(&question, stall.clone(), snapshot).unwrap()).unwrap();
    }
    exit(1)
}

fn crash() -> ! {
    // Rust's own handler takes the first SIGSEGV, and then steps aside.
    loop {
        kill_process(getpid(), Signal::SEGV).unwrap();
    }
}

/// Rank 1 crashes, and rank 0 aborts as soon as their connection closes.
fn lose_a_peer(job: &mut Job) -> ! {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = exchange(job, listener.local_addr().unwrap().to_string().as_bytes()).unwrap();
    let mut peer = match job.rank() {
        0 => listener.accept().unwrap().0,
        _ => TcpStream::connect(str::from_utf8(&addresses[0]).unwrap()).unwrap(),
    };
    exchange(job, &[]).unwrap();
    if job.rank() == 1 {
        crash();
    }
    let _ = peer.read(&mut [0]);
    abort(1, "lost my peer")
}
