//! qsim's format: the number of qubits, and then a line `time gate qubits parameters` for each gate.

use super::{Draft, History, Result, content_lines, expect_distinct, gates, refuse};

/// A gate's matrix has four times as many entries for each.
const MOST_CONTROLS: usize = 8;

pub fn parse(text: &str) -> Result<Draft> {
    let mut reader = Reader::default();
    for (count, (number, line)) in content_lines(text).enumerate() {
        let outcome = if count == 0 { reader.heading(line) } else { reader.gate(line, number) };
        outcome.map_err(|error| error.on_line(number))?;
    }
    Ok(reader.draft)
}

#[derive(Default)]
struct Reader {
    draft: Draft,
    /// That of each qubit's last gate.
    times: Vec<u64>,
}

impl Reader {
    fn heading(&mut self, line: &str) -> Result<()> {
        let Ok(count) = line.parse() else { refuse!("qsim's format starts with the number of qubits, not '{line}'") };
        self.times = vec![0; self.draft.add_qubits(count)?.len()];
        Ok(())
    }

    fn gate(&mut self, line: &str, number: usize) -> Result<()> {
        let words: Vec<_> = line.split_whitespace().collect();
        let (Ok(time), Some((name, arguments))) = (words[0].parse(), words[1..].split_first()) else {
            refuse!("expected a time and then a gate, not '{line}'");
        };
        if name.eq_ignore_ascii_case("m") {
            for qubit in self.qubits_at(time, arguments)? {
                self.draft.qubits[qubit] = History::MeasuredOnLine(number);
            }
            return Ok(());
        }
        let (controls, name, arguments) = if name.eq_ignore_ascii_case("c") {
            match arguments.iter().position(|word| word.starts_with(char::is_alphabetic)) {
                Some(count @ 1..=MOST_CONTROLS) => (&arguments[..count], &arguments[count], &arguments[count + 1..]),
                _ => refuse!("'c' takes 1 to {MOST_CONTROLS} control qubits, and then a gate"),
            }
        } else {
            (&[][..], name, arguments)
        };
        let Some(gate) = gates::of_qsim(name) else { refuse!("unknown gate '{name}'") };
        if arguments.len() != gate.qubits + gate.parameters {
            let (qubits, parameters, found) = (gate.qubits, gate.parameters, arguments.len());
            refuse!("gate '{name}' takes {qubits} qubit(s) and {parameters} parameter(s), but has {found} number(s)");
        }
        let (targets, parameters) = arguments.split_at(gate.qubits);
        let qubits = self.qubits_at(time, &[controls, targets].concat())?;
        expect_distinct(name, &qubits)?;
        let parameter = |word: &&str| match word.parse::<f64>() {
            Ok(value) if value.is_finite() => Ok(value),
            _ => refuse!("a parameter must be a finite number, not '{word}'"),
        };
        let parameters = parameters.iter().map(parameter).collect::<Result<Vec<_>>>()?;
        self.draft.add_gate(qubits, (gate.matrix)(&parameters).controlled(controls.len()))
    }

    fn qubits_at(&mut self, time: u64, words: &[&str]) -> Result<Vec<usize>> {
        let count = self.times.len();
        let qubit = |word: &&str| {
            let Some(qubit) = word.parse().ok().filter(|&qubit: &usize| qubit < count) else {
                refuse!("'{word}' is not one of the {count} qubits, which are numbered from 0");
            };
            let earlier = std::mem::replace(&mut self.times[qubit], time);
            if earlier > time {
                refuse!("time {time} is out of order: an earlier line has a gate on qubit {qubit} at time {earlier}");
            }
            Ok(qubit)
        };
        words.iter().map(qubit).collect()
    }
}
