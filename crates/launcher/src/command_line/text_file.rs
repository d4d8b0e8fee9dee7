//! Files that users type, however they were saved: host files, rank files and files of programs.

use anyhow::{Context, Result, ensure};
use std::io::Read;
use std::path::Path;

/// Room for a line for each of the most ranks that a job can have.
const MAX_FILE: u64 = 64 << 20;

/// `kind` is what errors call the file.
pub fn read<T>(kind: &str, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let load = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE, "it is over {} MiB long", MAX_FILE >> 20);
        parse(&bytes)
    };
    load().with_context(|| format!("{kind} {}", path.display()))
}

/// Gives `parse` each line that is neither blank nor a comment.
pub fn parse_lines<T>(bytes: &[u8], mut parse: impl FnMut(&str) -> Result<T>) -> Result<Vec<T>> {
    ensure!(!bytes.contains(&0), "it is not plain text; if it is UTF-16, save it as UTF-8");
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let lines = (1_u64..).zip(text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.map(|(number, line)| parse(line).with_context(|| format!("line {number}"))).collect()
}

/// `line` up to its comment.
pub fn uncommented(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim_end()
}
