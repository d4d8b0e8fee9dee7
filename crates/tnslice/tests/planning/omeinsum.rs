//! Files from OMEinsum's `writejson`.

use tnslice::network::Network;
use tnslice::plan::Plan;

fn leaf(index: usize) -> String {
    format!(r#"{{"isleaf": true, "tensorindex": {index}}}"#)
}

fn step(operands: &[String]) -> String {
    format!(
        r#"{{"args": [{}], "eins": {{"ixs": [["}}"]], "iy": ["tensorindex"]}}, "isleaf": false}}"#,
        operands.join(",")
    )
}

fn file(tree: &str, more: &str) -> String {
    let inputs = r#"[["i", "j"], ["j", "k"], ["k", "l"], ["l"]]"#;
    format!("{{\"label-type\": \"Char\",\r\n\"tree\": {tree}, \"inputs\": {inputs}, \"output\": [\"i\"]{more}}}")
}

#[test]
fn one_file_is_a_network_and_a_plan() {
    let text = file(&step(&[leaf(1), step(&[step(&[leaf(4)]), leaf(3), leaf(2)])]), r#", "slices": ["k"]"#);
    let inputs = [&['i', 'j'][..], &['j', 'k'], &['k', 'l'], &['l']].map(<[char]>::to_vec);
    let network = Network::new(inputs.clone(), ['i'], "ijkl".chars().zip([3; 4])).unwrap();
    assert_eq!(Network::from_json_with_size(&text, Some(3)).unwrap(), network);
    assert!(Network::from_json(&text).unwrap_err().to_string().contains("leaves out the legs' sizes"));
    let sized = file(&leaf(1), r#", "size": {"i": 2, "j": 3, "k": 4, "l": 5}"#);
    assert_eq!(Network::from_json(sized).unwrap(), Network::new(inputs, ['i'], "ijkl".chars().zip(2..)).unwrap());
    let expected = Plan::from_json(&network, r#"{"path": [[3, 2], [2, 1], [0, 1]], "sliced": ["k"]}"#).unwrap();
    assert_eq!(Plan::from_json(&network, text).unwrap(), expected);
}

#[test]
fn a_tree_that_does_not_fit_is_refused() {
    let network = Network::from_json_with_size(file(&leaf(1), ""), Some(2)).unwrap();
    let tree = |leaves: &[usize]| file(&step(&Vec::from_iter(leaves.iter().copied().map(leaf))), "");
    for (text, fault) in [
        (tree(&[1, 2, 3]), "lacks tensor 4"),
        (tree(&[1, 2, 3, 4, 2]), "tensor 2 twice"),
        (tree(&[0, 1, 2, 3]), "tensor 0, not one of 1 to 4"),
        (tree(&[1, 2, 3, 4]).replace(": 4", ": 4.5"), "not a whole number"),
        (tree(&[1, 2, 3, 4]).replace(r#"["l"]"#, r#"["k"]"#), "not those of the network"),
    ] {
        let message = Plan::from_json(&network, text).unwrap_err().to_string();
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn a_tree_may_be_as_deep_as_it_has_tensors() {
    let tree = (2..=2000).fold(leaf(1), |tree, index| step(&[tree, leaf(index)]));
    let inputs = Vec::from_iter((0..2000).map(|tensor| [tensor, (tensor + 1) % 2000]));
    let text = format!(r#"{{"label-type": "Int64", "inputs": {inputs:?}, "output": [], "tree": {tree}}}"#);
    let network = Network::from_json_with_size(&text, Some(2)).unwrap();
    assert_eq!(Plan::from_json(&network, text).unwrap().report().cost.exact(), Some(1998 * 8 + 4));
}
