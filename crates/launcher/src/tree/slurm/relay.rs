//! The process that connects its standard input and output to the port of an agent, as `ssh` does to one that it starts.

use anyhow::{Context, Result, anyhow};
use rankwire_bootstrap::port::Address;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

/// As the only argument, it makes any of our commands a relay. The port's name is the first line of its input.
pub const FLAG: &str = "--rankwire-relay";

pub fn run() -> Result<ExitCode> {
    let mut name = String::new();
    io::stdin().read_line(&mut name)?;
    let address = Address::parse(&name).context("the relay was given no port")?;
    // Its parent keeps the time.
    let connected = address.connect(Duration::MAX).and_then(|mut handshake| {
        while handshake.advance(Duration::MAX)?.is_none() {}
        Ok(handshake.into_socket())
    });
    let socket = connected.map_err(|cause| {
        anyhow!("cannot connect to {}: {cause}; see --interface, and --port-range for a firewall", address.place())
    })?;
    let down = socket.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        let _ = pass_on(io::stdin(), &down);
        down.shutdown(Shutdown::Write)
    })?;
    pass_on(&socket, File::from(io::stdout().as_fd().try_clone_to_owned()?))?;
    Ok(ExitCode::SUCCESS)
}

/// `io::copy` would splice, which holds a pipe's lock while it waits, and so stops the pipe's other end.
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut chunk = vec![0; crate::polling::CHUNK];
    loop {
        match from.read(&mut chunk)? {
            0 => return Ok(()),
            length => to.write_all(&chunk[..length])?,
        }
    }
}
