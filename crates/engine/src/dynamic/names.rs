//! Published names. The launcher keeps them for all its jobs, on whichever host. For the user's other jobs on this
//! host, a name is an abstract socket that tells its port, and so it goes with its process.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rankwire_bootstrap::request::LauncherRequest;
use rankwire_transport::spawn_background;
use rustix::net::{Shutdown, sockopt};
use rustix::process::geteuid;
use sha2::{Digest, Sha256};

use super::Connects;
use super::external::ask_launcher;
use crate::base::{Result, locked, refuse};
use crate::wait::Caller;

/// A port's name is shorter than this many bytes.
pub const MAX_PORT_NAME: usize = 1024;
/// A publisher answers at once unless it is stopped; the rest is for a busy host.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a publisher that has no descriptor left waits before it tries again.
const RETRY: Duration = Duration::from_millis(50);
const WORDS: &str = "mpiexec's answer about a published name";

/// This process's, by service.
static PUBLISHED: Mutex<BTreeMap<String, Publication>> = Mutex::new(BTreeMap::new());

fn address(service: &str) -> io::Result<SocketAddr> {
    let digest = hex::encode(Sha256::digest(service));
    SocketAddr::from_abstract_name(format!("rankwire-name-{}-{digest}", geteuid().as_raw()))
}

fn is_ours(socket: &UnixStream) -> bool {
    sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid == geteuid())
}

struct Publication {
    port: String,
    listener: Arc<UnixListener>,
    server: Option<JoinHandle<()>>,
}

impl Publication {
    fn new(service: &str, port: &str) -> io::Result<Self> {
        let listener = Arc::new(UnixListener::bind_addr(&address(service)?)?);
        let (shared, text) = (Arc::clone(&listener), port.to_owned());
        let serve = move || {
            for client in shared.incoming() {
                match client {
                    Ok(mut client) => drop(is_ours(&client).then(|| client.write_all(text.as_bytes()))),
                    // It has been shut down.
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                    Err(_) => std::thread::sleep(RETRY),
                }
            }
        };
        Ok(Self { port: port.into(), listener, server: Some(spawn_background("rankwire-name", serve)?) })
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        if rustix::net::shutdown(&*self.listener, Shutdown::Both).is_ok() {
            self.server.take().map(JoinHandle::join);
        }
    }
}

fn ask_this_host(service: &str) -> Option<String> {
    let socket = UnixStream::connect_addr(&address(service).ok()?).ok().filter(is_ours)?;
    socket.set_read_timeout(Some(ANSWER_TIMEOUT)).ok()?;
    let mut port = String::new();
    socket.take(MAX_PORT_NAME as u64 - 1).read_to_string(&mut port).ok().filter(|&length| length > 0).map(|_| port)
}

pub(super) fn unpublish_all(caller: &mut Caller<impl Connects>) {
    let services = std::mem::take(&mut *locked(&PUBLISHED));
    for service in services.into_keys() {
        // With the launcher gone, so are its names.
        let _ = ask_launcher(caller, WORDS, LauncherRequest::Unpublish(service));
    }
}

impl<H: Connects> Caller<H> {
    /// `MPI_Publish_name`: lets this launcher's jobs, and this user's on this host, look `port` up.
    pub fn publish(&mut self, service: &str, port: &str) -> Result<()> {
        if !(1..MAX_PORT_NAME).contains(&port.len()) {
            refuse!(Port, "a port's name has 1 to {} bytes, not {}", MAX_PORT_NAME - 1, port.len());
        }
        let publication = match Publication::new(service, port) {
            Ok(publication) => publication,
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                refuse!(Service, "cannot publish {service:?}: a process on this host has published it")
            }
            Err(cause) => refuse!(Service, "cannot publish {service:?}: {cause}"),
        };
        if let Some(Err(cause)) = ask_launcher(self, WORDS, LauncherRequest::Publish(service.into(), port.into()))? {
            refuse!(Service, "cannot publish {service:?}: {cause}");
        }
        locked(&PUBLISHED).insert(service.into(), publication);
        Ok(())
    }

    /// `MPI_Unpublish_name`, for the process that published it.
    pub fn unpublish(&mut self, service: &str, port: &str) -> Result<()> {
        if locked(&PUBLISHED).get(service).is_none_or(|publication| publication.port != port) {
            refuse!(Service, "this process has not published {service:?} with that port");
        }
        locked(&PUBLISHED).remove(service);
        ask_launcher(self, WORDS, LauncherRequest::Unpublish(service.into())).map(drop)
    }

    /// `MPI_Lookup_name`. It does not wait for the name to be published.
    pub fn look_up(&mut self, service: &str) -> Result<String> {
        let known = ask_launcher(self, WORDS, LauncherRequest::Lookup(service.into()))?.and_then(Result::ok);
        match known.or_else(|| self.0.unlocked(|| ask_this_host(service))) {
            Some(port) => Ok(port),
            None => refuse!(Name, "no port has been published as {service:?}"),
        }
    }
}
