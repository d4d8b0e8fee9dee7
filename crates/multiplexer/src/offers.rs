//! The offers that processes publish, and the choice of a transport that all of them have.

use rankwire_transport::{LinkError, PeerId};

use crate::config::Config;
use crate::multiplexer::OpenTransport;
use crate::opening::open;

/// A transport's name, and its address or the reason for having none. A process publishes several, end to end.
type Offer<'a> = (&'a str, Result<&'a [u8], &'a str>);

pub(crate) fn find_address<'a>(mut offers: &'a [u8], wanted: &str) -> Result<&'a [u8], LinkError> {
    while let Ok(((name, address), rest)) = postcard::take_from_bytes::<Offer<'a>>(offers) {
        if name == wanted {
            return address.map_err(|cause| LinkError(cause.into()));
        }
        offers = rest;
    }
    Err(LinkError(format!(
        "its program does not offer {wanted}; build all programs alike, and give all one --transport or RANKWIRE_TRANSPORT"
    )))
}

/// Says that the transport `name` does not reach the process called `title`.
pub(crate) fn refusal(name: &str, title: &str, cause: LinkError) -> LinkError {
    LinkError(format!("cannot use {name} with {title}: {cause}"))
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
        let transports =
            (1..).zip(names).map(|(nth, &name)| (name.into(), open(name, config, nth < names.len()))).collect();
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

    /// The offers without their addresses and reasons, and so the same for most processes.
    pub(crate) fn summary(&self) -> Vec<u8> {
        self.transports.iter().fold(Vec::new(), |offers, (name, transport)| {
            let offer: Offer = (name, if transport.is_ok() { Ok(&[]) } else { Err("") });
            postcard::to_extend(&offer, offers).expect("a vector has room for any offer")
        })
    }

    /// The first transport that every process offers, with all their addresses added to it. `offers` has what each
    /// has published, and `title` names a process in messages.
    pub fn choose(
        self,
        offers: &[impl AsRef<[u8]>],
        mut title: impl FnMut(u32) -> String,
    ) -> Result<OpenTransport, LinkError> {
        let (me, numbered) = (self.me.0, (0..).zip(offers.iter().map(AsRef::as_ref)));
        let mut transport =
            self.first_in_all(numbered.clone(), |name, peer, cause| refusal(name, &title(peer), cause))?;
        let name = transport.capabilities().name;
        for (peer, offers) in numbered.filter(|&(peer, _)| peer != me) {
            let added = find_address(offers, name).and_then(|address| transport.add_peer(PeerId(peer), address));
            added.map_err(|cause| refusal(name, &title(peer), cause))?;
        }
        Ok(transport)
    }

    /// The first transport that is in all these `offers` or summaries, each of which comes with a process's number.
    /// `explain` is given a transport's name, the first process that lacks it, and why.
    pub(crate) fn first_in_all<'a>(
        self,
        offers: impl Iterator<Item = (u32, &'a [u8])> + Clone,
        mut explain: impl FnMut(&str, u32, LinkError) -> LinkError,
    ) -> Result<OpenTransport, LinkError> {
        let mut transports = self.transports.into_iter().peekable();
        while let Some((name, transport)) = transports.next() {
            match offers.clone().find_map(|(peer, offers)| Some((peer, find_address(offers, &name).err()?))) {
                None => return transport,
                Some((peer, cause)) if transports.peek().is_none() => return Err(explain(&name, peer, cause)),
                Some((peer, cause)) if self.is_verbose && self.me == PeerId(0) => {
                    eprintln!("rankwire: {}", explain(&name, peer, cause));
                }
                Some(_) => {}
            }
        }
        Err(LinkError("no transport reaches all the processes".into()))
    }
}
