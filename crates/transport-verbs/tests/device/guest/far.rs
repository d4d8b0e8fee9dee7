//! The far end of the guest's cable: a UDP socket, and a record of all that crosses.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rankwire_transport_roce::packet::PORT;
use rustix::net::{AddressFamily, SocketFlags, SocketType, eth, socket_with, sockopt};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub const NAMESPACE: &str = "/run/netns/far";
pub const NEAR: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), PORT);
pub const FAR: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 2), PORT);

pub struct Tap(OwnedFd);

/// A thread enters the namespace to make the sockets, which then stay in it.
pub fn open() -> (UdpSocket, Tap) {
    let open = || {
        move_into_link_name_space(File::open(NAMESPACE).unwrap().as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        let tap = socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::NONBLOCK, Some(eth::ALL)).unwrap();
        sockopt::set_socket_recv_buffer_size_force(&tap, 16 << 20).unwrap();
        let socket = UdpSocket::bind(FAR).unwrap();
        // This makes the IP identification 0, which the invariant CRC covers.
        sockopt::set_ip_mtu_discover(&socket, sockopt::Ipv4PathMtuDiscovery::DO).unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
        (socket, Tap(tap))
    };
    std::thread::spawn(open).join().unwrap()
}

impl Tap {
    /// The Ethernet frames so far, in the pcap format, a microsecond apart.
    pub fn capture(&self) -> Vec<u8> {
        const LONGEST: u32 = 65_535;
        let (magic, version, ethernet) = (0xa1b2_c3d4, 4 << 16 | 2, 1);
        let mut file = [magic, version, 0, 0, LONGEST, ethernet].map(u32::to_le_bytes).concat();
        let mut frame = vec![0; LONGEST as usize];
        for time in 0.. {
            let Ok(length) = rustix::io::read(&self.0, &mut frame) else { break };
            file.extend([0, time, length as u32, length as u32].map(u32::to_le_bytes).concat());
            file.extend(&frame[..length]);
        }
        file
    }
}
