//! MCP's vocabulary: `_meta` keys, capabilities and log levels.

pub(crate) use super::method::MAX_URI;
pub(crate) use super::revision::{LATEST_LEGACY, LEGACY, MODERN, is_modern_revision, legacy_revision};
use super::{Fault, Id, Message, Method, code};
use crate::json::{self, Json, quote};

pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// Where a request asks for progress, and where a progress notification says whose it is.
pub(crate) const ASKED_PROGRESS: &[&str] = &["params", "_meta", "progressToken"];
pub(crate) const REPORTED_PROGRESS: &[&str] = &["params", "progressToken"];
pub(crate) const NOTIFIED_SUBSCRIPTION: &[&str] = &["params", "_meta", SUBSCRIPTION_ID];

pub(crate) const SESSION_HEADER: &str = "mcp-session-id";
pub(crate) const VERSION_HEADER: &str = "mcp-protocol-version";

pub(crate) const BRIDGE_INFO: &str = concat!(r#"{"name":"mcp-bridge","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// The lists that a server can change: the notification, the capability, and the listen filter.
pub(crate) const CHANGING_LISTS: [(Method, &str, &str); 3] = [
    (Method::ToolsChanged, "tools", "toolsListChanged"),
    (Method::PromptsChanged, "prompts", "promptsListChanged"),
    (Method::ResourcesChanged, "resources", "resourcesListChanged"),
];

pub(crate) fn meta<'a>(message: &'a Message, key: &str) -> Option<Json<'a>> {
    message.get(&["params", "_meta", key])
}

/// Whether a client's message is of the era that has no handshake.
pub(crate) fn is_modern(message: &Message) -> bool {
    message.method() == Method::Discover || meta(message, VERSION).is_some()
}

/// The revision of a request that needs no handshake to have one.
pub(crate) fn own_revision(request: &Message) -> Option<&'static str> {
    is_modern(request).then_some(MODERN)
}

/// Where a request names what it is about, and the list in which that stands.
pub(crate) fn subject_of(request: &Message) -> Option<(&'static [&'static str], Method)> {
    let is_of_prompt = || request.get(&["params", "ref", "type"]).is_some_and(|kind| kind.is("ref/prompt"));
    Some(match request.method() {
        Method::CallTool => (&["params", "name"], Method::ListTools),
        Method::GetPrompt => (&["params", "name"], Method::ListPrompts),
        Method::Complete if is_of_prompt() => (&["params", "ref", "name"], Method::ListPrompts),
        Method::Complete => (&["params", "ref", "uri"], Method::ListResources),
        Method::ReadResource | Method::Subscribe | Method::Unsubscribe => (&["params", "uri"], Method::ListResources),
        Method::GetTask | Method::UpdateTask | Method::CancelTask => (&["params", "taskId"], Method::ListTasks),
        _ => return None,
    })
}

/// The error for a name or a URI that is not in that list.
pub(crate) fn unknown(list: Method, name: &str, is_modern: bool) -> Fault {
    match list {
        Method::ListTools => Fault::new(code::INVALID_PARAMS, format!("Unknown tool: {name:.200}")),
        Method::ListPrompts => Fault::new(code::INVALID_PARAMS, format!("Unknown prompt: {name:.200}")),
        _ => {
            let code = if is_modern { code::INVALID_PARAMS } else { code::RESOURCE_NOT_FOUND };
            Fault::new(code, format!("Resource not found: {name:.200}"))
        }
    }
}

/// The `_meta` fields that every modern request must have.
pub(crate) fn check_modern(request: &Message) -> Result<(), Fault> {
    let missing = if !meta(request, VERSION).is_some_and(Json::is_string) {
        VERSION
    } else if !meta(request, CLIENT_CAPABILITIES).is_some_and(Json::is_object) {
        CLIENT_CAPABILITIES
    } else {
        return Ok(());
    };
    Err(Fault::new(code::INVALID_PARAMS, format!("the request's _meta lacks a valid {missing}")))
}

/// The same, and that it is of the revision that we speak.
pub(crate) fn check_revision(request: &Message) -> Result<(), Fault> {
    check_modern(request)?;
    let other = meta(request, VERSION).and_then(Json::as_str).filter(|version| version != MODERN);
    other.map_or(Ok(()), |version| Err(unsupported_version(&version, &[MODERN])))
}

pub(crate) fn modern_meta(version: &str, capabilities: &str, client_info: &str) -> String {
    json::object([(VERSION, quote(version).as_str()), (CLIENT_CAPABILITIES, capabilities), (CLIENT_INFO, client_info)])
}

/// A request of the bridge's own to a modern server.
pub(crate) fn own_request(id: &Id, method: Method, version: &str) -> Message {
    Message::request(id, method, &json::object([("_meta", modern_meta(version, "{}", BRIDGE_INFO))]))
}

pub(crate) fn unsupported_version(requested: &str, supported: &[&str]) -> Fault {
    let supported = json::array(supported.iter().map(|name| quote(name)));
    Fault::new(code::UNSUPPORTED_VERSION, format!("unsupported protocol version {requested}"))
        .with_data(json::object([("supported", supported), ("requested", quote(requested))]))
}

/// The answer that ends a `subscriptions/listen` gracefully.
pub(crate) fn listen_ended(id: &Id) -> Message {
    Message::result(id, &format!(r#"{{"resultType":"complete","_meta":{{"{SUBSCRIPTION_ID}":{}}}}}"#, id.text()))
}

/// What a client that declared `declared` lacks in order to be sent a server request, as a
/// capabilities object.
pub(crate) fn missing_capability(declared: Json, method: Method, params: Option<Json>) -> Option<&'static str> {
    let has = |path: &[&str]| declared.at(path).is_some_and(Json::is_object);
    let param = |name| params.and_then(|params| params.get(name));
    let (is_declared, needed) = match method {
        Method::ListRoots => (has(&["roots"]), r#"{"roots":{}}"#),
        Method::Sample if param("tools").is_some() => (has(&["sampling", "tools"]), r#"{"sampling":{"tools":{}}}"#),
        Method::Sample => (has(&["sampling"]), r#"{"sampling":{}}"#),
        Method::Elicit if param("mode").is_some_and(|mode| mode.is("url")) => {
            (has(&["elicitation", "url"]), r#"{"elicitation":{"url":{}}}"#)
        }
        // An elicitation capability that names no mode means forms.
        Method::Elicit if has(&["elicitation", "url"]) => {
            (has(&["elicitation", "form"]), r#"{"elicitation":{"form":{}}}"#)
        }
        Method::Elicit => (has(&["elicitation"]), r#"{"elicitation":{}}"#),
        _ => return None,
    };
    (!is_declared).then_some(needed)
}

pub(crate) fn undeclared(needed: &str) -> String {
    format!("the client did not declare the capability that this needs: {needed}")
}

/// Those that let a server send requests to the client.
pub(crate) const INPUT_CAPABILITIES: [&str; 3] = ["sampling", "elicitation", "roots"];

pub(crate) fn takes_input_requests(declared: Json) -> bool {
    declared.members().any(|(name, _)| INPUT_CAPABILITIES.iter().any(|capability| name.is(capability)))
}

/// The severity of a log message.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Severity(usize);

impl Severity {
    const NAMES: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    pub(crate) const LOWEST: Self = Self(0);
    pub(crate) const INFO: Self = Self(1);

    pub(crate) fn of(name: Json) -> Option<Self> {
        Self::NAMES.iter().position(|known| name.is(known)).map(Self)
    }

    pub(crate) fn to_json(self) -> String {
        quote(Self::NAMES[self.0])
    }

    /// Whether a client that asked for this level wants `log`.
    pub(crate) fn admits(self, log: &Message) -> bool {
        log.get(&["params", "level"]).and_then(Self::of).is_none_or(|severity| severity >= self)
    }
}

/// Passes each item of the array at `path` through `edit`, which may drop it.
pub(crate) fn edit_items(message: &mut Message, path: &[&str], edit: impl FnMut(Json) -> Option<String>) {
    let Some(items) = message.get(path).filter(|items| items.is_array()) else { return };
    let edited = json::array(items.items().filter_map(edit));
    if !items.items().eq(Json::trusted(&edited).items()) {
        message.set(path, &edited);
    }
}
