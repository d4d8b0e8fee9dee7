//! Lists of hosts, as Open MPI, MPICH and the schedulers write them.

use crate::command_line::text_file;
use crate::placement::hosts::MAX_RANKS;
use anyhow::{Context, Result, bail, ensure};
use std::net::Ipv6Addr;
use std::path::Path;

/// The longest name in the domain name system, with room for a user's.
const MAX_NAME: usize = 300;

/// One mention of a host.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// What `ssh` is given: a name or an address, perhaps after `user@`.
    pub name: String,
    /// How many ranks it takes at a time, if that is said.
    pub slots: Option<u32>,
}

pub fn read(path: &Path, parse: fn(&[u8]) -> Result<Vec<Entry>>) -> Result<Vec<Entry>> {
    text_file::read("host file", path, parse)
}

/// Reads the contents of a host file.
pub fn parse(bytes: &[u8]) -> Result<Vec<Entry>> {
    parse_lines(bytes, parse_line)
}

/// Reads Grid Engine's file, whose lines have a host, its slots, a queue and a binding.
pub fn parse_grid_engine(bytes: &[u8]) -> Result<Vec<Entry>> {
    parse_lines(bytes, |line| counted(&line.split_whitespace().collect::<Vec<_>>()))
}

/// Reads LSF's list, such as `a 2 b 4`.
pub fn parse_lsf(text: &str) -> Result<Vec<Entry>> {
    usable(text.split_whitespace().collect::<Vec<_>>().chunks(2).map(counted).collect::<Result<_>>()?)
}

/// The host in the first word, with the slots in the second.
fn counted(words: &[&str]) -> Result<Entry> {
    let [name, slots, ..] = words else { bail!("'{:.40}' has no number of slots", words.concat()) };
    Ok(Entry { name: checked(name)?, slots: Some(count(slots)?) })
}

fn parse_lines(bytes: &[u8], parse_line: fn(&str) -> Result<Entry>) -> Result<Vec<Entry>> {
    usable(text_file::parse_lines(bytes, |line| parse_line(text_file::uncommented(line)))?)
}

/// Reads the value of `--host`.
pub fn parse_list(text: &str) -> Result<Vec<Entry>> {
    usable(text.split([',', ' ', '\n']).filter(|word| !word.is_empty()).map(parse_host).collect::<Result<_>>()?)
}

fn usable(mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
    entries.retain(|entry| entry.slots != Some(0));
    ensure!(!entries.is_empty(), "it names no host that has a slot");
    Ok(entries)
}

fn parse_line(line: &str) -> Result<Entry> {
    let spaced = line.replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let (host, mut settings) = words.split_first().context("it names no host")?;
    let (mut entry, mut most) = (parse_host(host)?, None);
    while let [key, rest @ ..] = settings {
        let ["=", value, rest @ ..] = rest else { bail!("'{key}' is not a setting such as slots=2") };
        match &*key.to_ascii_lowercase() {
            "slots" | "count" | "cpu" => {
                ensure!(entry.slots.replace(count(value)?).is_none(), "the slots of {} are given twice", entry.name);
            }
            "max_slots" | "max-slots" => most = Some(count(value)?),
            "user" | "username" => entry.name = checked(&format!("{value}@{}", entry.name))?,
            // MPICH's choice of interface and cores. Ours are made by trying, and by --bind-to.
            "ifhn" | "binding" => {}
            _ => bail!("there is no setting '{key}'; write slots=N"),
        }
        settings = rest;
    }
    Ok(Entry { slots: entry.slots.or(most), ..entry })
}

/// `name`, `name:slots`, an IPv6 address, or `[address]:slots`.
fn parse_host(word: &str) -> Result<Entry> {
    let (name, slots) = match word.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, None),
        Some((address, rest)) => (address, Some(rest.strip_prefix(':').unwrap_or(word))),
        None if word.parse::<Ipv6Addr>().is_ok() => (word, None),
        None => word.split_once(':').map_or((word, None), |(name, slots)| (name, Some(slots))),
    };
    Ok(Entry { name: checked(name)?, slots: slots.map(count).transpose()? })
}

/// A name becomes an argument of `ssh` or `srun`, so it must not look like an option, or mean anything to a shell.
pub fn checked(name: &str) -> Result<String> {
    let sound = |part: &str| {
        let plain = part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:%".contains(&byte));
        plain && !part.is_empty() && !part.starts_with('-')
    };
    ensure!(name.len() <= MAX_NAME && name.split('@').all(sound), "'{:.MAX_NAME$}' is not a host's name", name);
    Ok(name.to_owned())
}

fn count(text: &str) -> Result<u32> {
    let slots = text.parse().ok().filter(|&slots| slots <= MAX_RANKS);
    slots.with_context(|| format!("'{text:.40}' is not a number of slots up to {MAX_RANKS}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(entries: Vec<Entry>) -> String {
        let show = |entry: &Entry| format!("{}/{}", entry.name, entry.slots.map_or("-".into(), |n| n.to_string()));
        entries.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn both_dialects_are_read_however_the_file_was_saved() {
        let text = "\u{feff}# nodes\na slots=2 max_slots=8\n\tb:3 ifhn=b-ib # fast\n\nc\nc\nd  slots = 4 user=me\n\
                    e max-slots=5\noff slots=0\nfd00::1\n[fd00::2]:2";
        for ending in ["\n", "\r\n", "\r"] {
            let entries = parse(text.replace('\n', ending).as_bytes()).unwrap();
            assert_eq!(shown(entries), "a/2 b/3 c/- c/- me@d/4 e/5 fd00::1/- fd00::2/2");
        }
        assert_eq!(shown(parse_list("a,b:2,a,").unwrap()), "a/- b/2 a/-");
    }

    #[test]
    fn the_lists_of_grid_engine_and_lsf_are_read_or_refused_with_the_word() {
        let grid = b"a.site 2 all.q@a.site UNDEFINED\r\n\r\nb\t3 all.q@b 0,0:0,1\r\na.site 1 long.q@a.site <NULL>";
        assert_eq!(shown(parse_grid_engine(grid).unwrap()), "a.site/2 b/3 a.site/1");
        assert_eq!(shown(parse_lsf("a 2 b  3 ").unwrap()), "a/2 b/3");
        for (text, says) in [("a", "'a' has no number"), ("a two", "'two'"), ("-a 1", "'-a'"), (" ", "no host")] {
            for outcome in [parse_lsf(text), parse_grid_engine(text.as_bytes())] {
                assert!(format!("{:#}", outcome.unwrap_err()).contains(says), "{text}");
            }
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_the_line_and_the_word() {
        for (text, says) in [
            ("a\r\nb slots=two", "line 2: 'two'"),
            ("a:-1", "'-1'"),
            ("a:99999999999", "'99999999999'"),
            ("a:2 slots=3", "twice"),
            ("a slot=2", "'slot'"),
            ("a b", "'b'"),
            ("-oProxyCommand", "not a host's name"),
            ("me@-x", "not a host's name"),
            ("a;b", "'a;b'"),
            ("# none\n", "no host"),
            ("a\0\n\0", "UTF-16"),
        ] {
            let error = format!("{:#}", parse(text.as_bytes()).unwrap_err());
            assert!(error.contains(says), "{text}: {error}");
        }
    }
}
