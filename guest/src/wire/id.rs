//! Request ids and progress tokens.

use std::rc::Rc;

use crate::json::Json;

/// A string or a number, exactly as its sender wrote it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    key: Key,
    text: Rc<str>,
}

/// What is left of an id once a peer has parsed it and written it again. A JavaScript server
/// answers `1.0` with `1`, and `9007199254740993` with `9007199254740992`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Number(u64),
    Text(Rc<str>),
    /// A number that has not been rounded. Only `exact_key` gives it.
    Large(Rc<str>),
}

impl Id {
    const OURS: &str = "mcp-bridge-";

    pub(crate) fn of(value: Json) -> Option<Self> {
        Some(Self { key: Key::of(value)?, text: value.text().into() })
    }

    /// An id of ours, for a wire that carries no other ids.
    pub(crate) fn number(serial: u64) -> Self {
        Self { key: Key::Number((serial as f64).to_bits()), text: itoa::Buffer::new().format(serial).into() }
    }

    /// An id of ours, for a wire that also carries a client's own ids.
    pub(crate) fn labelled(serial: u64) -> Self {
        let label = format!("{}{serial}", Self::OURS);
        Self { text: format!("\"{label}\"").into(), key: Key::Text(label.into()) }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn key(&self) -> Key {
        self.key.clone()
    }

    /// Tells apart all the ids that their sender does, however large they are.
    pub(crate) fn exact_key(&self) -> Key {
        match self.key() {
            Key::Number(bits) if f64::from_bits(bits).abs() >= (1u64 << 53) as f64 => Key::Large(self.text.clone()),
            key => key,
        }
    }
}

impl Key {
    /// Where a range of keys begins.
    pub(crate) const LEAST: Self = Self::Number(0);

    pub(crate) fn of(value: Json) -> Option<Self> {
        match value.as_str() {
            Some(text) => Some(Self::Text(text.into())),
            // Adding zero turns -0 into 0.
            None => value.is_number().then(|| value.as_f64())?.map(|number| Self::Number((number + 0.0).to_bits())),
        }
    }

    /// The number as a string, or the string as a number: some servers mix them up.
    pub(crate) fn retyped(&self) -> Option<Self> {
        match self {
            Self::Number(bits) => Some(Self::Text((f64::from_bits(*bits) as i64).to_string().into())),
            Self::Text(text) => Some(Self::Number((text.parse::<i64>().ok()? as f64).to_bits())),
            Self::Large(_) => None,
        }
    }

    /// Whether we could make this id ourselves, as another bridge in a chain does.
    pub(crate) fn could_be_ours(&self) -> bool {
        matches!(self, Self::Text(text) if text.starts_with(Id::OURS))
    }
}
