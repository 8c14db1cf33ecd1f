//! Who is to see the traffic.

use std::path::PathBuf;

#[derive(Clone, Default)]
pub(crate) struct ObserverOptions {
    pub(crate) trace: bool,
    pub(crate) record: Option<PathBuf>,
    pub(crate) devtools: Option<BrowserChoice>,
}

/// The user's preference, if any.
#[derive(Clone, Default)]
pub(crate) struct BrowserChoice {
    pub(crate) name: Option<String>,
    pub(crate) path: Option<PathBuf>,
}

impl ObserverOptions {
    pub(crate) fn want_traffic(&self) -> bool {
        self.trace || self.want_stderr()
    }

    pub(crate) fn want_stderr(&self) -> bool {
        self.record.is_some() || self.devtools.is_some()
    }
}
