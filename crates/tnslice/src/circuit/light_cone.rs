//! The gates that an expectation value depends on.
//!
//! Going back in time, the observable O becomes G†OG at each gate G. If the two commute, that is O and G is left out.
//! They do if both are diagonal in every qubit that they share.

use super::{Circuit, Gate};

/// What the observable does to a qubit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Nothing,
    Diagonal,
    General,
}

fn actions(gate: &Gate) -> impl Iterator<Item = (usize, Action)> {
    let action = |place| if gate.matrix.is_diagonal_in(place) { Action::Diagonal } else { Action::General };
    gate.qubits.iter().enumerate().map(move |(place, &qubit)| (qubit, action(place)))
}

pub fn latest_first<'a>(circuit: &'a Circuit, observable: &[Gate]) -> Vec<&'a Gate> {
    let mut observed = vec![Action::Nothing; circuit.qubits];
    observable.iter().flat_map(actions).for_each(|(qubit, action)| observed[qubit] = action);
    let mut cone = Vec::new();
    for gate in circuit.gates.iter().rev() {
        let commutes = actions(gate).all(|(qubit, action)| {
            matches!((observed[qubit], action), (Action::Nothing, _) | (Action::Diagonal, Action::Diagonal))
        });
        if !commutes {
            actions(gate).for_each(|(qubit, action)| observed[qubit] = observed[qubit].max(action));
            cone.push(gate);
        }
    }
    cone
}
