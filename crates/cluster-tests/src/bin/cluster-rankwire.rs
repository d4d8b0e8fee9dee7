//! The `rankwire` command, since a test can depend only on its own package's executables.

fn main() -> std::process::ExitCode {
    rankwire_launcher::run("rankwire", std::env::args_os().skip(1))
}
