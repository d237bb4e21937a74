//! Types that are written as one piece of text: whatever is accepted prints as text that means the same.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use usher_input::Payload;
use usher_routing::{EgressPattern, InvocationId, Obligation, Subject, Text, egress_allows};
use usher_scheduler::{Ticket, Trace};
use usher_targets::{Capability, Glob, GlobIndex, LabelKey, LabelValue, Owner, QueueName, Selector, Space};

fn round_trip<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().unwrap(), value);
    Some(value)
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, other) = input.split_once('\n').unwrap_or((input, ""));
    round_trip::<Selector>(text);
    round_trip::<QueueName>(text);
    round_trip::<Owner>(text);
    round_trip::<Capability>(text);
    round_trip::<LabelKey>(text);
    round_trip::<LabelValue>(text);
    round_trip::<Subject>(text);
    round_trip::<Text>(text);
    round_trip::<InvocationId>(text);
    round_trip::<Ticket>(text);
    Trace::from_headers(text, other.lines());
    if let Some(space) = round_trip::<Space>(text) {
        assert!(Space::from(space.owner()).contains(&space));
    }
    if let Some(glob) = round_trip::<Glob>(text) {
        let (mut index, mut is_found) = (GlobIndex::<()>::default(), false);
        index.entry(&glob);
        index.visit_matches(other, |()| is_found = true);
        assert_eq!(is_found, glob.matches(other));
        assert!(glob.covers(&glob));
    }
    if round_trip::<EgressPattern>(text).is_some() {
        let list = serde_json::json!({"kind": "egress-allowlist", "allow": [text], "block": [text]});
        let list: Obligation = usher_input::from_json(list.to_string()).unwrap();
        assert!(!egress_allows(&[list], other), "what is blocked was let through");
    }
    if let Ok(payload) = Payload::parse(text) {
        assert_eq!(Payload::parse(payload.as_str()).unwrap(), payload);
    }
});
