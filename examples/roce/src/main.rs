//! Two queue pairs of RoCE v2 with no socket: a long send is cut into packets, and put together again.

use core::time::Duration;
use rankwire_transport_roce::packet::{Psn, Qpn};
use rankwire_transport_roce::queue::{Done, End, Memory, Refused, Reliable, Settings, Work};

fn main() -> Result<(), Refused> {
    let [left, right] = [2, 3].map(|number| End::new(Qpn::new(number), Psn::new(0)));
    let [mut sender, mut receiver] = [Settings::new(left, right), Settings::new(right, left)].map(Reliable::new);
    receiver.post_receive(0, Vec::new(), 5000)?;
    sender.post(0, Work::Send { data: vec![7; 5000], immediate: None })?;

    let (mut packets, unused) = (0, Memory::default());
    while let Some(packet) = sender.transmit(Duration::ZERO, &unused) {
        receiver.receive(Duration::ZERO, &packet, &mut Memory::default());
        packets += 1;
    }
    let outcome = receiver.completion().map(|completion| completion.outcome);
    assert!(matches!(outcome, Some(Ok(Done::Received { data, .. })) if data == [7; 5000]));
    println!("5000 bytes arrived in {packets} packets");
    Ok(())
}
