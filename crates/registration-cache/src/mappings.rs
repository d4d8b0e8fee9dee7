//! The mappings that some addresses lie in, from `/proc/self/maps`.

use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub(crate) addresses: Range<usize>,
    /// It is private, and of no file.
    pub(crate) is_anonymous: bool,
    /// It is also writable.
    pub(crate) can_be_cached: bool,
}

pub(crate) fn overlap(first: &Range<usize>, second: &Range<usize>) -> bool {
    first.start < second.end && second.start < first.end
}

pub(crate) fn parse(line: &str) -> Option<Mapping> {
    let mut fields = line.split_ascii_whitespace();
    let ((start, end), rights, inode) = (fields.next()?.split_once('-')?, fields.next()?, fields.nth(2)?);
    let address = |text| usize::from_str_radix(text, 16).ok();
    let is_anonymous = rights.ends_with('p') && inode == "0";
    let can_be_cached = is_anonymous && rights.starts_with("rw");
    Some(Mapping { addresses: address(start)?..address(end)?, is_anonymous, can_be_cached })
}

/// Those of the file's `lines` that `pages` lie in, unless part of them lies in none.
pub(crate) fn covering(lines: impl Iterator<Item = impl AsRef<[u8]>>, pages: &Range<usize>) -> Option<Vec<Mapping>> {
    let (mut found, mut next) = (Vec::new(), pages.start);
    for mapping in lines.filter_map(|line| parse(&String::from_utf8_lossy(line.as_ref()))) {
        if mapping.addresses.contains(&next) {
            next = mapping.addresses.end;
            found.push(mapping);
        }
        if next >= pages.end {
            return Some(found);
        }
    }
    None
}

#[test]
fn only_private_anonymous_writable_mappings_can_be_cached() {
    let maps = "1000-2000 rw-p 00003000 fe:00 4711   /bin/a program\n\
                2000-4000 rw-p 00000000 00:00 0 \n\
                4000-5000 rw-p 00000000 00:00 0      [heap]\n\
                6000-7000 rw-s 00000000 00:01 12     /memfd:x (deleted)\n\
                7000-8000 r--p 00000000 00:00 0";
    let kinds = |pages| covering(maps.lines(), &pages).map(|all| all.iter().map(|it| it.can_be_cached).collect());
    assert_eq!(kinds(0x1000..0x5000), Some(vec![false, true, true]));
    assert_eq!(kinds(0x6000..0x8000), Some(vec![false, false]));
    assert_eq!(kinds(0x4000..0x7000), None);
    assert_eq!(covering(maps.lines(), &(0x3000..0x4000)).unwrap()[0].addresses, 0x2000..0x4000);
}
