//! The `rankwire` command. Through a link named after another command, it is that command.

fn main() -> std::process::ExitCode {
    let mut arguments = std::env::args_os();
    let path = std::path::PathBuf::from(arguments.next().unwrap_or_default());
    rankwire_launcher::run(&path.file_stem().unwrap_or_default().to_string_lossy(), arguments)
}
