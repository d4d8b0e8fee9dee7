//! From counters to a profile, and from that to its pages.

use std::collections::BTreeMap;
use std::fs;
use std::sync::mpsc::{Receiver, channel};

use rankwire_trace::profile::{Collector, Totals};
use rankwire_trace::{compare, report};
use serde_json::{Value, json};

use crate::job::{Trace, data_of, stencil, unzipped};
use crate::reporting::{HOSTILE, hints, rendered};

const SAMPLE: &str = include_str!("../samples/profile-1.json");

/// Rank 0 of a job, and the job's file.
struct Run {
    totals: &'static Totals,
    chunks: Receiver<Vec<u8>>,
    collector: Collector,
    file: Trace,
}

impl Run {
    fn new(ranks: u32) -> Self {
        let ((outlet, chunks), file) = (channel(), Trace::named("job.profile", ""));
        let totals = Box::leak(Box::new(Totals::new(ranks, 1, move |chunk| outlet.send(chunk.to_vec()).unwrap())));
        Self { totals, chunks, collector: Collector::create(&file.path, ranks).unwrap(), file }
    }

    /// The profile of what has been sent, and the data of its page.
    fn end(mut self) -> (Value, Value) {
        self.chunks.try_iter().for_each(|chunk| self.collector.feed(0, &chunk).unwrap());
        self.collector.finish().unwrap();
        assert_eq!(fs::read_dir(self.file.path.parent().unwrap()).unwrap().count(), 1);
        (unzipped(&self.file.path).parse().unwrap(), self.file.page())
    }
}

fn rows(profile: &Value) -> &Vec<Value> {
    profile["ranks"][0]["rows"].as_array().unwrap()
}

#[test]
fn rows_have_the_sums_of_a_naive_count_however_often_they_are_sent() {
    let (run, mut random, mut expected) = (Run::new(3), fastrand::Rng::with_seed(1), BTreeMap::<_, [u64; 3]>::new());
    let mut counter = run.totals.counter();
    for _ in 0..5000 {
        let site = random.u64(..2);
        counter.begin(run.totals.site("MPI_Startall", &format!("a.c:{}", site + 1), ""));
        for message in 0..random.u32(1..3) {
            let (peer, bytes) = (random.u32(..3), random.u64(..40));
            counter.sends(peer, bytes);
            let size = [32, 16, 8, 4, 2, 1, 0].into_iter().find(|&least| least <= bytes).unwrap();
            let sums = expected.entry((format!("a.c:{}", site + 1), u64::from(peer), size)).or_default();
            *sums = [sums[0] + u64::from(message == 0), sums[1] + 1, sums[2] + bytes];
        }
        counter.end();
        counter.sends(0, 1);
        run.totals.send(random.u32(..500) == 0);
    }
    run.totals.send(true);
    let (profile, _) = run.end();
    let found = rows(&profile).iter().map(|row| {
        let number = |field: &str| row[field].as_u64().unwrap_or(0);
        let place = profile["sites"][number("site") as usize]["place"].as_str().unwrap().to_owned();
        ((place, number("peer"), number("size")), ["calls", "operations", "bytes"].map(number))
    });
    assert_eq!((rows(&profile).len(), found.collect()), (expected.len(), expected));
}

#[test]
fn a_rank_has_a_bounded_number_of_rows_and_loses_no_message() {
    let run = Run::new(20_000);
    let (mut counter, site) = (run.totals.counter(), run.totals.site("MPI_Send", "a.c:1", ""));
    for peer in 0..20_000 {
        counter.begin(site);
        counter.sends(peer, 3);
        counter.end();
    }
    run.totals.finish();
    let (profile, page) = run.end();
    assert_eq!((rows(&profile).len(), &page["run"]["sent"]["bytes"]), (16_385, &json!(60_000.0)));
}

#[test]
fn only_a_call_that_waits_for_a_message_loses_time_to_its_sender() {
    let run = Run::new(3);
    let mut counter = run.totals.counter();
    let mut call = |name, work: &dyn Fn(&mut rankwire_trace::profile::Counter)| {
        counter.begin(run.totals.site(name, "a.c:1", ""));
        work(&mut counter);
        counter.end();
    };
    for name in ["MPI_Waitall", "MPI_Test", "MPI_Barrier", "MPI_Send"] {
        call(name, &|counter| [1, 1, 2].into_iter().for_each(|peer| counter.awaits(Some(peer))));
    }
    call("MPI_Probe", &|counter| counter.polled(false, false));
    call("MPI_Waitany", &|counter| counter.polled(false, false));
    call("MPI_Wait", &|counter| _ = (counter.has_matched(), counter.polled(false, true)));
    run.totals.finish();
    let (profile, _) = run.end();
    let call = |row: &Value| profile["sites"][row["site"].as_u64().unwrap() as usize]["call"].clone();
    let waits =
        rows(&profile).iter().filter(|row| row["operation"] == "receive").map(|row| json!([call(row), row["peer"]]));
    assert_eq!(waits.collect::<Value>(), json!([["MPI_Waitall", 1], ["MPI_Waitall", 2], ["MPI_Probe", null]]));
}

#[test]
fn a_call_that_is_under_way_is_in_the_profile() {
    let run = Run::new(1);
    run.totals.counter().begin(run.totals.site("MPI_Recv", "a.c:1", ""));
    run.totals.send(true);
    let (profile, page) = run.end();
    assert_eq!(profile["ranks"][0]["state"]["unfinished"][0]["site"], 0);
    assert!(page["notes"][0].as_str().unwrap().starts_with("The profile stops before rank 0 finalized"));
}

#[test]
fn damaged_totals_end_only_their_rank() {
    let mut run = Run::new(2);
    let error = run.collector.feed(1, br#"{"Row":[0,{"site":7}]}"#).unwrap_err().to_string();
    assert_eq!(error, "the profile of rank 1 is damaged, and ends here: site 7 was never given");
    run.collector.feed(1, b"ignored").unwrap();
    run.totals.finish();
    assert_eq!(run.end().0["ranks"][0]["state"]["finalized"], true);
}

#[test]
fn a_profile_goes_through_a_link_or_a_pipe_and_leaves_it_in_place() {
    use std::os::fd::AsRawFd;
    let file = Trace::holding("");
    let link = file.path.with_file_name("link.json");
    std::os::unix::fs::symlink(&file.path, &link).unwrap();
    Collector::create(&link, 2).unwrap().finish().unwrap();
    assert!(link.is_symlink() && file.page()["ranks"] == 2);

    let (reader, pipe) = std::io::pipe().unwrap();
    Collector::create(format!("/dev/fd/{}", pipe.as_raw_fd()), 3).unwrap().finish().unwrap();
    drop(pipe);
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(reader)).unwrap();
    assert_eq!(Trace::holding(text).page()["ranks"], 3);
}

#[test]
fn the_first_version_opens_whole() {
    let page = Trace::holding(SAMPLE).page();
    let total = &page["run"]["total"];
    assert_eq!([&total["calls"], &total["time"], &total["late"]], [2201.0, 802_000.0, 240_000.0]);
    // The ranks take turns at being 2 ms late, so their averages are equal.
    assert_eq!(total["imbalance"], 200_000.0);
    assert_eq!(page["traffic"]["rows"], json!([[[0, 1], 1000, 12_000.0, 0.0]]));
    assert_eq!(page["places"]["rows"][0]["callers"]["of"], 2);
    assert_eq!(page["notes"][1], "Nothing was recorded by rank 2.");
    let expected = [
        "Under way when the profile stops: MPI_Recv at halo.c:12: Called by rank 1, for up to 300 ms.",
        "Late sender: MPI_Recv at halo.c:12: Ranks waited 240 ms (12% of all ranks' time) for messages to come, 100% of that for rank 0.",
        "Imbalance at a collective: MPI_Allreduce at main.c:9: Ranks waited 200 ms (10% of all ranks' time) for each other. They take turns",
        "Many small messages: MPI_Send at halo.c:10: Sending 1000 messages",
    ];
    let hints = hints(&page);
    assert!(hints.len() == 4 && hints.iter().zip(expected).all(|(hint, start)| hint.starts_with(start)), "{hints:#?}");
    assert_eq!(Trace::holding(format!("\u{feff}\r\n{}", SAMPLE.replace('\n', "\r\n"))).page(), page);
}

#[test]
fn imbalance_is_found_in_a_v_form_whose_late_rank_has_more_data() {
    let uneven =
        SAMPLE.replace(r#""size":8,"calls":50,"time_ns":500000"#, r#""size":4096,"calls":50,"time_ns":500000"#);
    assert_ne!(uneven, SAMPLE);
    for call in ["MPI_Alltoallv", "MPI_Alltoallw_c", "all_gather_varying"] {
        let page = Trace::holding(uneven.replace("MPI_Allreduce", call)).page();
        assert_eq!(page["run"]["total"]["imbalance"], 200_000.0, "{call}");
    }
}

#[test]
fn a_long_run_gets_no_hint_at_what_costs_little() {
    let long = SAMPLE.replace(r#""elapsed_ns":1000000000"#, r#""elapsed_ns":100000000000"#);
    assert_eq!(hints(&Trace::holding(&long).page()), [""; 0]);
    for (text, start) in [
        (long.replace(r#"core":1"#, r#"core":2"#), "Ranks shared cores: ranks 0-1: Up to 2 ranks"),
        (long.replacen(r#"wait_ns":0"#, r#"wait_ns":9000000000"#, 1), "Ranks shared cores: rank 0: Ranks were ready"),
    ] {
        let hints = hints(&Trace::holding(text).page());
        assert!(hints.len() == 1 && hints[0].starts_with(start), "{hints:#?}");
    }
}

#[test]
fn other_files_are_refused_with_the_reason() {
    for (text, reason) in [
        ("{}".into(), "nor a profile of `--profile`"),
        (r#"{"rankwire_profile":2,"size":"new"}"#.into(), "of version 2, and this release reads version 1"),
        (SAMPLE[..SAMPLE.len() / 2].into(), "the profile is damaged: EOF"),
        (SAMPLE.repeat(2), "damaged: trailing characters"),
        (SAMPLE.replace(r#""size":3"#, r#""size":4000000000"#), "`size` cannot be 4000000000"),
        (SAMPLE.replace(r#""site":2"#, r#""site":4"#), "`site` cannot be 4"),
        (SAMPLE.replace(r#""peer":1"#, r#""peer":3"#), "`peer` cannot be 3"),
        (SAMPLE.replace(r#""rank":1"#, r#""rank":0"#), "its ranks are out of order"),
        (SAMPLE.replace(r#""calls":50"#, r#""calls":-1"#), "damaged: invalid value: integer `-1`"),
    ] {
        let error = report(&Trace::holding(text).path).unwrap_err().to_string();
        assert!(error.contains("job.json: ") && error.contains(reason), "{error}");
    }
    let error = compare(&Trace::holding(SAMPLE).path, &stencil(2, 1).trace(0).path).unwrap_err().to_string();
    assert!(error.contains("only profiles can be compared"), "{error}");
}

#[test]
fn two_runs_are_compared_place_by_place_wherever_they_were_built() {
    let after = SAMPLE.replace("/home/ada", "/tmp/build").replace(r#""time_ns":50000000,"#, r#""time_ns":10000000,"#);
    let page = data_of(&compare(&Trace::holding(SAMPLE).path, &Trace::holding(after).path).unwrap());
    let changed = &page["places"]["rows"][0];
    assert_eq!((&page["places"]["of"], &changed[0]), (&json!(3), &json!(["MPI_Send", "halo.c:10"])));
    assert_eq!([&changed[1][0]["time"], &changed[1][1]["time"]], [50_000.0, 10_000.0]);
    assert_ne!(page["names"][0], page["names"][1]);
}

#[test]
fn a_hostile_name_stays_text_in_a_browser() {
    let text = SAMPLE.replace(r#""/home/ada/src/main.c:9""#, &json!(HOSTILE).to_string());
    let file = Trace::named("<img src=x onerror=document.body.remove()>", text);
    let escaped = HOSTILE.replace('<', "&lt;").replace('>', "&gt;");
    for (page, last) in
        [(report(&file.path), "The darkest cell is 11.7 KiB"), (compare(&file.path, &file.path), "+0 ns")]
    {
        let Some(elements) = rendered(&page.unwrap()) else { return };
        assert!(elements.contains(&format!(r#"<td class="name">{escaped}</td>"#)) && !elements.contains("<img"));
        assert!(elements.contains(last));
    }
}
