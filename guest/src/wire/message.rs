//! A JSON-RPC message: its own bytes, and what the envelope says.

use std::borrow::Cow;

use super::method::MAX_URI;
use super::revision::LATEST_LEGACY;
use super::{Fault, Id, Key, Malformed, Method, code};
use crate::json::{Document, Json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Request,
    Notification,
    Response,
}

/// Boxed, since it is moved from stage to stage.
#[derive(Clone, Debug)]
pub(crate) struct Message(Box<Parsed>);

#[derive(Clone, Debug)]
struct Parsed {
    document: Document,
    kind: Kind,
    method: Method,
    id: Option<Id>,
}

impl Message {
    pub(crate) fn request(id: &Id, method: Method, params: &str) -> Self {
        let (id, name) = (id.text(), method.name());
        Self::built(
            Kind::Request,
            method,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{name}","params":{params}}}"#),
        )
    }

    pub(crate) fn notification(method: Method, params: &str) -> Self {
        let name = method.name();
        Self::built(Kind::Notification, method, format!(r#"{{"jsonrpc":"2.0","method":"{name}","params":{params}}}"#))
    }

    pub(crate) fn cancellation(id: &Id, reason: &str) -> Self {
        let params = format!(r#"{{"requestId":{},"reason":{}}}"#, id.text(), crate::json::quote(reason));
        Self::notification(Method::Cancelled, &params)
    }

    pub(crate) fn result(id: &Id, result: &str) -> Self {
        Self::response(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.text()))
    }

    pub(crate) fn error(id: &Id, fault: &Fault) -> Self {
        Self::response(format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, id.text(), fault.to_json()))
    }

    /// An error for a request whose id may be unknown. JSON-RPC then wants a null id, while MCP
    /// from 2025-11-25 wants none.
    pub(crate) fn refusal(id: Option<&Id>, fault: &Fault, revision: Option<&str>) -> Self {
        if let Some(id) = id {
            return Self::error(id, fault);
        }
        let id = if revision >= Some(LATEST_LEGACY) { "" } else { r#""id":null,"# };
        Self::response(format!(r#"{{"jsonrpc":"2.0",{id}"error":{}}}"#, fault.to_json()))
    }

    pub(crate) fn classify(document: Document) -> Result<Self, Box<Malformed>> {
        let (id, method) = (document.get(&["id"]), document.get(&["method"]));
        let envelope = match (method.map(Json::as_str), id) {
            _ if !document.root().is_object() => Err("it is not an object"),
            (Some(None), _) => Err("its method is not a string"),
            (Some(Some(name)), None) => Ok((Kind::Notification, Method::named(&name))),
            (Some(Some(name)), Some(id)) if id.is_string() || id.is_number() => {
                // Taken for the notification that it names, it would be consumed and never answered.
                Ok((
                    Kind::Request,
                    if name.starts_with("notifications/") { Method::Other } else { Method::named(&name) },
                ))
            }
            (Some(_), Some(_)) => Err("its id is neither a string nor a number"),
            (None, _) if document.get(&["result"]).or_else(|| document.get(&["error"])).is_some() => {
                Ok((Kind::Response, Method::Other))
            }
            (None, _) => Err("it has no method, result or error"),
        };
        match envelope {
            Ok((kind, method)) => Ok(Self(Box::new(Parsed { id: id.and_then(Id::of), document, kind, method }))),
            Err(reason) => Err(Malformed::from_envelope(&document, reason)),
        }
    }

    /// Whether it says that it is JSON-RPC 2.0.
    pub(crate) fn is_marked(&self) -> bool {
        self.get(&["jsonrpc"]).is_some_and(|version| version.is("2.0"))
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(crate) fn method(&self) -> Method {
        self.0.method
    }

    pub(crate) fn method_name(&self) -> Cow<'_, str> {
        self.string(&["method"]).unwrap_or_default()
    }

    pub(crate) fn is_request(&self, method: Method) -> bool {
        self.0.kind == Kind::Request && self.0.method == method
    }

    pub(crate) fn id(&self) -> Option<Id> {
        self.0.id.clone()
    }

    /// The id, if this is a request.
    pub(crate) fn request_id(&self) -> Option<Id> {
        if self.0.kind == Kind::Request { self.id() } else { None }
    }

    /// The request that this answers, if it is an answer.
    pub(crate) fn answered(&self) -> Option<Key> {
        if self.0.kind == Kind::Response { self.0.id.as_ref().map(Id::key) } else { None }
    }

    /// The request that this cancels, if it is a cancellation.
    pub(crate) fn cancelled(&self) -> Option<Key> {
        if self.0.method == Method::Cancelled { self.key(&["params", "requestId"]) } else { None }
    }

    /// The same, for the side that chose the id, where no peer has rounded it.
    pub(crate) fn cancelled_exactly(&self) -> Option<Key> {
        let named = (self.0.method == Method::Cancelled).then(|| self.get(&["params", "requestId"]))??;
        Some(Id::of(named)?.exact_key())
    }

    /// The tool, prompt, resource or task that this acts on.
    pub(crate) fn subject(&self) -> Option<Cow<'_, str>> {
        self.string(&["params", self.0.method.subject()?])
    }

    /// The subject, if it is short enough to keep while the call runs.
    pub(crate) fn kept_subject(&self) -> Option<Box<str>> {
        self.subject().filter(|subject| subject.len() <= MAX_URI).map(Into::into)
    }

    /// What went wrong, if this is an error response.
    pub(crate) fn fault(&self) -> Option<Fault> {
        let error = self.get(&["error"]).filter(|error| self.0.kind == Kind::Response && !error.is_null())?;
        Some(Fault {
            code: error.get("code").and_then(Json::as_i64).unwrap_or(code::BAD_REPLY),
            message: error.get("message").unwrap_or(error).as_str().unwrap_or_default().into_owned(),
            data: error.get("data").map(|data| data.text().to_owned()),
        })
    }

    pub(crate) fn get(&self, path: &[&str]) -> Option<Json<'_>> {
        self.0.document.get(path)
    }

    pub(crate) fn members<'a>(&'a self, path: &[&str]) -> impl Iterator<Item = (Json<'a>, Json<'a>)> + use<'a> {
        self.0.document.members(path)
    }

    pub(crate) fn string(&self, path: &[&str]) -> Option<Cow<'_, str>> {
        self.get(path)?.as_str()
    }

    pub(crate) fn key(&self, path: &[&str]) -> Option<Key> {
        Key::of(self.get(path)?)
    }

    /// The id is changed by `with_id`.
    pub(crate) fn set(&mut self, path: &[&str], value: &str) {
        self.0.document.set(path, value);
    }

    pub(crate) fn remove(&mut self, path: &[&str], keys: &[&str]) {
        self.0.document.remove(path, keys);
    }

    pub(crate) fn with_id(mut self, id: &Id) -> Self {
        if self.0.id.as_ref() != Some(id) {
            self.0.document.set(&["id"], id.text());
            self.0.id = Some(id.clone());
        }
        self
    }

    pub(super) fn document(&self) -> &Document {
        &self.0.document
    }

    pub(crate) fn text(&self) -> &str {
        self.0.document.text()
    }

    pub(crate) fn len(&self) -> usize {
        self.text().len()
    }

    /// The memory that it takes, which for a short one is mostly its index.
    pub(crate) fn weight(&self) -> usize {
        self.len() + self.0.document.index_bytes() + size_of::<Parsed>()
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0.document.into_text().into_bytes()
    }

    fn response(text: String) -> Self {
        Self::built(Kind::Response, Method::Other, text)
    }

    fn built(kind: Kind, method: Method, text: String) -> Self {
        let document = Document::trusted(text);
        Self(Box::new(Parsed { id: document.get(&["id"]).and_then(Id::of), document, kind, method }))
    }
}
