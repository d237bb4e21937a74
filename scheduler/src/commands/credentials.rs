//! Tokens and signing keys. Secrets and randomness come from the caller.

use std::sync::Arc;

use jiff::SignedDuration;
use usher_registry::{Edit, SigningKey, Token};
use usher_routing::{Code, Failure};
use usher_targets::{Name, RunnerId};

use crate::invocation::after;
use crate::{Detail, EventKind, Scheduler};

/// A replaced key stays published for far longer than any job token that it signed is valid.
const OLD_KEY_KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);

impl Scheduler {
    /// Stores a token under the hash of its secret.
    pub fn add_token(&mut self, hash: String, token: Arc<Token>, by: &str) -> Result<(), Failure> {
        if let Some(name) =
            token.enrollment.as_ref().filter(|name| self.registry.enrollment(&token.owner, name).is_none())
        {
            return Err(Failure::new(Code::NotFound, format!("{} has no enrollment \"{name}\"", token.owner)));
        }
        if !token.owner.is_system() {
            self.check_budget(&token.owner)?;
        }
        self.edit(vec![Edit::Token(hash, Some(token.clone()))]).map_err(|refused| refused.invalid)?;
        self.record(
            EventKind::TokenCreated,
            &token.owner,
            &token.id,
            Detail { by: Some(by.to_owned()), ..Detail::default() },
        );
        Ok(())
    }

    /// Removes the tokens that `chosen` picks, and closes the streams and polls that they opened.
    pub fn revoke_tokens(&mut self, chosen: impl Fn(&Token) -> bool, by: &str) -> Result<Vec<Arc<Token>>, Failure> {
        let found = self.registry.tokens().iter().filter(|(_, token)| chosen(token));
        let (edits, tokens): (Vec<_>, Vec<_>) =
            found.map(|(hash, token)| (Edit::Token(hash.clone(), None), token.clone())).unzip();
        if edits.is_empty() {
            return Ok(tokens);
        }
        self.edit(edits).map_err(|refused| refused.invalid)?;
        tokens.iter().for_each(|token| self.record_revocation(token, by));
        let ids: foldhash::HashSet<&Name> = tokens.iter().map(|token| &token.id).collect();
        let opened =
            self.sessions.iter().filter(|(_, s)| s.link.as_ref().is_some_and(|link| ids.contains(&link.token)));
        for runner in opened.map(|(id, _)| id.clone()).collect::<Vec<RunnerId>>() {
            self.close_link(&runner, Some(Failure::new(Code::Unauthenticated, "the token has been revoked")));
        }
        self.settle();
        Ok(tokens)
    }

    pub(crate) fn record_revocation(&mut self, token: &Token, by: &str) {
        let about = Detail { by: Some(by.to_owned()), ..Detail::default() };
        self.record(EventKind::TokenRevoked, &token.owner, &token.id, about);
    }

    /// Makes a new key the one that signs, and drops those that were replaced long enough ago.
    pub fn rotate_key(&mut self, id: Name, seed: [u8; 32], by: &str) -> Result<(), Failure> {
        let keys = self.registry.keys();
        let settled =
            keys.values().map(|key| key.created_at).filter(|&made| after(made, OLD_KEY_KEPT_FOR) <= self.now).max();
        let old =
            keys.iter().filter(|(_, key)| Some(key.created_at) < settled).map(|(id, _)| Edit::Key(id.clone(), None));
        let newest = keys.values().map(|key| after(key.created_at, SignedDuration::from_millis(1))).max();
        let key = SigningKey { seed, created_at: newest.map_or(self.now, |newest| newest.max(self.now)) };
        self.edit(old.chain([Edit::Key(id.clone(), Some(key))]).collect()).map_err(|refused| refused.invalid)?;
        self.record(
            EventKind::KeyRotated,
            &usher_targets::Owner::system(),
            id,
            Detail { by: Some(by.to_owned()), ..Detail::default() },
        );
        Ok(())
    }
}
