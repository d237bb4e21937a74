//! Who may do what. Every call passes [`authorize`] before its body is read, and a handler learns whose data it may
//! touch only from the [`Principal`] that comes out.

use std::sync::Arc;

use axum::http::{HeaderMap, header};
use jiff::Timestamp;
use usher_input::words::join;
use usher_proto::CallName;
use usher_registry::Role::{Admin, Caller, Operator, PolicyAuthor, Router, Viewer};
use usher_registry::{DocumentId, Kind, Role, Token};
use usher_routing::{Code, Context, Failure, Request, Text};
use usher_scheduler::{Invocation, SessionKey, Story, Summary, Trace};
use usher_targets::{Name, Owner};

use crate::app::App;
use crate::secrets;

/// Who may make a call at all. An `admin` passes every rule that names roles.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    Public,
    AnyToken,
    /// An enrollment's token, and no other.
    Runner,
    Roles(&'static [Role]),
    /// These roles, or any approver.
    RolesOrApprover(&'static [Role]),
    /// An `admin` of `system`, as the call reaches every org at once.
    SystemAdmin,
}

/// There is no catch-all arm, so a new call does not compile until it has a rule.
pub(crate) fn rule(call: CallName) -> Rule {
    use CallName::*;
    match call {
        PublicKeys => Rule::Public,
        WhoAmI => Rule::AnyToken,
        Route | RouteBatch | Dispatch | DispatchBatch | DispatchStream | Cancel => Rule::Roles(&[Router, Caller]),
        Explain => Rule::Roles(&[Router, Caller, Viewer, Operator, PolicyAuthor]),
        Check | Capabilities => Rule::Roles(&[Router, Caller, PolicyAuthor]),
        InspectPolicies => Rule::Roles(&[PolicyAuthor]),
        GetInvocation | WatchInvocation | ListInvocations | Why => {
            Rule::RolesOrApprover(&[Router, Caller, Viewer, Operator, PolicyAuthor])
        }
        ListEvents | WatchEvents => Rule::RolesOrApprover(&[Router, Viewer, Operator, PolicyAuthor]),
        Approve | Reject => Rule::RolesOrApprover(&[]),
        ListDocuments => Rule::Roles(&[Viewer, Operator, PolicyAuthor]),
        ListRoutes | Plan | Doctor | Demand | Overview => Rule::Roles(&[Viewer, Operator, PolicyAuthor]),
        Apply | Delete => Rule::Roles(&[Operator, PolicyAuthor]),
        Drain | Resume | Revoke | CreateToken | ListTokens | RevokeToken => Rule::Roles(&[Operator]),
        RotateKey | Backup => Rule::SystemAdmin,
        Work | Connect | Poll | Heartbeat | SendResult | Disconnect => Rule::Runner,
    }
}

/// The holder of a valid token.
#[derive(Debug, Clone)]
pub(crate) struct Principal {
    pub(crate) token: Arc<Token>,
    hash: String,
    /// What the call's headers say.
    pub(crate) trace: Option<Arc<Trace>>,
}

fn denied(message: impl Into<String>) -> Failure {
    Failure::new(Code::PermissionDenied, message)
}

/// The token behind an `Authorization` header.
pub(crate) fn authenticate(app: &App, headers: &HeaderMap) -> Result<Principal, Failure> {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, secret)) => Principal::with_hash(app, secrets::hash(secret.trim())),
        None => Err(Failure::new(Code::Unauthenticated, "this call needs the header \"Authorization: Bearer TOKEN\"")),
    }
}

pub(crate) fn authorize(app: &App, headers: &HeaderMap, call: CallName) -> Result<Principal, Failure> {
    let who = authenticate(app, headers)?;
    who.may_call(call).map(|()| Principal { trace: trace(headers), ..who })
}

fn trace(headers: &HeaderMap) -> Option<Arc<Trace>> {
    let mut parents = headers.get_all("traceparent").iter();
    let parent = parents.next().filter(|_| parents.next().is_none())?.to_str().ok()?;
    let state = headers.get_all("tracestate").iter().filter_map(|value| value.to_str().ok());
    Trace::from_headers(parent, state).map(Arc::new)
}

impl Principal {
    pub(crate) fn with_hash(app: &App, hash: String) -> Result<Self, Failure> {
        let unauthenticated =
            |why| Err(Failure::new(Code::Unauthenticated, format!("{why}; ask an admin for a new one")));
        match app.registry().tokens().get(&hash) {
            None => unauthenticated("the token is unknown, or has been revoked"),
            Some(token) if token.expires_at.is_some() && token.has_expired(Timestamp::now()) => {
                unauthenticated("the token has expired")
            }
            Some(token) => Ok(Self { token: token.clone(), hash, trace: None }),
        }
    }

    pub(crate) fn check_still_valid(&self, app: &App) -> Result<(), Failure> {
        Self::with_hash(app, self.hash.clone()).map(drop)
    }

    pub(crate) fn may_call(&self, call: CallName) -> Result<(), Failure> {
        let is_approver = self.token.roles.iter().any(|role| matches!(role, Role::Approver(_)));
        let needed = match rule(call) {
            Rule::Public | Rule::AnyToken => return Ok(()),
            Rule::Runner if self.token.enrollment.is_some() => return Ok(()),
            Rule::Roles(roles) if self.has(roles) => return Ok(()),
            Rule::RolesOrApprover(roles) if is_approver || self.has(roles) => return Ok(()),
            Rule::SystemAdmin if self.has(&[]) && self.token.owner.is_system() => return Ok(()),
            Rule::Runner => "an enrollment's token, from `usher enroll`".to_owned(),
            Rule::Roles(roles) => format!("one of the roles {}", join(roles.iter().chain([&Admin]), ", ")),
            Rule::RolesOrApprover(roles) => {
                format!("one of the roles {}, approver:ROLE", join(roles.iter().chain([&Admin]), ", "))
            }
            Rule::SystemAdmin => "an admin token of system".to_owned(),
        };
        let held = match &self.token.enrollment {
            Some(name) => format!("is of the enrollment {name}"),
            None => format!("has {}", join(&self.token.roles, ", ")),
        };
        Err(denied(format!("{call:?} needs {needed}; this token {held}")))
    }

    /// Whether the token is an `admin` or has one of `roles`.
    pub(crate) fn has(&self, roles: &[Role]) -> bool {
        self.token.roles.iter().any(|role| *role == Admin || roles.contains(role))
    }

    pub(crate) fn reaches(&self, owner: &Owner) -> bool {
        self.token.owner.is_system() || self.token.owner == *owner
    }

    /// For creating something. The refusal is the same whether or not the owner exists.
    pub(crate) fn check_reach(&self, owner: &Owner) -> Result<(), Failure> {
        self.reaches(owner).ok_or_else(|| denied(format!("this token reaches {} only, not {owner}", self.token.owner)))
    }

    /// Whose things a listing shows: `Some(None)` is everybody's, and `None` nobody's.
    pub(crate) fn listing_of(&self, asked: Option<Owner>) -> Option<Option<Owner>> {
        match asked {
            Some(owner) => self.reaches(&owner).then_some(Some(owner)),
            None => Some(Some(self.token.owner.clone()).filter(|owner| !owner.is_system())),
        }
    }

    /// Policy's documents are not for viewers, as they show which capabilities are hidden.
    pub(crate) fn may_read(&self, kind: Kind) -> Result<(), Failure> {
        let roles: &[Role] =
            if kind.of_policy().is_some() { &[PolicyAuthor] } else { &[Viewer, Operator, PolicyAuthor] };
        self.has(roles).ok_or_else(|| denied(format!("reading a {kind} needs the role {}", join(roles, " or "))))
    }

    /// Checks the role only. The owner is checked by [`Self::check_reach`] or [`Self::find_owner`].
    pub(crate) fn may_write(&self, kind: Kind) -> Result<(), Failure> {
        let role = if kind.of_policy().is_some() { PolicyAuthor } else { Operator };
        if kind == Kind::Quota && !self.token.owner.is_system() {
            return Err(denied("only a token of system may change a Quota"));
        }
        self.has(std::slice::from_ref(&role)).ok_or_else(|| denied(format!("changing a {kind} needs the role {role}")))
    }

    /// For changing something that exists. Another org's document answers exactly as a missing one does.
    pub(crate) fn find_owner(&self, id: &DocumentId) -> Result<(), Failure> {
        self.reaches(&id.owner.owner()).ok_or_else(|| usher_scheduler::no_such_document(id))
    }

    /// Whether the token acts only as the subject written in it.
    pub(crate) fn is_confined(&self) -> bool {
        self.token.roles.contains(&Caller) && !self.has(&[Router])
    }

    /// Checks a request against the token and, for a `caller`, fills in what the token fixes.
    pub(crate) fn bind_request(&self, request: &mut Request) -> Result<(), Failure> {
        if self.is_confined() && request.decision.is_some() {
            return Err(denied("a caller token cannot supply a decision; leave it out, and Usher decides"));
        }
        self.bind(&mut request.context)
    }

    pub(crate) fn bind<C>(&self, context: &mut Context<C>) -> Result<(), Failure> {
        fn fix<T: PartialEq + Clone>(field: &str, given: &mut Option<T>, fixed: &Option<T>) -> Result<(), Failure> {
            if given.is_some() && given != fixed {
                return Err(denied(format!(
                    "context.{field} is fixed by this caller token; give the token's, or leave it out"
                )));
            }
            given.clone_from(fixed);
            Ok(())
        }
        self.check_reach(&context.space.owner())?;
        if !self.is_confined() {
            return Ok(());
        }
        let fixed = &self.token.context;
        fix("space", &mut Some(context.space.clone()), &Some(self.space()))?;
        fix("subject", &mut context.subject, &fixed.subject)?;
        fix("environment", &mut context.environment, &Some(fixed.environment.clone().unwrap_or_default()))?;
        fix("surface", &mut context.surface, &fixed.surface)?;
        fix("workflow", &mut context.workflow, &fixed.workflow)?;
        fix("attributes", &mut context.attributes, &fixed.attributes)
    }

    pub(crate) fn space(&self) -> usher_targets::Space {
        self.token.context.space.clone().unwrap_or_else(|| self.token.owner.clone().into())
    }

    /// A caller's own invocations are those of its subject and space, so they survive a change of token.
    pub(crate) fn owns(&self, context: &Context) -> bool {
        self.has(&[Router])
            || (self.is_confined() && context.subject == self.token.context.subject && context.space == self.space())
    }

    /// The roles that the token may approve for; `None` is all.
    pub(crate) fn approver_roles(&self) -> Option<Vec<Name>> {
        let named = self
            .token
            .roles
            .iter()
            .filter_map(|role| if let Role::Approver(name) = role { Some(name.clone()) } else { None });
        (!self.has(&[])).then(|| named.collect())
    }

    /// Whether the token may see an invocation at all, and then whether it may see its input and output.
    fn sight(&self, context: &Context, approvals: &[usher_scheduler::Approval]) -> Option<bool> {
        let is_asked = |role: &Name| self.token.roles.contains(&Role::Approver(role.clone()));
        let sees_data = self.owns(context) || approvals.iter().flat_map(|approval| &approval.roles).any(is_asked);
        (self.reaches(&context.space.owner()) && (sees_data || self.has(&[Viewer, Operator, PolicyAuthor])))
            .then_some(sees_data)
    }

    /// What the token may know of an invocation.
    pub(crate) fn summary(&self, invocation: &Invocation) -> Option<Summary> {
        let sees_data = self.sight(invocation.context(), &invocation.approvals)?;
        let mut summary = invocation.summary();
        if !sees_data {
            summary.withhold_output();
        }
        Some(summary)
    }

    /// What the token may know of a story.
    pub(crate) fn story(&self, mut story: Story) -> Option<Story> {
        if !self.sight(&story.context, &story.approvals)? {
            story.withhold_data();
        }
        if !self.sees_stances() {
            story.withhold_stances();
        }
        Some(story)
    }

    pub(crate) fn sees_stances(&self) -> bool {
        self.has(&[PolicyAuthor])
    }

    /// An operator manages runners' tokens only.
    pub(crate) fn manages(&self, token: &Token) -> bool {
        self.reaches(&token.owner) && (self.has(&[]) || (token.enrollment.is_some() && self.has(&[Operator])))
    }

    /// Nobody can make a token stronger than their own, and that includes one that lasts longer.
    pub(crate) fn check_mint(&self, token: &mut Token) -> Result<(), Failure> {
        self.check_reach(&token.owner)?;
        if let Some(end) = self.token.expires_at.filter(|_| token.enrollment.is_none()) {
            token.expires_at = Some(token.expires_at.map_or(end, |asked| asked.min(end)));
        }
        self.manages(token).ok_or_else(|| denied("making a token with roles needs the role admin"))
    }

    /// A runner's identity is its token's owner and enrollment, whatever it says.
    pub(crate) fn process(&self, session: Text) -> Result<SessionKey, Failure> {
        let enrollment = self.token.enrollment.clone().ok_or_else(|| denied("this is not an enrollment's token"))?;
        Ok(SessionKey { owner: self.token.owner.clone(), enrollment, session })
    }
}
