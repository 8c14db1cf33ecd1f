//! Which responses are redirects, and what request follows one. [`crate::url`] says where it may go.
//!
//! This is the Fetch standard's HTTP-redirect fetch, but for 301 and 302. There a browser turns a POST into a GET,
//! which would lose the message.

pub const MAX_REDIRECTS: usize = 10;
/// They describe a request's body, and are dropped with it.
pub const BODY_HEADERS: [&str; 4] = ["content-encoding", "content-language", "content-location", "content-type"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Redirect {
    /// The request has not run. Send it again, as it is, to the new location.
    Moved,
    /// The request has run. GET its outcome, with no body and none of [`BODY_HEADERS`]. Whatever happens to that
    /// GET, the first request must not be sent again.
    SeeOther,
}

impl Redirect {
    pub fn of(status: u16) -> Option<Self> {
        match status {
            301 | 302 | 307 | 308 => Some(Self::Moved),
            303 => Some(Self::SeeOther),
            _ => None,
        }
    }
}
