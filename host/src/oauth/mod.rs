//! OAuth for a remote back end: finding the authorization server, logging in, and keeping the tokens.
//!
//! ```text
//! token_source → renewal → discovery → provider
//!                   ├→ browser → code_flow, callback, opener
//!                   │     ↓
//!                   ├→ login → registration, token_client → token_endpoint → http
//!                   └→ store → record
//! ```
//!
//! A `TokenSource` is all that a request touches. Everything behind it runs on a thread of its own, and
//! only when a token is refused or about to expire.
//!
//! `web` and `openid` are logins whose browser comes back to a page of `--login`.

mod browser;
mod callback;
mod callback_ports;
mod challenge;
mod code_flow;
mod discovery;
mod http;
mod issuer_error;
mod login;
mod logout;
mod opener;
mod openid;
mod provider;
mod record;
mod registration;
mod renewal;
mod scopes;
mod store;
mod token_client;
mod token_endpoint;
mod token_source;
mod web;
mod www_authenticate;

pub(crate) use challenge::Challenge;
pub(crate) use logout::log_out;
pub(crate) use openid::{OpenIdClient, OpenIdRound};
pub(crate) use renewal::{Account, LOGIN_FAILED, RenewalError, RenewalRequest, finish_refreshes};
pub(crate) use store::folder as token_folder;
pub(crate) use token_source::{BearerToken, TokenSource};
