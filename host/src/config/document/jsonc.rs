//! JSON with comments and trailing commas.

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
    let parsed = parse_to_ast(text, &CollectOptions::default(), &SYNTAX)
        .map_err(|error| LineError::new(error.line_display(), format!("invalid JSON: {}", error.kind())))?;
    Ok(parsed.value.map(|value| node(value, &Lines::new(text))))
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
