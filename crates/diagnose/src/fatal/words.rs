//! The words of a crash's report.

use std::format;
use std::string::String;

use super::{Fault, Interruption};
use crate::memory::protected_at;
use crate::{Resolver, Stack};

/// An address this low comes of a null pointer.
const NULL_PAGES: usize = 64 << 10;
/// A copy may start with the end of its piece, and so first touch memory this far past the end.
const JUST_PAST: usize = 32 << 10;

/// Says how `address` lies to the memory that may be used, given `/proc/self/maps`.
fn whereabouts(address: usize, fault: Fault, maps: &str) -> Option<String> {
    let mapping = |line: &str| {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let rights = fields.next()?;
        Some((range, rights.contains('r'), rights.contains('w')))
    };
    if address < NULL_PAGES {
        return Some("as if through a null pointer".into());
    }
    maps.lines().rev().filter_map(mapping).find_map(|(range, reads, writes)| match fault {
        Fault::Write if reads && !writes && range.contains(&address) => Some("in read-only memory".into()),
        _ if reads && (range.end..range.end.saturating_add(JUST_PAST)).contains(&address) => {
            Some(format!("just past the end of {} bytes of memory at {:#x}", range.len(), range.start))
        }
        _ => None,
    })
}

/// Gives `publish` ever better accounts of a crash: lines that each begin with a newline. `buffer_at` describes the
/// pending operation whose buffer holds an address, if there is one.
pub fn describe_crash(
    crash: &Interruption,
    buffer_at: impl FnOnce(usize) -> Option<String>,
    mut publish: impl FnMut(String),
) {
    let mut resolver = Resolver::default();
    let mut frames = |stack| String::from_iter(resolver.lines(stack).iter().map(|line| format!("\n    {line}")));
    let attempt = crash.access.map(|(fault, address)| {
        let verb = match fault {
            Fault::Read => "read",
            Fault::Write => "write to",
            Fault::Call => "call",
            Fault::Unknown => "access",
        };
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        let place = protected_at(address).or_else(|| whereabouts(address, fault, &String::from_utf8_lossy(&maps)));
        format!("tried to {verb} address {address:#x}{}", place.map(|words| format!(", {words}")).unwrap_or_default())
    });
    let plain = attempt.as_ref().map(|attempt| format!("\n  it {attempt}")).unwrap_or_default();
    let first = Stack::of_instruction(crash.instruction);
    publish(format!("{plain}\n  its stack, which cannot be followed further:{}", frames(&first)));

    let stack = crash.stack();
    let frames = format!("\n  its stack:{}", frames(&stack));
    let site = resolver.site(&stack);
    let (Some(_), Some(attempt), Some((fault, address))) = (site.call, attempt, crash.access) else {
        publish(format!("{plain}{frames}"));
        // It may be a thread of Rankwire's, which moves data outside any call.
        if let Some(buffer) = crash.access.and_then(|(_, address)| buffer_at(address)) {
            publish(format!("{plain}\n  that is {buffer}{frames}"));
        }
        return;
    };
    let suspect = match fault {
        Fault::Read => "a send buffer",
        Fault::Write => "a receive buffer",
        Fault::Call | Fault::Unknown => "a buffer",
    };
    let call = format!("\n  {} {attempt}", site.without_path());
    let guess = format!("{suspect} or other argument is invalid, or is shorter than its count and datatype say");
    publish(format!("{call}\n  {guess}{frames}"));
    if let Some(buffer) = buffer_at(address) {
        publish(format!("{call}\n  that is {buffer}{frames}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_placed_among_the_mappings() {
        let maps = "20000-21000 rw-p 0 0:0 0\n21000-30000 ---p 0 0:0 0\n40000-41000 r--p 0 0:0 0 /a b";
        for (address, fault, words) in [
            (8, Fault::Write, Some("as if through a null pointer")),
            (0x21010, Fault::Read, Some("just past the end of 4096 bytes of memory at 0x20000")),
            (0x30000, Fault::Read, None),
            (0x40010, Fault::Write, Some("in read-only memory")),
        ] {
            assert_eq!(whereabouts(address, fault, maps).as_deref(), words);
        }
    }
}
