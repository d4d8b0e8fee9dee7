use fastrand::Rng;
use tnslice::network::Network;

use crate::oracle::random_network;

#[test]
fn a_network_reads_the_same_however_it_was_saved() {
    let expected = Network::new([vec![5, -1], vec![-1, 3, 3], vec![]], [5], [(5, 2), (-1, 4), (3, 1)]).unwrap();
    for text in [
        r#"{"inputs": [[5, -1], [-1, 3, 3], []], "output": [5], "size_dict": {"5": 2, "-1": 4, "3": 1}}"#,
        "\u{feff} {\r\n\"size_dict\": {\"3\": 1, \"unused\": 9, \"-1\": 4, \"5\": 2},\r\n\"output\": [5],\r\n\
         \"size\": 3, \"einsum\": \"ab,bcc,->a\", \"note\": {},\r\n\"inputs\": [[5, -1], [-1, 3, 3], []]}\r\n",
        r#"{"size": {"5": 2, "-1": 4, "3": 1}, "einsum": {"iy": [5], "ixs": [[5, -1], [-1, 3, 3], []], "x": 1}}"#,
        r#"{"size": {"5": 2, "-1": 4, "3": 1}, "einsum": {"iy": [5], "ixs": [[5, -1], [-1, 3, 3], []]},
            "inputs": 3, "output": "result.npy"}"#,
    ] {
        assert_eq!(Network::from_json(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_network_survives_its_own_json() {
    let mut random = Rng::with_seed(1);
    for _ in 0..100 {
        let network = random_network(&mut random, 8);
        assert_eq!(Network::from_json(network.to_json()).unwrap(), network);
    }
}

#[test]
fn a_malformed_network_is_refused_with_its_fault() {
    let file = |inputs, output, sizes| format!(r#"{{"inputs": {inputs}, "output": {output}, "size_dict": {sizes}}}"#);
    for (text, fault) in [
        (String::new(), "expected a JSON object"),
        ("[[], [], {}]".into(), "expected a JSON object"),
        ("{\"inputs\": [[".into(), "EOF"),
        ("{}".into(), "expected cotengra's"),
        (r#"{"inputs": [[]], "size_dict": {}}"#.into(), "`output`"),
        (r#"{"inputs": [[]], "output": []}"#.into(), "`size_dict`"),
        (r#"{"einsum": {"ixs": [[]], "iy": []}}"#.into(), "`size`"),
        (r#"{"einsum": {"ixs": [[]]}, "size": {}}"#.into(), "`iy`"),
        (file("[]", "[]", "{}"), "no tensors"),
        (file("[[1.5]]", "[]", "{}"), "expected a label"),
        (file(r#"[["a"]]"#, "[]", "{}"), r#"leg "a" has no size"#),
        (file("[[1]]", "[]", r#"{"1": Infinity}"#), "NaN or Infinity is not allowed at line 1"),
        (file("[[NaN]]", "[]", "{}"), "NaN or Infinity is not allowed at line 1"),
        (file("[[1]]", "[]", r#"{"1": 0}"#), "leg 1 has size 0"),
        (file("[[1]]", "[]", r#"{"1": -2}"#), "has size -2"),
        (file("[[1]]", "[]", r#"{"1": 2.5}"#), "has size 2.5"),
        (file("[[1]]", "[]", r#"{"1": 18446744073709551616}"#), "64-bit"),
        (file("[[1]]", "[]", r#"{"1": 2, "1": 3}"#), "two sizes, 2 and 3"),
        (file(r#"[[1, "1"]]"#, "[]", r#"{"1": 2}"#), "cannot be told apart"),
        (file("[[1]]", "[2]", r#"{"1": 2, "2": 2}"#), "output leg 2 is on no tensor"),
        (file("[[1]]", "[1, 1]", r#"{"1": 2}"#), "output leg 1 is listed twice"),
    ] {
        let message = Network::from_json(&text).unwrap_err().to_string();
        assert!(message.contains(fault), "{text}: {message}");
    }
}

#[test]
fn pythons_non_finite_numbers_may_be_in_other_keys() {
    let text = r#"{"note": ["\\", NaN, {"low": -Infinity}, Infinity],
        "inputs": [["NaN", "\"Infinity"]], "output": [], "size_dict": {"NaN": 2, "\"Infinity": 3}}"#;
    let expected = Network::new([["NaN", "\"Infinity"]], [""; 0], [("NaN", 2), ("\"Infinity", 3)]).unwrap();
    assert_eq!(Network::from_json(text).unwrap(), expected);
}
