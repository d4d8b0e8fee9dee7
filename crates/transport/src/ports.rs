//! The order in which a process tries a range of ports.

use core::ops::RangeInclusive;

use crate::PeerId;

/// Each of `ports` once, from a place that depends on the rank, so that a host's ranks seldom try the same.
pub fn ports_to_try(me: PeerId, ports: RangeInclusive<u16>) -> impl Iterator<Item = u16> {
    let count = ports.len();
    ports.cycle().skip(me.index() % count.max(1)).take(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_port_is_tried_once() {
        assert!(ports_to_try(PeerId(4), 65_533..=65_535).eq([65_534, 65_535, 65_533]));
        assert_eq!(ports_to_try(PeerId(4), RangeInclusive::new(2, 1)).count(), 0);
    }
}
