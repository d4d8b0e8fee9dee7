//! Gates that a file defines by others.

use std::collections::HashMap;
use std::rc::Rc;

use super::MOST_DEPTH;
use super::expression::Expression;
use super::tokens::Tokens;
use crate::circuit::gates::{self, KnownGate};
use crate::circuit::{Draft, Result, expect_distinct, refuse};

#[derive(Clone)]
pub enum Definition {
    Known(KnownGate),
    Composed(Rc<Body>),
    /// Declared, but with no meaning that we know. Only applying it is an error.
    Opaque(Rc<str>),
}

pub struct Body {
    parameters: usize,
    qubits: usize,
    calls: Vec<Call<usize>>,
    depth: usize,
    /// How many calls applying it takes, its own and all nested ones included.
    size: usize,
}

/// A gate with its arguments.
pub struct Call<Qubit> {
    pub definition: Definition,
    pub parameters: Vec<Expression>,
    pub qubits: Vec<Qubit>,
}

impl Definition {
    pub fn size(&self) -> usize {
        if let Self::Composed(body) = self { body.size } else { 1 }
    }

    fn depth(&self) -> usize {
        if let Self::Composed(body) = self { body.depth } else { 0 }
    }
}

impl<Qubit> Call<Qubit> {
    /// `outer` are the values of the parameters that its expressions name.
    pub fn apply(&self, outer: &[f64], qubits: Vec<usize>, draft: &mut Draft) -> Result<()> {
        let values = self.parameters.iter().map(|parameter| parameter.value(outer)).collect::<Result<Vec<_>>>()?;
        match &self.definition {
            Definition::Known(gate) => draft.add_gate(qubits, (gate.matrix)(&values)),
            Definition::Opaque(name) => refuse!("gate '{name}' is opaque, so its matrix is unknown"),
            Definition::Composed(body) => body.calls.iter().try_for_each(|call| {
                call.apply(&values, call.qubits.iter().map(|&place| qubits[place]).collect(), draft)
            }),
        }
    }
}

/// The file's own gates. They come before the known gates of the same names.
#[derive(Default)]
pub struct Definitions<'a>(HashMap<&'a str, Definition>);

impl<'a> Definitions<'a> {
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Reads what follows `opaque`.
    pub fn declare(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let name = self.new_name(tokens)?;
        tokens.parameters(Tokens::name)?;
        tokens.list(Tokens::name)?;
        self.0.insert(name, gates::of_qasm(name).map_or(Definition::Opaque(name.into()), Definition::Known));
        tokens.expect(";")
    }

    /// Reads what follows `gate`.
    pub fn define(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let name = self.new_name(tokens)?;
        let (parameters, qubits) = (tokens.parameters(Tokens::name)?, tokens.list(Tokens::name)?);
        expect_distinct(name, &qubits)?;
        if expect_distinct(name, &parameters).is_err() {
            refuse!("gate '{name}' has the same parameter twice");
        }
        let qubit = |tokens: &mut Tokens<'a>| {
            let word = tokens.name()?;
            let Some(place) = qubits.iter().position(|&qubit| qubit == word) else {
                refuse!("'{word}' is not one of the qubits of gate '{name}'");
            };
            Ok(place)
        };
        let mut calls = Vec::new();
        tokens.expect("{")?;
        while !tokens.take_if("}") {
            let called = tokens.name().or_else(|_| tokens.unexpected("a gate or '}'"))?;
            if called.eq_ignore_ascii_case("barrier") {
                tokens.list(qubit)?;
                tokens.expect(";")?;
            } else {
                let call = self.call(called, tokens, &parameters, qubit)?;
                expect_distinct(called, &call.qubits)?;
                calls.push(call);
            }
        }
        let depth = 1 + calls.iter().map(|call| call.definition.depth()).max().unwrap_or(0);
        if depth > MOST_DEPTH {
            refuse!("gates are nested more than {MOST_DEPTH} deep");
        }
        let size = calls.iter().map(|call| call.definition.size()).fold(1, usize::saturating_add);
        let body = Body { parameters: parameters.len(), qubits: qubits.len(), calls, depth, size };
        self.0.insert(name, Definition::Composed(body.into()));
        Ok(())
    }

    fn new_name(&self, tokens: &mut Tokens<'a>) -> Result<&'a str> {
        let name = tokens.name()?;
        if self.contains(name) {
            refuse!("gate '{name}' is defined twice");
        }
        Ok(name)
    }

    /// Reads what follows a gate's name, up to the semicolon. `outer` are the parameters that it may name.
    pub fn call<Qubit>(
        &self,
        name: &str,
        tokens: &mut Tokens<'a>,
        outer: &[&str],
        qubit: impl FnMut(&mut Tokens<'a>) -> Result<Qubit>,
    ) -> Result<Call<Qubit>> {
        let Some(definition) = self.0.get(name).cloned().or_else(|| gates::of_qasm(name).map(Definition::Known)) else {
            refuse!("unknown gate '{name}'");
        };
        let parameters = tokens.parameters(|tokens| Expression::parse(tokens, outer))?;
        let qubits = tokens.list(qubit)?;
        tokens.expect(";")?;
        let found = (parameters.len(), qubits.len());
        let wanted = match &definition {
            Definition::Known(gate) => (gate.parameters, gate.qubits),
            Definition::Composed(body) => (body.parameters, body.qubits),
            Definition::Opaque(_) => found,
        };
        if found != wanted {
            let ((parameters, qubits), (found_parameters, found_qubits)) = (wanted, found);
            refuse!(
                "gate '{name}' takes {parameters} parameter(s) and {qubits} qubit(s), not {found_parameters} and \
                 {found_qubits}"
            );
        }
        Ok(Call { definition, parameters, qubits })
    }
}
