//! TOML. The parser bounds the nesting.

use toml::de::{DeTable, DeValue};

use super::LineError;
use super::lines::Lines;
use super::node::{Node, Value};

pub(crate) fn parse(text: &str) -> Result<Option<Node>, LineError> {
    let lines = Lines::new(text);
    let root = DeTable::parse(text).map_err(|error| {
        LineError::new(lines.at(error.span().unwrap_or_default().start), format!("invalid TOML: {}", error.message()))
    })?;
    Ok((!root.get_ref().is_empty()).then(|| Node::new(1, table(root.get_ref(), &lines))))
}

fn table(table: &DeTable, lines: &Lines) -> Value {
    let mut fields = Vec::from_iter(table.iter());
    fields.sort_by_key(|(key, _)| key.span().start);
    let fields = fields.into_iter().map(|(key, item)| Node {
        line: lines.at(key.span().start),
        key: key.get_ref().to_string(),
        value: value(item.get_ref(), lines),
    });
    Value::Object(fields.collect())
}

fn value(given: &DeValue, lines: &Lines) -> Value {
    match given {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => Value::Number(number.to_string()),
        DeValue::Float(number) => Value::Number(number.to_string()),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(items) => Value::List(
            items.iter().map(|item| Node::new(lines.at(item.span().start), value(item.get_ref(), lines))).collect(),
        ),
        DeValue::Table(fields) => table(fields, lines),
    }
}
