//! What only the `edge` verb has.

pub(crate) struct EdgeOptions {
    /// The keys that seal session ids, with commas between.
    pub(crate) secret: Option<String>,
    pub(crate) forwards_auth: bool,
}

impl EdgeOptions {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        self.secret.iter().flat_map(|keys| keys.split([',', '\n'])).map(|key| key.trim().to_owned())
    }
}
