//! Signing in at the OpenID Connect provider of `--login-issuer`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use crate::access::authorizations::Person;
use crate::access::tokens::{Claims, KeyCache};
use crate::config::listener::TokenPolicy;
use crate::config::login::ProviderOptions;
use crate::oauth::{OpenIdClient, OpenIdRound};

const KEY_REFRESH: Duration = Duration::from_secs(3600);

pub(crate) struct Provider {
    pub(crate) options: ProviderOptions,
    pub(crate) client: OpenIdClient,
    keys: KeyCache,
}

impl Provider {
    pub(super) fn start(options: ProviderOptions, redirect: Url) -> Result<Self> {
        let policy = TokenPolicy { issuer: options.issuer.clone(), key_refresh: KEY_REFRESH, ..TokenPolicy::default() };
        let (client, keys) = (OpenIdClient::new(&options, redirect)?, KeyCache::start(&policy, "--login-issuer")?);
        Ok(Self { options, client, keys })
    }

    /// `answer` gives the parameters with which the browser has come back.
    pub(crate) async fn finish<'a>(
        &self,
        round: &OpenIdRound,
        answer: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Person> {
        let ProviderOptions { issuer, client, groups_claim, .. } = &self.options;
        let tokens = self.client.finish(round, answer).await?;
        let claims =
            Claims::verify_id_token(&tokens.id_token, issuer, &client.client_id, &round.nonce, &self.keys).await?;
        let mut subject = claims.subject(groups_claim).context("the ID token has no subject")?;
        // By the standard, a provider may leave all but `sub` out of the ID token.
        if !claims.has(groups_claim) {
            let info = self.client.user_info(&tokens).await.context("cannot ask the provider for your groups")?;
            if let Some(told) = Claims(info).subject(groups_claim) {
                ensure!(told.id == subject.id, "the provider's user info is about somebody else");
                subject.groups = told.groups;
            }
        }
        Ok(Person { subject, provider: Some(issuer.clone()) })
    }
}
