//! What is left of a message that cannot be read.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{Collector, Frame, Id, Malformed, code};
use crate::json::tests::{json_text, seeded};

fn id() -> impl Strategy<Value = &'static str> {
    select(vec!["120", "-1.50", r#""""#, r#""a\\""#, r#""\",}é""#])
}

fn refusal(frame: Frame) -> Box<Malformed> {
    frame.entries.into_iter().next().unwrap().unwrap_err()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_oversized_answer_keeps_its_own_id(payload in json_text(), id in id(), is_first: bool, piece in 1..20usize) {
        let mut members = [format!(r#""result":{{"id":7,"a":{payload}}}"#), format!(r#" "id" : {id} "#)];
        members.rotate_left(is_first.into());
        let mut collector = Collector::new(16);
        format!("{{{}}}", members.join(",")).as_bytes().chunks(piece).for_each(|bytes| collector.push(bytes));
        let malformed = refusal(Frame::parse(collector.take(), 64));
        prop_assert_eq!(malformed.id.as_ref().map(Id::text), Some(id));
        prop_assert!(malformed.is_answer && malformed.fault.code == code::TOO_LARGE);
    }

    #[test]
    fn a_message_that_is_cut_off_never_names_another_request(payload in json_text(), id in id(), cut: Index) {
        let text = format!(r#"{{"method":"a","id":{id},"params":{{"id":7,"a":{payload}}}}}"#);
        let cut = cut.index(text.len());
        let found = refusal(Frame::parse(Ok(text.as_bytes()[..cut].to_vec()), 64)).id;
        match found {
            Some(found) => prop_assert_eq!(found.text(), id),
            None => prop_assert!(cut <= text.find(r#","params""#).unwrap()),
        }
    }
}
