//! Request ids and progress tokens.

use crate::json::Json;

/// A string or a number, exactly as its sender wrote it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(Box<str>);

/// What is left of an id once a peer has parsed it and written it again. A JavaScript server
/// answers `1.0` with `1`, and `9007199254740993` with `9007199254740992`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Number(u64),
    Text(Box<str>),
    /// A number that has not been rounded. Only `exact_key` gives it.
    Large(Box<str>),
}

impl Id {
    const OURS: &str = "mcp-bridge-";

    pub(crate) fn of(value: Json) -> Option<Self> {
        (value.is_string() || value.is_number()).then(|| Self(value.text().into()))
    }

    /// An id of ours, for a wire that carries no other ids.
    pub(crate) fn number(serial: u64) -> Self {
        Self(serial.to_string().into())
    }

    /// An id of ours, for a wire that also carries a client's own ids.
    pub(crate) fn labelled(serial: u64) -> Self {
        Self(format!("\"{}{serial}\"", Self::OURS).into())
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn key(&self) -> Key {
        Key::of(Json::trusted(&self.0)).expect("an id is a string or a number")
    }

    /// Tells apart all the ids that their sender does, however large they are.
    pub(crate) fn exact_key(&self) -> Key {
        match self.key() {
            Key::Number(bits) if f64::from_bits(bits).abs() >= (1u64 << 53) as f64 => Key::Large(self.0.clone()),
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
            None => value.as_f64().map(|number| Self::Number((number + 0.0).to_bits())),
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
