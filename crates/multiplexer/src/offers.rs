//! The offers that processes publish, and the choice of a transport that all of them have.

use rankwire_transport::{LinkError, PeerId};

use crate::config::Config;
use crate::multiplexer::OpenTransport;
use crate::opening::open;

/// A transport's name, and its address or the reason for having none. A process publishes several, end to end.
type Offer<'a> = (&'a str, Result<&'a [u8], &'a str>);

fn find_address<'a>(mut offers: &'a [u8], wanted: &str) -> Result<&'a [u8], String> {
    while let Ok(((name, address), rest)) = postcard::take_from_bytes::<Offer<'a>>(offers) {
        if name == wanted {
            return address.map_err(String::from);
        }
        offers = rest;
    }
    Err(format!(
        "its program does not offer {wanted}; build all programs alike, and give all one --transport or RANKWIRE_TRANSPORT"
    ))
}

/// The transports that a process has tried to open, the best first.
pub struct Candidates {
    me: PeerId,
    is_verbose: bool,
    transports: Vec<(String, Result<OpenTransport, LinkError>)>,
}

impl Candidates {
    /// Tries to open each of `names`. A failure shows in the offers.
    pub fn open(names: &[&str], config: &Config) -> Self {
        let transports = names.iter().map(|&name| (name.into(), open(name, config))).collect();
        Self { me: config.me, is_verbose: config.settings.is_verbose && config.is_start, transports }
    }

    /// What this process publishes.
    pub fn offers(&self) -> Vec<u8> {
        self.transports.iter().fold(Vec::new(), |offers, (name, transport)| {
            let address = transport.as_ref().map(OpenTransport::address);
            let offer: Offer = (name, address.as_deref().map_err(|cause| &*cause.0));
            postcard::to_extend(&offer, offers).expect("a vector has room for any offer")
        })
    }

    /// The first transport that every process offers, with all their addresses added to it. `offers` has what each
    /// has published, and `title` names a process in messages.
    pub fn choose(
        self,
        offers: &[impl AsRef<[u8]>],
        title: impl Fn(u32) -> String,
    ) -> Result<OpenTransport, LinkError> {
        let mut failure = LinkError("no transport reaches all the processes".into());
        for (tried, (name, transport)) in self.transports.into_iter().enumerate() {
            if tried > 0 && self.is_verbose && self.me == PeerId(0) {
                eprintln!("rankwire: {failure}");
            }
            let refusal = |peer, cause| LinkError(format!("cannot use {name} with {}: {cause}", title(peer)));
            let address =
                |peer: u32| find_address(offers[peer as usize].as_ref(), &name).map_err(|cause| refusal(peer, cause));
            match (0..offers.len() as u32).map(address).collect::<Result<Vec<_>, _>>() {
                Ok(addresses) => {
                    let mut transport = transport?;
                    for (peer, address) in (0..).zip(addresses).filter(|&(peer, _)| peer != self.me.0) {
                        transport.add_peer(PeerId(peer), address).map_err(|cause| refusal(peer, cause.0))?;
                    }
                    return Ok(transport);
                }
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }
}
