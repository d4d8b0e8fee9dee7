//! The statements of OpenQASM 2.

mod definition;
mod expression;
mod tokens;

use std::collections::HashMap;
use std::ops::Range;

use super::{Draft, History, Result, expect_distinct, refuse};
use definition::Definitions;
use tokens::Tokens;

/// Of expressions, and of gates in gates. Reading them recurses.
const MOST_DEPTH: usize = 200;
/// A few lines of nested definitions could otherwise fill the memory.
const MOST_GATES: usize = 10_000_000;
/// The files whose gates are built in.
const LIBRARIES: [&str; 2] = ["qelib1.inc", "hqslib1.inc"];

pub fn parse(text: &str) -> Result<Draft> {
    let (mut reader, mut tokens) = (Reader::default(), Tokens::new(text));
    while !tokens.peek().is_empty() {
        reader.statement(&mut tokens).map_err(|error| error.on_line(tokens.line))?;
    }
    Ok(reader.draft)
}

/// Qubits or classical bits, as a statement names them.
enum Argument {
    One(usize),
    Register(Range<usize>),
}

impl Argument {
    /// What a statement acts on when it is repeated for each place of its registers.
    fn at(&self, place: usize) -> usize {
        match self {
            Self::One(bit) => *bit,
            Self::Register(bits) => bits.start + place,
        }
    }
}

/// The places for which a statement with these arguments is repeated.
fn places<'a>(arguments: impl IntoIterator<Item = &'a Argument>) -> Result<Range<usize>> {
    let mut sizes = arguments.into_iter().filter_map(|argument| match argument {
        Argument::One(_) => None,
        Argument::Register(bits) => Some(bits.len()),
    });
    let first = sizes.next().unwrap_or(1);
    if let Some(other) = sizes.find(|&size| size != first) {
        refuse!("the registers of one statement must have the same size, not {first} and {other}");
    }
    Ok(0..first)
}

struct Registers<'a> {
    keyword: &'static str,
    bits: HashMap<&'a str, Range<usize>>,
}

impl<'a> Registers<'a> {
    /// Reads what follows the keyword. `allot` numbers so many new bits.
    fn declare(&mut self, tokens: &mut Tokens<'a>, allot: impl FnOnce(usize) -> Result<Range<usize>>) -> Result<()> {
        let name = tokens.name()?;
        tokens.expect("[")?;
        if self.bits.insert(name, allot(tokens.whole_number()?)?).is_some() {
            refuse!("{} '{name}' is declared twice", self.keyword);
        }
        tokens.expect("]")?;
        tokens.expect(";")
    }

    fn argument(&self, tokens: &mut Tokens) -> Result<Argument> {
        let name = tokens.name()?;
        let Some(bits) = self.bits.get(name) else { refuse!("there is no {} '{name}'", self.keyword) };
        if !tokens.take_if("[") {
            return Ok(Argument::Register(bits.clone()));
        }
        let index = tokens.whole_number()?;
        if index >= bits.len() {
            refuse!("{name}[{index}] is past the end of its register, whose size is {}", bits.len());
        }
        tokens.expect("]").map(|()| Argument::One(bits.start + index))
    }
}

struct Reader<'a> {
    draft: Draft,
    quantum: Registers<'a>,
    classical: Registers<'a>,
    definitions: Definitions<'a>,
    gates: usize,
}

impl Default for Reader<'_> {
    fn default() -> Self {
        let [quantum, classical] = ["qreg", "creg"].map(|keyword| Registers { keyword, bits: HashMap::new() });
        Self { draft: Draft::default(), quantum, classical, definitions: Definitions::default(), gates: 0 }
    }
}

impl<'a> Reader<'a> {
    fn statement(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let word = tokens.take();
        match &*word.to_ascii_lowercase() {
            _ if self.definitions.contains(word) => self.apply(word, tokens),
            ";" => Ok(()),
            "openqasm" => match tokens.take() {
                "2" | "2.0" => tokens.expect(";"),
                version => refuse!("this is OpenQASM {version}, and only version 2 is read; export it as that"),
            },
            "include" => match tokens.take().trim_matches('"') {
                file if LIBRARIES.iter().any(|library| file.eq_ignore_ascii_case(library)) => tokens.expect(";"),
                file => refuse!("only {} can be included; copy the gates of '{file}' here", LIBRARIES.join(" and ")),
            },
            "qreg" => self.quantum.declare(tokens, |size| self.draft.add_qubits(size)),
            "creg" => self.classical.declare(tokens, |size| Ok(0..size)),
            "gate" => self.definitions.define(tokens),
            "opaque" => self.definitions.declare(tokens),
            "barrier" if tokens.take_if(";") => Ok(()),
            "barrier" => tokens.list(|tokens| self.quantum.argument(tokens)).and_then(|_| tokens.expect(";")),
            "measure" => self.measure(tokens),
            "reset" => self.reset(tokens),
            "if" => refuse!("'if' is not supported: a circuit must be unitary, but for final measurements"),
            _ if word.starts_with(char::is_alphabetic) => self.apply(word, tokens),
            _ => refuse!("expected a statement of OpenQASM 2, but found '{}'", word.escape_debug()),
        }
    }

    fn apply(&mut self, name: &str, tokens: &mut Tokens<'a>) -> Result<()> {
        let call = self.definitions.call(name, tokens, &[], |tokens| self.quantum.argument(tokens))?;
        for place in places(&call.qubits)? {
            self.gates = self.gates.saturating_add(call.definition.size());
            if self.gates > MOST_GATES {
                refuse!("the circuit has more than {MOST_GATES} gates");
            }
            let qubits: Vec<_> = call.qubits.iter().map(|argument| argument.at(place)).collect();
            expect_distinct(name, &qubits)?;
            call.apply(&[], qubits, &mut self.draft)?;
        }
        Ok(())
    }

    fn measure(&mut self, tokens: &mut Tokens) -> Result<()> {
        let qubits = self.quantum.argument(tokens)?;
        tokens.expect("->")?;
        for place in places([&qubits, &self.classical.argument(tokens)?])? {
            self.draft.qubits[qubits.at(place)] = History::MeasuredOnLine(tokens.line);
        }
        tokens.expect(";")
    }

    fn reset(&mut self, tokens: &mut Tokens) -> Result<()> {
        let qubits = self.quantum.argument(tokens)?;
        if places([&qubits])?.any(|place| self.draft.qubits[qubits.at(place)] != History::Untouched) {
            refuse!("'reset' is supported only before a qubit's first gate: a circuit must be unitary");
        }
        tokens.expect(";")
    }
}
