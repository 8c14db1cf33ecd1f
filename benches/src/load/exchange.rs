//! One run's requests and answers, at the price of copying and comparing bytes.
//!
//! The first answer is parsed and checked. A later one passes if it has the same bytes but for its id, and is
//! otherwise parsed too. So a bridge that spells its answers in its own way costs the client no more than another.

use anyhow::Result;

use super::call::{Answer, Call};
use super::template::Template;
use crate::era::Era;

/// Ids count up from here. No content holds so long a number.
pub const FIRST_ID: u64 = 100_000_000;

pub struct Exchange {
    call: Call,
    era: Era,
    request: Template,
    answer: Option<Template>,
}

impl Exchange {
    pub fn new(call: &Call, era: Era, namespace: &str) -> Result<Self> {
        let mut request = Vec::new();
        call.write(era, namespace, u64::MAX, &mut request)?;
        Ok(Self { call: call.clone(), era, request: Template::new(&request, u64::MAX), answer: None })
    }

    pub fn write_request(&self, id: u64, out: &mut Vec<u8>) {
        self.request.write(id, out);
    }

    /// Gives the id of the call whose right answer this is, or `None` for a notification. Anything else fails.
    pub fn check(&mut self, message: &[u8]) -> Result<Option<u64>> {
        if let Some(id) = self.answer.as_ref().and_then(|answer| answer.id_of(message)) {
            return Ok(Some(id));
        }
        let Some(answer) = Answer::parse(message)? else {
            return Ok(None);
        };
        self.call.check(self.era, &answer)?;
        self.answer.get_or_insert_with(|| Template::new(message, answer.id));
        Ok(Some(answer.id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(id: u64, tag: u64) -> String {
        format!(r#"{{"id":{id},"result":{{"content":[{{"text":"{tag}:0/AB"}}]}}}}"#)
    }

    fn after_one_answer() -> Exchange {
        let mut exchange = Exchange::new(&Call::echo(4), Era::Legacy, "").unwrap();
        assert_eq!(exchange.check(answer(FIRST_ID, FIRST_ID).as_bytes()).unwrap(), Some(FIRST_ID));
        exchange
    }

    #[test]
    fn a_prebuilt_request_is_the_one_that_the_call_writes() {
        let (call, mut prebuilt, mut written) = (Call::small(), Vec::new(), Vec::new());
        Exchange::new(&call, Era::Modern, "e/").unwrap().write_request(FIRST_ID, &mut prebuilt);
        call.write(Era::Modern, "e/", FIRST_ID, &mut written).unwrap();
        assert_eq!(prebuilt, written);
    }

    #[test]
    fn a_later_answer_passes_in_any_spelling() {
        let (mut exchange, id) = (after_one_answer(), FIRST_ID + 1);
        let same = answer(id, id);
        assert_eq!(exchange.answer.as_ref().unwrap().id_of(same.as_bytes()), Some(id));
        assert_eq!(exchange.check(same.replace(',', ", ").as_bytes()).unwrap(), Some(id));
    }

    #[test]
    fn a_later_answer_fails_with_any_byte_changed_lost_or_added() {
        let (mut exchange, id) = (after_one_answer(), FIRST_ID + 1);
        let right = answer(id, id).into_bytes();
        for index in 0..right.len() {
            let mut changed = right.clone();
            changed[index] ^= 1;
            assert!(exchange.check(&changed).is_err(), "changed at {index}");
            assert!(exchange.check(&right[..index]).is_err(), "cut at {index}");
        }
        assert!(exchange.check(&right.repeat(2)).is_err());
        assert!(exchange.check(answer(id, FIRST_ID).as_bytes()).is_err());
    }
}
