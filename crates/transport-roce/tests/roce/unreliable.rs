//! The unreliable connection, and datagrams.

use rankwire_transport_roce::packet::*;
use rankwire_transport_roce::queue::*;

use crate::wire::*;

#[test]
fn a_lost_packet_drops_its_own_message_and_no_other() {
    for lost in 0..9 {
        let [mut first, mut second] = [0, 1].map(|side| Unreliable::new(settings(side)));
        let mut memory = memory(Access::ALL);
        for id in 0..3 {
            first.post(id, send(&[id as u8; 600])).unwrap();
            second.post_receive(id, Vec::new(), 600).unwrap();
        }
        first.post(3, Work::Write { to: at(REGION - 1), data: vec![8; 2], immediate: None }).unwrap();
        first.post(4, Work::Write { to: START, data: vec![9; 300], immediate: None }).unwrap();
        for index in 0.. {
            let Some(packet) = first.transmit() else { break };
            assert!(index == lost || second.receive(&packet, &mut memory));
        }
        let source = settings(0).local.number;
        let whole = (0..3).filter(|&id| id != lost / 3);
        let expected = whole.map(|id| Ok(Done::Received { data: vec![id; 600], immediate: None, source }));
        assert!(std::iter::from_fn(|| second.completion()).map(|completion| completion.outcome).eq(expected));
        assert!(memory.region(START.key).unwrap() == [vec![9; 300], vec![0; REGION - 300]].concat());
        assert_eq!(std::iter::from_fn(|| first.completion()).count(), 5);
        assert_eq!(first.post(5, Work::Read { from: START, length: 1 }), Err(Refused::Unsupported));
    }
}

#[test]
fn a_datagram_needs_the_right_keys_and_fits_one_packet() {
    let Settings { local, remote, mtu, .. } = settings(0);
    let [mut first, mut second] = [local, remote].map(|end| Datagram::new(end, PartitionKey::DEFAULT, 5, mtu));
    second.post_receive(1, Vec::new(), 8);
    let genuine = first.send(remote.number, 5, b"x", Some(3)).unwrap();
    let mut foreign = genuine;
    foreign.partition = PartitionKey(0x8002);
    assert!(!second.receive(&foreign) && !second.receive(&first.send(remote.number, 6, b"y", None).unwrap()));
    assert!(second.receive(&genuine));
    let expected = Done::Received { data: b"x".to_vec(), immediate: Some(3), source: local.number };
    assert_eq!(second.completion().unwrap().outcome, Ok(expected));
    assert_eq!(first.send(remote.number, 5, &[0; 257], None), Err(Refused::TooLong { length: 257, limit: 256 }));
}
