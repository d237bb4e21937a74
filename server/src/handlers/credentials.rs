use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use usher_input::Invalid;
use usher_proto::Jwks;
use usher_proto::calls::{CreateToken, CreatedToken, ListTokens, RevokeToken, RotateKey, Tokens, WhoAmI};
use usher_registry::{CallerContext, Role, Token};
use usher_routing::{Code, Failure};

use super::Handle;
use crate::access::Principal;
use crate::app::App;
use crate::secrets;

fn check(token: &Token, app: &App) -> Result<(), Failure> {
    let (context, is_caller) = (&token.context, token.roles.contains(&Role::Caller));
    usher_targets::within_limit(token.roles.len(), "roles")?;
    let (field, message) = if token.roles.is_empty() == token.enrollment.is_none() {
        ("roles", "give roles, or for a runner's token an enrollment, but not both")
    } else if is_caller && context.subject.is_none() {
        ("context.subject", "a caller token acts as one subject; name it, such as --subject agent:trainer")
    } else if is_caller && token.roles.iter().any(|role| matches!(role, Role::Admin | Role::Router)) {
        ("roles", "admin and router act for any subject, which would undo what caller fixes; choose one")
    } else if !is_caller && *context != (CallerContext { subject: context.subject.clone(), ..CallerContext::default() })
    {
        ("context", "only a caller token is confined to a space, environment, surface, workflow or attributes")
    } else if context.space.as_ref().is_some_and(|space| space.owner() != token.owner) {
        ("context.space", "the space must be within the token's owner")
    } else {
        return app.limits.check_side_payload("attributes", context.attributes.as_ref());
    };
    Err(Invalid::field(field, message).into())
}

impl Handle for CreateToken {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<CreatedToken, Failure> {
        if self.ttl_seconds == Some(0) {
            return Err(
                Invalid::field("ttlSeconds", "a token lasts at least 1 second; leave it out for no expiry").into()
            );
        }
        let now = Timestamp::now();
        let mut token = Token {
            id: secrets::new_name("token")?,
            name: self.name,
            owner: self.owner.unwrap_or_else(|| who.token.owner.clone()),
            roles: self.roles,
            enrollment: self.enrollment,
            context: self.context,
            created_at: now,
            expires_at: self.ttl_seconds.map(|ttl| now + SignedDuration::from_secs(ttl.into())),
        };
        who.check_mint(&mut token)?;
        check(&token, app)?;
        let (secret, by) = (secrets::new_secret()?, who.token.actor());
        let (hash, stored) = (secrets::hash(&secret), Arc::new(token.clone()));
        app.writer.call(&who.token.owner, move |core| core.scheduler.add_token(hash, stored, &by)).await?;
        Ok(CreatedToken { token: secret, details: token })
    }
}

impl Handle for ListTokens {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Tokens, Failure> {
        let is_listed =
            |token: &&Arc<Token>| who.manages(token) && self.owner.as_ref().is_none_or(|owner| *owner == token.owner);
        let mut tokens: Vec<_> =
            app.registry().tokens().values().filter(is_listed).map(|token| Token::clone(token)).collect();
        tokens.sort_by(|a, b| (&a.owner, a.created_at).cmp(&(&b.owner, b.created_at)));
        Ok(Tokens { tokens })
    }
}

impl Handle for RevokeToken {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Token, Failure> {
        let (id, revoker) = (self.id.clone(), who.clone());
        let revoke = move |core: &mut crate::writer::Core| {
            core.scheduler.revoke_tokens(|token| token.id == id && revoker.manages(token), &revoker.token.actor())
        };
        // Never shed: an overload may be the very reason for the revocation.
        let pass = crate::writer::Pass::Urgent(who.token.owner.clone());
        let revoked = app.writer.run(pass, Default::default(), revoke).await?.pop().map(Arc::unwrap_or_clone);
        revoked.ok_or_else(|| {
            Failure::new(
                Code::NotFound,
                format!("there is no token \"{}\"; `usher token list` shows their ids", self.id),
            )
        })
    }
}

impl Handle for WhoAmI {
    async fn handle(self, _: &Arc<App>, who: &Principal) -> Result<Token, Failure> {
        Ok(Token::clone(&who.token))
    }
}

impl Handle for RotateKey {
    async fn handle(self, app: &Arc<App>, who: &Principal) -> Result<Jwks, Failure> {
        let (id, seed, by) = (secrets::new_name("key")?, secrets::random()?, who.token.actor());
        app.writer.call(&who.token.owner, move |core| core.scheduler.rotate_key(id, seed, &by)).await?;
        Ok(app.signer.public_keys())
    }
}
