//! The program that the `rankwire` command becomes for `info`, `perf` and `doctor`.

fn main() -> std::process::ExitCode {
    rankwire_inspect::run()
}
