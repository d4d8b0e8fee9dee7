use fastrand::Rng;
use tnslice::network::Network;
use tnslice::plan::Plan;

use crate::oracle::{boundary, cost_and_largest, random_network};

fn chain() -> Network {
    let text = r#"{"inputs": [["i", "j"], [7, "l"], ["j", 7], ["l"]], "output": ["i"],
                   "size_dict": {"i": 2, "j": 3, "7": 5, "l": 7}}"#;
    Network::from_json(text).unwrap()
}

#[test]
fn a_version_1_plan_opens_and_is_written_back_the_same() {
    let text = include_str!("plan-v1.json");
    let plan = Plan::from_json(&chain(), text).unwrap();
    let report = plan.report();
    let counts = [report.cost, report.unsliced_cost, report.largest, report.slices].map(|count| count.exact().unwrap());
    assert_eq!(counts, [15 * (2 + 14 + 14), 30 + 70 + 14, 14, 15]);
    assert!((report.overhead() - 450.0 / 114.0).abs() < 1e-9);
    assert_eq!(plan.to_json(&chain()), text.trim());
}

#[test]
fn steps_of_one_tensor_move_it_and_steps_of_three_are_done_in_pairs() {
    let plan = Plan::from_json(&chain(), r#"{"path": [[0], [0, 1, 3], [0], [1, 0], [0]], "sliced": []}"#).unwrap();
    let steps: Vec<_> = plan.steps().iter().map(|step| [step.left, step.right, step.result]).collect();
    assert_eq!(steps, [[1, 2, 4], [4, 0, 5], [3, 5, 6]]);
}

#[test]
fn reports_and_legs_agree_with_the_definition() {
    let mut random = Rng::with_seed(2);
    for _ in 0..300 {
        let network = random_network(&mut random, 9);
        let count = network.inputs().len();
        let pick = |left: usize| {
            let first = random.usize(..left);
            [first, (first + random.usize(1..left)) % left]
        };
        let path: Vec<_> = (2..=count).rev().map(pick).collect();
        let sliced: Vec<_> = network.legs().filter(|_| random.u8(..4) == 0).collect();
        let plan = Plan::new(&network, &path, &sliced).unwrap();
        assert_eq!(plan.path(), path);
        let (cost, largest) = cost_and_largest(&network, &plan);
        assert_eq!(
            (plan.report().cost.exact(), plan.report().largest.exact()),
            (cost.try_into().ok(), largest.try_into().ok())
        );
        let mut inside: Vec<_> = (0..count).map(|input| vec![input]).collect();
        for step in plan.steps() {
            inside.push([&inside[step.left][..], &inside[step.right]].concat());
        }
        for (tensor, inside) in inside.iter().enumerate() {
            assert_eq!(plan.legs(tensor), Vec::from_iter(boundary(&network, inside)));
        }
        assert_eq!(Plan::from_json(&network, plan.to_json(&network)).unwrap(), plan);
    }
}

#[test]
fn a_cost_past_64_bits_is_reported_but_not_exact() {
    let dot = |legs: i64| Network::new([0..legs, 0..legs], [], (0..legs).map(|leg| (leg, 2))).unwrap();
    let report = |legs| Plan::new(&dot(legs), &[[0, 1]], &[]).unwrap().report();
    assert_eq!(report(63).exact_cost().unwrap(), 1 << 63);
    assert_eq!(
        report(64).exact_cost().unwrap_err().to_string(),
        "the plan costs 10^19.27 multiplications, which is past 64 bits"
    );
    assert_eq!((report(5000).cost.log2(), report(5000).overhead()), (5000.0, 1.0));
}

#[test]
fn a_malformed_plan_is_refused_with_its_fault() {
    let file = |path, sliced| format!(r#"{{"path": {path}, "sliced": {sliced}}}"#);
    let whole = "[[0, 1], [0, 1], [0, 1]]";
    for (text, fault) in [
        ("[]".into(), "expected a JSON object"),
        (r#"{"version": 2, "path": "elsewhere"}"#.into(), "has version 2"),
        (r#"{"sliced": []}"#.into(), "`path`"),
        (file("[[0, -1]]", "[]"), "-1"),
        (file("[[0, 1], []]", "[]"), "step 1 of the path is empty"),
        (file("[[0, 1], [0, 3]]", "[]"), "position 3, but only 3 tensors are left"),
        (file("[[2, 2]]", "[]"), "position 2 twice"),
        (file("[[0, 1]]", "[]"), "leaves 3 tensors"),
        (file(whole, r#"["z"]"#), r#"leg "z" is not in the network"#),
        (file(whole, r#"[7, "7"]"#), "leg 7 is sliced twice"),
    ] {
        let message = Plan::from_json(&chain(), &text).unwrap_err().to_string();
        assert!(message.contains(fault), "{text}: {message}");
    }
}
