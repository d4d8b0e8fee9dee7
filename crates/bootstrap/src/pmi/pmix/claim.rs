//! Keeps a second process from speaking for a rank. A PMIx server admits any that has inherited the rank's variables.

use crate::environment::variable;
use crate::{Error, peer};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use sha2::{Digest, Sha256};
use std::os::fd::{AsFd, OwnedFd};

/// Listens on an abstract socket that is named after the rank, and fails if another process of this user does.
///
/// Anyone could take the name, so a stranger who has it is ignored, and there is then no claim.
pub fn claim(rank: u32) -> Result<Option<OwnedFd>, Error> {
    // Two servers may choose one namespace, but not one port. Every version since 2 sets this variable.
    let job = Sha256::digest(format!("{:?}", ["PMIX_NAMESPACE", "PMIX_SERVER_URI2"].map(variable)));
    let name = format!("rankwire-pmix-{}-{rank}", hex::encode(&job[..16]));
    let failure = |errno| Error::Pmix(format!("cannot make a local socket: {errno}"));
    let address = SocketAddrUnix::new_abstract_name(name.as_bytes()).map_err(failure)?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).map_err(failure)?;
    if net::bind(&socket, &address).is_ok() {
        net::listen(&socket, libc::SOMAXCONN).map_err(failure)?;
        return Ok(Some(socket));
    }
    let holder = net::connect(&socket, &address).ok().and_then(|()| peer::credentials(socket.as_fd()));
    match holder.filter(|holder| holder.uid == rustix::process::geteuid().as_raw()) {
        Some(holder) => Err(Error::RankTaken { rank, pid: holder.pid as u32 }),
        None => Ok(None),
    }
}
