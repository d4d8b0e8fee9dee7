//! What a run prints: each fact once, as a line for people and as fields of JSON.

use std::fmt::{self, Display};
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use tnslice::exec::{Scalar, Scaled};
use tnslice::network::Network;
use tnslice::plan::{Count, Plan};

use crate::job::Job;
use crate::options::Mode;

/// The most elements of the result that are printed.
const SHOWN: usize = 8;

#[derive(Default)]
pub struct Report {
    text: String,
    fields: Map<String, Value>,
}

/// A number of bytes, in the unit that suits it.
pub struct Bytes(pub f64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = ((self.0.log2() / 10.0) as usize).clamp(1, units.len());
        write!(f, "{:.1} {}", self.0 / 1024f64.powi(power as i32), units[power - 1])
    }
}

/// An integer, or past 64 bits the nearest float.
fn number(count: Count) -> Value {
    count.exact().map_or_else(|| count.to_f64().into(), Value::from)
}

fn element_text<T: Scalar>(result: &Scaled<T>, element: usize) -> String {
    // An `f32` is printed with its own digits, not those of the `f64` that equals it.
    let plain = |part: f64| if T::IS_SINGLE { format!("{:+e}", part as f32) } else { format!("{part:+e}") };
    let [real, imaginary] = match result.get(element).filter(|number| number.cast::<T>().cast::<T::Double>() == *number)
    {
        Some(number) => number.parts().map(plain),
        None => {
            let ((mantissa, tens), places) = (result.decimal(element), if T::IS_SINGLE { 7 } else { 15 });
            mantissa.parts().map(|part| format!("{part:+.places$}e{tens}"))
        }
    };
    let real = real.trim_start_matches('+');
    if T::PARTS == 1 { real.into() } else { format!("{real}{imaginary}i") }
}

impl Report {
    fn add(&mut self, title: &str, text: impl Display, fields: Value) {
        self.text += &format!("{title:<22}{text}\n");
        if let Value::Object(fields) = fields {
            self.fields.extend(fields);
        }
    }

    /// `peaks` are the bytes on the host and on the GPU, each `None` if it is past what can be addressed.
    pub fn of_plan(job: &Job, network: &Network, plan: &Plan, peaks: [Option<u64>; 2], time: Duration) -> Result<Self> {
        let (mut this, costs) = (Self::default(), plan.report());
        let mode = match job.options.mode() {
            Mode::Normal => "normal",
            Mode::Scaling => "scaling",
            Mode::Partition => "partition",
        };
        let (ranks, threads, dtype) = (job.world.size(), rayon::current_num_threads(), job.options.dtype.name());
        this.add("mode", format!("{mode}, {dtype}"), json!({"mode": mode, "dtype": dtype}));
        this.add(
            "ranks",
            format!("{ranks}, with {threads} thread(s) each"),
            json!({"ranks": ranks, "threads": threads}),
        );
        match job.gpu.as_ref().map(|shared| shared.gpu.name()) {
            Some(name) => this.add("device", format!("cuda, {name}"), json!({"device": "cuda", "gpu": name})),
            None => this.add("device", "cpu", json!({"device": "cpu"})),
        }
        let (tensors, legs) = (network.inputs().len(), network.leg_count());
        this.add("network", format!("{tensors} tensors, {legs} legs"), json!({"tensors": tensors, "legs": legs}));
        let (cost, log10) = (costs.cost, costs.objective());
        let power = cost.exact().map(|_| format!(" (10^{log10:.2})")).unwrap_or_default();
        this.add("cost", format!("{cost} multiplications{power}"), json!({"cost": number(cost), "log10_cost": log10}));
        let largest = costs.largest;
        this.add(
            "largest intermediate",
            format!("{largest} elements (2^{:.2})", largest.log2()),
            json!({"largest_intermediate": number(largest)}),
        );
        this.add(
            "slices",
            format!("{}, over {} leg(s)", costs.slices, plan.sliced().len()),
            json!({"slices": number(costs.slices), "plan": serde_json::from_str::<Value>(&plan.to_json(network))?}),
        );
        this.add("slicing overhead", format!("{:.3}", costs.overhead()), json!({"slicing_overhead": costs.overhead()}));
        let bytes =
            |peak: Option<u64>| peak.map_or("more than 2^60".into(), |peak| format!("{peak} ({})", Bytes(peak as f64)));
        let [peak, gpu_peak] = peaks;
        this.add("peak bytes a rank", bytes(peak), json!({"peak_bytes_per_rank": peak}));
        if job.gpu.is_some() {
            this.add("and on its GPU", bytes(gpu_peak), json!({"peak_gpu_bytes_per_rank": gpu_peak}));
        }
        this.add(
            "planning time",
            format!("{:.3} s", time.as_secs_f64()),
            json!({"planning_seconds": time.as_secs_f64()}),
        );
        Ok(this)
    }

    pub fn estimated(&mut self, seconds: f64) {
        let units = [("years", 31_557_600.0), ("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)];
        let (unit, length) = units.into_iter().find(|(_, length)| seconds >= 2.0 * length).unwrap_or(("s", 1.0));
        let text = match seconds / length {
            ..0.01 => "under 0.01 s".into(),
            ..1.0 => format!("about {seconds:.2} s"),
            count @ ..10.0 => format!("about {count:.1} {unit}"),
            count @ ..1e4 => format!("about {count:.0} {unit}"),
            count => format!("about {count:.1e} {unit}"),
        };
        self.add("estimated run time", text, json!({"estimated_seconds": seconds}));
    }

    pub fn moved(&mut self, slices: u64) {
        self.add("slices moved", slices, json!({"slices_moved": slices}));
    }

    pub fn resumed(&mut self, slices_done: u64) {
        self.add("resumed", format!("with {slices_done} slice(s) done"), json!({"slices_resumed": slices_done}));
    }

    pub fn executed(&mut self, time: Duration, computing: Duration) {
        let (seconds, computing) = (time.as_secs_f64(), computing.as_secs_f64());
        let text = format!("{seconds:.3} s, of which rank 0 computed for {computing:.3} s");
        self.add("execution time", text, json!({"execution_seconds": seconds, "compute_seconds": computing}));
    }

    pub fn stopped(&mut self, slices_left: u64) {
        let text = format!("at --max-time, with {slices_left} slice(s) left; run it again to resume");
        self.add("stopped", text, json!({"complete": false, "slices_left": slices_left}));
    }

    pub fn result<T: Scalar>(&mut self, shape: &[u64], result: &Scaled<T>) {
        let elements = result.mantissas().len();
        let shown = || 0..elements.min(SHOWN);
        let mut texts: Vec<_> = shown().map(|element| element_text(result, element)).collect();
        texts.extend((elements > SHOWN).then(|| "...".into()));
        let value = |number: T::Double| if T::PARTS == 1 { json!(number.parts()[0]) } else { json!(number.parts()) };
        let values: Vec<_> = shown().map(|element| result.get(element).map(value)).collect();
        let (mantissas, exponents): (Vec<_>, Vec<_>) =
            shown().map(|element| result.decimal(element)).map(|(mantissa, tens)| (value(mantissa), tens)).unzip();
        let mut fields = json!({"complete": true, "slices_left": 0, "result": values, "mantissas": mantissas, "exponents": exponents});
        if elements == 1 {
            let (mantissa, tens) = result.decimal(0);
            fields["log10_abs"] = json!(mantissa.magnitude().log10() + tens as f64);
        }
        self.add("result", texts.join(", "), fields);
        self.add("shape", format!("{shape:?}"), json!({"shape": shape}));
    }

    pub fn checked(&mut self, error: f64) {
        self.add("check", format!("passed, with a relative error of {error:.1e}"), json!({"check_error": error}));
    }

    /// Prints the lines so far, so that the plan can be read while it runs. JSON waits for the end.
    pub fn flush(&mut self, job: &Job) -> Result<()> {
        let text = std::mem::take(&mut self.text);
        if job.options.json || !job.is_root() { Ok(()) } else { print(&text) }
    }

    pub fn finish(mut self, job: &Job) -> Result<()> {
        if job.options.json && job.is_root() {
            print(&format!("{}\n", Value::Object(self.fields)))
        } else {
            self.flush(job)
        }
    }
}

pub fn print(text: &str) -> Result<()> {
    std::io::stdout().write_all(text.as_bytes()).context("cannot write to standard output")
}
