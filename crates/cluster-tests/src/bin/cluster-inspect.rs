//! The program behind `rankwire doctor`, since a test can depend only on its own package's executables.

fn main() -> std::process::ExitCode {
    rankwire_inspect::run()
}
