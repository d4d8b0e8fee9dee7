//! Moves a message that is past the eager limit, so by rendezvous, over a simulated link.

use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
use rankwire_protocol::{Buffer, Endpoint, Limits, Outgoing};
use rankwire_transport::{PeerId, simulated::Network};

fn main() {
    let (message, mut arrived, context) = ([7u8; 1000], [0u8; 1000], ContextId(0));
    let network = Network::new(2, 42);
    let mut ends = [0, 1].map(PeerId).map(|me| Endpoint::new(network.link(me), me, 2, Limits::new(64, 2)));
    // SAFETY: the arrays outlive the endpoints, and are not touched until the message has arrived.
    let (from, into) = unsafe { (Buffer::bytes(message.as_ptr(), 1000), Buffer::bytes(arrived.as_mut_ptr(), 1000)) };

    let receive = ends[1].receive(Pattern { context, source: None, tag: None }, None, into);
    ends[0].send(Outgoing::new(PeerId(1), Envelope { context, source: Rank(0), tag: Tag(0) }), from);
    while ends[1].is_done(receive) == Some(false) {
        ends.iter_mut().for_each(|end| _ = end.progress(None));
    }
    assert_eq!(arrived, message);
    println!("{} bytes arrived", arrived.len());
}
