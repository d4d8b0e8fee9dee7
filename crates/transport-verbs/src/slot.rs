//! How a short packet lies in a slot of a ring, so that its reader can tell when all of it has been written.
//!
//! An adapter may place the bytes of one write in any order, so no flag at the end would do. Instead a free slot is all
//! zeros, and no byte that is written is zero: they are the packet's length, a key that is none of the packet's bytes,
//! and each of those XOR the key.

pub(crate) const SLOT_BYTES: usize = 256;
/// The length and the key.
pub(crate) const OVERHEAD: usize = 2;

/// Fills in `written`, which has a packet behind its first [`OVERHEAD`] bytes and is no longer than a slot.
pub(crate) fn encode(written: &mut [u8]) {
    let (front, packet) = written.split_at_mut(OVERHEAD);
    // Small numbers and -1 are the most common bytes.
    let key =
        (0x80..=u8::MAX).chain(1..0x80).find(|key| !packet.contains(key)).expect("there are more keys than bytes");
    front.copy_from_slice(&[packet.len() as u8, key]);
    packet.iter_mut().for_each(|byte| *byte ^= key);
}

/// The packet in a copy of a slot, if it is all there.
pub(crate) fn decode(slot: &mut [u8; SLOT_BYTES]) -> Option<&[u8]> {
    let (length, key) = (usize::from(slot[0]), slot[1]);
    if slot.get(..OVERHEAD + length)?.contains(&0) {
        return None;
    }
    let packet = &mut slot[OVERHEAD..][..length];
    packet.iter_mut().for_each(|byte| *byte ^= key);
    Some(packet)
}

#[test]
fn a_packet_is_seen_only_when_whole_in_whatever_order_its_bytes_are_placed() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 1..=SLOT_BYTES - OVERHEAD {
        let mut distinct: Vec<u8> = (1..=u8::MAX).collect();
        random.shuffle(&mut distinct);
        for packet in [&vec![0; length], &vec![0x80; length], &distinct[..length]] {
            let mut written = [&[0; OVERHEAD], packet].concat();
            encode(&mut written);
            let (mut slot, mut order) = ([0; SLOT_BYTES], Vec::from_iter(0..written.len()));
            random.shuffle(&mut order);
            for index in order {
                assert_eq!(decode(&mut slot.clone()), None);
                slot[index] = written[index];
            }
            assert_eq!(decode(&mut slot), Some(packet));
        }
    }
}
