//! The core's configurations, and what the host tells it on the channels that those grant.

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use serde_json::{Value, json};

use crate::pick;
use crate::support::Host;
use crate::support::messages::*;

pub const CALLERS: u32 = 1;
pub const REPORTS: u32 = 2;
pub const CATALOG: u32 = 3;
pub const MEMBERS: u32 = 4;
const FIRST_MEMBER: u32 = 5;
/// No caller's rights ever allow it.
pub const DENIED_TOOL: &str = "b";

#[derive(Arbitrary, Debug)]
pub struct Setup {
    shape: u8,
    option: u8,
    has_roles: bool,
    has_reports: bool,
    extra: Extra,
}

#[derive(Arbitrary, Debug)]
enum Extra {
    None,
    Lazy { has_catalog: bool },
    Member,
    Merger { searches: bool, has_list: bool },
}

impl Setup {
    pub fn start(&self) -> (Value, Host) {
        let config = self.config();
        if config["edge"].is_null() {
            let host = Host::new(&config);
            return (config, host);
        }
        let (secret, list) = ("s".repeat(32), r#"{"m":"http://one/mcp","n":{"url":"http://two/mcp","prefix":""}}"#);
        let target =
            if config["back"] == "merge" { ("TARGET_SERVERS", list) } else { ("TARGET_URL", "http://server/mcp") };
        let variables = [target, ("MCP_BRIDGE_SECRET", &secret), ("LOG_LEVEL", "none")];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        (config, Host::around(mcp_bridge_guest::for_request(&variables, &[0; 32]).unwrap()))
    }

    pub fn has_catalog(&self) -> bool {
        matches!(self.extra, Extra::Lazy { has_catalog: true })
    }

    fn config(&self) -> Value {
        let options = [
            json!({}),
            json!({"serverEra": "legacy"}),
            json!({"serverEra": "modern"}),
            json!({"serverEra": "legacy", "timeout": 3, "maxInFlight": 2, "maxMessage": 400, "resumeBuffer": 100}),
            json!({"stateless": true, "metrics": true}),
            json!({"isolate": "session", "maxSessions": 2, "maxParked": 1}),
            json!({"isolate": "caller", "maxIsolated": 1}),
            json!({"serverEra": "legacy", "maxMemory": 1 << 18, "timeout": 3, "hangTimeout": 2}),
            json!({"transport": "sse-first"}),
            json!({"denyTools": ["b*"], "trace": true}),
            json!({"interceptors": [{"kind": "latency", "max": 1}, {"kind": "faults", "errorRate": 0.2}]}),
        ];
        let mut config = pick(&options, self.option).unwrap();
        config["front"] = if self.shape & 1 == 0 { "http" } else { "stdio" }.into();
        config["back"] = if self.shape & 2 == 0 { "process" } else { "remote" }.into();
        config["logLevel"] = "none".into();
        match self.extra {
            Extra::None => {}
            Extra::Lazy { .. } => config["lazy"] = json!({"catalog": CATALOG, "idleTimeout": 5}),
            Extra::Member => config["links"] = true.into(),
            Extra::Merger { searches, has_list } => {
                (config["back"], config["members"], config["search"]) = ("merge".into(), members(0), searches.into());
                config["membersGrant"] = has_list.then_some(MEMBERS).into();
            }
        }
        if self.shape == 6 {
            config["edge"] = true.into();
        } else if self.has_roles && config["front"] == "http" {
            (config["roles"], config["callersGrant"]) = (true.into(), CALLERS.into());
        }
        if self.has_reports {
            config["reports"] = json!({
                "grant": REPORTS, "requests": true, "arguments": true, "audit": true, "sampleRate": 0.5, "asks": true
            });
        }
        config
    }
}

/// One of the lines that the host may write to a channel of `grant`.
pub fn news(grant: u32, number: u8) -> Value {
    match grant {
        CALLERS => {
            let deny = [format!("*/{DENIED_TOOL}")];
            let rights = [
                json!(null),
                json!({"allow": ["*/a", "*/file:*"], "deny": deny}),
                json!({"allow": ["*"], "deny": deny, "rates": [[2, 60]], "inFlight": 1, "sessions": 1}),
                json!({"allow": ["*"], "deny": deny}),
            ];
            json!({"caller": number % 2, "rights": pick(&rights, number / 2)})
        }
        REPORTS => json!({"refuse": (number % 3 == 1).then_some("no audit"), "restart": number % 3 == 2}),
        _ => members(number),
    }
}

pub fn catalog(is_filled: bool) -> Value {
    let answers = json!({
        format!("initialize legacy \"{LEGACY}\""): initialize_result(&json!(0)),
        "tools/list legacy ": result(&json!(0), tools(&["a", DENIED_TOOL])),
    });
    json!({"version": 1, "answers": is_filled.then_some(answers)})
}

fn members(number: u8) -> Value {
    let [first, bare, changed, unconnected] = [
        json!({"name": "m", "prefix": "m", "grant": FIRST_MEMBER}),
        json!({"name": "n", "prefix": "", "grant": FIRST_MEMBER + 1}),
        json!({"name": "m", "prefix": "m", "grant": FIRST_MEMBER + 2}),
        json!({"name": "m", "prefix": "m", "grant": FIRST_MEMBER + 3, "connect": "http://bridge/connect"}),
    ];
    pick(&[json!([]), json!([unconnected, bare]), json!([changed]), json!([first, bare])], number).unwrap()
}
