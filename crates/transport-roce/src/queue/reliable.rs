//! The reliable connection: a requester and a responder that fail together.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

use super::requester::Requester;
use super::responder::Responder;
use super::{Completion, Fault, MAX_MESSAGE, Memory, Refused, Settings, Work};
use crate::packet::{Opcode, Operation, Packet, Psn, Service};

/// The least time between congestion notices, as in the DCQCN paper.
const NOTICE_INTERVAL: Duration = Duration::from_micros(50);

/// An RC queue pair that is ready to send.
///
/// After posting or receiving, and at [`Reliable::deadline`], call [`Reliable::transmit`] until it gives nothing.
#[derive(Debug)]
pub struct Reliable {
    settings: Settings,
    requester: Requester,
    responder: Responder,
    done: VecDeque<Completion>,
    fault: Option<Fault>,
    /// What the latest packet for this queue pair was.
    latest: Option<Operation>,
    owes_notice: bool,
    next_notice: Duration,
}

impl Reliable {
    /// One end of a connection.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            requester: Requester::new(&settings),
            responder: Responder::new(settings.remote.first),
            done: VecDeque::new(),
            fault: None,
            latest: None,
            owes_notice: false,
            next_notice: Duration::ZERO,
        }
    }

    fn accepts(&self, length: usize) -> Result<(), Refused> {
        self.fault.map_or(Refused::unless_within(length, MAX_MESSAGE), |fault| Err(Refused::Failed(fault)))
    }

    /// Queues work. It completes once the peer has carried it out.
    pub fn post(&mut self, id: u64, work: Work) -> Result<(), Refused> {
        self.accepts(work.length())?;
        self.requester.post(&self.settings, id, work);
        Ok(())
    }

    /// Queues a receive for up to `limit` bytes, which replace what `buffer` holds.
    pub fn post_receive(&mut self, id: u64, buffer: Vec<u8>, limit: usize) -> Result<(), Refused> {
        self.accepts(limit)?;
        self.responder.post(id, buffer, limit);
        Ok(())
    }

    /// Takes a packet, and says whether it was for this queue pair. Any other has no effect.
    pub fn receive(&mut self, now: Duration, packet: &Packet<'_>, memory: &mut Memory) -> bool {
        let known = matches!(packet.opcode.service(), Service::Reliable | Service::Congestion);
        if !known || !self.settings.admits(packet) || self.fault.is_some() {
            return false;
        }
        self.latest = Some(packet.opcode.operation());
        match packet.opcode.operation() {
            Operation::Notify => self.requester.slow_down(),
            Operation::Acknowledge | Operation::ReadResponse | Operation::AtomicResponse => {
                if let Err(fault) = self.requester.receive(&self.settings, now, packet, &mut self.done) {
                    self.fail(fault, fault);
                }
            }
            _ => {
                if let Err(fault) = self.responder.receive(&self.settings, now, packet, memory, &mut self.done) {
                    self.fail(fault, Fault::Flushed);
                }
            }
        }
        true
    }

    /// The packet that was received last had IP's mark of congestion, so whoever sets its pace is to slow down.
    pub fn congestion_experienced(&mut self, now: Duration) {
        if self.latest == Some(Operation::ReadResponse) {
            self.requester.slow_down();
        }
        self.responder.acknowledge_promptly();
        if now >= self.next_notice && self.latest != Some(Operation::Notify) {
            (self.owes_notice, self.next_notice) = (true, now.saturating_add(NOTICE_INTERVAL));
        }
    }

    fn fail(&mut self, fault: Fault, oldest_work: Fault) {
        self.fault = Some(fault);
        self.requester.fail(oldest_work, &mut self.done);
        self.responder.inbound.flush(&mut self.done);
    }

    /// The next packet to send.
    pub fn transmit<'a>(&'a mut self, now: Duration, memory: &'a Memory) -> Option<Packet<'a>> {
        if let Err(fault) = self.requester.expire(&self.settings, now) {
            self.fail(fault, fault);
        }
        if core::mem::take(&mut self.owes_notice) {
            return Some(Packet { payload: &[0; 16], ..self.settings.packet(Opcode::NOTIFY, Psn::new(0)) });
        }
        // The acknowledgement is last because it is shortest: segmentation offload can then send it with the others.
        (self.responder.reply(&self.settings, memory))
            .or_else(|| self.requester.transmit(&self.settings, now))
            .or_else(|| self.responder.acknowledgement(&self.settings, now))
    }

    /// When there will be something to transmit even if nothing arrives.
    pub fn deadline(&self) -> Option<Duration> {
        self.requester.deadline().into_iter().chain(self.responder.deadline()).min()
    }

    /// The oldest completion that has not been taken.
    pub fn completion(&mut self) -> Option<Completion> {
        self.done.pop_front()
    }

    /// Why the queue pair is in the error state, if it is. It never leaves that.
    pub fn fault(&self) -> Option<Fault> {
        self.fault
    }

    /// How much posted work has not completed.
    pub fn unfinished(&self) -> usize {
        self.requester.unfinished()
    }

    /// How many posted receives have not completed.
    pub fn receives(&self) -> usize {
        self.responder.inbound.posted()
    }

    /// How many packets may be unacknowledged at present.
    pub fn window(&self) -> u64 {
        self.requester.window.packets()
    }
}
