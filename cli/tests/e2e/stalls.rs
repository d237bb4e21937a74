//! What one org's large or idle requests can hold of the server.

use serde_json::{Value, json};
use usher_client::Client;
use usher_proto::CallName;
use usher_proto::calls::WatchEvents;
use usher_routing::Code;

use crate::grpc::Grpc;
use crate::server::{Api, Server, eventually};

/// Two bytes for each item.
#[derive(prost::Message)]
struct EmptyItems {
    #[prost(message, repeated, tag = "1")]
    items: Vec<()>,
}

#[test]
fn a_message_of_millions_of_empty_items_is_refused_by_their_number() {
    let server = Server::start();
    let grpc = Grpc::to(&server.admin);
    for (call, limit) in [(CallName::RouteBatch, 1000), (CallName::DispatchBatch, 1000), (CallName::Apply, 1_000_000)] {
        let refusal = grpc.send(call.grpc_path(), Some(&server.admin.token), EmptyItems { items: vec![(); 2_000_000] });
        assert!(refusal.unwrap_err().message().contains(&format!("at most {limit} ")), "{call:?}");
    }
    let reply = server.admin.post("/v1/route/batch", format!("{{\"requests\": [{}0]}}", "0,".repeat(2_000_000)));
    assert!(reply.body.to_string().contains("limit of 1000000 values"), "{}", reply.body);
}

#[test]
fn an_org_has_only_so_many_streams_and_gets_them_back() {
    let server = Server::start();
    let [flood, calm] = ["orgs/flood", "orgs/calm"].map(|org| server.admin.as_role(org, &["viewer"]));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = |api: &Api| runtime.block_on(async { Client::new(&[&api.url], &api.token, None).unwrap() });
    let watch = |client: &Client| runtime.block_on(client.stream(&WatchEvents { owner: None, after: None }));
    let connections = [(); 4].map(|()| client(&flood));
    let mut open: Vec<_> = connections.iter().cycle().take(2048).map(|client| watch(client).unwrap()).collect();
    assert_eq!(watch(&connections[0]).err().map(|refusal| refusal.code), Some(Code::ResourceExhausted));
    assert!(watch(&client(&calm)).is_ok());
    open.truncate(1000);
    eventually("a place to come free", || watch(&connections[0]).ok().map(drop));
}

/// The length of `list` on each page, going on by the field `next` until `is_last`.
fn pages(api: &Api, path: &str, [list, next]: [&str; 2], is_last: fn(&Value) -> bool) -> Vec<usize> {
    let (mut lengths, mut after) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}{after}")).ok();
        lengths.push(page[list].as_array().unwrap().len());
        if is_last(&page) {
            return lengths;
        }
        after = format!("&after={}", page[next].to_string().trim_matches('"').replace(' ', "+"));
    }
}

#[test]
fn pages_of_documents_and_events_are_bounded_and_miss_nothing() {
    let server = Server::start();
    let labels: serde_json::Map<_, _> = (0..20).map(|key| (format!("k{key}"), json!("v".repeat(60)))).collect();
    let target = |n| json!({"kind": "Target", "owner": "orgs/acme", "slug": format!("t{n}"), "labels": labels});
    server.admin.post("/v1/apply", (0..2000).map(target).collect::<Value>()).ok();
    let documents = "/v1/documents?kind=Target&limit=5000";
    for (lengths, most) in [
        (pages(&server.admin, documents, ["items", "next"], |page| page["next"].is_null()), 1000),
        (pages(&server.admin, "/v1/events?owner=orgs/acme", ["events", "cursor"], |page| page["more"] == false), 1256),
    ] {
        assert!(lengths.iter().all(|length| *length <= most) && lengths.iter().sum::<usize>() == 2000, "{lengths:?}");
    }
}
