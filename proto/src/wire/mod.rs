//! Between the types and their protobuf messages. A fault names its field by the path that it has in JSON.

mod dispatch;
mod outcome;
mod request;
mod runner;

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;

use prost::Message;
use serde::de::{DeserializeOwned, Error as _};
use usher_input::{Invalid, Payload};
use usher_targets::Labels;

use crate::calls::{Apply, Chunk};
use crate::pb;

type CheckCount = fn(usize) -> Result<(), Invalid>;

/// The most files in one `apply`.
const MAX_FILES: usize = 1_000_000;

/// A type that travels over gRPC.
pub trait Wire: Sized {
    type Message: prost::Message + Default + Clone + 'static;

    fn to_wire(&self) -> Self::Message;

    /// Checks everything that reading the type's JSON would.
    fn from_wire(message: Self::Message) -> Result<Self, Invalid>;

    /// Refuses a message by the number of its items, which are in its field 1.
    const CHECK_COUNT: Option<CheckCount> = None;

    /// Reads an encoded message. Items are counted first, as two bytes of one can take a kilobyte of memory.
    fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
        if let Some(check) = Self::CHECK_COUNT {
            check(Counted::decode(bytes).map_err(Invalid::custom)?.items.len())?;
        }
        Self::from_wire(Message::decode(bytes).map_err(Invalid::custom)?)
    }
}

#[derive(Message)]
struct Counted {
    #[prost(message, repeated, tag = "1")]
    items: Vec<()>,
}

/// Makes types travel as a `Json` message, read back by `$read`.
macro_rules! as_json {
    ($read:path => $($name:ty),+) => {$(
        impl $crate::Wire for $name {
            type Message = $crate::pb::Json;

            fn to_wire(&self) -> Self::Message {
                // These types have text keys only, so they always have a JSON form.
                $crate::pb::Json { json: serde_json::to_string(self).unwrap_or_default() }
            }

            fn from_wire(message: Self::Message) -> Result<Self, usher_input::Invalid> {
                $read(if message.json.is_empty() { "{}" } else { message.json.as_str() })
            }
        }
    )+};
}

pub(crate) use as_json;

pub(crate) fn read_reply<T: DeserializeOwned>(json: &str) -> Result<T, Invalid> {
    serde_json::from_str(json).map_err(Invalid::custom)
}

as_json!(read_reply => usher_routing::Explanation, usher_registry::Token, usher_scheduler::Applied, usher_scheduler::Story, crate::Jwks);

fn parse<T: FromStr<Err = Invalid>>(field: &'static str, text: &str) -> Result<T, Invalid> {
    text.parse()
        .map_err(|invalid: Invalid| if text.is_empty() { Invalid::missing_field(field) } else { invalid.under(field) })
}

fn optional<T: FromStr<Err = Invalid>>(field: &str, text: Option<String>) -> Result<Option<T>, Invalid> {
    text.map(|text| text.parse().map_err(|invalid: Invalid| invalid.under(field))).transpose()
}

fn each<M, T>(field: &str, items: Vec<M>, read: impl Fn(M) -> Result<T, Invalid>) -> Result<Vec<T>, Invalid> {
    let read = |(index, item)| read(item).map_err(|invalid| invalid.in_item(index).under(field));
    items.into_iter().enumerate().map(read).collect()
}

fn words<T: FromStr<Err = Invalid>>(field: &str, items: Vec<String>) -> Result<Vec<T>, Invalid> {
    each(field, items, |item| item.parse())
}

fn nested<T: Wire>(field: &str, message: Option<T::Message>) -> Result<Option<T>, Invalid> {
    message.map(T::from_wire).transpose().map_err(|invalid| invalid.under(field))
}

fn required<T: Wire>(field: &'static str, message: Option<T::Message>) -> Result<T, Invalid> {
    nested(field, message)?.ok_or_else(|| Invalid::missing_field(field))
}

/// `null` is the same as leaving the field out, as it is in JSON.
fn payload(field: &str, json: Option<String>) -> Result<Option<Payload>, Invalid> {
    json.map_or(Ok(None), usher_input::from_json).map_err(|invalid| invalid.under(field))
}

fn labels(field: &str, pairs: HashMap<String, String>) -> Result<Labels, Invalid> {
    Labels::parse(pairs).map_err(|invalid| invalid.under(field))
}

fn text(value: &Option<impl Display>) -> Option<String> {
    value.as_ref().map(ToString::to_string)
}

fn texts(values: &[impl Display]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

fn json(payload: &Option<Payload>) -> Option<String> {
    payload.as_ref().map(|payload| payload.as_str().to_owned())
}

fn pairs(labels: &Labels) -> HashMap<String, String> {
    labels.iter().map(|(key, value)| (key.as_str().to_owned(), value.as_str().to_owned())).collect()
}

fn messages<T: Wire>(values: &[T]) -> Vec<T::Message> {
    values.iter().map(T::to_wire).collect()
}

impl Wire for Apply {
    type Message = pb::ApplyRequest;

    const CHECK_COUNT: Option<CheckCount> = Some(|files| match files {
        ..=MAX_FILES => Ok(()),
        _ => Err(Invalid::field("files", format!("an apply holds at most {MAX_FILES} files; split it"))),
    });

    fn to_wire(&self) -> pb::ApplyRequest {
        pb::ApplyRequest { files: self.files.clone(), dry_run: self.dry_run, if_revision: self.if_revision }
    }

    fn from_wire(message: pb::ApplyRequest) -> Result<Self, Invalid> {
        Ok(Self { files: message.files, dry_run: message.dry_run, if_revision: message.if_revision })
    }
}

impl Wire for Chunk {
    type Message = pb::Chunk;

    fn to_wire(&self) -> pb::Chunk {
        pb::Chunk { data: self.0.clone() }
    }

    fn from_wire(message: pb::Chunk) -> Result<Self, Invalid> {
        Ok(Self(message.data))
    }
}
