//! Compares types without the rest of `--check`. Nothing is held back, and a rank that does not compare is left out.
//!
//! A message has its types in its label. In a collective, each member tells its types to the next.

use std::collections::{BTreeMap, VecDeque};

use rankwire_diagnose::Site;
use rankwire_diagnose::check::{CollectiveId, Memo, Signature};
use rankwire_protocol::MessageInfo;
use rankwire_transport::PeerId;

use super::collectives::{Judged, identify};
use super::{Observer, fault};
use crate::base::hooks::CollectiveCall;
use crate::base::{Blocks, CommId, signature};
use crate::comm::Route;
use crate::request::{Core, Link};

/// With more collectives than this unpaired, the previous member is taken not to compare types.
const MOST_UNPAIRED: usize = 4096;
const ADVICE: &str = "a debug build compares types unless RANKWIRE_CHECK_TYPES=0";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Own,
    Previous,
}

/// The types of the collectives that only one of this rank and the previous member has come to.
#[derive(Default)]
pub(super) struct CollectiveTypes {
    /// The starts of a persistent collective have one name, and so queue up.
    unpaired: BTreeMap<(PeerId, Judged), VecDeque<(Side, Signature)>>,
    count: usize,
}

impl CollectiveTypes {
    /// Gives this rank's types and the previous member's, once it has both.
    fn pair(&mut self, key: (PeerId, Judged), side: Side, types: Signature) -> Option<[Signature; 2]> {
        if self.count > MOST_UNPAIRED {
            self.unpaired.clear();
            return None;
        }
        let queue = self.unpaired.entry(key).or_default();
        let Some((_, other)) = queue.pop_front_if(|(earlier, _)| *earlier != side) else {
            queue.push_back((side, types));
            self.count += 1;
            return None;
        };
        self.count -= 1;
        if queue.is_empty() {
            self.unpaired.remove(&key);
        }
        Some(if side == Side::Own { [types, other] } else { [other, types] })
    }

    fn compare<T: Link>(
        &mut self,
        core: &Core<T>,
        key @ (previous, _): (PeerId, Judged),
        side: Side,
        types: Signature,
    ) {
        let Some([own, theirs]) = self.pair(key, side, types) else { return };
        if let Some(clash) = theirs.clash(&own).filter(|_| !own.is_bytes() && !theirs.is_bytes()) {
            let (me, here) = (core.peers.me.0, Site::here());
            fault(format_args!(
                "the ranks of a collective disagree on the datatype: {clash}\n  rank {}: has {theirs}\n  \
                 rank {me}: has {own}, as {here} found\n  {ADVICE}",
                previous.0
            ));
        }
    }

    pub fn announce<T: Link>(&mut self, core: &mut Core<T>, call: &CollectiveCall<'_, Route>) {
        let (route, size) = (call.route, call.route.members().size());
        if call.constructs || route.spans_jobs() || size == 1 {
            return;
        }
        // The blocks of C's `w` forms may differ in type.
        let types = [&call.operands.send, &call.operands.receive].into_iter().find_map(|side| match side {
            Blocks::One(buffer) if !buffer.is_empty() => Some(signature(buffer, buffer.len())),
            _ => None,
        });
        let (types, judged @ (judge, id)) = (types.unwrap_or_default(), identify(route, call.tag));
        let [next, previous] = [1, size - 1].map(|step| route.peer((route.me() + step) % size));
        core.endpoint.send_memo(next, Memo::Types(judge.0, id, types.clone()).encode());
        self.compare(core, (previous, judged), Side::Own, types);
    }

    pub fn hear<T: Link>(&mut self, core: &Core<T>, peer: PeerId, (judge, id): (u32, CollectiveId), types: Signature) {
        self.compare(core, (peer, (PeerId(judge), id)), Side::Previous, types);
    }
}

impl Observer {
    /// Unlike `--check`, this lets bytes match any type.
    pub(super) fn compare_types<T: Link>(
        core: &Core<T>,
        (message, comm): (MessageInfo, CommId),
        sent: &Signature,
        received: &Signature,
    ) {
        if let Some(clash) = sent.clash(received).filter(|_| !received.is_bytes() && !sent.is_bytes()) {
            fault(format_args!(
                "the type signatures of a message do not match: {clash}\n  {}: sends {sent}, tag {}, on {}\n  \
                 rank {}: receives {received}, as {} found\n  {ADVICE}",
                core.peers.others.title(message.peer),
                message.envelope.tag,
                core.name_of(comm),
                core.peers.me.0,
                Site::here()
            ));
        }
    }
}
