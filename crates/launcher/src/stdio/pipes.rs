//! The standard streams of one host's ranks. Each has one piece on its way at a time, so a slow reader holds up only
//! those who write to it, and never the report of a failure.

use crate::polling::{Inflow, Outflow, Ready, Watch};
use crate::tree::frame::{OutputStream, RankEvent, Report};
use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};

struct Pipe {
    inflow: Inflow<PipeReader>,
    /// Its last piece has not been taken yet.
    paused: bool,
}

struct InputPipe {
    outflow: Outflow<PipeWriter>,
    /// No more will come, so it closes once it is empty.
    is_complete: bool,
}

#[derive(Default)]
pub struct Pipes {
    outputs: BTreeMap<(u32, OutputStream), Pipe>,
    /// Streams that nobody reads.
    closed: Vec<OutputStream>,
    inputs: BTreeMap<u32, InputPipe>,
}

impl Pipe {
    fn report(&mut self, (rank, stream): (u32, OutputStream), reports: &mut Vec<Report>) {
        let mut report =
            |bytes: &[u8]| reports.push(Report::Rank(rank, RankEvent::Output(stream, bytes.to_vec().into())));
        if !self.inflow.received.is_empty() {
            report(&self.inflow.received);
            self.inflow.received.clear();
            self.paused = true;
        }
        if self.inflow.ended {
            report(&[]);
        }
    }
}

impl InputPipe {
    /// Asks for the next piece if the last has been delivered. Whether the pipe must stay open.
    fn go_on(&self, rank: u32, reports: &mut Vec<Report>) -> bool {
        let (is_empty, is_over) = (self.outflow.backlog() == 0, self.is_complete || self.outflow.broken);
        reports.extend((is_empty && !is_over).then_some(Report::Rank(rank, RankEvent::WantsInput)));
        !(is_empty && is_over)
    }
}

impl Pipes {
    /// The standard output and standard error of `rank`.
    pub fn add_output(&mut self, rank: u32, two_pipes: bool) -> io::Result<(PipeWriter, PipeWriter)> {
        let mut add = |stream| {
            let (reader, writer) = io::pipe()?;
            if !self.closed.contains(&stream) {
                self.outputs.insert((rank, stream), Pipe { inflow: Inflow::new(reader)?, paused: false });
            }
            io::Result::Ok(writer)
        };
        let stdout = add(OutputStream::Stdout)?;
        let stderr = if two_pipes { add(OutputStream::Stderr) } else { stdout.try_clone() }?;
        Ok((stdout, stderr))
    }

    /// The standard input of `rank`, which `mpiexec` passes on.
    pub fn add_input(&mut self, rank: u32, reports: &mut Vec<Report>) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        self.inputs.insert(rank, InputPipe { outflow: Outflow::new(writer)?, is_complete: false });
        reports.push(Report::Rank(rank, RankEvent::WantsInput));
        Ok(reader)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>, listening: bool) {
        self.outputs.values().filter(|pipe| listening && !pipe.paused).for_each(|pipe| pipe.inflow.watch(watch));
        self.inputs.values().for_each(|input| input.outflow.watch(watch));
    }

    pub fn serve(&mut self, ready: &Ready, reports: &mut Vec<Report>) {
        self.outputs.retain(|&key, pipe| {
            if !pipe.paused && ready.has(&pipe.inflow.source) {
                pipe.inflow.read();
                pipe.report(key, reports);
            }
            !pipe.inflow.ended
        });
        self.inputs.retain(|&rank, input| {
            let was_waiting = input.outflow.backlog() > 0;
            input.outflow.flush();
            !was_waiting || input.go_on(rank, reports)
        });
    }

    pub fn resume(&mut self, rank: u32, stream: OutputStream) {
        self.outputs.get_mut(&(rank, stream)).into_iter().for_each(|pipe| pipe.paused = false);
    }

    /// Passes the loss of the reader on to the ranks, as SIGPIPE.
    pub fn close(&mut self, stream: OutputStream) {
        self.closed.push(stream);
        self.outputs.retain(|key, _| key.1 != stream);
    }

    pub fn give_input(&mut self, rank: u32, bytes: &[u8], reports: &mut Vec<Report>) {
        let Some(input) = self.inputs.get_mut(&rank) else { return };
        match bytes {
            [] => input.is_complete = true,
            _ => input.outflow.send(bytes.into()),
        }
        if !input.go_on(rank, reports) {
            self.inputs.remove(&rank);
        }
    }

    /// Reports what the pipes hold. One that someone outside the job keeps open is not waited for.
    pub fn drain(self, reports: &mut Vec<Report>) {
        for (key, mut pipe) in self.outputs {
            pipe.inflow.drain();
            pipe.report(key, reports);
        }
    }
}
