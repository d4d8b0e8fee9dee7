//! The gates that each format knows by name.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4};

use super::matrix::{I, Matrix, ONE, ZERO, phase};

#[derive(Clone, Copy)]
pub struct KnownGate {
    pub parameters: usize,
    pub qubits: usize,
    pub matrix: fn(&[f64]) -> Matrix,
}

fn known(parameters: usize, qubits: usize, matrix: fn(&[f64]) -> Matrix) -> Option<KnownGate> {
    Some(KnownGate { parameters, qubits, matrix })
}

/// Those of OpenQASM 2, with Qiskit's phases. They differ from the language's own by a global phase.
pub fn of_qasm(name: &str) -> Option<KnownGate> {
    match &*name.to_ascii_lowercase() {
        "id" => known(0, 1, |_| Matrix::identity(1)),
        "u0" | "delay" => known(1, 1, |_| Matrix::identity(1)),
        "x" => known(0, 1, |_| x()),
        "y" => known(0, 1, |_| y()),
        "z" => known(0, 1, |_| z()),
        "h" => known(0, 1, |_| h()),
        "s" => known(0, 1, |_| shift(FRAC_PI_2)),
        "sdg" => known(0, 1, |_| shift(-FRAC_PI_2)),
        "t" => known(0, 1, |_| shift(FRAC_PI_4)),
        "tdg" => known(0, 1, |_| shift(-FRAC_PI_4)),
        "sx" => known(0, 1, |_| root(x())),
        "sxdg" => known(0, 1, |_| root(x()).adjoint()),
        "rx" => known(1, 1, |p| x().rotation(p[0])),
        "ry" => known(1, 1, |p| y().rotation(p[0])),
        "rz" => known(1, 1, |p| z().rotation(p[0])),
        "r" | "u1q" => known(2, 1, |p| equatorial(p[1]).rotation(p[0])),
        "u1" | "p" => known(1, 1, |p| shift(p[0])),
        "u2" => known(2, 1, |p| u3(&[FRAC_PI_2, p[0], p[1]])),
        "u3" | "u" => known(3, 1, u3),
        "cx" => known(0, 2, |_| x().controlled(1)),
        "cy" => known(0, 2, |_| y().controlled(1)),
        "cz" => known(0, 2, |_| z().controlled(1)),
        "ch" => known(0, 2, |_| h().controlled(1)),
        "cs" => known(0, 2, |_| shift(FRAC_PI_2).controlled(1)),
        "csdg" => known(0, 2, |_| shift(-FRAC_PI_2).controlled(1)),
        "csx" => known(0, 2, |_| root(x()).controlled(1)),
        "crx" => known(1, 2, |p| x().rotation(p[0]).controlled(1)),
        "cry" => known(1, 2, |p| y().rotation(p[0]).controlled(1)),
        "crz" => known(1, 2, |p| z().rotation(p[0]).controlled(1)),
        "cu1" | "cp" => known(1, 2, |p| shift(p[0]).controlled(1)),
        "cu3" => known(3, 2, |p| u3(p).controlled(1)),
        "cu" => known(4, 2, |p| u3(p).scaled(phase(p[3])).controlled(1)),
        "swap" => known(0, 2, |_| swap()),
        "iswap" => known(0, 2, |_| fsim(-FRAC_PI_2, 0.0)),
        "rxx" => known(1, 2, |p| twice(x()).rotation(p[0])),
        "ryy" => known(1, 2, |p| twice(y()).rotation(p[0])),
        "rzz" => known(1, 2, |p| twice(z()).rotation(p[0])),
        "zz" => known(0, 2, |_| twice(z()).rotation(FRAC_PI_2)),
        "rxxyyzz" => known(3, 2, |p| {
            twice(x()).rotation(p[0]).after(&twice(y()).rotation(p[1])).after(&twice(z()).rotation(p[2]))
        }),
        "ccx" => known(0, 3, |_| x().controlled(2)),
        "ccz" => known(0, 3, |_| z().controlled(2)),
        "cswap" => known(0, 3, |_| swap().controlled(1)),
        "rccx" => known(0, 3, |_| z().or(&y()).controlled(1)),
        "rc3x" => known(0, 4, |_| z().or(&y()).scaled(I).controlled(2)),
        "c3x" => known(0, 4, |_| x().controlled(3)),
        "c3sqrtx" => known(0, 4, |_| root(x()).controlled(3)),
        "c4x" => known(0, 5, |_| x().controlled(4)),
        _ => None,
    }
}

pub fn of_qsim(name: &str) -> Option<KnownGate> {
    match &*name.to_ascii_lowercase() {
        "h" | "x" | "y" | "z" | "s" | "t" | "rx" | "ry" | "rz" | "cz" | "cx" => of_qasm(name),
        "id1" => of_qasm("id"),
        "x_1_2" => of_qasm("sx"),
        "cnot" => of_qasm("cx"),
        "sw" => of_qasm("swap"),
        "is" => of_qasm("iswap"),
        "p" => known(1, 0, |p| Matrix::new([[phase(p[0])]])),
        "y_1_2" => known(0, 1, |_| root(y())),
        "hz_1_2" => known(0, 1, |_| root(equatorial(FRAC_PI_4))),
        "rxy" => known(2, 1, |p| equatorial(p[0]).rotation(p[1])),
        "id2" => known(0, 2, |_| Matrix::identity(2)),
        "fs" => known(2, 2, |p| fsim(p[0], p[1])),
        // Its sign is the opposite of OpenQASM's.
        "cp" => known(1, 2, |p| shift(-p[0]).controlled(1)),
        _ => None,
    }
}

pub fn x() -> Matrix {
    Matrix::new([[ZERO, ONE], [ONE, ZERO]])
}

pub fn y() -> Matrix {
    Matrix::new([[ZERO, -I], [I, ZERO]])
}

pub fn z() -> Matrix {
    Matrix::new([[ONE, ZERO], [ZERO, -ONE]])
}

fn h() -> Matrix {
    Matrix::new([[ONE, ONE], [ONE, -ONE]]).scaled(FRAC_1_SQRT_2.into())
}

fn shift(angle: f64) -> Matrix {
    Matrix::new([[ONE, ZERO], [ZERO, phase(angle)]])
}

/// cos(`angle`) X + sin(`angle`) Y.
fn equatorial(angle: f64) -> Matrix {
    Matrix::new([[ZERO, phase(-angle)], [phase(angle), ZERO]])
}

/// The square root whose eigenvalues are 1 and i.
fn root(pauli: Matrix) -> Matrix {
    pauli.rotation(FRAC_PI_2).scaled(phase(FRAC_PI_4))
}

fn twice(pauli: Matrix) -> Matrix {
    pauli.beside(&pauli)
}

fn u3(angles: &[f64]) -> Matrix {
    shift(angles[1]).after(&y().rotation(angles[0])).after(&shift(angles[2]))
}

fn swap() -> Matrix {
    Matrix::new([[ONE, ZERO, ZERO, ZERO], [ZERO, ZERO, ONE, ZERO], [ZERO, ONE, ZERO, ZERO], [ZERO, ZERO, ZERO, ONE]])
}

fn fsim(theta: f64, phi: f64) -> Matrix {
    let (stay, hop) = (ONE * theta.cos(), -I * theta.sin());
    Matrix::new([
        [ONE, ZERO, ZERO, ZERO],
        [ZERO, stay, hop, ZERO],
        [ZERO, hop, stay, ZERO],
        [ZERO, ZERO, ZERO, phase(-phi)],
    ])
}
