//! Where a request to the sandbox's proxy asks to go, and how it is then addressed.

use hyper::http::uri::InvalidUri;
use hyper::{Method, Uri};
use reqwest::Url;

/// A tunnel counts as https, whatever it carries.
pub(super) fn origin(method: &Method, uri: &Uri) -> Option<Url> {
    let is_tunnel = method == Method::CONNECT;
    let port = uri.port_u16().or((!is_tunnel).then_some(80))?;
    let scheme = if is_tunnel { "https" } else { uri.scheme_str().filter(|scheme| *scheme == "http")? };
    // No name is longer.
    Url::parse(&format!("{scheme}://{}:{port}", uri.host().filter(|host| host.len() <= 255)?)).ok()
}

/// Another proxy needs the whole URL. Only the path is taken from `uri`.
pub(super) fn onward(uri: &Uri, origin: &Url, is_to_proxy: bool) -> Result<Uri, InvalidUri> {
    let start = if is_to_proxy { origin.origin().ascii_serialization() } else { String::new() };
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    Uri::try_from(format!("{start}{}{path}", if path.starts_with('/') { "" } else { "/" }))
}
