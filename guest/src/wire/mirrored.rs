//! The HTTP headers that mirror parts of a modern request: `Mcp-Method`, `Mcp-Name`, and the
//! `Mcp-Param-*` that a tool asks for with `x-mcp-header`.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Fault, Id, Message, Method, code, header, mcp};
use crate::json::{Json, holds_schema_names};
use crate::machine::Headers;
use crate::map::Map;

const MAX_BINDINGS: usize = 100;
/// Of a header's name and the path of its argument.
const MAX_BINDING: usize = 1024;
const ANNOTATION: &str = "x-mcp-header";
const PARAM_PREFIX: &str = "mcp-param-";
/// The most tools with annotations that are remembered.
const MAX_TOOLS: usize = 10_000;

/// The headers that every modern request has.
pub(crate) fn standard(request: &Message) -> Headers {
    let version = mcp::meta(request, mcp::VERSION).and_then(Json::as_str);
    let fields =
        [(mcp::VERSION_HEADER, version), ("mcp-method", Some(request.method_name())), ("mcp-name", name(request))];
    fields.into_iter().filter_map(|(field, value)| Some((field.to_owned(), encode(&value?)))).collect()
}

pub(crate) fn check_standard(request: &Message, headers: &Headers) -> Result<(), Fault> {
    let version = mcp::meta(request, mcp::VERSION).and_then(Json::as_str);
    expect(headers, mcp::VERSION_HEADER, |sent| Some(sent) == version.as_deref())?;
    expect(headers, "mcp-method", |sent| sent == request.method_name())?;
    name(request).map_or(Ok(()), |name| expect(headers, "mcp-name", |sent| decode(sent) == Some(name)))
}

pub(crate) fn has_params(headers: &Headers) -> bool {
    headers.iter().any(|(name, _)| name.starts_with(PARAM_PREFIX))
}

/// Which arguments each tool mirrors, as learned from `tools/list`.
#[derive(Default)]
pub(crate) struct Catalog(Map<String, Vec<Binding>>);

struct Binding {
    header: String,
    /// From `arguments` down.
    path: Vec<String>,
}

impl Catalog {
    /// The error says why a client must not use this tool.
    pub(crate) fn learn(&mut self, tool: Json) -> Result<(), String> {
        let name = tool.get("name").and_then(Json::as_str).unwrap_or_default();
        self.0.remove(&*name);
        let mut bindings = Vec::new();
        if let Some(schema) = tool.get("inputSchema") {
            find_bindings(schema, Some(&[]), &mut bindings)
                .map_err(|reason| format!("the tool {name} has an {ANNOTATION} that {reason}"))?;
        }
        if !bindings.is_empty() && self.0.len() < MAX_TOOLS {
            self.0.insert(name.into_owned(), bindings);
        }
        Ok(())
    }

    pub(crate) fn headers(&self, request: &Message) -> Headers {
        self.arguments(request).filter_map(|(field, value)| Some((field.to_owned(), encode(&spell(value?)?)))).collect()
    }

    pub(crate) fn check(&self, request: &Message, headers: &Headers) -> Result<(), Fault> {
        self.arguments(request).try_for_each(|(field, value)| {
            match value.and_then(|value| Some((value, spell(value)?))) {
                Some((value, text)) => expect(headers, field, |sent| {
                    decode(sent)
                        .is_some_and(|sent| sent == text || (value.is_number() && sent.parse().ok() == value.as_f64()))
                }),
                None if header(headers, field).is_some() => Err(mismatch(field, "has no value in the body")),
                None => Ok(()),
            }
        })
    }

    fn arguments<'a>(&'a self, request: &'a Message) -> impl Iterator<Item = (&'a str, Option<Json<'a>>)> {
        let tool = (request.method() == Method::CallTool && !self.0.is_empty()).then(|| request.subject()).flatten();
        tool.and_then(|tool| self.0.get(&*tool)).into_iter().flatten().map(|binding| {
            let arguments = request.get(&["params", "arguments"]);
            (
                binding.header.as_str(),
                arguments.and_then(|all| binding.path.iter().try_fold(all, |value, key| value.get(key))),
            )
        })
    }
}

/// A walk of our own through the pages of `tools/list`.
pub(crate) struct Listing {
    request: Message,
    pages_left: u32,
}

impl Listing {
    /// Asks as the sender of `call` would, since the tools may depend on its capabilities.
    pub(crate) fn begin(id: Id, call: &Message) -> (Self, Message) {
        let mut request = mcp::own_request(&id, Method::ListTools, mcp::MODERN);
        if let Some(capabilities) = mcp::meta(call, mcp::CLIENT_CAPABILITIES) {
            request.set(&["params", "_meta", mcp::CLIENT_CAPABILITIES], capabilities.text());
        }
        (Self { request: request.clone(), pages_left: 100 }, request)
    }

    pub(crate) fn awaits(&self, answer: &Message) -> bool {
        answer.answered() == self.request.key(&["id"])
    }

    pub(crate) fn next_page(&mut self, id: Id, answer: &Message) -> Option<Message> {
        self.pages_left = self.pages_left.checked_sub(1)?;
        self.request.set(
            &["params", "cursor"],
            answer.get(&["result", "nextCursor"]).filter(|cursor| cursor.is_string())?.text(),
        );
        self.request = self.request.clone().with_id(&id);
        Some(self.request.clone())
    }
}

/// `path` is none below anything but a chain of `properties`.
fn find_bindings(schema: Json, path: Option<&[String]>, found: &mut Vec<Binding>) -> Result<(), &'static str> {
    if memchr::memmem::find(schema.text().as_bytes(), ANNOTATION.as_bytes()).is_none() {
        return Ok(());
    }
    schema.items().try_for_each(|item| find_bindings(item, None, found))?;
    for (keyword, value) in schema.members() {
        match &*keyword.as_str().unwrap_or_default() {
            ANNOTATION => found.push(bind(value, schema, path, found)?),
            "const" | "default" | "enum" | "examples" => {}
            keyword if holds_schema_names(keyword) => {
                for (name, property) in value.members() {
                    let name = name.as_str().unwrap_or_default().into_owned();
                    let below = path
                        .filter(|_| keyword == "properties" && name.len() <= MAX_BINDING)
                        .map(|path| [path, &[name]].concat());
                    find_bindings(property, below.as_deref(), found)?;
                }
            }
            _ => find_bindings(value, None, found)?,
        }
    }
    Ok(())
}

fn bind(name: Json, schema: Json, path: Option<&[String]>, others: &[Binding]) -> Result<Binding, &'static str> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let is_primitive = |kind: Json| ["string", "integer", "boolean"].iter().any(|name| kind.is(name));
    let path = path.filter(|path| !path.is_empty()).ok_or("is not on a plain property")?;
    let name =
        name.as_str().filter(|name| !name.is_empty() && name.bytes().all(is_token)).ok_or("is no header name")?;
    let header = format!("{PARAM_PREFIX}{}", name.to_ascii_lowercase());
    let is_nullable_primitive =
        |kinds: Json| kinds.is_array() && kinds.items().all(|kind| is_primitive(kind) || kind.is("null"));
    if !schema.get("type").is_some_and(|kind| is_primitive(kind) || is_nullable_primitive(kind)) {
        Err("is not on a string, an integer or a boolean")
    } else if others.iter().any(|other| other.header == header) {
        Err("is used twice")
    } else if others.len() >= MAX_BINDINGS || header.len() + path.iter().map(String::len).sum::<usize>() > MAX_BINDING {
        Err("is one of too many, or has too long a name")
    } else {
        Ok(Binding { header, path: path.to_vec() })
    }
}

fn name(request: &Message) -> Option<Cow<'_, str>> {
    request.subject().filter(|_| !matches!(request.method(), Method::Subscribe | Method::Unsubscribe))
}

/// An argument as header text; none for a value that is not mirrored.
fn spell(value: Json<'_>) -> Option<Cow<'_, str>> {
    match value.as_f64() {
        Some(number) if value.as_i64().is_none() && number.fract() == 0.0 => Some((number as i64).to_string().into()),
        _ if value.is_null() || value.is_object() || value.is_array() => None,
        _ => value.as_str().or(Some(value.text().into())),
    }
}

fn sentinel(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

fn encode(value: &str) -> String {
    if is_plain(value) && value.trim_ascii() == value && sentinel(value).is_none() {
        value.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(value))
    }
}

fn decode(value: &str) -> Option<Cow<'_, str>> {
    match sentinel(value) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::from),
        None => value.split('\t').all(is_plain).then_some(value.into()),
    }
}

fn expect(headers: &Headers, field: &str, matches: impl FnOnce(&str) -> bool) -> Result<(), Fault> {
    let mut values = headers.iter().filter(|(name, _)| name == field);
    match (values.next(), values.next()) {
        (None, _) => Err(mismatch(field, "is missing")),
        (Some((_, sent)), None) if matches(sent) => Ok(()),
        _ => Err(mismatch(field, "does not match the body")),
    }
}

fn mismatch(field: &str, problem: &str) -> Fault {
    Fault::new(code::HEADER_MISMATCH, format!("header mismatch: {field} {problem}"))
}
