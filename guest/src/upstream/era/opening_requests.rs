//! What a server is told in a handshake.

use crate::json::{self, Json, quote};
use crate::map::Map;
use crate::wire::{Id, Message, Method, mcp};

/// Roots are missing, since a shared server would apply one client's to all.
const SHARED_CAPABILITIES: &str = r#"{"sampling":{},"elicitation":{"form":{},"url":{}}}"#;

/// The two opening requests, without their final ids.
#[derive(Clone)]
pub(super) struct OpeningRequests {
    pub(super) initialize: Message,
    pub(super) probe: Message,
    /// Whether `initialize` is the client's own, id and all, and the client awaits its answer.
    pub(super) is_verbatim: bool,
}

impl OpeningRequests {
    pub(super) fn shared() -> Self {
        Self::own(SHARED_CAPABILITIES, None)
    }

    pub(super) fn with_roots(mut self) -> Self {
        self.initialize.set(&["params", "capabilities", "roots"], r#"{"listChanged":true}"#);
        self
    }

    pub(super) fn for_modern(request: &Message) -> Self {
        let capabilities = mcp::meta(request, mcp::CLIENT_CAPABILITIES).filter(|declared| declared.is_object());
        Self::own(capabilities.map_or("{}", Json::text), mcp::meta(request, mcp::CLIENT_INFO))
    }

    pub(super) fn for_legacy(initialize: &Message) -> Self {
        let own = Self::own("{}", initialize.get(&["params", "clientInfo"]));
        Self { initialize: initialize.clone(), is_verbatim: true, ..own }
    }

    pub(super) fn without_input(mut self) -> Self {
        self.initialize.remove(&["params", "capabilities"], &mcp::INPUT_CAPABILITIES);
        self
    }

    /// Adds what a modern request declares that lets a server ask. Returns whether any was new.
    pub(super) fn widen(&mut self, request: &Message) -> bool {
        let Some(declared) = mcp::meta(request, mcp::CLIENT_CAPABILITIES) else { return false };
        let mut is_wider = false;
        for name in mcp::INPUT_CAPABILITIES {
            let path = ["params", "capabilities", name];
            let Some(new) = declared.get(name).filter(|new| new.is_object()) else { continue };
            let Some(old) = self.initialize.get(&path) else {
                self.initialize.set(&path, new.text());
                is_wider = true;
                continue;
            };
            let mut features = features(name, old);
            let count = features.len();
            features.extend(self::features(name, new));
            if features.len() > count {
                self.initialize.set(&path, &json::object(features));
                is_wider = true;
            }
        }
        is_wider
    }

    fn own(capabilities: &str, client_info: Option<Json>) -> Self {
        let client_info = client_info.filter(|info| info.is_object()).map_or(mcp::BRIDGE_INFO, Json::text);
        let (id, version) = (Id::number(0), quote(mcp::LATEST_LEGACY));
        let params =
            [("protocolVersion", version.as_str()), ("capabilities", capabilities), ("clientInfo", client_info)];
        let meta = mcp::modern_meta(mcp::MODERN, capabilities, client_info);
        Self {
            initialize: Message::request(&id, Method::Initialize, &json::object(params)),
            probe: Message::request(&id, Method::Discover, &json::object([("_meta", meta)])),
            is_verbatim: false,
        }
    }
}

/// Those parts of a capability that let a server ask for more. An empty `elicitation` stands for forms.
fn features(capability: &str, declared: Json) -> Map<&'static str, String> {
    let feature = |name| Some((name, declared.get(name)?.text().to_owned()));
    let mut features = Map::new();
    features.extend(["form", "url", "tools", "context"].into_iter().filter_map(feature));
    if capability == "elicitation" && features.is_empty() {
        features.insert("form", "{}".into());
    }
    features
}
