//! Random circuits, and the oracle: their state vector, from matrices that are written out here.

use std::f64::consts::FRAC_1_SQRT_2;

use fastrand::Rng;
use tnslice::exec::Complex64;

type Matrix = [[Complex64; 2]; 2];

const O: Complex64 = Complex64::new(0.0, 0.0);
const L: Complex64 = Complex64::new(1.0, 0.0);
const I: Complex64 = Complex64::new(0.0, 1.0);
const X: Matrix = [[O, L], [L, O]];
const Y: Matrix = [[O, Complex64::new(0.0, -1.0)], [I, O]];
const Z: Matrix = [[L, O], [O, Complex64::new(-1.0, 0.0)]];

fn phase(angle: f64) -> Complex64 {
    Complex64::new(angle.cos(), angle.sin())
}

/// Qubit 0 is the lowest bit of an index. Qubits that no gate has touched yet are left out.
#[derive(Clone)]
pub struct State(Vec<Complex64>);

impl State {
    fn apply(&mut self, matrix: Matrix, controls: &[usize], target: usize) {
        let (mask, bit) = (controls.iter().map(|qubit| 1 << qubit).sum::<usize>(), 1 << target);
        self.0.resize(self.0.len().max(2 * bit), O);
        for low in (0..self.0.len()).filter(|index| index & (mask | bit) == mask) {
            let (zero, one) = (self.0[low], self.0[low | bit]);
            self.0[low] = matrix[0][0] * zero + matrix[0][1] * one;
            self.0[low | bit] = matrix[1][0] * zero + matrix[1][1] * one;
        }
    }

    /// In row-major order of the open qubits.
    pub fn amplitudes(&self, bits: &str) -> Vec<Complex64> {
        if bits.contains('.') {
            return ["0", "1"].iter().flat_map(|bit| self.amplitudes(&bits.replacen('.', bit, 1))).collect();
        }
        let index = bits.chars().rev().fold(0, |index, bit| 2 * index + usize::from(bit == '1'));
        vec![self.0.get(index).copied().unwrap_or(O)]
    }

    pub fn expectation(&self, letters: &str) -> Complex64 {
        let mut image = self.clone();
        for (qubit, letter) in letters.chars().enumerate() {
            if let Some(place) = "XYZ".find(letter) {
                image.apply([X, Y, Z][place], &[], qubit);
            }
        }
        self.0.iter().zip(&image.0).map(|(bra, ket)| bra.conj() * ket).sum()
    }

    /// The bits of a state that is at least as likely as the average.
    pub fn likely_bits(&self, qubits: usize, random: &mut Rng) -> String {
        let (length, start) = (self.0.len(), random.usize(..self.0.len()));
        let is_likely = |index: &usize| self.0[*index].norm_sqr() * length as f64 > 0.99;
        let index = (start..length).chain(0..start).find(is_likely).unwrap();
        (0..qubits).map(|qubit| if index >> qubit & 1 == 1 { '1' } else { '0' }).collect()
    }
}

/// A circuit in OpenQASM, and its final state. Qubits join one by one, which keeps most of the oracle's steps small.
pub fn random_circuit(qubits: usize, gates: usize, random: &mut Rng) -> (String, State) {
    let (mut text, mut state) = (format!("OPENQASM 2.0;\nqreg q[{qubits}];\n"), State(vec![L]));
    for number in 0..gates {
        let mut order: Vec<_> = (0..qubits.min(3 + number * qubits / gates)).collect();
        random.shuffle(&mut order);
        let [a, b, c] = [0; 3].map(|_| 6.0 * random.f64() - 3.0);
        let (sin, cos, half) = ((a / 2.0).sin(), (a / 2.0).cos(), L * FRAC_1_SQRT_2);
        let u3 = [[L * cos, -phase(c) * sin], [phase(b) * sin, phase(b + c) * cos]];
        let rz = [[phase(-a / 2.0), O], [O, phase(a / 2.0)]];
        let (name, size, matrix) = match random.usize(..16) {
            _ if order.len() > state.0.len().ilog2() as usize && qubits > 8 => {
                order = vec![state.0.len().ilog2() as usize];
                (format!("u3({a},{b},{c})"), 1, u3)
            }
            0 | 1 => ("h".into(), 1, [[half, half], [half, -half]]),
            2 => (format!("u3({a},{b},{c})"), 1, u3),
            3 => (format!("rx({a})"), 1, [[L * cos, -I * sin], [-I * sin, L * cos]]),
            4 => (format!("rz({a})"), 1, rz),
            5 => ("x".into(), 1, X),
            6 => ("y".into(), 1, Y),
            7 | 8 => ("cx".into(), 2, X),
            9 => ("cz".into(), 2, Z),
            10 => (format!("cp({a})"), 2, [[L, O], [O, phase(a)]]),
            11 => (format!("cu3({a},{b},{c})"), 2, u3),
            12 => ("ccx".into(), 3, X),
            13 => ("swap".into(), 2, X),
            _ => (format!("rzz({a})"), 2, rz),
        };
        let Some(used) = order.get(..size) else { continue };
        let (&target, controls) = used.split_last().unwrap();
        // A swap is a CNOT the other way between two CNOTs, and `rzz` is an `rz` between two.
        let (inner_controls, inner_target) = match &name[..name.len().min(3)] {
            "swa" => (&used[1..], used[0]),
            "rzz" => (&[][..], target),
            _ => (controls, target),
        };
        let outer = |state: &mut State| (inner_controls != controls).then(|| state.apply(X, controls, target));
        outer(&mut state);
        state.apply(matrix, inner_controls, inner_target);
        outer(&mut state);
        let arguments: Vec<_> = used.iter().map(|qubit| format!("q[{qubit}]")).collect();
        text += &format!("{name} {};\n", arguments.join(","));
    }
    (text, state)
}
