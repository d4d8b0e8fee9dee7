//! `--circuit`, and the library's circuits under it.

use std::process::Output;

use fastrand::Rng;
use tnslice::circuit::{BitStrings, Circuit, PauliString, Tensors};
use tnslice::exec::{Complex32, Complex64, Scalar, contract, split_inputs};
use tnslice::search::greedy;

use crate::folder::{Folder, TNMPI, clique, refused, report};
use crate::state_vector::{State, random_circuit};

fn run(folder: &Folder, ranks: usize, arguments: &str) -> Output {
    let mut command = folder.launcher(ranks);
    command.args([TNMPI, "--circuit", "circuit", "--trials", "2", "--plan-time", "0", "--json"]);
    command.args(arguments.split_whitespace()).output().unwrap()
}

fn contracted(tensors: Tensors) -> Vec<Complex64> {
    let inputs = split_inputs(&tensors.network, &tensors.elements).unwrap();
    contract(&tensors.network, &greedy(&tensors.network, 1, 0), &inputs).unwrap().to_vec()
}

fn amplitudes(text: &str, bits: &str) -> Tensors {
    Circuit::parse(text).unwrap().amplitudes(&BitStrings::one(bits, bits.len()).unwrap())
}

fn assert_close(found: &[Complex64], expected: &[Complex64], tolerance: f64, what: &str) {
    let is_close = found.iter().zip(expected).all(|(&a, &b)| (a - b).magnitude() <= tolerance);
    assert!(is_close && found.len() == expected.len(), "found {found:?}, expected {expected:?}, for {what}");
}

/// A list of strings, a Pauli string, and the answers to both.
fn questions(qubits: usize, state: &State, random: &mut Rng) -> (Vec<String>, String, [Vec<Complex64>; 2]) {
    let open = [0; 3].map(|_| random.usize(..2 * qubits));
    let string = |_| {
        let bits = state.likely_bits(qubits, random);
        bits.chars().enumerate().map(|(qubit, bit)| if open.contains(&qubit) { '.' } else { bit }).collect()
    };
    let strings: Vec<String> = (0..4).map(string).collect();
    let mut letters = vec!['I'; qubits];
    (0..3).for_each(|_| letters[random.usize(..qubits)] = random.choice(['X', 'Y', 'Z', 'Z']).unwrap());
    let letters = String::from_iter(letters);
    let answers = [strings.iter().flat_map(|bits| state.amplitudes(bits)).collect(), vec![state.expectation(&letters)]];
    (strings, letters, answers)
}

pub fn random_circuits_agree_with_a_state_vector() {
    let mut random = Rng::with_seed(1);
    for _ in 0..150 {
        let qubits = random.usize(1..7);
        let (text, state) = random_circuit(qubits, random.usize(..30), &mut random);
        let (circuit, (strings, letters, [list, expectation])) =
            (Circuit::parse(&text).unwrap(), questions(qubits, &state, &mut random));
        let bits = BitStrings::list(strings.join("\n"), qubits).unwrap();
        assert_close(&contracted(circuit.amplitudes(&bits)), &list, 1e-13, &text);
        let pauli = PauliString::parse(&letters, qubits).unwrap();
        assert_close(&contracted(circuit.expectation(&pauli)), &expectation, 1e-13, &text);
        for bits in [".".repeat(qubits), "1".repeat(qubits)] {
            assert_close(&contracted(amplitudes(&text, &bits)), &state.amplitudes(&bits), 1e-13, &text);
        }
    }
    let folder = Folder::new::<f64>(&clique(1, 1), &[]);
    for (ranks, qubits, gates) in [(1, 9, 90), (2, 20, 80), (3, 12, 90), (4, 7, 70), (5, 15, 90)] {
        let (text, state) = random_circuit(qubits, gates, &mut random);
        let (strings, letters, [list, expectation]) = questions(qubits, &state, &mut random);
        folder.write("circuit", &text);
        folder.write("bits", strings.join("\n"));
        let amplitude_size = 0.5f64.powf(qubits as f64 / 2.0);
        for (question, expected, size) in [
            (format!("--bits {}", strings[0]), state.amplitudes(&strings[0]), amplitude_size),
            ("--bits-file bits".into(), list, amplitude_size),
            (format!("--pauli {letters}"), expectation, 1.0),
        ] {
            report(&run(&folder, ranks, &format!("{question} --exec --out double")));
            assert_close(&folder.numbers("double"), &expected, 1e-12 * size, &text);
            report(&run(&folder, ranks, &format!("{question} --exec --out single --dtype c64")));
            let single: Vec<_> = folder.numbers::<Complex32>("single").into_iter().map(Scalar::cast).collect();
            assert_close(&single, &expected, 1e-4 * size, &text);
        }
    }
}

/// The amplitudes are those of Qiskit 2.6 and Cirq 1.7.
pub fn every_gate_agrees_with_qiskit_or_cirq() {
    for (text, bits, expected) in [
        (include_str!("samples/every-gate.qasm"), "01101", Complex64::new(0.1187827034336, -0.0880663002759)),
        (include_str!("samples/every-gate.qsim"), "101", Complex64::new(-0.1771355665990, 0.4478924716011)),
    ] {
        assert_close(&contracted(amplitudes(text, bits)), &[expected], 1e-12, text);
    }
}

pub fn a_circuit_written_another_way_gives_the_same_state() {
    let plain = "qreg q[4]; h q[0]; h q[1]; cx q[0],q[2]; cx q[1],q[3]; ry(0.25) q[3]; rz(-4) q[0]; cz q[0],q[2];
                 cz q[0],q[3]; r(1,2) q[1]; rxx(1) q[1],q[2]; ryy(2) q[1],q[2]; rzz(3+pi/2) q[1],q[2];";
    let other = "\u{feff}// ¿\r\nOPENQASM 2.0;\r\ninclude \"qelib1.inc\";\rqreg a[2]; creg c[2]; qreg b[2];
        opaque unused(t) x; opaque ZZ() x, y; gate nothing x {}
        gate turn(t, u) x, y { barrier x, y; ry(t / u / 2) y; Rz(-u^2) x; } // ends
        gate swap(t) x, y { nothing() x; turn(ln(exp(t)), 2^3^0 - 1 - -1) y, x; }
        reset a; H a; CX a, b; barrier a, b[0]; swap(sqrt(.1e+1)) b[1], a[0]; cz a[0], b; measure b[1] -> c[0];
        U1q(1, 2) a[1]; Rxxyyzz(1, 1 + 2 * 0.5, 3.) a[1], b[0]; ZZ a[1], b[0]; measure a->c;";
    let state = |text| contracted(amplitudes(text, "...."));
    assert_close(&state(other), &state(plain), 1e-14, other);
    assert_eq!(
        BitStrings::list("\u{feff}# bits\r\n0 1 .\r\n\r\n1,1,. ", 3).unwrap(),
        BitStrings::list("01.\n11.", 3).unwrap()
    );
    let value =
        |string| contracted(Circuit::parse(plain).unwrap().expectation(&PauliString::parse(string, 4).unwrap()));
    assert_eq!(value("z3*Y1"), value("IYIZ"));
}

pub fn networks_have_no_needless_legs_or_gates() {
    let pairs = (0..99).map(|q| format!("cx q[{q}],q[{n}]; rz(1) q[{n}]; cx q[{q}],q[{n}];", n = q + 1));
    let qaoa = format!("qreg q[100]; h q; {} swap q[0],q[1]; rx(1) q;", String::from_iter(pairs));
    let [zeros, ones] = ["0", "1"].map(|bit| amplitudes(&qaoa, &bit.repeat(100)).network);
    assert_eq!((zeros.leg_count(), &zeros), (100, &ones));

    let circuit = Circuit::parse(&qaoa).unwrap();
    let cone = circuit.expectation(&PauliString::parse("Z50", 100).unwrap());
    assert!(cone.network.leg_count() <= 8, "{:?}", cone.network);

    let cost = |tensors: Tensors| greedy(&tensors.network, 4, 0).report().cost.to_f64();
    let list = String::from_iter((0..64).map(|last| format!("{last:0100b}\n")));
    let together = cost(circuit.amplitudes(&BitStrings::list(list, 100).unwrap()));
    assert!(together < 64.0 / 8.0 * cost(amplitudes(&qaoa, &"0".repeat(100))));
}

pub fn a_deep_circuit_needs_no_more_than_a_state_vector() {
    let (folder, mut random) = (Folder::new::<f64>(&clique(1, 1), &[]), Rng::with_seed(1));
    let (mut text, mut order) = (String::from("qreg q[16];"), Vec::from_iter(0..16));
    for _ in 0..40 {
        random.shuffle(&mut order);
        text += "u3(1, 2, 3) q;";
        text.extend(order.chunks(2).map(|pair| format!("cx q[{}], q[{}];", pair[0], pair[1])));
    }
    folder.write("circuit", text);
    let planned = report(&run(&folder, 2, "--pauli Z3 --slices-min 0"));
    assert!(planned["largest_intermediate"].as_u64().unwrap() <= 1 << 16, "{}", planned["largest_intermediate"]);
}

pub fn a_list_costs_little_more_than_its_strings_alone() {
    let (folder, mut random) = (Folder::new::<f64>(&clique(1, 1), &[]), Rng::with_seed(1));
    let mut text = String::from("qreg q[30];");
    for (first, distance) in [(0, 1), (1, 1), (0, 3), (1, 3)] {
        text += "u3(1, 2, 3) q;";
        text.extend((first..30).step_by(2).map(|qubit| format!("cz q[{qubit}], q[{}];", (qubit + distance) % 30)));
    }
    folder.write("circuit", text + "h q;");
    let string = |_| String::from_iter((0..30).map(|_| random.digit(2)));
    let strings: Vec<_> = (0..300).map(string).collect();
    folder.write("bits", strings.join("\n"));
    let cost = |question: &str| report(&run(&folder, 2, question))["cost"].as_f64().unwrap();
    let (one, all) = (cost(&format!("--slices-min 0 --bits {}", strings[0])), cost("--bits-file bits"));
    assert!(all < 2.0 * 300.0 * one, "{all} for all, {one} for one");
}

pub fn a_bad_circuit_is_refused_with_its_line() {
    let doubling = String::from_iter((0..70).map(|n| format!("gate g{} a {{ g{n} a; g{n} a; }}", n + 1)));
    let (doubling, deep) = (format!("gate g0 a {{}} {doubling} g70 q;"), format!("rx({}", "(".repeat(100_000)));
    for (statement, reason) in [
        ("foo q[0];", "unknown gate 'foo'"),
        ("gate g a { g a; }", "unknown gate 'g'"),
        ("gate g a { x b; }", "'b' is not one of the qubits"),
        ("gate g a {} gate g a {}", "defined twice"),
        ("opaque g a; g q;", "is opaque"),
        ("h q[2];", "past the end"),
        ("h c[0];", "no qreg 'c'"),
        ("h q[0]\nh q[1];", "expected ';', but found 'h'"),
        ("cx q, q[1];", "the same qubit twice"),
        ("qreg r[3]; cx q, r;", "not 2 and 3"),
        ("qreg q[1];", "declared twice"),
        ("qreg r[99999999999];", "qubits at most"),
        ("rx q[0];", "takes 1 parameter(s)"),
        ("rx(0,5) q[0];", "takes 1 parameter(s)"),
        ("rx(1/0) q[0];", "comes out as inf"),
        ("rx(theta) q[0];", "unknown parameter"),
        ("measure q -> c; x q[1];", "qubit 1 was measured on line 3"),
        ("x q; reset q[0];", "'reset' is supported only"),
        ("if (c == 1) x q;", "'if' is not supported"),
        ("OPENQASM 3.0;", "only version 2"),
        ("include \"mine.inc\";", "'mine.inc'"),
        (&doubling, "more than 10000000 gates"),
        (&deep, "nested"),
    ] {
        let error = Circuit::parse(format!("qreg q[2]; // q\ncreg c[2];\n{statement}\n")).unwrap_err();
        assert!(error.line == Some(3) && error.reason.contains(reason), "{error}");
    }
    for (line, reason) in [
        ("2 foo 0", "unknown gate 'foo'"),
        ("2 h 2", "'2' is not one of the 2 qubits"),
        ("2 fs 0 1 0.5", "has 3 number(s)"),
        ("2 rz 0 0,5", "not '0,5'"),
        ("2 c 1 x 1", "the same qubit twice"),
        ("0 h 0", "out of order"),
        ("h 0", "expected a time"),
    ] {
        let error = Circuit::parse(format!("2\n1 h 0\n{line}")).unwrap_err();
        assert!(error.line == Some(3) && error.reason.contains(reason), "{error}");
    }
}

pub fn a_bad_question_gets_one_message() {
    let folder = Folder::new::<f64>(&clique(1, 1), &[]);
    folder.write("circuit", "qreg q[2];");
    folder.write("unknown", "qreg q[2];\nfoo q;");
    folder.write("bits", "0.\n\n00");
    folder.write("list", "00");
    for (arguments, reason) in [
        ("--circuit unknown --bits 00", "unknown: line 2: unknown gate 'foo'"),
        ("", "needs --bits, --bits-file or --pauli"),
        ("--bits 000", "has 3 bits, but the circuit has 2 qubits"),
        ("--bits 0x", "not 'x'"),
        ("--bits-file bits", "bits: line 3: qubit 1 is open"),
        ("--bits-file list --exec --out list", "the same file as --bits-file"),
        ("--pauli Z", "has 1 letters"),
        ("--pauli Z2", "'Z2' names none"),
        ("--pauli Z0X0", "qubit 0 twice"),
        ("--pauli ZZ --bits 00", "only one"),
        ("--bits 00 --dtype f64", "c64 or c128"),
        ("--bits 00 --net net.json", "refuses --net"),
    ] {
        refused(&run(&folder, 2, arguments), reason);
    }
}
