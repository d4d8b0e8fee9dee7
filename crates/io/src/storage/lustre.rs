//! A Lustre file's striping, which is its extended attribute `lustre.lov`. The formats are those of `lustre_user.h`.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::XattrFlags;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::options::Striping;

const ATTRIBUTE: &str = "lustre.lov";
/// Linux's `XATTR_SIZE_MAX`.
const LONGEST_ATTRIBUTE: usize = 64 << 10;
/// `O_LOV_DELAY_CREATE`: the new file gets no layout yet.
const WITHOUT_LAYOUT: libc::c_int = libc::O_NOCTTY | libc::O_ASYNC;
/// `LOV_MIN_STRIPE_SIZE`, of which every stripe size is a multiple.
const SMALLEST_UNIT: u64 = 64 << 10;
/// `LOV_MAX_STRIPE_COUNT`. Greater counts stand for all servers, however many they are.
const LARGEST_FACTOR: u64 = 2000;
/// `LOV_OFFSET_DEFAULT`.
const ANY_SERVER: u16 = u16::MAX;

const PLAIN: u32 = 0x0bd1_0bd0;
const PLAIN_WITH_POOL: u32 = 0x0bd3_0bd0;
const COMPOSITE: u32 = 0x0bd6_0bd0;

/// `lov_user_md_v1`. A size or count of 0 asks for the default.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct PlainLayout {
    magic: u32,
    pattern: u32,
    object: [u8; 16],
    stripe_size: u32,
    stripe_count: u16,
    first_server: u16,
}

/// `lov_comp_md_v1`, which its components follow.
#[derive(FromBytes)]
#[repr(C)]
struct CompositeLayout {
    magic: u32,
    _before: [u8; 10],
    components: u16,
    _after: [u8; 16],
}

/// `lov_comp_md_entry_v1`.
#[derive(FromBytes)]
#[repr(C)]
struct Component {
    _before: [u8; 24],
    /// Where in the attribute its plain layout is.
    offset: u32,
    _after: [u8; 20],
}

/// Makes an empty file that is striped as asked, and says whether it did. One that exists keeps its striping.
pub(super) fn create(path: &Path, permissions: u32, striping: Striping) -> bool {
    let mut options = fs::OpenOptions::new();
    let created = options.write(true).create_new(true).mode(permissions).custom_flags(WITHOUT_LAYOUT).open(path);
    // It is only a hint. If Lustre refuses it, the next opening gives the file the default layout.
    created.map(|file| rustix::fs::fsetxattr(file, ATTRIBUTE, encode(striping).as_bytes(), XattrFlags::empty())).is_ok()
}

pub(super) fn striping_of(file: &fs::File) -> Option<Striping> {
    let mut attribute = vec![0; LONGEST_ATTRIBUTE];
    let length = rustix::fs::fgetxattr(file, ATTRIBUTE, &mut attribute[..]).ok()?;
    decode(&attribute[..length])
}

/// The nearest that Lustre allows.
fn encode(striping: Striping) -> PlainLayout {
    let largest_unit = u64::from(u32::MAX) / SMALLEST_UNIT * SMALLEST_UNIT;
    PlainLayout {
        magic: PLAIN,
        stripe_size: striping.unit.unwrap_or(0).min(largest_unit).next_multiple_of(SMALLEST_UNIT) as u32,
        stripe_count: striping.factor.unwrap_or(0).min(LARGEST_FACTOR) as u16,
        first_server: ANY_SERVER,
        ..PlainLayout::new_zeroed()
    }
}

/// Of a composite layout, the last component counts: it holds most of a large file.
fn decode(attribute: &[u8]) -> Option<Striping> {
    let (composite, components) = CompositeLayout::read_from_prefix(attribute).ok()?;
    let mut start = 0;
    if composite.magic == COMPOSITE {
        let last = components.chunks(size_of::<Component>()).nth(composite.components.checked_sub(1)?.into())?;
        start = Component::read_from_bytes(last).ok()?.offset as usize;
    }
    let (plain, _) = PlainLayout::read_from_prefix(attribute.get(start..)?).ok()?;
    matches!(plain.magic, PLAIN | PLAIN_WITH_POOL).then(|| Striping {
        unit: Some(plain.stripe_size.into()).filter(|&unit| unit > 0),
        factor: Some(plain.stripe_count.into()).filter(|factor| (1..=LARGEST_FACTOR).contains(factor)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(size: u32, count: u16) -> Vec<u8> {
        [&0x0bd1_0bd0u32.to_ne_bytes()[..], &[0; 20], &size.to_ne_bytes(), &count.to_ne_bytes(), &[0xff; 2]].concat()
    }

    #[test]
    fn a_request_is_rounded_to_what_lustre_allows() {
        let encoded = |unit, factor| encode(Striping { unit, factor }).as_bytes().to_vec();
        assert_eq!(encoded(Some(1 << 22), Some(8)), plain(1 << 22, 8));
        assert_eq!(encoded(Some(100_000), None), plain(1 << 17, 0));
        assert_eq!(encoded(Some(u64::MAX), Some(u64::MAX)), plain(0xffff_0000, 2000));
    }

    #[test]
    fn plain_and_composite_layouts_are_read_and_partial_ones_are_not() {
        assert_eq!(decode(&plain(1 << 20, 4)), Some(Striping { unit: Some(1 << 20), factor: Some(4) }));
        let mut composite = [vec![0; 32 + 2 * 48], plain(1 << 20, 1), plain(1 << 24, u16::MAX)].concat();
        composite[..4].copy_from_slice(&0x0bd6_0bd0u32.to_ne_bytes());
        composite[14..16].copy_from_slice(&2u16.to_ne_bytes());
        composite[32 + 48 + 24..][..4].copy_from_slice(&160u32.to_ne_bytes());
        assert_eq!(decode(&composite), Some(Striping { unit: Some(1 << 24), factor: None }));
        assert!((0..composite.len()).all(|length| decode(&composite[..length]).is_none()));
    }
}
