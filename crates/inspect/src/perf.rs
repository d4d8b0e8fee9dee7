//! A ping-pong between two ranks, in each send mode and on each transport.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rankwire_engine::{
    Access, Buffer, BufferOwner, BufferSize, Collective, CommId, Operands, Party, Rank, SendMode, Tag, ThreadLevel,
};

const WORLD: CommId = CommId::WORLD;
const LONGEST: usize = 10 << 20;
const SIZES: [usize; 9] = [1, 16, 256, 1 << 10, 8 << 10, 64 << 10, 256 << 10, 1 << 20, LONGEST];
const MODES: [(&str, SendMode); 4] = [
    ("standard", SendMode::Standard),
    ("synchronous", SendMode::Synchronous),
    ("buffered", SendMode::Buffered),
    ("ready", SendMode::Ready),
];
/// About this much is sent for each figure, in a number of round trips between the next two.
const BYTES_A_FIGURE: usize = 32 << 20;
const FEWEST_TRIPS: usize = 8;
const MOST_TRIPS: usize = 2000;

struct Player {
    engine: Access,
    serves: bool,
    sent: Vec<u8>,
    received: Vec<u8>,
}

impl Player {
    /// Plays `trips` round trips, and returns the time that they took; `around_send` runs each send.
    fn play(
        &mut self,
        (mode, size, trips): (SendMode, usize, u32),
        mut around_send: impl FnMut(&mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<Duration> {
        let (engine, other, tag) = (&mut self.engine, Party::Rank(Rank(self.serves.into())), Tag(0));
        // SAFETY: the vectors hold `LONGEST` bytes, and every transfer ends here or the job does.
        let (sent, received) =
            unsafe { (Buffer::bytes(self.sent.as_ptr(), size), Buffer::bytes(self.received.as_mut_ptr(), size)) };
        // A ready send needs its receive posted, so each side posts the next before it sends.
        let post = |engine: &mut Access| {
            (mode == SendMode::Ready)
                .then(|| engine.start_receive(WORLD, other, Some(tag), received.clone()))
                .transpose()
        };
        let mut posted = post(engine)?;
        engine.exchange(WORLD, (other, Tag(1), None), (other, Some(Tag(1)), Buffer::default()))?.into_result()?;
        let began = Instant::now();
        for half in u32::from(!self.serves)..2 * trips + u32::from(!self.serves) {
            if half % 2 == 0 {
                around_send(&mut || Ok(engine.send(WORLD, other, tag, mode, sent.clone())?))?;
                continue;
            }
            match posted {
                Some(request) => engine.wait(request)?.into_result()?,
                None => engine.receive(WORLD, other, Some(tag), received.clone())?.into_result()?,
            };
            posted = if half / 2 + 1 < trips { post(engine)? } else { None };
        }
        Ok(began.elapsed())
    }

    /// The microseconds until a send returns, and until its message has been received.
    fn measure(&mut self, mode: SendMode, size: usize, trips: u32) -> Result<(f64, f64)> {
        // Reading the clock would lengthen the shortest trips, so the two are timed apart.
        let mut sending = Duration::ZERO;
        self.play((mode, size, 1), |send| send())?;
        self.play((mode, size, trips), |send| {
            let began = Instant::now();
            send().inspect(|()| sending += began.elapsed())
        })?;
        let playing = self.play((mode, size, trips), |send| send())?;
        let microseconds = |total: Duration| total.as_secs_f64() * 1e6 / f64::from(trips);
        Ok((microseconds(sending), microseconds(playing) / 2.0))
    }

    fn measure_transport(&mut self, name: &str, quick: bool, out: &mut dyn Write) -> Result<()> {
        if let Err(cause) = self.engine.reconnect(name) {
            return Ok(writeln!(out, "{name:9} is not measured: {cause}")?);
        }
        self.engine.attach_buffer(BufferOwner::Process, BufferSize::Automatic)?;
        for (mode_name, mode) in MODES {
            for size in SIZES {
                let trips = if quick { 1 } else { (BYTES_A_FIGURE / size).clamp(FEWEST_TRIPS, MOST_TRIPS) };
                let (to_return, to_deliver) = self.measure(mode, size, trips as u32)?;
                let rate = size as f64 / to_deliver;
                writeln!(out, "{name:9} {mode_name:11} {size:9} {to_return:12.2} {to_deliver:12.2} {rate:10.1}")?;
            }
        }
        self.engine.detach_buffer(BufferOwner::Process)?;
        self.engine.collective(WORLD, &Collective::Barrier, Operands::default())?;
        Ok(())
    }
}

pub fn run(quick: bool, out: &mut dyn Write) -> Result<()> {
    rankwire_engine::initialize(ThreadLevel::Single)?;
    // SAFETY: this is the program's only thread and only access.
    let mut engine = unsafe { Access::acquire() }?;
    let (size, serves) = (engine.size(WORLD)?, engine.rank(WORLD)? == Rank(0));
    let transports = engine.transports();
    let mut player = Player { engine, serves, sent: vec![1; LONGEST], received: vec![2; LONGEST] };
    if size == 2 {
        let out: &mut dyn Write = if serves { &mut UntilClosed(out) } else { &mut std::io::sink() };
        writeln!(out, "transport mode            bytes  return (µs) deliver (µs)       MB/s")?;
        transports.iter().try_for_each(|name| player.measure_transport(name, quick, out))?;
    }
    drop(player);
    // SAFETY: the access has been dropped.
    unsafe { rankwire_engine::finalize() }?;
    ensure!(size == 2 || !serves, "perf needs 2 ranks, not {size}: run mpiexec -n 2 rankwire perf");
    Ok(())
}

/// Drops what comes after its reader has gone, as `head` does, so that all ranks still finish.
pub struct UntilClosed<W>(pub W);

impl<W: Write> Write for UntilClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0
            .write(bytes)
            .or_else(|error| if error.kind() == std::io::ErrorKind::BrokenPipe { Ok(bytes.len()) } else { Err(error) })
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
