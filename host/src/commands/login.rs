//! `login` and `logout`.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use hyper::header::{ACCEPT, CONTENT_TYPE};
use tracing::info;

use crate::config::oauth::OAuthOptions;
use crate::config::target::Target;
use crate::net::urls::{self, bare};
use crate::oauth::{self, Account, Challenge, RenewalError};
use crate::os::clock::now_ms;
use crate::os::runtime::block_on;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Logs in anew. What was stored stays until that has succeeded.
pub(crate) fn log_in(target: &Target, options: &OAuthOptions) -> Result<()> {
    let account = Account::new(target, options);
    block_on(async {
        let since = now_ms();
        match account.log_in_anew(since, fetch_challenge(target).await?).await {
            Ok(is_saved) => ensure!(is_saved, "the tokens could not be stored"),
            Err(RenewalError::NoOAuth) => {
                let is_in_clear = !options.allows_http && !urls::is_secure(&target.url);
                let advice = if is_in_clear { " over plain http without --allow-http" } else { "" };
                bail!("{} offers no OAuth login{advice}; if it takes a key, see --auth", bare(&target.url))
            }
            Err(RenewalError::Transient(reason) | RenewalError::Failed(reason)) => bail!(reason),
        }
        Ok(())
    })?
}

pub(crate) fn log_out(target: &Target, options: &OAuthOptions) -> Result<()> {
    let was_logged_in = oauth::log_out(target, options)?;
    info!("{} {}", if was_logged_in { "logged out of" } else { "not logged in to" }, bare(&target.url));
    Ok(())
}

/// Only a refusal says where the metadata is, and which scopes are needed. Neither request can do anything.
async fn fetch_challenge(target: &Target) -> Result<Challenge> {
    let (client, url) = (target.client(&target.url)?.timeout(PROBE_TIMEOUT).build()?, &target.url);
    let mut challenge = Challenge::default();
    for request in
        [client.post(url.clone()).header(CONTENT_TYPE, "application/json").body("{}"), client.get(url.clone())]
    {
        let request = request.header(ACCEPT, "application/json, text/event-stream").headers(target.headers.clone());
        let response = request
            .send()
            .await
            .map_err(|error| anyhow!("cannot reach {}: {}", bare(url), anyhow!(error.without_url()).root_cause()))?;
        challenge.peer = response.remote_addr().map(|address| address.ip());
        if let Some(challenge) = Challenge::of(&hyper::Response::from(response)) {
            return Ok(challenge);
        }
    }
    Ok(challenge)
}
