#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use serde::Deserialize;
use usher_input::{Format, Invalid, Payload, Source, from_json, from_yaml};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sample {
    name: String,
    on: bool,
    slots: u32,
    labels: BTreeMap<String, String>,
    input: Option<Payload>,
    children: Vec<Sample>,
}

fn names(file: &str, text: &str) -> Vec<Result<String, usize>> {
    let source = Source::new(file, text);
    let read = |node: Result<usher_input::Node, Invalid>| node?.decode::<Sample>();
    source.documents().map(|node| read(node).map(|sample| sample.name).map_err(|e| source.locate(e).line)).collect()
}

#[test]
fn unquoted_scalars_stay_as_typed_in_yaml_and_json() {
    let yaml: Sample = from_yaml("labels: {a: 3.10, b: no, c: 012, d: false, e: 1e3}").unwrap();
    assert_eq!(yaml.labels.into_values().collect::<Vec<_>>(), ["3.10", "no", "012", "false", "1e3"]);
    assert_eq!(from_json::<Sample>(r#"{"name": 3.10}"#).unwrap().name, "3.10");
}

#[test]
fn null_is_a_field_left_out_but_never_a_label_dropped() {
    assert_eq!(from_yaml::<Sample>("name:\nslots: null\nlabels: ~").unwrap(), Sample::default());
    assert_eq!(from_yaml::<Sample>("labels: {gpu: }").unwrap_err().field, "labels.gpu");
    assert_eq!(from_yaml::<Sample>("nmae: null").unwrap_err().field, "nmae");
}

#[test]
fn a_refusal_names_the_line_the_path_and_the_spelling() {
    let source = Source::new("f.yaml", "name: a\r\nchildren:\r\n  - name: é\r\n    slost: 2\r\n");
    let invalid = source.documents().next().unwrap().unwrap().decode::<Sample>().unwrap_err();
    assert_eq!(
        source.locate(invalid).to_string(),
        "f.yaml:4:5: `children[0].slost`: unknown field \"slost\"; did you mean \"slots\"? \
         allowed: name, on, slots, labels, input, children"
    );
}

#[test]
fn a_key_given_twice_is_refused_wherever_it_is() {
    for (text, field) in [
        (r#"{"name": "a", "name": null}"#, "name"),
        (r#"{"labels": {"a": 1, "a": 1}}"#, "labels.a"),
        (r#"{"input": [{"amount": 1, "amount": 9000}]}"#, "input[0].amount"),
    ] {
        assert_eq!(from_json::<Sample>(text).unwrap_err().field, field);
        assert_eq!(from_yaml::<Sample>(text).unwrap_err().field, field);
    }
}

#[test]
fn an_unquoted_negation_is_not_read_as_an_empty_value() {
    for text in ["name: !spot", "name: ! spot"] {
        assert!(from_yaml::<Sample>(text).unwrap_err().message.contains("in quotes"), "{text}");
    }
}

#[test]
fn every_layout_gives_the_same_documents() {
    for (file, text) in [
        ("f.yaml", "---\n---\nname: a\n---\n# nothing\n---\nname: b\n...\n"),
        ("f.yaml", "\u{feff}- name: a\r\n- {name: b}\r\n"),
        ("f.yaml", "- &a {name: a, on: yes}\n- {<<: *a, name: b}"),
        ("f.json", r#"[{"name": "a"}, {"name": "b"}]"#),
        ("f.jsonl", "[\n{\"name\": \"a\"},\n{\"name\": \"b\"}\n]"),
        ("f.jsonl", "{\n\"name\": \"a\"\n}\n{\"name\": \"b\"}"),
        ("F.JSONL", "{\"name\": \"a\"}\r\n\r\n{\"name\": \"b\"}"),
        ("-", "{\"name\": \"a\"}\n{\"name\": \"b\"}\n"),
        ("-", "{\n\"name\": \"a\"\n}\n{\n\"name\": \"b\"\n}\n"),
        ("-", "{\"name\": \"a\"}\n---\n{\"name\": \"b\"}\n"),
    ] {
        assert_eq!(names(file, text), [Ok("a".into()), Ok("b".into())], "{text}");
    }
}

#[test]
fn a_broken_json_line_spoils_no_other() {
    let text = "{\"name\": \"a\"}\n{\"name\": \n{\"name\": \"c\"}\n";
    assert_eq!(Source::new("-", text).format(), Format::JsonLines);
    assert_eq!(names("f.jsonl", text), [Ok("a".into()), Err(2), Ok("c".into())]);
}

#[test]
fn payloads_keep_their_numbers() {
    let sample: Sample = from_yaml("input: {id: 123456789012345678901234567890, v: 3.10, zip: 012, ok: True}").unwrap();
    assert_eq!(
        sample.input.unwrap().as_str(),
        r#"{"id":123456789012345678901234567890,"v":3.10,"zip":"012","ok":true}"#
    );
}

#[test]
fn nesting_and_alias_expansion_are_bounded() {
    let nested = |depth| format!("{{\"input\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    for read in [|text: &str| from_json::<Sample>(text), from_yaml::<Sample>] {
        assert!(read(&nested(63)).is_ok());
        assert!(read(&nested(64)).unwrap_err().message.contains("limit of 64"));
        assert!(read(&nested(100_000)).is_err());
    }
    let layer = |n: usize| format!("  a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let bomb = format!("input:\n  a0: &a0 x\n{}", (1..12).map(layer).collect::<String>());
    assert!(from_yaml::<Sample>(&bomb).unwrap_err().message.contains("aliases expand"));
}

#[test]
fn control_characters_never_reach_a_message_raw() {
    let invalid = from_json::<Sample>(r#"{"\u001b[2J\n": 1}"#).unwrap_err();
    assert!(!invalid.to_string().contains(char::is_control), "{invalid:?}");
}

#[test]
fn one_document_cannot_fill_a_whole_file() {
    let gap = " ".repeat(usher_input::MAX_DOCUMENT_BYTES);
    for file in ["f.json", "f.yaml"] {
        assert_eq!(
            names(file, &format!("[{{\"name\": \"a\"}},{gap}{{\"name\": \"b\"}}]")),
            [Ok("a".into()), Ok("b".into())]
        );
        assert_eq!(names(file, &format!("{{\"on\": true,\n{gap}\"name\": \"b\"}}")), [Err(1)]);
    }
}

#[test]
fn a_document_is_limited_by_its_number_of_values_and_a_file_is_not() {
    let document = |values: usize| format!("{{\"input\": [{}0]}}", "0, ".repeat(values - 3));
    let at_the_limit = document(usher_input::MAX_VALUES);
    for name in ["f.json", "f.yaml"] {
        let source = Source::new(name, format!("[{at_the_limit}, {}, {}]", document(9), document(1_000_001)));
        let refusals: Vec<_> = source.documents().map(|node| node.err().map(|invalid| invalid.message)).collect();
        assert_eq!(refusals, [None, None, Some("this document is larger than the limit of 1000000 values".into())]);
    }
    assert!(from_yaml::<Sample>(&format!("input: {}", "[".repeat(640))).unwrap_err().message.contains("limit of 64"));
}
