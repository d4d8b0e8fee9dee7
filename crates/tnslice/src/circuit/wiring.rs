//! Turns gates into tensors, with as few legs as their zeros allow.
//!
//! An amplitude is a sum over all the ways in which bits can pass through the circuit, and a leg is a bit that is summed
//! over. A qubit needs a new leg only where a gate mixes its 0 and 1. After a diagonal gate, a swap or a NOT it carries
//! a leg that is there already, which thus lies on more than two tensors: a hyper-index.

use super::Tensors;
use super::bits::{BitStrings, Column};
use super::matrix::{Matrix, ONE, ZERO, cleaned, is_zero};
use crate::exec::Complex64;
use crate::network::Network;

/// A qubit's bit: that of a leg, or 0 if it has none, and then perhaps inverted.
#[derive(Clone, Copy, Default)]
struct Wire {
    leg: Option<usize>,
    is_inverted: bool,
}

impl Wire {
    /// Its bit in the element `index` of a tensor with these legs.
    fn bit(self, legs: &[usize], index: usize) -> bool {
        let place = legs.iter().rev().position(|&leg| Some(leg) == self.leg);
        place.is_some_and(|place| index >> place & 1 == 1) != self.is_inverted
    }
}

struct Tensor {
    legs: Vec<usize>,
    elements: Vec<Complex64>,
}

impl Tensor {
    /// The elements for one value of the leg in this place. That and the later legs must have size 2.
    fn half(&self, place: usize, bit: bool) -> Vec<Complex64> {
        let runs = self.elements.chunks(1 << (self.legs.len() - 1 - place));
        runs.skip(bit.into()).step_by(2).flatten().copied().collect()
    }

    fn fix(&mut self, place: usize, bit: bool) {
        self.elements = self.half(place, bit);
        self.legs.remove(place);
    }

    fn depends_on(&self, place: usize) -> bool {
        self.half(place, false).into_iter().zip(self.half(place, true)).any(|(a, b)| !is_zero(a - b))
    }
}

pub struct Wiring {
    wires: Vec<Wire>,
    sizes: Vec<u64>,
    tensors: Vec<Tensor>,
    /// The product of the gates that have no legs. Its size is 1 or 0, so it cannot underflow.
    factor: Complex64,
}

impl Wiring {
    pub fn new(qubits: usize) -> Self {
        Self { wires: vec![Wire::default(); qubits], sizes: Vec::new(), tensors: Vec::new(), factor: ONE }
    }

    fn new_leg(&mut self, size: usize) -> usize {
        self.sizes.push(size as u64);
        self.sizes.len() - 1
    }

    pub fn apply(&mut self, qubits: &[usize], matrix: &Matrix) {
        let state = |wires: &[Wire], legs: &[usize], index: usize| {
            wires.iter().fold(0, |state, wire| 2 * state + usize::from(wire.bit(legs, index)))
        };
        let before: Vec<_> = qubits.iter().map(|&qubit| self.wires[qubit]).collect();
        let mut old_legs: Vec<_> = before.iter().filter_map(|wire| wire.leg).collect();
        old_legs.sort_unstable();
        old_legs.dedup();
        // The old legs' values, each with every state that the gate can make of it.
        let transitions: Vec<_> = (0..1 << old_legs.len())
            .flat_map(|index| (0..1 << qubits.len()).map(move |row| (index, row)))
            .filter(|&(index, row)| !is_zero(matrix.at(row, state(&before, &old_legs, index))))
            .collect();

        let mut legs = old_legs.clone();
        for (place, &qubit) in qubits.iter().enumerate() {
            let bit = |row: usize| row >> (qubits.len() - 1 - place) & 1 == 1;
            let old_wires = [None].into_iter().chain(old_legs.iter().copied().map(Some));
            let same = old_wires
                .flat_map(|leg| [false, true].map(|is_inverted| Wire { leg, is_inverted }))
                .find(|wire| transitions.iter().all(|&(index, row)| wire.bit(&old_legs, index) == bit(row)));
            self.wires[qubit] = same.unwrap_or_else(|| {
                legs.push(self.new_leg(2));
                Wire { leg: legs.last().copied(), is_inverted: false }
            });
        }

        let after: Vec<_> = qubits.iter().map(|&qubit| self.wires[qubit]).collect();
        let element = |index| matrix.at(state(&after, &legs, index), state(&before, &legs, index));
        let mut tensor = Tensor { elements: (0..1 << legs.len()).map(element).collect(), legs };
        // An old leg stays on the tensor that made it, so it is still summed over.
        for place in (0..old_legs.len()).rev() {
            if !tensor.depends_on(place) {
                tensor.fix(place, false);
            }
        }
        if tensor.legs.is_empty() {
            self.factor *= tensor.elements[0];
        } else {
            self.tensors.push(tensor);
        }
    }

    /// Ends each wire as its column of `bits` says.
    pub fn finish(mut self, bits: &BitStrings) -> Tensors {
        let wires = self.fix_legs(&bits.columns);
        let list = bits.count.map(|count| self.new_leg(count));
        let mut output = Vec::from_iter(list);
        for (wire, column) in wires.into_iter().zip(&bits.columns) {
            match (column, list) {
                (Column::Fixed(bit), _) if wire.is_inverted != *bit => self.factor = ZERO,
                (Column::Varying(bits), Some(list)) => self.select(wire, list, bits),
                (Column::Open, _) => {
                    let own = wire.leg.filter(|leg| !wire.is_inverted && !output.contains(leg));
                    output.push(own.unwrap_or_else(|| {
                        let leg = self.new_leg(2);
                        self.select(wire, leg, &[false, true]);
                        leg
                    }));
                }
                _ => {}
            }
        }
        // It also carries the list's leg, which is on no other tensor if all strings are the same.
        self.tensors.push(Tensor { legs: Vec::from_iter(list), elements: vec![self.factor; bits.count.unwrap_or(1)] });

        let labels = |legs: &[usize]| Vec::from_iter(legs.iter().map(|&leg| leg as i64));
        let inputs = self.tensors.iter().map(|tensor| labels(&tensor.legs));
        let network = Network::new(inputs, labels(&output), (0..).zip(self.sizes));
        Tensors {
            network: network.expect("every leg has a size and a tensor, and is in the output once at most"),
            elements: self.tensors.into_iter().flat_map(|tensor| tensor.elements).map(cleaned).collect(),
        }
    }

    /// Takes the legs that end in a fixed bit out of all tensors, and returns the wires without them.
    fn fix_legs(&mut self, columns: &[Column]) -> Vec<Wire> {
        let mut values = vec![None; self.sizes.len()];
        for (wire, column) in self.wires.iter().zip(columns) {
            if let (Some(leg), Column::Fixed(bit)) = (wire.leg, column) {
                values[leg] = Some(*bit != wire.is_inverted);
            }
        }
        for tensor in &mut self.tensors {
            for place in (0..tensor.legs.len()).rev() {
                if let Some(value) = values[tensor.legs[place]] {
                    tensor.fix(place, value);
                }
            }
        }
        let without_leg = |wire: &Wire| match wire.leg.and_then(|leg| values[leg]) {
            Some(value) => Wire { leg: None, is_inverted: value != wire.is_inverted },
            None => *wire,
        };
        self.wires.iter().map(without_leg).collect()
    }

    /// Adds a tensor that makes the wire carry `bits[value]` for each value of `leg`.
    fn select(&mut self, wire: Wire, leg: usize, bits: &[bool]) {
        let own = wire.leg.as_slice();
        let row =
            |&bit: &bool| (0..1 << own.len()).map(move |index| if wire.bit(own, index) == bit { ONE } else { ZERO });
        self.tensors.push(Tensor { legs: [&[leg], own].concat(), elements: bits.iter().flat_map(row).collect() });
    }
}
