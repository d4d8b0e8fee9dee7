//! How many packets a peer may send on its connection, and the receive buffers that stand behind that.
//!
//! Every credit has a buffer, so no adapter has to wait for one and try again.

/// 512 KiB, the round trip of a 400 Gb/s link at 10 µs. The first connections are most likely those to neighbours.
pub(crate) const WIDE_WINDOW: u16 = 64;
const WIDE_CONNECTIONS: usize = 4;
/// Enough for an eager message of 64 KiB while the credits of the one before are on their way.
const WINDOW: u16 = 16;
/// A packet that returns credits costs none. It returns half a window, so a peer can have sent two that are unread.
const CREDIT_PACKETS: u16 = 2;
/// For the packet that is being read, and for the credits of peers that could be given no window.
pub(crate) const SPARE_BUFFERS: usize = 8;

/// The credits of the connection that is made after `earlier` others.
pub(crate) fn window(earlier: usize) -> u16 {
    if earlier < WIDE_CONNECTIONS { WIDE_WINDOW } else { WINDOW }
}

pub(crate) fn buffers_for(window: u16) -> usize {
    usize::from(window + CREDIT_PACKETS)
}

/// Whether so many credits are owed that they should not wait for a frame to ride on.
pub(crate) fn must_return(owed: u16, window: u16) -> bool {
    owed > 0 && owed >= window / 2
}

/// How many of the `wanted` connections a receive queue of at most `depth` buffers can serve, and the buffers for them.
pub(crate) fn fit(wanted: usize, depth: usize) -> (usize, usize) {
    let totals = (0..wanted).scan(SPARE_BUFFERS, |total, earlier| {
        *total += buffers_for(window(earlier));
        Some((earlier + 1, *total))
    });
    totals.take_while(|&(_, total)| total <= depth).last().unwrap_or((0, SPARE_BUFFERS))
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn connections_are_cut_to_what_the_receive_queue_holds() {
        assert_eq!([fit(0, 32767), fit(4, 32767), fit(128, 32767)], [(0, 8), (4, 272), (128, 2504)]);
        assert_eq!([fit(128, 300), fit(usize::MAX, 32767), fit(1, 10)], [(5, 290), (1809, 32762), (0, 8)]);
    }

    /// Two ends send and read at random. A packet is the credits that it returns, and whether it cost one.
    #[test]
    fn unread_packets_never_outnumber_their_buffers() {
        let mut random = fastrand::Rng::with_seed(1);
        let windows = [window(0), window(WIDE_CONNECTIONS)];
        let (mut credits, mut owed, mut most) = ([windows[1], windows[0]], [0, 0], [0, 0]);
        let mut unread = [VecDeque::new(), VecDeque::new()];
        for _ in 0..5000 {
            let (end, sends) = (random.usize(..2), random.bool());
            for _ in 0..random.u8(..100) {
                if sends && credits[end] > 0 {
                    credits[end] -= 1;
                    unread[1 - end].push_back((std::mem::take(&mut owed[end]), 1));
                } else if let Some((returned, cost)) = unread[end].pop_front_if(|_| !sends) {
                    (credits[end], owed[end]) = (credits[end] + returned, owed[end] + cost);
                    if must_return(owed[end], windows[end]) {
                        unread[1 - end].push_back((std::mem::take(&mut owed[end]), 0));
                    }
                }
                most[1 - end] = unread[1 - end].len().max(most[1 - end]);
            }
        }
        assert_eq!(most, windows.map(buffers_for));
    }
}
