//! Multiplies gates that follow each other on the same one or two qubits.
//!
//! Exporters break gates up, and this finds them again: `cx; rz; cx` is diagonal, and three `cx` are a swap. A gate on
//! one qubit does not join one on two unless another follows, since a diagonal gate would then stop being diagonal.

use super::Gate;
use super::matrix::Matrix;

pub fn fuse(qubits: usize, gates: Vec<Gate>) -> Vec<Gate> {
    let mut fused: Vec<Gate> = Vec::new();
    // For each qubit: its last gate in `fused`, and the product of the gates on it alone since then.
    let mut last: Vec<Option<usize>> = vec![None; qubits];
    let mut pending: Vec<Option<Matrix>> = vec![None; qubits];
    let alone =
        |qubit: usize, pending: &mut Option<Matrix>| Some(Gate { qubits: vec![qubit], matrix: pending.take()? });
    for gate in gates {
        let earlier_on_pair = match gate.qubits[..] {
            [a, b] => last[a].filter(|&index| last[b] == Some(index) && fused[index].qubits.len() == 2),
            _ => None,
        };
        if let [qubit] = gate.qubits[..] {
            pending[qubit] = pending[qubit].take().map(|earlier| gate.matrix.after(&earlier)).or(Some(gate.matrix));
        } else if let Some(index) = earlier_on_pair {
            let earlier = &mut fused[index];
            let [a, b] = [0, 1].map(|place| pending[earlier.qubits[place]].take().unwrap_or(Matrix::identity(1)));
            let later = if gate.qubits == earlier.qubits { gate.matrix } else { gate.matrix.exchanged() };
            earlier.matrix = later.after(&a.beside(&b)).after(&earlier.matrix);
        } else {
            fused.extend(gate.qubits.iter().filter_map(|&qubit| alone(qubit, &mut pending[qubit])));
            gate.qubits.iter().for_each(|&qubit| last[qubit] = Some(fused.len()));
            fused.push(gate);
        }
    }
    fused.extend(pending.iter_mut().enumerate().filter_map(|(qubit, pending)| alone(qubit, pending)));
    fused
}
