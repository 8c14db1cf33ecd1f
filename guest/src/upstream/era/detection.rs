//! One attempt to learn the server's era, from its replies to `initialize` and `server/discover`.
//!
//! Silence decides nothing, since a server that is slow to start is silent too. A successful
//! `initialize` outweighs the probe, because a server of both eras may keep to the legacy one from
//! then on; a second probe finds out whether it does.

use std::time::Duration;

use super::opening_requests::OpeningRequests;
use super::settings::Settings;
use crate::ids::{UpstreamId, UpstreamTimer};
use crate::io::{Instant, Io, Timer};
use crate::json::{Document, Json, quote};
use crate::upstream::server::{Era, ServerInfo};
use crate::wire::{Fault, Key, Message, Method, code, mcp};

/// How long one opening request may go unanswered before the other is sent, or once the other has been
/// answered.
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(1);
/// How long a legacy client's `initialize` goes alone. A probe may kill a legacy process that is only slow to start.
const WAIT_FOR_INITIALIZE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Plan {
    /// Both at once: nothing is faster for a process that is still starting.
    Both,
    ProbeFirst,
    InitializeFirst,
    /// The same, but silence brings no probe: one may have ended this server's last run.
    InitializeUntilRefused,
    Only(Era),
}

enum Attempt {
    Unsent,
    Pending(Key),
    Accepted(Message),
    Refused(Fault),
}

pub(in crate::upstream) struct Detection {
    upstream: UpstreamId,
    is_remote: bool,
    plan: Plan,
    openers: OpeningRequests,
    initialize: Attempt,
    probe: Attempt,
    second_probe: Attempt,
    probe_was_retried: bool,
    wait_ends: Option<Instant>,
    limit: Duration,
    deadline: Instant,
    timer: Timer,
    to_send: Vec<Message>,
    pub(super) sent_initialized: bool,
}

impl Detection {
    pub(super) fn begin(
        io: &mut Io,
        upstream: UpstreamId,
        settings: &Settings,
        plan: Plan,
        openers: OpeningRequests,
    ) -> Self {
        let (mut timer, limit) = (io.timer(upstream.timer(UpstreamTimer::Handshake)), settings.handshake_timeout);
        let mut detection = Self {
            upstream,
            is_remote: settings.is_remote,
            plan,
            openers,
            initialize: Attempt::Unsent,
            probe: Attempt::Unsent,
            second_probe: Attempt::Unsent,
            probe_was_retried: false,
            wait_ends: match plan {
                Plan::ProbeFirst => Some(timer.after(WAIT_FOR_ANSWER)),
                Plan::InitializeFirst => Some(timer.after(WAIT_FOR_INITIALIZE.min(limit / 2))),
                _ => None,
            },
            limit,
            deadline: timer.after(limit),
            timer,
            to_send: Vec::new(),
            sent_initialized: false,
        };
        if matches!(plan, Plan::Both | Plan::ProbeFirst | Plan::Only(Era::Modern)) {
            detection.probe = detection.send_probe(io);
        }
        if !matches!(plan, Plan::ProbeFirst | Plan::Only(Era::Modern)) {
            detection.send_initialize(io);
        }
        detection
    }

    /// Gives back a message that is no reply to this handshake.
    pub(in crate::upstream) fn handle_message(&mut self, io: &mut Io, message: Message) -> Option<Message> {
        let answered = message.answered();
        let awaits = |attempt: &Attempt| matches!(attempt, Attempt::Pending(key) if Some(key) == answered.as_ref());
        if awaits(&self.initialize) {
            self.initialize = match message.fault() {
                Some(fault) => Attempt::Refused(fault),
                // A modern server may go through the motions, and name a revision that has no handshake.
                None if matches!(self.plan, Plan::InitializeFirst | Plan::InitializeUntilRefused)
                    && names_modern(&message, "result")
                    && !names_modern(&self.openers.initialize, "params") =>
                {
                    Attempt::Refused(Fault::new(code::UNSUPPORTED_VERSION, "the server speaks only modern revisions"))
                }
                None if message.get(&["result"]).is_some_and(Json::is_object) => Attempt::Accepted(message),
                None => {
                    Attempt::Refused(Fault::new(code::BAD_REPLY, "the server's answer to initialize is not an object"))
                }
            };
        } else if awaits(&self.probe) {
            self.probe = self.judge_probe(io, message);
        } else if awaits(&self.second_probe) {
            self.second_probe = self.judge_probe(io, message);
        } else {
            return Some(message);
        }
        self.wait_ends = None;
        None
    }

    pub(in crate::upstream) fn take_messages(&mut self) -> impl Iterator<Item = Message> {
        self.to_send.drain(..)
    }

    pub(super) fn send_initialized(&mut self) {
        self.to_send.push(Message::notification(Method::Initialized, "{}"));
        self.sent_initialized = true;
    }

    /// What to try at once if the server exits now, in case our requests were the cause.
    pub(super) fn plan_after_exit(&self) -> Option<Plan> {
        match (&self.probe, self.plan) {
            (Attempt::Accepted(_), Plan::Both | Plan::ProbeFirst) => Some(Plan::Only(Era::Modern)),
            (_, Plan::Both | Plan::ProbeFirst) => Some(Plan::InitializeUntilRefused),
            (Attempt::Pending(_), Plan::InitializeFirst) if !matches!(self.initialize, Attempt::Refused(_)) => {
                Some(Plan::InitializeUntilRefused)
            }
            _ => None,
        }
    }

    /// The verdict, if there is one yet. Otherwise this may send the next request.
    pub(super) fn advance(&mut self, io: &mut Io) -> Option<Result<ServerInfo, Fault>> {
        use Attempt::{Accepted, Pending, Refused, Unsent};

        let is_overdue = self.wait_ends.is_some_and(|at| self.timer.is_due(io.after_login(at, WAIT_FOR_ANSWER)));
        let is_late = self.timer.is_due(io.after_login(self.deadline, self.limit));
        let is_remote = self.is_remote;
        let may_ask_again = !matches!(self.plan, Plan::Only(_));
        match (&self.initialize, &self.probe, &self.second_probe) {
            (Accepted(answer), _, Accepted(_)) => return Some(Ok(self.server(Era::Dual, Some(answer)))),
            (Accepted(_), Accepted(_), Unsent) if !self.openers.is_verbatim => {
                self.send_initialized();
                self.second_probe = self.send_probe(io);
            }
            (Accepted(_), _, Pending(_)) if !is_overdue => {}
            // The process has yet to show that it survives the probe, before its client relies on it.
            (Accepted(_), Pending(_), _) if !is_overdue && self.openers.is_verbatim && !is_remote => {}
            (Accepted(answer), ..) => return Some(Ok(self.server(Era::Legacy, Some(answer)))),
            (Pending(_), Accepted(_), _) if !is_overdue => {}
            (initialize, Accepted(answer), _) => {
                // Its exchange would stay open for good.
                if let (Pending(_), Some(id)) = (initialize, self.openers.initialize.id().filter(|_| is_remote)) {
                    self.to_send.push(Message::cancellation(&id, "the server is modern"));
                }
                return Some(Ok(self.server(Era::Modern, Some(answer))));
            }

            (Refused(fault), Unsent, _) if may_ask_again && may_be_modern(fault) => self.probe = self.send_probe(io),
            (Refused(fault), Pending(_), _) if !is_late && (!is_overdue || is_remote || must_answer_probe(fault)) => {}
            // A modern server that lacks `server/discover`. Its clients can do without.
            (Refused(fault), Refused(probe), _) if is_modern_error(fault) && probe.code == code::METHOD_NOT_FOUND => {
                return Some(Ok(self.server(Era::Modern, None)));
            }
            (Refused(fault), ..) if self.openers.is_verbatim => return Some(Err(fault.clone())),
            (Unsent, Refused(fault), _) if may_ask_again && !says_nothing_of_era(fault) => self.send_initialize(io),
            (Refused(fault), ..) | (Unsent, Refused(fault), _) => return Some(Err(explain(fault))),

            _ if is_late => {
                let reason = "timed out waiting for the server to initialize (--init-timeout, --timeout)";
                return Some(Err(Fault::new(code::TIMED_OUT, reason)));
            }
            (Unsent, Pending(_), _) if is_overdue && may_ask_again => self.send_initialize(io),
            (Pending(_), Unsent, _) if is_overdue && self.plan == Plan::InitializeFirst => {
                self.probe = self.send_probe(io);
            }
            _ => return None,
        }
        if is_overdue || self.wait_ends.is_none() {
            self.wait_ends = Some(self.timer.after(WAIT_FOR_ANSWER));
        }
        None
    }

    fn send_initialize(&mut self, io: &mut Io) {
        let own_id = self.openers.initialize.id().filter(|_| self.openers.is_verbatim);
        let id = own_id.unwrap_or_else(|| io.new_id(self.upstream));
        self.openers.initialize = self.openers.initialize.clone().with_id(&id);
        self.to_send.push(self.openers.initialize.clone());
        self.initialize = Attempt::Pending(id.key());
    }

    fn send_probe(&mut self, io: &mut Io) -> Attempt {
        let id = io.new_id(self.upstream);
        self.to_send.push(self.openers.probe.clone().with_id(&id));
        Attempt::Pending(id.key())
    }

    fn judge_probe(&mut self, io: &mut Io, answer: Message) -> Attempt {
        let Some(fault) = answer.fault() else {
            // Some legacy servers answer any unknown method with an empty result.
            return match modern_version(answer.get(&["result", "supportedVersions"])) {
                Some(_) => Attempt::Accepted(answer),
                None => Attempt::Refused(Fault::new(code::BAD_REPLY, "the server lists no modern revision")),
            };
        };
        match modern_version(answer.get(&["error", "data", "supported"])) {
            Some(version) if fault.code == code::UNSUPPORTED_VERSION && !self.probe_was_retried => {
                self.probe_was_retried = true;
                self.openers.probe.set(&["params", "_meta", mcp::VERSION], &quote(&version));
                self.send_probe(io)
            }
            _ => Attempt::Refused(fault),
        }
    }

    fn server(&self, era: Era, answer: Option<&Message>) -> ServerInfo {
        let result = answer.and_then(|answer| answer.get(&["result"]));
        ServerInfo {
            era,
            is_era_certain: match &self.probe {
                Attempt::Accepted(_) => era == Era::Modern,
                Attempt::Refused(fault) => era == Era::Legacy && knows_no_modern(fault),
                Attempt::Unsent | Attempt::Pending(_) => false,
            },
            description: Document::trusted(result.map_or(r#"{"capabilities":{"tools":{}}}"#, Json::text)),
            verbatim: answer.filter(|_| self.openers.is_verbatim && era != Era::Modern).cloned(),
            version: modern_version(result.and_then(|result| result.get("supportedVersions")))
                .unwrap_or_else(|| mcp::MODERN.to_owned()),
        }
    }
}

/// The oldest modern revision in a list, which is the nearest to ours.
fn modern_version(versions: Option<Json>) -> Option<String> {
    versions?.items().filter_map(Json::as_str).filter(|name| mcp::is_modern_revision(name)).min().map(Into::into)
}

fn names_modern(message: &Message, holder: &str) -> bool {
    message.string(&[holder, "protocolVersion"]).is_some_and(|name| mcp::is_modern_revision(&name))
}

fn is_modern_error(fault: &Fault) -> bool {
    matches!(fault.code, code::UNSUPPORTED_VERSION | code::HEADER_MISMATCH)
}

/// A legacy process that had its reasons to refuse `initialize` may never answer the probe. Any
/// other server will, however slow it is.
fn must_answer_probe(refusal: &Fault) -> bool {
    let sounds_modern = refusal.code == code::METHOD_NOT_FOUND
        || ["_meta", mcp::MODERN].iter().any(|word| refusal.message.contains(word));
    is_modern_error(refusal) || sounds_modern
}

/// Whether the probe was refused for what it is, and not for what it held or for a passing fault.
fn knows_no_modern(fault: &Fault) -> bool {
    let message = fault.message.to_ascii_lowercase();
    let is_about_handshake =
        ["session", "not initialized", "protocol version"].iter().any(|words| message.contains(words));
    fault.code == code::METHOD_NOT_FOUND || (matches!(fault.code, code::INVALID_REQUEST | -32000) && is_about_handshake)
}

fn says_nothing_of_era(fault: &Fault) -> bool {
    matches!(fault.code, code::UNREACHABLE | code::UNAUTHORIZED | code::OVERLOADED)
}

fn may_be_modern(fault: &Fault) -> bool {
    !says_nothing_of_era(fault) && !matches!(fault.code, code::BAD_REPLY | code::CONNECTION_LOST | code::TOO_LARGE)
}

/// The server's refusal of our own handshake, for a client that never sent it.
fn explain(fault: &Fault) -> Fault {
    if fault.is_ours() {
        return fault.clone();
    }
    Fault::new(code::UNREACHABLE, format!("the server refused to initialize: {} ({})", fault.message, fault.code))
}
