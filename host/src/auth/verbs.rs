//! `login` and `logout`.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use hyper::header::{ACCEPT, CONTENT_TYPE};

use super::grants::Grants;
use super::record::Login;
use super::renewal::{Account, Held};
use super::store::Store;
use super::{Challenge, Need, Options, Setback, bare, now};
use crate::backs::Target;
use crate::block_on;
use crate::log::log;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Logs in anew. What was stored stays until that has succeeded.
pub(crate) fn log_in(target: &Target, options: &Options) -> Result<()> {
    let account = Account::new(target, options);
    block_on(async {
        let need = Need { since: now(), challenge: Some(provoke(target).await?), may_log_in: true };
        match account.renew(&need, &Held { is_unwanted: true, ..Held::default() }).await {
            Ok(_) => ensure!(account.store.is_saved(), "the tokens could not be stored"),
            Err(Setback::NoOAuth) => {
                let is_in_clear = !options.allows_http && !crate::urls::is_secure(&target.url);
                let advice = if is_in_clear { " over plain http without --allow-http" } else { "" };
                bail!("{} offers no OAuth login{advice}; if it takes a key, see --auth", bare(&target.url))
            }
            Err(Setback::Passing(reason) | Setback::Failed(reason)) => bail!(reason),
        }
        Ok(())
    })?
}

/// The tokens are deleted even if they cannot be revoked.
pub(crate) fn log_out(target: &Target, options: &Options) -> Result<()> {
    let (account, stores) = (Account::new(target, options), Store::all_of(target, options)?);
    let (mut was_logged_in, mut outcome) = (false, Ok(()));
    for store in &stores {
        let deleted = block_on(async {
            let _lock = account.lock(store, false).await?;
            let login = store.load().login.filter(|login| login.tokens.is_some());
            store.delete()?;
            was_logged_in |= login.is_some();
            if let Err(error) = revoke(&account, login).await {
                log!(Warn, "the tokens are deleted, but could not be revoked: {error:#}");
            }
            anyhow::Ok(())
        })?;
        outcome = outcome.and(deleted);
    }
    outcome?;
    log!(Info, "{} {}", if was_logged_in { "logged out of" } else { "not logged in to" }, bare(&target.url));
    Ok(())
}

async fn revoke(account: &Account, login: Option<Login>) -> Result<()> {
    let Some(login @ Login { tokens: Some(tokens), issuer, reach, .. }) = &login else { return Ok(()) };
    let (web, client) = (&account.web(*reach), &account.client_of(login));
    Grants { web, issuer, client, resource: None, uses_id_token: false }.revoke(tokens).await
}

/// Only a refusal says where the metadata is, and which scopes are needed. Neither request can do anything.
async fn provoke(target: &Target) -> Result<Challenge> {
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
        if let Some(challenge) = Challenge::of(&response) {
            return Ok(challenge);
        }
    }
    Ok(challenge)
}
