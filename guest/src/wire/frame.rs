//! One line, body or event, which holds a message or a batch of them.

use super::salvage::Salvage;
use super::{Collected, Fault, Malformed, Message, code, excerpt};
use crate::heap;
use crate::json::{Document, SyntaxError};

/// Of one batch, or of one line.
pub(crate) const MAX_ENTRIES: usize = 65_536;
/// About what handling an entry takes, however short it is.
const ENTRY_COST: usize = 1024;

pub(crate) struct Frame {
    pub(crate) is_batch: bool,
    pub(crate) entries: Vec<Result<Message, Box<Malformed>>>,
}

impl Frame {
    pub(crate) fn parse(collected: Collected, max_depth: usize) -> Self {
        Self::of(collected.and_then(|bytes| Document::parse(bytes, max_depth).map_err(unparsed)))
    }

    pub(crate) fn of(document: Result<Document, Box<Malformed>>) -> Self {
        match document {
            Ok(batch) if batch.root().is_array() && batch.root().items().next().is_some() => Self::of_batch(&batch),
            single => Self { is_batch: false, entries: vec![single.and_then(Message::classify)] },
        }
    }

    fn of_batch(batch: &Document) -> Self {
        let (count, mut entries) = (batch.root().items().take(MAX_ENTRIES + 1).count(), Vec::new());
        for item in batch.root().items().take_while(|_| count <= MAX_ENTRIES) {
            if !heap::has_room(item.text().len() + count * ENTRY_COST) {
                break;
            }
            entries.push(Message::classify(Document::trusted(item.text())));
        }
        let reason = match count {
            _ if count == entries.len() => return Self { is_batch: true, entries },
            ..=MAX_ENTRIES => {
                format!("the batch of {count} entries is too large for the memory that is free (--max-memory)")
            }
            _ => format!("the batch is too large: it has more than {MAX_ENTRIES} entries"),
        };
        let too_large = Salvage::default().into_malformed(Fault::new(code::TOO_LARGE, reason), String::new());
        Self { is_batch: false, entries: vec![Err(too_large)] }
    }
}

fn unparsed((error, bytes): (SyntaxError, Vec<u8>)) -> Box<Malformed> {
    let code = if matches!(error, SyntaxError::TooDeep { .. }) { code::INVALID_REQUEST } else { code::PARSE_ERROR };
    let mut salvage = Salvage::default();
    salvage.push(&bytes);
    salvage.into_malformed(Fault::new(code, error.to_string()), excerpt(&bytes))
}
