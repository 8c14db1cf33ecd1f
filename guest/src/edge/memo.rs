//! What one replica leaves for the next ones on the same machine: whether the server has sessions. That saves
//! a request that has no session the probe for the server's era.

use std::cell::Cell;
use std::time::Duration;

use crate::io::Instant;

/// After this long the server is asked again, since it may have been upgraded.
const LIFETIME: Duration = Duration::from_secs(60);
const WITH_SESSIONS: &str = "sessions";
const WITHOUT_SESSIONS: &str = "requests";

pub(super) struct Memo {
    /// As it was given. None where nobody would keep one.
    given: Option<String>,
    update: Cell<Option<String>>,
}

impl Memo {
    pub(super) fn new(given: Option<&str>) -> Self {
        Self { given: given.map(Into::into), update: Cell::new(None) }
    }

    pub(super) fn has_sessions(&self, now: Instant) -> Option<bool> {
        let (kind, expires) = self.given.as_ref()?.split_once(' ')?;
        (expires.parse::<u64>().ok()? > now.as_secs()).then_some(kind == WITH_SESSIONS)
    }

    /// What was only assumed does not last any longer for that.
    pub(super) fn learn(&self, now: Instant, has_sessions: bool) {
        if self.has_sessions(now).is_none() {
            let kind = if has_sessions { WITH_SESSIONS } else { WITHOUT_SESSIONS };
            self.update.set(Some(format!("{kind} {}", (now + LIFETIME).as_secs())));
        }
    }

    /// The server has refused a request, perhaps because the memo is wrong.
    pub(super) fn doubt(&self, now: Instant) {
        if self.has_sessions(now).is_some() {
            self.update.set(Some(String::new()));
        }
    }

    pub(super) fn take_update(&self) -> Option<String> {
        self.update.take().filter(|_| self.given.is_some())
    }
}
