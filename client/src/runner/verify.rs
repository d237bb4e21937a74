//! Job tokens: nothing of an assignment reaches a handler until its token has passed.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signature, Verifier as _, VerifyingKey};
use parking_lot::RwLock;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use usher_proto::calls::{Assignment, PublicKeys};
use usher_proto::{ISSUER, JobClaims, Jwk, Jwks};
use usher_routing::{Failure, InvocationId};
use usher_scheduler::input_hash;

use crate::Client;

/// A replica may be a moment behind the one that signed.
const FETCHES: usize = 3;
const BETWEEN_FETCHES: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refused {
    #[error("its key is not one that the server publishes")]
    UnknownKey,
    #[error("the server's keys cannot be read ({0})")]
    NoKeys(Failure),
    #[error("it has expired; check this runner's clock")]
    Expired,
    #[error("it is not an EdDSA JWT with a job's claims")]
    Malformed,
    #[error("its signature does not verify")]
    Forged,
    #[error("it is from another issuer")]
    Foreign,
    #[error("it is for another {0}")]
    Mismatch(&'static str),
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: String,
}

fn read_part<T: DeserializeOwned>(part: &str) -> Result<T, Refused> {
    BASE64.decode(part).ok().and_then(|json| serde_json::from_slice(&json).ok()).ok_or(Refused::Malformed)
}

/// What a token's signature covers, and the signature.
fn split(token: &str) -> Option<(&str, Signature)> {
    let (signed, signature) = token.rsplit_once('.')?;
    Some((signed, Signature::from_slice(&BASE64.decode(signature).ok()?).ok()?))
}

fn read_key(key: Jwk) -> Option<(String, VerifyingKey)> {
    Some((key.kid, BASE64.decode(key.x).ok()?.as_slice().try_into().ok()?))
}

/// The tokens that came in one message. Checking their signatures together takes less than half as long, which is why
/// this does not go through a JWT library.
pub(super) struct Bundle {
    tokens: Vec<String>,
    /// The key that signed them all, if one did.
    signer: OnceCell<Option<VerifyingKey>>,
}

impl Bundle {
    pub(super) fn new(tokens: Vec<String>) -> Self {
        Self { tokens, signer: OnceCell::new() }
    }

    fn is_all_signed_by(&self, key: VerifyingKey) -> bool {
        let parts = self.tokens.iter().map(|token| split(token).map(|(signed, mark)| (signed.as_bytes(), mark)));
        parts.collect::<Option<(Vec<_>, Vec<_>)>>().is_some_and(|(texts, signatures)| {
            ed25519_dalek::verify_batch(&texts, &signatures, &vec![key; texts.len()]).is_ok()
        })
    }

    /// False says nothing about `token`: any other may be at fault.
    async fn vouches_for(&self, token: &str, key: VerifyingKey) -> bool {
        self.tokens.len() > 1
            && *self.signer.get_or_init(async || self.is_all_signed_by(key).then_some(key)).await == Some(key)
            && self.tokens.iter().any(|held| held == token)
    }
}

pub(super) struct Verifier {
    client: Client,
    /// `OWNER/TARGET/NAME`.
    runner: String,
    keys: RwLock<HashMap<String, VerifyingKey>>,
    /// Of the many jobs that meet a new key together, one asks for it.
    fetching: tokio::sync::Mutex<()>,
}

impl Verifier {
    pub(super) fn new(client: Client, runner: &str) -> Self {
        Self { client, runner: runner.into(), keys: RwLock::default(), fetching: tokio::sync::Mutex::default() }
    }

    /// The claims of a token that the server signed.
    async fn open(&self, token: &str, bundle: &Bundle) -> Result<JobClaims, Refused> {
        let (signed, signature) = split(token).ok_or(Refused::Malformed)?;
        let (header, claims) = signed.split_once('.').ok_or(Refused::Malformed)?;
        let header: Header = read_part(header)?;
        let key = match self.key(&header.kid) {
            _ if header.alg != "EdDSA" => return Err(Refused::Malformed),
            Some(key) => key,
            None => Box::pin(self.fetch(&header.kid)).await?,
        };
        if !bundle.vouches_for(token, key).await {
            key.verify(signed.as_bytes(), &signature).map_err(|_| Refused::Forged)?;
        }
        read_part(claims)
    }

    pub(super) async fn verify(&self, assignment: &Assignment, bundle: &Bundle) -> Result<JobClaims, Refused> {
        let Assignment { job_token, ticket, context, input_json, .. } = assignment;
        let claims = self.open(job_token, bundle).await?;
        if claims.iss != ISSUER {
            return Err(Refused::Foreign);
        }
        // No leeway: a token's life already allows for the difference between clocks.
        if claims.exp < SystemTime::UNIX_EPOCH.elapsed().map_or(i64::MAX, |now| now.as_secs().cast_signed()) {
            return Err(Refused::Expired);
        }
        let is_its_id = |id: &InvocationId| *id == claims.invocation_id;
        let agreements = [
            ("runner", claims.aud == self.runner),
            ("invocation", is_its_id(&ticket.key.id) && context.invocation_id.as_ref().is_none_or(is_its_id)),
            ("attempt", claims.attempt == ticket.attempt),
            ("space", claims.space == context.space),
            ("capability", claims.capability == context.capability),
            ("subject", claims.sub == context.subject.as_ref().map(ToString::to_string)),
            ("input", claims.input_hash == input_hash(input_json) && context.input.is_none()),
        ];
        match agreements.into_iter().find(|(_, agrees)| !agrees) {
            Some((what, _)) => Err(Refused::Mismatch(what)),
            None => Ok(claims),
        }
    }

    fn key(&self, id: &str) -> Option<VerifyingKey> {
        self.keys.read().get(id).copied()
    }

    async fn fetch(&self, id: &str) -> Result<VerifyingKey, Refused> {
        for _ in 0..FETCHES {
            let turn = self.fetching.lock().await;
            if self.key(id).is_none() {
                let keys = self.published().await?.keys;
                *self.keys.write() = keys.into_iter().filter_map(read_key).collect();
            }
            if let Some(key) = self.key(id) {
                return Ok(key);
            }
            drop(turn);
            tokio::time::sleep(BETWEEN_FETCHES).await;
        }
        Err(Refused::UnknownKey)
    }

    /// Waits out a server that is away: that is no fault of the job, whose deadline bounds the wait.
    async fn published(&self) -> Result<Jwks, Refused> {
        loop {
            match self.client.call(&PublicKeys {}).await {
                Err(failure) if failure.is_retryable() => tokio::time::sleep(BETWEEN_FETCHES).await,
                answer => return answer.map_err(Refused::NoKeys),
            }
        }
    }
}
