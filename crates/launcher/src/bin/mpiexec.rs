//! Starts the ranks of an MPI job.

fn main() -> std::process::ExitCode {
    rankwire_launcher::run("mpiexec", std::env::args_os().skip(1))
}
