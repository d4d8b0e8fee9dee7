//! Another name for `mpiexec`.

fn main() -> std::process::ExitCode {
    rankwire_launcher::run("mpirun", std::env::args_os().skip(1))
}
