//! A value of any syntax that knows its line, the order of its keys and how a number was spelt.

use std::fmt::Display;

use serde::de::IgnoredAny;

use super::LineError;

#[derive(Clone)]
pub(crate) struct Node {
    /// For a field, the line of its key.
    pub(crate) line: usize,
    /// Empty but for a field.
    pub(crate) key: String,
    pub(crate) value: Value,
}

#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    List(Vec<Node>),
    Object(Vec<Node>),
}

impl Node {
    pub(crate) fn new(line: usize, value: Value) -> Self {
        Self { line, key: String::new(), value }
    }

    pub(crate) fn error(&self, cause: impl Display) -> LineError {
        LineError::new(self.line, cause)
    }

    pub(crate) fn must_be(&self, expected: &str) -> LineError {
        let subject = if self.key.is_empty() { "this".into() } else { format!("`{}`", self.key) };
        let found = match &self.value {
            Value::List(_) => "a list".into(),
            Value::Object(_) => "an object".into(),
            _ => self.to_json().chars().take(60).collect::<String>(),
        };
        self.error(format!("{subject} must be {expected}, not {found}"))
    }

    pub(crate) fn fields(&self) -> Result<&[Self], LineError> {
        if let Value::Object(fields) = &self.value { Ok(fields) } else { Err(self.must_be("an object")) }
    }

    pub(crate) fn items(&self) -> Result<&[Self], LineError> {
        if let Value::List(items) = &self.value { Ok(items) } else { Err(self.must_be("a list")) }
    }

    /// Whatever the case of the key. Null counts as absent.
    pub(crate) fn get(&self, key: &str) -> Result<Option<&Self>, LineError> {
        let mut matches = self.fields()?.iter().filter(|field| field.key.eq_ignore_ascii_case(key));
        match (matches.next(), matches.next()) {
            (Some(first), Some(second)) => Err(second.error(format!("`{key}` is on line {} already", first.line))),
            (first, _) => Ok(first.filter(|field| !matches!(field.value, Value::Null))),
        }
    }

    /// For a file in which a misspelt key would leave a guard out.
    pub(crate) fn expect_keys(&self, known: &[&str]) -> Result<(), LineError> {
        let unknown = self.fields()?.iter().find(|field| !known.iter().any(|key| field.key.eq_ignore_ascii_case(key)));
        unknown.map_or(Ok(()), |field| Err(field.error(format!("`{}` is not one of {}", field.key, known.join(", ")))))
    }

    /// For a file that `writer` stores.
    pub(crate) fn expect_format(&self, format: &str, version: u32, writer: &str) -> Result<(), LineError> {
        let found = (self.read("format", Self::text)?, self.read("version", |node| node.count(1))?);
        match found.1.filter(|_| found.0 == Some(format)) {
            Some(found) if found == version => Ok(()),
            Some(found) => Err(self.error(format!("it has version {found}, and only version {version} can be read"))),
            None => Err(self.error(format!("this is not a file that {writer} wrote"))),
        }
    }

    /// The field with the first of these keys that there is.
    pub(crate) fn first(&self, keys: &[&str]) -> Result<Option<&Self>, LineError> {
        keys.iter().find_map(|key| self.get(key).transpose()).transpose()
    }

    /// Each key lies within the one before it.
    pub(crate) fn find(&self, keys: &[&str]) -> Result<Option<&Self>, LineError> {
        keys.iter().try_fold(Some(self), |node, key| node.map_or(Ok(None), |node| node.get(key)))
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    /// A list of names, without the white space around them.
    pub(crate) fn names(&self) -> Result<Vec<String>, LineError> {
        self.items()?.iter().map(|item| Ok(item.text()?.trim().to_owned())).collect()
    }

    pub(crate) fn read<'a, T>(
        &'a self,
        key: &str,
        convert: impl FnOnce(&'a Self) -> Result<T, LineError>,
    ) -> Result<Option<T>, LineError> {
        self.get(key)?.map(convert).transpose()
    }

    /// Any scalar, since YAML needs no quotes, and Dev Proxy takes "100" for 100.
    pub(crate) fn text(&self) -> Result<&str, LineError> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Ok(text),
            Value::Bool(true) => Ok("true"),
            Value::Bool(false) => Ok("false"),
            _ => Err(self.must_be("text")),
        }
    }

    pub(crate) fn flag(&self) -> Result<bool, LineError> {
        let flag = self.text().ok().and_then(|text| text.trim().to_ascii_lowercase().parse().ok());
        flag.ok_or_else(|| self.must_be("true or false"))
    }

    pub(crate) fn count(&self, least: u32) -> Result<u32, LineError> {
        let number = self.text().ok().and_then(|text| number(text.trim()));
        let count = number.filter(|number| f64::from(*number as u32) == *number).map(|number| number as u32);
        count.filter(|count| *count >= least).ok_or_else(|| self.must_be(&format!("a whole number, {least} or more")))
    }

    pub(crate) fn to_json_object(&self) -> Result<String, LineError> {
        self.fields().map(|_| self.to_json()).map_err(|_| self.error("expected a JSON object"))
    }

    /// On one line.
    pub(crate) fn to_json(&self) -> String {
        match &self.value {
            Value::Null => "null".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::Number(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => text.clone(),
            Value::Number(text) => number(text)
                .filter(|number| number.is_finite())
                .map_or_else(|| quote(text), |number| number.to_string()),
            Value::Text(text) => quote(text),
            Value::List(items) => array(items.iter().map(Self::to_json)),
            Value::Object(fields) => object(fields.iter().map(|field| (field.key.as_str(), field.to_json()))),
        }
    }
}

/// As YAML spells one, which covers JSON.
pub(crate) fn number(text: &str) -> Option<f64> {
    let in_radix = |prefix, radix| Some(u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok()? as f64);
    let decimal = || text.parse().ok().filter(|_| text.contains(|character: char| character.is_ascii_digit()));
    in_radix("0x", 16).or_else(|| in_radix("0o", 8)).or_else(decimal)
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// From items that are JSON already.
pub(crate) fn array(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}

/// From values that are JSON already.
pub(crate) fn object<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let fields: Vec<_> = fields.into_iter().map(|(key, value)| format!("{}:{value}", quote(key))).collect();
    format!("{{{}}}", fields.join(","))
}
