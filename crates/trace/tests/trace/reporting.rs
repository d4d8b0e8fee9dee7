//! From the file to the page.

use std::fs;
use std::path::Path;
use std::process::Command;

use rankwire_trace::{Writer, report};
use serde_json::{Value, json};

use crate::job::{Job, LATENCY, STEP, Trace, page, stencil, unzipped};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/version-1.json");
pub const HOSTILE: &str = "</script><!--<script>\"'\\\n\u{2028}{data}<img src=x onerror=document.body.remove()>";

pub fn hints(page: &Value) -> Vec<String> {
    let line = |hint: &Value| ["title", "place", "text"].map(|part| hint[part].as_str().unwrap()).join(": ");
    page["hints"].as_array().unwrap().iter().map(line).collect()
}

fn assert_near(value: &Value, nanoseconds: u64, within: u64) {
    assert!((value.as_f64().unwrap() * 1e3 - nanoseconds as f64).abs() < within as f64 + 0.5, "{value} µs");
}

#[test]
fn the_first_version_still_opens() {
    let page = page(Path::new(SAMPLE));
    assert_eq!(page["summary"]["traffic"]["rows"], json!([[[0, 1], 2, 10_008.0, 10_000.0], [[1, 0], 1, 16.0, 16.0]]));
    assert_eq!(page["summary"]["late"]["rows"][0][0], json!(["ring.c:12", "ring.c:10"]));
    assert_near(&page["summary"]["lost"], 50_100, 0);
    assert_eq!(hints(&page)[0], "Never returned: MPI_Recv at ring.c:30 on MPI_COMM_WORLD: Called by ranks 0-1, tag 9.");
}

#[test]
fn waiting_for_several_late_senders_counts_once() {
    let mut job = Job::new(3);
    for (rank, delay, site) in [(1, 1_000_000, "one.c:1"), (2, 3_000_000, "two.c:2")] {
        job.compute(rank, delay);
        job.send(rank, 0, 0, 0, site);
    }
    let call = job.enter(0, "MPI_Waitall", "wait.c:3", None);
    (1..3).for_each(|rank| job.take(0, rank, 0));
    job.leave(0, call);
    let late = &job.trace(0).page()["summary"]["late"]["rows"];
    assert_eq!([&late[0][0], &late[1][0]], [&json!(["wait.c:3", "two.c:2"]), &json!(["wait.c:3", "one.c:1"])]);
    assert_near(&late[0][2], 2_000_000 - LATENCY, 0);
    assert_near(&late[1][2], 1_000_000 + STEP, 0);
}

#[test]
fn only_time_blocked_for_a_message_is_lost_to_its_sender() {
    for (waiting, matching, lost) in
        [("MPI_Probe", "MPI_Recv", 1_000_000 + STEP), ("MPI_Irecv", "MPI_Wait", 0), ("MPI_Probe", "MPI_Barrier", 0)]
    {
        let mut job = Job::new(2);
        job.compute(1, 1_000_000);
        job.send(1, 0, 0, 0, "a.c:1");
        let call = job.enter(0, waiting, "a.c:2", None);
        job.compute(0, 2_000_000);
        job.leave(0, call);
        let call = job.enter(0, matching, "a.c:3", None);
        job.take(0, 1, 0);
        job.leave(0, call);
        assert_near(&job.trace(0).page()["summary"]["lost"], lost, 0);
    }
}

#[test]
fn clocks_that_differ_are_aligned_by_the_messages() {
    let run = |skew| {
        let mut job = Job::new(2);
        job.ranks[0].skew = skew;
        for (from, to) in [(0, 1), (1, 0)] {
            job.compute(from, 1_000_000);
            job.send(from, to, 0, 0, "a.c:1");
            job.receive(to, from, 0, "a.c:2");
        }
        job.trace(0)
    };
    let skewed = run(5_000_000_000);
    assert!(skewed.events("match").iter().all(|head| head["ts"].as_f64() > head["args"]["sent_us"].as_f64()));
    let (page, truth) = (skewed.page(), run(0).page());
    assert_near(&page["summary"]["lost"], (truth["summary"]["lost"].as_f64().unwrap() * 1e3) as u64, 2 * LATENCY);
    assert!(page["notes"][0].as_str().unwrap().contains("shifted by up to 5.00 s"));
    assert_eq!(truth["notes"], json!([]));
}

#[test]
fn hints_name_what_is_slow_and_where() {
    let hints = hints(&stencil(8, 10).trace(0).page());
    for expected in [
        "Late sender: stencil.c:45: Receives waited",
        "Imbalance at a collective: MPI_Allreduce at stencil.c:58 on MPI_COMM_WORLD: Ranks waited",
    ] {
        assert!(hints.iter().any(|hint| hint.starts_with(expected)), "no {expected:?} in {hints:#?}");
    }
}

#[test]
fn many_messages_get_a_hint_only_if_they_take_time() {
    let hints_after = |work| {
        let mut job = Job::new(2);
        (0..200).for_each(|_| job.send(1, 0, 3, 8, "/home/ada/probes.c:17"));
        job.compute(0, work);
        (0..200).for_each(|_| job.receive(0, 1, 3, "/home/ada/probes.c:23"));
        hints(&job.trace(0).page())
    };
    let hints = hints_after(50_000);
    assert!(hints[0].starts_with("Many small messages: probes.c:17: Sending 200 messages"), "{hints:#?}");
    assert!(hints[1].starts_with("Many unexpected messages: probes.c:23: 200 of 200 messages"), "{hints:#?}");
    assert_eq!(hints_after(50_000_000), [""; 0]);
}

#[test]
fn ranks_that_shared_cores_get_the_first_hint() {
    let mut job = stencil(4, 2);
    [3, 3, 3, 1].iter().zip(&mut job.ranks).for_each(|(&ranks, rank)| rank.recorder.shares_core(ranks));
    assert!(hints(&job.trace(0).page())[0].starts_with("Ranks shared cores: ranks 0-2: Up to 3 ranks ran on one core"));
}

#[test]
fn a_compressed_trace_is_whole_after_every_chunk_and_five_times_smaller() {
    let (mut job, trace) = (stencil(8, 10), Trace::named("job.trace", ""));
    let mut writer = Writer::create(&trace.path, 8).unwrap().with_origin(0);
    job.feed(&mut writer, 0);
    let so_far = unzipped(&trace.path);
    assert_eq!(trace.page(), Trace::holding(&so_far).page());
    writer.finish().unwrap();
    let (text, stored) = (unzipped(&trace.path), fs::read(&trace.path).unwrap());
    assert!(text.starts_with(&so_far) && text.len() > 5 * stored.len(), "{} of {}", stored.len(), text.len());
    assert_eq!(trace.page()["summary"], stencil(8, 10).trace(0).page()["summary"]);

    let cut = Trace::holding(&stored[..stored.len() / 2]).page();
    assert!(cut["notes"][0].as_str().unwrap().starts_with("The trace stops short") && cut["summary"]["calls"] != 0);
    let mut damaged = stored.clone();
    damaged[stored.len() - 6] ^= 1;
    let error = report(&Trace::holding(damaged).path).unwrap_err().to_string();
    assert!(error.contains("job.json: the file is damaged"), "{error}");
}

#[test]
fn a_balanced_job_gets_no_hints() {
    let mut job = Job::new(4);
    for _ in 0..50 {
        (0..4).for_each(|rank| job.compute(rank, 1_000_000));
        (0..4).for_each(|rank| job.send(rank, (rank + 1) % 4, 0, 4096, "a.c:1"));
        (0..4).for_each(|rank| job.receive(rank, (rank + 3) % 4, 0, "a.c:2"));
        job.collective("MPI_Barrier", "a.c:3");
    }
    assert_eq!(hints(&job.trace(0).page()), [""; 0]);
}

#[test]
fn a_long_job_is_thinned_in_the_timeline_but_not_in_the_totals() {
    let mut job = Job::new(1);
    for number in 0..81_000 {
        let call = job.enter(0, "MPI_Test", "a.c:1", None);
        job.compute(0, if number == 80_900 { 7_000 } else { 0 });
        job.leave(0, call);
    }
    let page = job.trace(0).page();
    let (kept, shares) = (page["timeline"]["calls"]["kept"].as_array().unwrap(), &page["timeline"]["shares"][0]);
    assert_eq!((&page["summary"]["calls"], kept.len()), (&json!(81_000), 80_000));
    assert_eq!(kept.last().unwrap()[2], 7_000 + STEP);
    assert!(shares[1].as_u64().unwrap().abs_diff(50) <= 2, "half the time is in calls, not {}%", shares[1]);
}

#[test]
fn a_trace_opens_while_it_is_written_and_wherever_it_is_cut() {
    let (mut job, (trace, mut writer)) = (Job::new(2), Trace::create(2));
    let _blocked = job.enter(1, "MPI_Recv", "a.c:1", Some((0, 3)));
    job.feed(&mut writer, 0);
    let page = trace.page();
    assert!(hints(&page)[0].starts_with("Under way when the trace stops: MPI_Recv at a.c:1"));
    assert_eq!(page["notes"][1], "Nothing was recorded by rank 0.");

    let whole = fs::read_to_string(SAMPLE).unwrap();
    for length in (whole.find('\n').unwrap()..whole.rfind('}').unwrap()).step_by(7) {
        fs::write(&trace.path, &whole[..length]).unwrap();
        let page = trace.page();
        assert!(page["notes"][0].as_str().unwrap().starts_with("The trace stops short"));
        assert_eq!(
            page["summary"]["messages"],
            whole[..length].split("\"to\":").skip(1).filter(|rest| rest.contains("}}")).count()
        );
    }
}

#[test]
fn a_trace_saved_another_way_gives_the_same_page() {
    let whole = fs::read_to_string(SAMPLE).unwrap();
    let indented = serde_json::to_string_pretty(&whole.parse::<Value>().unwrap()).unwrap();
    for variant in [whole.replace('\n', "\r\n"), format!("\u{feff}{whole}"), whole.replace('\n', ""), indented] {
        assert_eq!(Trace::holding(variant).page(), Trace::holding(&whole).page());
    }
}

#[test]
fn other_files_are_refused_with_the_reason() {
    let whole = fs::read_to_string(SAMPLE).unwrap();
    for (text, reason) in [
        (String::new(), "the file is empty"),
        ("int main() {}".into(), "not a trace written by `mpiexec --trace`"),
        ("[]".into(), "not a trace written by"),
        (r#"{"traceEvents":[]}"#.into(), "not a trace written by"),
        (whole.replace(r#""version":1"#, r#""version":2"#), "of version 2, and this release reads version 1"),
        (whole.replace(r#""ranks":2"#, r#""ranks":4000000000"#), "`ranks` cannot be 4000000000"),
        (whole.replace(r#""to":1"#, r#""to":4294967295"#), "`to` cannot be 4294967295 in the event that ends at line"),
        (whole.replace(r#""dur":3.0"#, r#""dur":-1.0"#), "`dur` cannot be -1.0"),
        (whole.replace(r#""tid":2000"#, r#""tid":5"#), "`tid` cannot be 5"),
        (whole.repeat(2), "damaged: trailing characters"),
    ] {
        let error = report(&Trace::holding(text).path).unwrap_err().to_string();
        assert!(error.contains("job.json: ") && error.contains(reason), "{error}");
    }
    assert!(report("/").unwrap_err().to_string().starts_with("cannot read /: Is a directory"));
}

/// The page's elements once Chromium has run its script.
pub fn rendered(html: &str) -> Option<String> {
    let file = Trace::named("page.html", html);
    let page = &file.path;
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--timeout=60000", "--dump-dom"]);
    chromium.arg(format!("--user-data-dir={}", page.with_extension("profile").display()));
    // It refuses to start as root otherwise.
    if std::os::unix::fs::MetadataExt::uid(&page.metadata().unwrap()) == 0 {
        chromium.arg("--no-sandbox");
    }
    match chromium.arg(page).output() {
        Ok(output) => Some(String::from_utf8(output.stdout).unwrap()),
        Err(error) => {
            assert!(std::env::var_os("CI").is_none(), "cannot run chromium: {error}");
            eprintln!("skipped: cannot run chromium: {error}");
            None
        }
    }
}

#[test]
fn a_hostile_name_stays_text_in_a_browser() {
    let name = HOSTILE;
    let mut job = stencil(2, 1);
    job.communicator = name.into();
    let _blocked = job.enter(0, "MPI_Recv", name, None);
    let trace = job.trace(0);
    assert_eq!(
        trace.page()["summary"]["places"]["rows"].as_array().unwrap().iter().filter(|row| row[0][2] == name).count(),
        1
    );
    let Some(elements) = rendered(&report(&trace.path).unwrap()) else { return };
    let escaped = name.replace('<', "&lt;").replace('>', "&gt;");
    assert!(elements.contains(&format!(r#"<td class="name">{escaped}</td>"#)) && !elements.contains("<img"));
    // The axis is sized and drawn last.
    assert!(!elements.contains(r#"<canvas id="axis">"#));
}
