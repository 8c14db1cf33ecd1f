//! Which call the server is speaking of, when it does not say.

use super::pending_call::PendingCall;
use crate::wire::Key;

pub(super) enum Attribution<'a> {
    Nobody,
    Sole(&'a Key, &'a PendingCall),
    /// Several clients have calls that it could be about.
    Ambiguous,
}

/// The newest running call among `calls`, if all the candidates are of one client.
pub(super) fn attribute<'a>(calls: impl Iterator<Item = (&'a Key, &'a PendingCall)>) -> Attribution<'a> {
    let (mut attribution, mut client) = (Attribution::Nobody, None);
    for (key, call) in calls {
        let Some(requester) = call.candidate() else { continue };
        if *client.get_or_insert(requester.client) != requester.client {
            return Attribution::Ambiguous;
        }
        // A call that can carry a server request is preferred, then the newest.
        let rank = |call: &PendingCall| (call.is_running(), call.method.may_need_input(), call.opened);
        if !matches!(attribution, Attribution::Sole(_, best) if rank(best) > rank(call)) {
            attribution = Attribution::Sole(key, call);
        }
    }
    attribution
}
