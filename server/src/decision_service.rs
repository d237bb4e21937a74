//! The external decision service. Whatever goes wrong with it denies the call.

use std::time::Duration;

use serde::Serialize;
use usher_policy::{Phase, service};
use usher_routing::{Context, Decision};
use usher_scheduler::Base;
use usher_targets::Name;

use crate::app::App;
use crate::outbound::Outbound;
use crate::{DecisionService, StartError};

const REPLY_BYTES: usize = 1 << 20;

pub(crate) struct Decider {
    service: Outbound,
    timeout: Duration,
}

impl Decider {
    pub(crate) fn new(DecisionService { url, timeout, token_file }: &DecisionService) -> Result<Self, StartError> {
        let service = Outbound::new("--decision-url", url.clone(), token_file.as_deref(), *timeout)?;
        Ok(Self { service, timeout: *timeout })
    }

    /// An error is shown to the caller, so it does not name the service's address.
    async fn ask(&self, body: Vec<u8>) -> Result<Decision, String> {
        let failed = |error: reqwest::Error| match error.is_timeout() {
            true => format!("the decision service did not answer within {:?}", self.timeout),
            false => "the decision service could not be reached".to_owned(),
        };
        let mut response = self.service.post(body).await.map_err(failed)?;
        if response.status() != reqwest::StatusCode::OK {
            return Err(format!("the decision service answered with the status {}", response.status().as_u16()));
        }
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            reply.extend(chunk);
            if reply.len() > REPLY_BYTES {
                return Err(format!("the decision service's reply is larger than the limit of {REPLY_BYTES} bytes"));
            }
        }
        service::read_reply(&reply)
    }
}

/// The supplied decision; else the service's, if there is one; else the grants.
pub(crate) async fn base_verdict<C: Serialize + Clone>(
    app: &App,
    supplied: Option<Decision>,
    phase: Phase,
    context: &Context<C>,
    approvals: &[Name],
) -> Base {
    match (supplied, &app.decider) {
        (Some(decision), _) => Base::Supplied(decision),
        // Boxed, so that calls that never ask do not carry a client's state around.
        (None, Some(decider)) => {
            Base::Service(Box::pin(decider.ask(service::request_body(phase, context, approvals))).await)
        }
        (None, None) => Base::Grants,
    }
}
