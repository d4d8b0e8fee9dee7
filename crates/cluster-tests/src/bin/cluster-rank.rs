//! The program that the tests launch. Its argument says what it does.

use rankwire::dynamic::Command;
use rankwire::reduce::Sum;
use rankwire::{Comm, Mpi, Result, Session, Source, op};
use rankwire_bootstrap::Job;
use std::time::Duration;

fn main() -> Result<()> {
    // The tests are of the traffic that a release build has.
    rankwire::tools::set("RANKWIRE_CHECK_TYPES", "0")?;
    let behaviour = std::env::args().nth(1).unwrap_or_default();
    if behaviour == "introduce" {
        return introduce().map_err(rankwire::Error::other);
    }
    if behaviour == "sessions" {
        return [Session::WORLD, Session::HOST].into_iter().try_for_each(count_in_a_session);
    }
    if behaviour == "sessions-in-turn" {
        return start_sessions_in_turn();
    }
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let (rank, size) = (world.rank(), world.size());
    match &*behaviour {
        "sum" => println!("{}", world.all_reduce(rank as u64, Sum)?),
        "neighbours" => println!("{rank} among {}", world.split_by_host()?.all_reduce(1_u32, Sum)?),
        "deadlock" => drop(world.receive_value::<u8>((rank + 1) % size, 7)?),
        "race" => race(world)?,
        "send-first" => {
            world.send(&1_u8, (rank + 1) % size, 7)?;
            world.receive_value::<u8>((rank + size - 1) % size, 7)?;
        }
        "leave" if rank.to_string() == std::env::args().nth(2).unwrap_or_default() => std::process::abort(),
        "leave" => std::thread::sleep(Duration::MAX),
        "die-late" if rank == 1 => {
            std::thread::sleep(Duration::from_millis(200));
            std::process::abort()
        }
        "die-late" => {
            // It runs only if the job outlasts the death by far.
            std::thread::spawn(|| {
                std::thread::sleep(Duration::from_secs(18));
                println!("still waiting");
            });
        }
        "abort" if rank == 1 => rankwire::abort(5, "gave up"),
        "abort" => world.barrier()?,
        "universe" => println!("{}", mpi.universe_size()?),
        "dawdle" if rank == 1 => std::thread::sleep(Duration::from_secs(4)),
        "dawdle" => {}
        "threads" => print_threads().map_err(rankwire::Error::other)?,
        "run" => {
            let mut words = std::env::args().skip(2);
            let status = std::process::Command::new(words.next().unwrap_or_default()).args(words).status();
            println!("{} {}", status.map_err(rankwire::Error::other)?, world.all_reduce(1_u32, Sum)?);
        }
        "spawn" => spawn(&mpi)?,
        "spawned" => count_with(mpi.parent()?.expect("a spawned rank has parents"), true)?,
        "serve" | "call" | "call-and-die" => meet(&mpi, &behaviour)?,
        "work" => {
            if let Err(error) = work(world) {
                println!("{rank} got an error value: {error}");
                std::process::exit(3);
            }
        }
        unknown => rankwire::abort(2, &format!("no behaviour '{unknown}'")),
    }
    mpi.finalize()
}

/// Rank 0 prints what timing has decided, and then crashes if it is told to.
fn race(world: &Comm<'_>) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    if rank > 0 {
        (0..3).try_for_each(|tag| world.send(&(rank as u64), 0, tag))?;
        return world.barrier();
    }
    let mut polls = 0;
    while world.try_probe(Source::Any, 0)?.is_none() {
        polls += 1;
    }
    let mut seen = (1..size).map(|_| Ok(world.receive_value::<u64>(Source::Any, 0)?.0)).collect::<Result<Vec<_>>>()?;
    for tag in 1..3 {
        let mut requests =
            (1..size).map(|from| world.start(op::receive(vec![0_u64], from, tag))).collect::<Result<Vec<_>>>()?;
        while !requests.is_empty() {
            match if tag == 1 { rankwire::wait_any(&requests)? } else { rankwire::test_any(&requests)? } {
                Some(index) => seen.extend(requests.remove(index).wait()?.0),
                None => polls += 1,
            }
        }
    }
    println!("{seen:?} after {polls} polls");
    if std::env::args().nth(2).is_some() {
        std::process::abort();
    }
    world.barrier()
}

/// Prints the name of each thread but the main one, and whether it would take SIGTERM.
fn print_threads() -> std::io::Result<()> {
    for thread in std::fs::read_dir("/proc/self/task")?.skip(1) {
        // It may just have ended.
        let status = std::fs::read_to_string(thread?.path().join("status")).unwrap_or_default();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let blocked = field("SigBlk:").and_then(|mask| u64::from_str_radix(mask, 16).ok());
        if let (Some(name), Some(blocked), false) = (field("Name:"), blocked, field("Threads:") == Some("0")) {
            println!("{name} {}", if blocked >> 14 & 1 == 1 { "blocks" } else { "takes" });
        }
    }
    Ok(())
}

/// Spawns three ranks, on the hosts in the second argument if there is one.
fn spawn(mpi: &Mpi) -> Result<()> {
    let command = Command::new(std::env::current_exe().map_err(rankwire::Error::other)?, 3).args(["spawned"]);
    let command = std::env::args().nth(2).iter().fold(command, |command, hosts| command.hosts(hosts));
    match mpi.world().spawn(0, &[command]) {
        Ok(children) => return count_with(children, false),
        Err(error) => println!("{error}"),
    }
    Ok(())
}

/// Meets a job that was started apart, at the service in the second argument.
fn meet(mpi: &Mpi, behaviour: &str) -> Result<()> {
    let (world, service) = (mpi.world(), std::env::args().nth(2).unwrap_or_default());
    if behaviour == "serve" {
        let port = mpi.open_port()?;
        let _publication = port.publish(&service)?;
        return count_with(world.accept(0, Some(&port), None)?, false);
    }
    let port = loop {
        match mpi.look_up(&service)? {
            Some(port) => break port,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    let server = world.connect_to(0, &port, None)?;
    if behaviour == "call-and-die" {
        std::process::exit(7);
    }
    count_with(server, true)
}

/// Prints this rank's place among both groups, and how many of them share its host.
fn count_with(other: Comm, high: bool) -> Result<()> {
    let all = other.merge(high)?;
    let (size, near) = (all.all_reduce(1_u32, Sum)?, all.split_by_host()?.all_reduce(1_u32, Sum)?);
    println!("{} of {size} among {near}", all.rank());
    drop(all);
    other.disconnect()
}

fn count_in_a_session(process_set: &str) -> Result<()> {
    let session = Session::open()?;
    println!("{process_set} {}", session.create(&session.group(process_set)?, "count")?.all_reduce(1_u32, Sum)?);
    session.finalize()
}

/// Each rank calls MPI only once the one before has used a session, and has said so in the folder of the second argument.
fn start_sessions_in_turn() -> Result<()> {
    let rank = std::env::var("PMI_RANK").or_else(|_| std::env::var("PMIX_RANK")).map_err(rankwire::Error::other)?;
    let rank: u32 = rank.parse().map_err(rankwire::Error::other)?;
    let turn = |rank: u32| format!("{}/turn-{rank}", std::env::args().nth(2).unwrap_or_default());
    while rank > 0 && std::fs::remove_file(turn(rank)).is_err() {
        std::thread::sleep(Duration::from_millis(10));
    }
    count_in_a_session(Session::SELF)?;
    std::fs::write(turn(rank + 1), "").map_err(rankwire::Error::other)?;
    [Session::HOST, Session::WORLD].into_iter().try_for_each(count_in_a_session)
}

/// Prints what the launcher has told this rank, after an exchange of addresses too long for one value of PMI.
fn introduce() -> std::result::Result<(), rankwire_bootstrap::Error> {
    let mut job = Job::join()?;
    let secret = job.description().secret;
    let address = |rank: u32| secret.repeat(100 * rank as usize);
    let own = rankwire_bootstrap::Publication { address: address(job.rank()), ..Default::default() };
    let mut directory = job.publish(own)?.finish()?.directory;
    for rank in 0..job.size() {
        assert!(directory.get(rank, Duration::MAX)?.is_some_and(|entry| entry.address == address(rank)));
    }
    let description = job.description();
    let (rank, hint) =
        (job.rank(), description.address_hint.map(|address| format!(" at {address}")).unwrap_or_default());
    let hosts: Vec<u32> = (0..job.size()).map(|rank| description.hosts.host_of(rank)).collect();
    println!("{rank} runs {} on {}{hint} of {hosts:?}", description.application, description.host_name);
    job.begin_finalize()?;
    while !job.all_finalizing(Duration::from_secs(1))? {}
    Ok(())
}

/// Says when all ranks are up, and then communicates until rank 0 finds the file that `STOP_FILE` names.
fn work(world: &Comm) -> Result<()> {
    let stop_file = std::env::var_os("STOP_FILE").filter(|_| world.rank() == 0);
    world.barrier()?;
    if world.rank() == 0 {
        println!("working");
    }
    let stop = || stop_file.as_ref().is_some_and(|path| std::path::Path::new(path).exists());
    while world.all_reduce(u32::from(stop()), Sum)? == 0 {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
