//! Holding a call for a person, and their answer.

use std::sync::Arc;

use jiff::SignedDuration;
use usher_input::words::{join, printable};
use usher_routing::{Code, DecisionKind, Failure, Subject};
use usher_targets::Name;

use crate::decide::ApprovalRequest;
use crate::invocation::after;
use crate::scheduler::describe;
use crate::{Approval, Base, Detail, EventKind, Invocation, Key, Scheduler, State};

const DEFAULT_EXPIRY: SignedDuration = SignedDuration::from_hours(24);

/// An approver's answer, and who they are according to their token.
#[derive(Debug, Clone)]
pub struct Answer {
    pub approve: bool,
    pub comment: Option<String>,
    pub token: Name,
    /// For the record.
    pub actor: String,
    /// The token's subject and name, either of which may show it to be the caller's own.
    pub subject: Option<Subject>,
    pub name: Option<String>,
    /// The roles that they may approve for; `None` is all.
    pub roles: Option<Vec<Name>>,
    /// What the decision service says now, where it gave the base verdict.
    pub base: Option<Base>,
}

impl Scheduler {
    pub(crate) fn suspend(&mut self, mut invocation: Arc<Invocation>, request: ApprovalRequest) -> Arc<Invocation> {
        let roles = invocation.decision.approver_roles();
        let about = Detail { roles: roles.clone(), ..describe(&invocation) };
        self.record(EventKind::ApprovalRequested, &invocation.context().space.owner(), &invocation.id, about);
        Arc::make_mut(&mut invocation).approvals.push(Approval {
            roles,
            reasons: request.reasons,
            requested_at: self.now,
            expires_at: after(self.now, request.expires_in.unwrap_or(DEFAULT_EXPIRY)),
            approved: None,
            answered_by: None,
            answered_at: None,
            comment: None,
        });
        self.enter(&mut invocation, State::AwaitingApproval);
        self.file(invocation.clone());
        invocation
    }

    /// Approves or rejects. The first answer wins.
    pub fn answer(&mut self, key: &Key, answer: Answer) -> Result<Arc<Invocation>, Failure> {
        let mut invocation = self.get(key)?;
        self.check_answer(&invocation, &answer)?;
        let Some(approval) = Arc::make_mut(&mut invocation).approvals.last_mut() else { return Ok(invocation) };
        (approval.approved, approval.answered_at) = (Some(answer.approve), Some(self.now));
        (approval.answered_by, approval.comment) = (Some(answer.actor.clone()), answer.comment.clone());
        let ruling = answer.approve.then(|| self.rule_on_approval(&invocation, answer.base.as_ref())).transpose()?;

        self.unfile(key);
        let kind = if answer.approve { EventKind::ApprovalGranted } else { EventKind::ApprovalRejected };
        let about = Detail { by: Some(answer.actor.clone()), reason: answer.comment.clone(), ..Detail::default() };
        self.record(kind, &key.owner, &key.id, about);
        let invocation = match ruling {
            None => {
                let comment = answer.comment.map_or_default(|comment| format!(": {}", printable(&comment)));
                let rejection = Failure::new(Code::ApprovalRejected, format!("rejected by {}{comment}", answer.actor));
                self.finish(invocation, State::Denied, Some(rejection))
            }
            Some(mut ruling) => {
                let updates = std::mem::take(&mut ruling.state_updates);
                let phase = invocation.grounds.phase_of_approval();
                let request = Arc::make_mut(&mut invocation).adopt(phase, ruling);
                match invocation.decision.kind {
                    DecisionKind::Deny => self.deny(invocation),
                    DecisionKind::NeedsApproval => self.suspend(invocation, request),
                    DecisionKind::Allow => {
                        self.count_call(Arc::make_mut(&mut invocation), updates);
                        self.admit(invocation)
                    }
                }
            }
        };
        self.audit(&invocation);
        self.settle();
        Ok(self.get(key).unwrap_or(invocation))
    }

    fn check_answer(&self, invocation: &Invocation, answer: &Answer) -> Result<(), Failure> {
        let conflict = |why: String| Err(Failure::new(Code::Conflict, format!("\"{}\" {why}", invocation.id)));
        let approval = match invocation.approvals.last() {
            Some(Approval { approved: Some(approved), answered_by: Some(by), .. }) => {
                return conflict(format!("was already {} by {by}", if *approved { "approved" } else { "rejected" }));
            }
            Some(approval) if approval.expires_at <= self.now => {
                return conflict("waited too long for approval, and has expired".into());
            }
            Some(approval) if invocation.state == State::AwaitingApproval => approval,
            _ => return conflict(format!("is {}, not awaiting approval", invocation.state)),
        };
        let is_own = invocation.context().subject.as_ref().is_some_and(|subject| {
            answer.subject.as_ref() == Some(subject)
                || answer.name.as_ref().is_some_and(|name| *name == subject.id.as_str() || *name == subject.to_string())
        });
        let message =
            if answer.roles.as_ref().is_some_and(|held| !approval.roles.iter().all(|role| held.contains(role))) {
                format!(
                    "this approval needs a token with every one of the roles approver:{}",
                    join(&approval.roles, ", approver:")
                )
            } else if answer.approve && (is_own || answer.token == invocation.submitted_by) {
                "neither the subject of a call nor the token that submitted it may approve it; ask somebody else"
                    .to_owned()
            } else {
                return Ok(());
            };
        Err(Failure::new(Code::PermissionDenied, message))
    }
}
