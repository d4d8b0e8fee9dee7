//! What is to be contracted: the network of `--net`, or one that is made from `--circuit`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tnslice::circuit::{BitStrings, Circuit, PauliString};
use tnslice::exec::Complex64;
use tnslice::network::Network;

use crate::files;
use crate::job::Job;

/// What is asked of a circuit.
pub enum Question {
    Bits(String),
    BitsFile(PathBuf),
    Pauli(String),
}

/// The network, and for a circuit its tensors.
pub fn load(job: &Job) -> Result<(Network, Option<Vec<Complex64>>)> {
    let options = job.options;
    let path = options.circuit.as_ref().unwrap_or(&options.net);
    let (text, name) = (job.share(0, || files::read(path))?, || path.display().to_string());
    let Some(question) = &options.question else {
        return Ok((job.agree(Network::from_json_with_size(text, options.leg_size).with_context(name))?, None));
    };
    let circuit = job.agree(Circuit::parse(text).with_context(name))?;
    let qubits = circuit.qubits();
    let tensors = match question {
        Question::Bits(text) => circuit.amplitudes(&job.agree(BitStrings::one(text, qubits).context("--bits"))?),
        Question::BitsFile(path) => {
            let list = BitStrings::list(job.share(0, || files::read(path))?, qubits);
            circuit.amplitudes(&job.agree(list.with_context(|| path.display().to_string()))?)
        }
        Question::Pauli(text) => circuit.expectation(&job.agree(PauliString::parse(text, qubits).context("--pauli"))?),
    };
    Ok((tensors.network, Some(tensors.elements)))
}
