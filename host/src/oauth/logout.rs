//! Deletes and revokes the tokens for a server.

use anyhow::Result;
use tracing::warn;

use super::record::StoredLogin;
use super::renewal::Account;
use super::store::TokenStore;
use super::token_client::TokenClient;
use crate::config::oauth::OAuthOptions;
use crate::config::target::Target;
use crate::os::runtime::block_on;

/// Returns whether there was a login. The tokens are deleted even if they cannot be revoked.
pub(crate) fn log_out(target: &Target, options: &OAuthOptions) -> Result<bool> {
    let (account, stores) = (Account::new(target, options), TokenStore::all_of(target, options)?);
    let (mut was_logged_in, mut outcome) = (false, Ok(()));
    for store in &stores {
        let deleted = block_on(async {
            let _lock = account.lock(store, false).await?;
            let login = store.load().login.filter(|login| login.tokens.is_some());
            store.delete()?;
            was_logged_in |= login.is_some();
            if let Err(error) = revoke(&account, login).await {
                warn!("the tokens are deleted, but could not be revoked: {error:#}");
            }
            anyhow::Ok(())
        })?;
        outcome = outcome.and(deleted);
    }
    outcome.map(|()| was_logged_in)
}

pub(super) async fn revoke(account: &Account, login: Option<StoredLogin>) -> Result<()> {
    let Some(login @ StoredLogin { tokens: Some(tokens), issuer, address_scope, .. }) = &login else { return Ok(()) };
    let (http, client) = (&account.http(*address_scope), &account.client_of(login));
    TokenClient { http, issuer, client, resource: None, uses_id_token: false }.revoke(tokens).await
}
