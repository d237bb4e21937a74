use pb::dispatch_batch_response::{Result as ResultMessage, result::Result as Member};
use usher_input::Invalid;
use usher_scheduler::{LateResult, Summary};

use super::request::{batch_from_wire, batch_to_wire};
use super::*;
use crate::calls::{Dispatch, DispatchBatch, DispatchResult, Dispatched, GetInvocation, WatchInvocation};

impl Wire for Dispatch {
    type Message = pb::DispatchRequest;

    fn to_wire(&self) -> pb::DispatchRequest {
        pb::DispatchRequest { request: Some(self.request.to_wire()), wait_seconds: self.wait_seconds }
    }

    fn from_wire(message: pb::DispatchRequest) -> Result<Self, Invalid> {
        Ok(Self { request: Wire::from_wire(message.request.unwrap_or_default())?, wait_seconds: message.wait_seconds })
    }
}

impl Wire for DispatchBatch {
    type Message = pb::DispatchBatchRequest;

    const CHECK_COUNT: Option<CheckCount> = Some(crate::check_batch);

    fn to_wire(&self) -> pb::DispatchBatchRequest {
        pb::DispatchBatchRequest { requests: batch_to_wire(&self.requests), wait_seconds: self.wait_seconds }
    }

    fn from_wire(message: pb::DispatchBatchRequest) -> Result<Self, Invalid> {
        Ok(Self { requests: batch_from_wire(message.requests)?, wait_seconds: message.wait_seconds })
    }
}

impl Wire for Dispatched {
    type Message = pb::DispatchBatchResponse;

    fn to_wire(&self) -> pb::DispatchBatchResponse {
        pb::DispatchBatchResponse { results: messages(&self.results) }
    }

    fn from_wire(message: pb::DispatchBatchResponse) -> Result<Self, Invalid> {
        Ok(Self { results: each("results", message.results, Wire::from_wire)? })
    }
}

impl Wire for DispatchResult {
    type Message = ResultMessage;

    fn to_wire(&self) -> ResultMessage {
        let member = match self {
            Self::Invocation(invocation) => Member::Invocation(invocation.to_wire()),
            Self::Error(error) => Member::Error(error.to_wire()),
        };
        ResultMessage { result: Some(member) }
    }

    fn from_wire(message: ResultMessage) -> Result<Self, Invalid> {
        match message.result.ok_or_else(|| Invalid::missing_field("invocation"))? {
            Member::Invocation(invocation) => Summary::from_wire(invocation).map(Box::new).map(Self::Invocation),
            Member::Error(error) => Wire::from_wire(error).map(Self::Error),
        }
    }
}

impl Wire for GetInvocation {
    type Message = pb::GetInvocationRequest;

    fn to_wire(&self) -> pb::GetInvocationRequest {
        pb::GetInvocationRequest { id: self.id.to_string(), owner: text(&self.owner), wait_seconds: self.wait_seconds }
    }

    fn from_wire(message: pb::GetInvocationRequest) -> Result<Self, Invalid> {
        Ok(Self {
            id: parse("id", &message.id)?,
            owner: optional("owner", message.owner)?,
            wait_seconds: message.wait_seconds,
        })
    }
}

impl Wire for WatchInvocation {
    type Message = pb::GetInvocationRequest;

    fn to_wire(&self) -> pb::GetInvocationRequest {
        GetInvocation { id: self.id.clone(), owner: self.owner.clone(), wait_seconds: 0 }.to_wire()
    }

    fn from_wire(message: pb::GetInvocationRequest) -> Result<Self, Invalid> {
        GetInvocation::from_wire(message).map(|call| Self { id: call.id, owner: call.owner })
    }
}

impl Wire for Summary {
    type Message = pb::Invocation;

    fn to_wire(&self) -> pb::Invocation {
        let late = |late: &LateResult| pb::invocation::LateResult {
            output_json: json(&late.output),
            error: late.error.as_ref().map(Wire::to_wire),
        };
        pb::Invocation {
            invocation_id: self.invocation_id.to_string(),
            owner: self.owner.to_string(),
            capability: self.capability.to_string(),
            state: self.state.to_string(),
            created_at: self.created_at.to_string(),
            placement: self.placement.as_ref().map(Wire::to_wire),
            attempts: self.attempts,
            output_json: json(&self.output),
            error: self.error.as_ref().map(Wire::to_wire),
            approver_roles: texts(&self.approver_roles),
            cost_usd: self.cost_usd,
            late_result: self.late_result.as_deref().map(late),
        }
    }

    fn from_wire(message: pb::Invocation) -> Result<Self, Invalid> {
        let late = |late: pb::invocation::LateResult| {
            Ok::<_, Invalid>(Box::new(LateResult {
                output: payload("output", late.output_json)?,
                error: nested("error", late.error)?,
            }))
        };
        Ok(Self {
            invocation_id: parse("invocationId", &message.invocation_id)?,
            owner: parse("owner", &message.owner)?,
            capability: parse("capability", &message.capability)?,
            state: parse("state", &message.state)?,
            created_at: message.created_at.parse().map_err(Invalid::custom)?,
            placement: nested("placement", message.placement)?,
            attempts: message.attempts,
            // The server has checked and compacted it.
            output: message.output_json.as_deref().map(read_reply).transpose()?,
            error: nested("error", message.error)?,
            approver_roles: words("approverRoles", message.approver_roles)?,
            cost_usd: message.cost_usd,
            late_result: message.late_result.map(late).transpose()?,
        })
    }
}
