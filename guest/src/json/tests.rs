//! The scanner and the editor, against serde_json.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{Document, Json, quote};
use super::{SyntaxError, plain_run};

const KEYS: [&str; 4] = ["a", "b", "é\"", "\\n"];

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// JSON with repeated keys, escapes and white space.
pub(crate) fn json_text() -> impl Strategy<Value = String> {
    let scalars =
        ["0", "-1.50", "2E+3", "true", "false", "null", r#""""#, r#""\\""#, r#""\"},[é""#, r#""\ud83d\ude00\t""#];
    let keys = [r#""a""#, r#""\u0061""#, r#""b""#, r#""é\"""#, r#""\\n""#, r#""\n""#];
    // Only strings as long as these fill the scanner's blocks of 32 bytes.
    let long_string = r#""([a-z é]{0,40}(\\["\\n]|\\u00e9)?){1,3}""#;
    prop_oneof![4 => select(scalars.to_vec()).prop_map(String::from), 1 => long_string].prop_recursive(
        4,
        40,
        5,
        move |inner| {
            let part = (select(keys.to_vec()), select(vec!["", "", " ", "\t "]), inner);
            (0..4, prop::collection::vec(part, 0..5)).prop_map(|(kind, parts)| {
                let parts = parts.iter().map(|(key, gap, value)| match kind {
                    0 => format!("{gap}{value}{gap}"),
                    _ => format!("{gap}{key}{gap}:{gap}{value}{gap}"),
                });
                let parts = parts.collect::<Vec<_>>().join(",");
                if kind == 0 { format!("[{parts}]") } else { format!("{{{parts}}}") }
            })
        },
    )
}

/// An object with so many keys that its index has gaps.
fn wide_text() -> impl Strategy<Value = String> {
    let keys = select(vec![r#""a""#, r#""\u0061""#, r#""b""#, r#""é\"""#, r#""c""#]);
    (60..70, prop::collection::vec((keys, json_text()), 0..12)).prop_map(|(count, members)| {
        let filler = (0..count).map(|number| format!(r#""k{number}":0"#));
        let members = members.iter().map(|(key, value)| format!("{key}:{value}"));
        format!("{{{}}}", Vec::from_iter(filler.chain(members)).join(","))
    })
}

fn path() -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(KEYS.to_vec()), 0..4)
}

fn value(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn set(model: &mut Value, path: &[&str], new: Value) {
    let place = path.iter().fold(model, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    });
    *place = new;
}

fn remove(model: &mut Value, path: &[&str], unwanted: &[&str]) {
    if let Some(Value::Object(object)) = path.iter().try_fold(model, |parent, key| parent.get_mut(key)) {
        object.retain(|key, _| !unwanted.contains(&key.as_str()));
    }
}

fn assert_agrees(document: &Document, model: Option<&Value>, path: &[&str]) {
    assert_eq!(document.get(path).map(|found| value(found.text())).as_ref(), model, "at {path:?}");
    let walked: Vec<_> = document.root().at(path).into_iter().flat_map(Json::members).collect();
    assert_eq!(Vec::from_iter(document.members(path)), walked, "the index is wrong at {path:?}");
    if let Some(model) = model {
        KEYS.iter().for_each(|key| assert_agrees(document, model.get(key), &[path, &[key]].concat()));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_text_is_valid_only_if_serde_json_says_so(
        text in json_text(),
        damage in prop::collection::vec((any::<Index>(), select(b"{}[]\",:\\u0-.et \n\x00\x1f\x7f\xc3".to_vec())), 8),
    ) {
        for (place, byte) in damage {
            let (before, after) = text.as_bytes().split_at(place.index(text.len()));
            let variants: [&[&[u8]]; 4] =
                [&[before], &[before, &after[1..]], &[before, &[byte], after], &[before, &[byte], &after[1..]]];
            for bytes in variants.map(<[_]>::concat) {
                // A raw value, since a lone surrogate or a huge number is JSON too.
                let expected = serde_json::from_slice::<&serde_json::value::RawValue>(&bytes).is_ok();
                let shown = String::from_utf8_lossy(&bytes).into_owned();
                prop_assert_eq!(Document::parse(bytes, 64).is_ok(), expected, "{}", shown);
            }
        }
    }

    #[test]
    fn edits_agree_with_a_model_and_keep_the_index_right(
        text in prop_oneof![json_text(), wide_text()],
        edits in prop::collection::vec((path(), prop::option::of(json_text()), path()), 1..6),
    ) {
        let (mut document, mut model) = (Document::parse(text.clone().into(), 64).unwrap(), value(&text));
        prop_assert_eq!(document.text(), text);
        for (path, new, unwanted) in edits {
            if let Some(new) = new {
                document.set(&path, &new);
                set(&mut model, &path, value(&new));
                prop_assert_eq!(document.get(&path).map(Json::text), Some(&*new));
            } else {
                document.remove(&path, &unwanted);
                remove(&mut model, &path, &unwanted);
            }
            assert_agrees(&document, Some(&model), &[]);
        }
    }

    #[test]
    fn strings_are_quoted_and_read_as_serde_json_does(text in "(?s)(.|[\\x00-\\x1f\"\\\\/]){0,40}") {
        prop_assert_eq!(&value(&quote(&text)), &text);
        let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
        for written in [json!(text).to_string(), format!("\"{escaped}\"")] {
            prop_assert_eq!(Json::trusted(&written).as_str(), Some(text.as_str().into()));
            prop_assert!(Json::trusted(&written).is(&text));
        }
    }
}

#[test]
fn a_plain_run_ends_at_the_first_special_byte_in_any_lane_of_any_block() {
    for (byte, place) in (0..=u8::MAX).flat_map(|byte| (0..70).map(move |place| (byte, place))) {
        let mut bytes = [b'a'; 72];
        (bytes[place], bytes[place + 2]) = (byte, b'"');
        let is_special = matches!(byte, b'"' | b'\\' | ..0x20);
        assert_eq!(plain_run(&bytes), if is_special { place } else { place + 2 }, "{byte:#x} at {place}");
    }
    (0..100).for_each(|length| assert_eq!(plain_run(&vec![b'a'; length]), length));
}

#[test]
fn nesting_is_limited_and_takes_no_stack() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat().into_bytes();
    assert!(Document::parse(nested(200_000), 200_000).is_ok());
    assert_eq!(Document::parse(nested(513), 512).unwrap_err().0, SyntaxError::TooDeep { limit: 512 });
}
