//! The line by which a task of the step says where it runs, and how its parent can reach it.

use crate::tree::frame::{RELEASE, Remote};
use anyhow::{Context, Result, ensure};
use rankwire_bootstrap::port::Address;
use rankwire_bootstrap::sealing::Sealer;
use serde::{Deserialize, Serialize};

const MARK: &str = "\x01rankwire task ";

/// An agent's port. Its secret is sealed, so that only those who have the job's can call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SealedPort {
    /// The agent's public key.
    key: [u8; 32],
    name: String,
}

impl SealedPort {
    /// `job_key` is the public key of [`Sealer::of_job`].
    pub fn new(address: &Address, job_key: [u8; 32]) -> Result<Self> {
        let sealer = Sealer::new()?;
        Ok(Self { key: sealer.public(), name: address.sealed_or_opened(&sealer, job_key)?.to_string() })
    }

    pub fn open(&self, job_secret: [u8; 32]) -> Result<Address> {
        let sealed = Address::parse(&self.name).context("its port has no valid name")?;
        Ok(sealed.sealed_or_opened(&Sealer::of_job(job_secret)?, self.key)?)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    /// Slurm's name for the node, and the host's own. `srun` takes either.
    pub names: [String; 2],
    /// The task that has the input of `srun` needs none.
    pub port: Option<SealedPort>,
}

impl Announcement {
    /// It is under 1 KiB, which Slurm passes on in one piece, so the lines of several tasks do not mix.
    pub fn line(&self) -> Result<String> {
        Ok(format!("{MARK}{RELEASE} {}\n", hex::encode(postcard::to_allocvec(self)?)))
    }

    /// Removes the whole lines from `received`, and reads those that are announcements.
    pub fn take_all(received: &mut Vec<u8>) -> Result<Vec<Self>> {
        let end = received.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<u8> = received.drain(..end).collect();
        let read = |text: &str| {
            let (release, body) = text.split_once(' ').unwrap_or_default();
            ensure!(release == RELEASE, "a host has release {release} of Rankwire, and mpiexec has {RELEASE}");
            let read = hex::decode(body).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
            read.context("an agent's first line is damaged")
        };
        String::from_utf8_lossy(&lines).lines().filter_map(|line| Some(read(line.split_once(MARK)?.1))).collect()
    }

    /// Removes its host from `unheard`, and returns it with its port.
    pub fn claim(self, unheard: &mut Vec<Remote>) -> Result<Remote> {
        let named = |name: &String| unheard.iter().position(|host| host.name.eq_ignore_ascii_case(name));
        let place = self.names.iter().find_map(named);
        let place = place.with_context(|| format!("srun has started an agent on {} instead", self.names[0]))?;
        Ok(Remote { port: self.port, ..unheard.swap_remove(place) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankwire_bootstrap::port::Port;

    #[test]
    fn only_the_job_s_secret_opens_a_port_that_was_announced_amid_other_output() {
        let port = Port::open(Vec::new(), None).unwrap();
        let sealed = SealedPort::new(port.address(), Sealer::of_job([1; 32]).unwrap().public()).unwrap();
        let line = Announcement { names: ["N2".into(), "b.site".into()], port: Some(sealed) }.line().unwrap();
        let mut received = format!("from a prolog\nunended{line}{}", &line[..9]).into_bytes();
        let [announcement] = Announcement::take_all(&mut received).unwrap().try_into().unwrap();
        assert_eq!(received, line.as_bytes()[..9]);

        let mut unheard = vec![Remote::new(4, "n1"), Remote::new(5, "n2")];
        let host = announcement.claim(&mut unheard).unwrap();
        assert_eq!((host.number, unheard), (5, vec![Remote::new(4, "n1")]));
        let sealed = host.port.unwrap();
        assert_eq!(sealed.open([1; 32]).unwrap(), *port.address());
        assert_ne!(sealed.open([2; 32]).unwrap(), *port.address());
        assert_ne!(sealed.name, port.address().to_string());
    }

    #[test]
    fn the_longest_line_is_passed_on_in_one_piece() {
        let port = SealedPort { key: [0; 32], name: "n".repeat(rankwire_bootstrap::port::LONGEST_NAME) };
        let line = Announcement { names: [(); 2].map(|()| "h".repeat(64)), port: Some(port) }.line().unwrap();
        assert!(line.len() <= 1024, "{}", line.len());
    }
}
