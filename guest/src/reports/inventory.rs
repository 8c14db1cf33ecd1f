//! Tells the host what the server lists. It learns from clients' lists, and asks when a call names what it has not seen.

use std::collections::BTreeSet;
use std::time::Duration;

use mcp_bridge_common::config::{Back, Config};

use crate::io::{Instant, Io};
use crate::json::{self, Json, quote};
use crate::wire::{Message, Method};

const BETWEEN_ASKS: Duration = Duration::from_secs(5);
const MAX_KNOWN: usize = 10_000;
const MAX_NAME: usize = 256;

pub(crate) struct Inventory {
    is_on: bool,
    may_ask: bool,
    /// As JSON, for a core that reports through another.
    server: String,
    tools: BTreeSet<String>,
    next_ask: Instant,
}

impl Inventory {
    pub(crate) fn new(config: &Config) -> Self {
        let reports = config.reporting.reports.filter(|_| config.back != Back::Merge);
        let server = config.access.server_name.as_deref().map(quote).unwrap_or_default();
        Self {
            is_on: reports.is_some(),
            may_ask: reports.is_some_and(|it| it.asks),
            server,
            tools: BTreeSet::new(),
            next_ask: Instant::ZERO,
        }
    }

    pub(crate) fn may_ask(&self) -> bool {
        self.may_ask
    }

    /// Whether to list the tools now, on account of this message.
    pub(crate) fn must_ask(&mut self, io: &Io, message: &Message) -> bool {
        let is_due = self.may_ask && message.method() == Method::CallTool && self.next_ask <= io.now;
        let must_ask = is_due && message.subject().is_some_and(|tool| !self.tools.contains(&*tool));
        if must_ask {
            self.next_ask = io.now + BETWEEN_ASKS;
        }
        must_ask
    }

    /// Takes any answer, and reports it if it is a page of tools or of prompts.
    pub(crate) fn note(&mut self, io: &mut Io, answer: &Message) {
        for kind in ["tools", "prompts"].into_iter().filter(|_| self.is_on) {
            let Some(list) = answer.get(&["result", kind]).filter(|list| list.is_array()) else { continue };
            let named =
                list.items().filter_map(|item| Some((item.get("name").and_then(Json::as_str)?, item.text().len())));
            let items = json::array(named.filter(|(name, _)| name.len() <= MAX_NAME).map(|(name, bytes)| {
                if kind == "tools" && self.tools.len() < MAX_KNOWN {
                    self.tools.insert(name.to_string());
                }
                format!("[{},{bytes}]", quote(&name))
            }));
            let has_more = answer.string(&["result", "nextCursor"]).is_some_and(|cursor| !cursor.is_empty());
            let fields = [
                ("server", &*self.server),
                ("kind", &quote(kind)),
                ("items", &items),
                ("hasMore", if has_more { "true" } else { "" }),
            ];
            io.reports.write("list", &fields);
        }
    }
}
