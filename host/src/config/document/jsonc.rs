//! JSON with comments and trailing commas.

use std::borrow::Cow;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};

use super::LineError;
use super::lines::Lines;
use super::node::{Node, Value};

const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(crate) fn parse(text: &str) -> Result<Option<Node>, LineError> {
    let text = &*without_lone_surrogates(text);
    let parsed = parse_to_ast(text, &CollectOptions::default(), &SYNTAX)
        .map_err(|error| LineError::new(error.line_display(), format!("invalid JSON: {}", error.kind())))?;
    Ok(parsed.value.map(|value| node(value, &Lines::new(text))))
}

/// JavaScript writes one where it has cut a text short, and the parser refuses it. The length stays the same.
pub(crate) fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    let half = |at: usize| {
        let unit = u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok()?;
        (0xd800..0xe000).contains(&unit).then_some(unit < 0xdc00)
    };
    let (mut mended, mut place) = (Cow::from(text), 0);
    while let Some(found) = text.as_bytes().get(place..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\')) {
        let at = place + found;
        place = at + 2;
        match half(at) {
            Some(true) if half(at + 6) == Some(false) => place = at + 12,
            Some(_) => mended.to_mut().replace_range(at + 2..at + 6, "fffd"),
            None => {}
        }
    }
    mended
}

fn node(value: ast::Value, lines: &Lines) -> Node {
    let line = lines.at(value.start());
    let field = |field: ast::ObjectProp| Node {
        line: lines.at(field.start()),
        key: field.name.into_string(),
        value: node(field.value, lines).value,
    };
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
        ast::Value::NumberLit(number) => Value::Number(number.value.into()),
        ast::Value::StringLit(text) => Value::Text(text.value.into()),
        ast::Value::Array(list) => Value::List(list.elements.into_iter().map(|item| node(item, lines)).collect()),
        ast::Value::Object(object) => Value::Object(object.properties.into_iter().map(field).collect()),
    };
    Node::new(line, value)
}
