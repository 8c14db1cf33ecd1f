//! What one replica tells the next about a client's connection to the server, as JSON inside the sealed id.
//! docs/edge.md lists what cannot be handed over.

use crate::json::{self, Document, Json, quote};
use crate::transport::RemoteSession;
use crate::upstream::{Profile, ServerInfo, Snapshot};
use crate::wire::mcp;

/// It travels in a header, and proxies limit those.
const MAX_DECLARATION: usize = 1024;
const MAX_COOKIES: usize = 2048;

pub(super) fn write(Snapshot { server, session, profile }: Snapshot) -> String {
    if let Some(RemoteSession { id, version, cookies }) = session {
        let cookies = cookies.filter(|cookies| cookies.len() <= MAX_COOKIES);
        let fields = [("session", id), ("revision", version), ("cookies", cookies)].into_iter();
        return json::object(fields.filter_map(|(name, value)| Some((name, quote(&value?)))));
    }
    let lists = mcp::CHANGING_LISTS.into_iter().filter(|(_, list, _)| server.promises(list, "listChanged"));
    let capabilities = json::object(lists.map(|(_, list, _)| (list, r#"{"listChanged":true}"#)));
    let declared = [("declared", profile.capabilities), ("client", profile.info)];
    let declared = declared.into_iter().filter(|(_, text)| text.len() <= MAX_DECLARATION);
    json::object([("modern", quote(&server.version)), ("capabilities", capabilities)].into_iter().chain(declared))
}

pub(super) fn read(written: Json) -> Snapshot {
    let text = |name| Some(written.get(name)?.as_str()?.into_owned());
    let version = text("modern");
    let session = version.is_none().then(|| RemoteSession {
        id: text("session"),
        version: text("revision"),
        cookies: text("cookies"),
    });
    let mut server = ServerInfo::assumed(version);
    server.description = Document::trusted(written.text());
    Snapshot { server, session, profile: Profile::new(written.get("declared"), written.get("client")) }
}
