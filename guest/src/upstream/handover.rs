//! What one replica tells the next about a client's connection to the server, and what it has
//! learned of that connection itself. docs/edge.md lists what cannot be handed over.

use crate::back::{Lease, News};
use crate::config::Era;
use crate::greeter::Server;
use crate::hub::Profile;
use crate::json::{self, Document, Json, quote};
use crate::wire::{Fault, mcp};

/// It travels in a header, and proxies limit those.
const MAX_DECLARATION: usize = 1024;
const MAX_COOKIES: usize = 2048;

#[derive(Default)]
pub(crate) struct Standing {
    pub(super) lease: Option<Lease>,
    /// Whether the server has a stream of its own, once that is known.
    pub(crate) has_stream: Option<bool>,
    pub(crate) undelivered: Option<Fault>,
    pub(crate) is_forgotten: bool,
}

pub(super) struct Handover {
    pub(super) server: Server,
    /// A legacy server remembers the client, and a modern one must be told each time.
    pub(super) lease: Option<Lease>,
    pub(super) profile: Profile,
}

impl Standing {
    pub(super) fn note(&mut self, news: News) {
        match news {
            News::Agreed(lease) => self.lease = Some(lease),
            News::Stream(is_there) => self.has_stream = Some(is_there),
            News::Undelivered(fault) => self.undelivered = Some(fault),
        }
    }
}

impl Handover {
    pub(super) fn write(server: &Server, lease: Option<&Lease>, profile: &Profile) -> String {
        if let Some(Lease { id, version, cookies }) = lease.filter(|_| server.era != Era::Modern) {
            let cookies = &cookies.clone().filter(|cookies| cookies.len() <= MAX_COOKIES);
            let fields = [("session", id), ("revision", version), ("cookies", cookies)].into_iter();
            return json::object(fields.filter_map(|(name, value)| Some((name, quote(value.as_ref()?)))));
        }
        let lists = mcp::CHANGING_LISTS.into_iter().filter(|(_, list, _)| server.promises(list, "listChanged"));
        let capabilities = json::object(lists.map(|(_, list, _)| (list, r#"{"listChanged":true}"#)));
        let declared = [("declared", profile.capabilities.clone()), ("client", profile.info.clone())];
        let declared = declared.into_iter().filter(|(_, text)| text.len() <= MAX_DECLARATION);
        json::object([("modern", quote(&server.version)), ("capabilities", capabilities)].into_iter().chain(declared))
    }

    pub(super) fn read(written: Json) -> Self {
        let text = |name| Some(written.get(name)?.as_str()?.into_owned());
        let modern = text("modern");
        Self {
            lease: modern.is_none().then(|| Lease {
                id: text("session"),
                version: text("revision"),
                cookies: text("cookies"),
            }),
            server: Server {
                description: Document::trusted(written.text()),
                ..modern.map_or_else(
                    || Server::assumed(Era::Legacy),
                    |version| Server { version, ..Server::assumed(Era::Modern) },
                )
            },
            profile: Profile::new(written.get("declared"), written.get("client")),
        }
    }
}
