//! Compiles and links C++ programs with Rankwire.

fn main() -> std::process::ExitCode {
    rankwire_launcher::run("mpicxx", std::env::args_os().skip(1))
}
