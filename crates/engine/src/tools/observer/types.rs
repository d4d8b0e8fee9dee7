//! Compares types without the rest of `--check`. Nothing is held back, and a rank that does not compare is left out.
//!
//! A message has its types in its label. In a collective, each member tells its types to the next.

use std::collections::{BTreeMap, VecDeque};

use rankwire_diagnose::Site;
use rankwire_diagnose::check::{CollectiveId, Memo, Signature};
use rankwire_protocol::MessageInfo;
use rankwire_transport::PeerId;

use super::collectives::{Judged, identify};
use super::shares::neighbors_of;
use super::{Observer, fault};
use crate::base::hooks::CollectiveCall;
use crate::base::{Blocks, Buffer, CommId, Operands, Root, signature};
use crate::comm::Route;
use crate::request::{Core, Link};

/// With more collectives than this unpaired, the previous member is taken not to compare types.
const MOST_UNPAIRED: usize = 4096;
const ADVICE: &str = "a debug build compares types unless RANKWIRE_CHECK_TYPES=0";

/// Unlike `--check`, this lets bytes match any type.
fn clash(sent: &Signature, received: &Signature) -> Option<String> {
    sent.clash(received).filter(|_| !sent.is_bytes() && !received.is_bytes())
}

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
        if let Some(clash) = clash(&theirs, &own) {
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
        let Operands { send, receive, .. } = call.operands;
        let of_block = |block: &Buffer| (!block.is_empty()).then(|| signature(block, block.len()));
        // The blocks of C's `w` forms may differ in type.
        let of_side = |side: &Blocks| if let Blocks::One(block) = side { of_block(block) } else { None };
        let [next, previous] = [1, size - 1].map(|step| (route.me() + step) % size);
        let [told, expected] = match (neighbors_of(call.shape), call.root) {
            (Some(neighbors), _) => {
                let index = neighbors.sources.iter().position(|&source| source == Some(previous));
                [of_side(send), index.and_then(|index| of_block(receive.get(index as u32)?))]
            }
            (_, Some(Root::Bystander)) => [None, None],
            // Each direction between two groups may have a type of its own.
            (_, None) if route.boundary().is_some() => [None, None],
            _ => {
                let types = of_side(send).or_else(|| of_side(receive));
                [types.clone(), types]
            }
        };
        let judged @ (judge, id) = identify(route, call.tag);
        core.endpoint.send_memo(route.peer(next), Memo::Types(judge.0, id, told.unwrap_or_default()).encode());
        self.compare(core, (route.peer(previous), judged), Side::Own, expected.unwrap_or_default());
    }

    pub fn hear<T: Link>(&mut self, core: &Core<T>, peer: PeerId, (judge, id): (u32, CollectiveId), types: Signature) {
        self.compare(core, (peer, (PeerId(judge), id)), Side::Previous, types);
    }
}

impl Observer {
    pub(super) fn compare_types<T: Link>(
        core: &Core<T>,
        (message, comm): (MessageInfo, CommId),
        sent: &Signature,
        received: &Signature,
    ) {
        if let Some(clash) = clash(sent, received) {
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
