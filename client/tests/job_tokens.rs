//! A runner against a stand-in server that sends assignments which a real one never would.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use futures_util::{StreamExt, stream};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;
use usher_client::{Client, Job, Runner};
use usher_proto::{CallName, Wire, pb};
use usher_routing::Context;

const RUNNER: &str = "orgs/acme/edge/edge-1";

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

/// An assignment before it is signed. As it is made, it is sound.
struct Draft {
    header: Header,
    claims: Value,
    key: EncodingKey,
    message: pb::Assignment,
}

fn private_key(seed: u8) -> EncodingKey {
    EncodingKey::from_ed_der(pair(seed).to_pkcs8().unwrap().as_ref())
}

fn assignment(number: u64, change: impl FnOnce(&mut Draft)) -> pb::Assignment {
    let (id, now) = (format!("job-{number}"), jsonwebtoken::get_current_timestamp());
    let context = Context::new("orgs/acme".parse().unwrap(), "orders.refund".parse().unwrap());
    let mut draft = Draft {
        header: Header { kid: Some("key-1".into()), ..Header::new(Algorithm::EdDSA) },
        claims: json!({
            "iss": "usher", "aud": RUNNER, "iat": now, "exp": now + 300, "space": "orgs/acme", "invocationId": id,
            "attempt": 1, "capability": "orders.refund", "inputHash": usher_scheduler::input_hash("12"), "obligations": [],
        }),
        key: private_key(1),
        message: pb::Assignment {
            number,
            ticket: format!("orgs/acme {id} 1"),
            input_json: "12".into(),
            context: Some(context.to_wire()),
            timeout_seconds: 300.0,
            ..Default::default()
        },
    };
    change(&mut draft);
    pb::Assignment {
        job_token: jsonwebtoken::encode(&draft.header, &draft.claims, &draft.key).unwrap(),
        ..draft.message
    }
}

/// Sends `assignments` on each stream, passes on what it hears, and answers nothing. Gives its address.
fn stand_in(lease_seconds: f64, assignments: Vec<pb::Assignment>, heard: UnboundedSender<pb::RunnerMessage>) -> String {
    let welcome = Some(pb::Welcome { runner: RUNNER.into(), lease_seconds });
    let first = pb::ServerMessage { welcome, assignments, ..Default::default() };
    let work = service_fn(move |request: Request<Streaming<pb::RunnerMessage>>| {
        let (first, heard) = (first.clone(), heard.clone());
        let silence = request.into_inner().filter_map(move |message| {
            message.into_iter().for_each(|message| drop(heard.send(message)));
            std::future::ready(None)
        });
        std::future::ready(Ok(Response::new(stream::iter([Ok::<_, Status>(first)]).chain(silence))))
    });
    let keys = service_fn(|_: Request<pb::Json>| async {
        let x = BASE64.encode(pair(1).public_key());
        let key = json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": "key-1", "x": x});
        Ok(Response::new(pb::Json { json: json!({"keys": [key]}).to_string() }))
    });
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let work = work.clone();
        async move {
            Ok::<_, !>(match request.uri().path() == CallName::Work.grpc_path() {
                true => Grpc::new(ProstCodec::default()).streaming(work, request).await,
                false => Grpc::new(ProstCodec::default()).unary(keys, request).await,
            })
        }
    });
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    url
}

/// The ids that reached the handler, and the error of each of the first `expected` reports, by ticket.
async fn offer(assignments: Vec<pb::Assignment>, expected: usize) -> (Vec<String>, BTreeMap<String, Option<String>>) {
    let ((sender, mut heard), handled) = (mpsc::unbounded_channel(), Arc::new(Mutex::new(Vec::new())));
    let client = Client::new(&[stand_in(600.0, assignments, sender)], "token", None).unwrap();
    let noted = handled.clone();
    let handler = move |job: Job| {
        noted.lock().push(job.id().to_string());
        std::future::ready(Ok(()))
    };
    tokio::spawn(Runner::new(client, "edge-1".parse().unwrap()).run(handler, std::future::pending()));
    let reports = stream::poll_fn(|context| heard.poll_recv(context)).flat_map(|message| stream::iter(message.reports));
    let errors = reports.map(|report| (report.ticket, report.error));
    let errors = tokio::time::timeout(Duration::from_secs(60), errors.take(expected).collect()).await.unwrap();
    (std::mem::take(&mut *handled.lock()), errors)
}

#[tokio::test]
async fn a_forged_or_misdirected_token_never_reaches_the_handler() {
    type Case = (&'static str, fn(&mut Draft));
    let cases: [Case; 13] = [
        ("signature does not verify", |draft| draft.key = private_key(2)),
        ("not one that the server publishes", |draft| draft.header.kid = Some("key-2".into())),
        ("not an EdDSA JWT", |draft| {
            draft.header.alg = Algorithm::HS256;
            draft.key = EncodingKey::from_secret(pair(1).public_key().as_ref()).unwrap();
        }),
        ("another issuer", |draft| draft.claims["iss"] = json!("other")),
        ("expired", |draft| draft.claims["exp"] = json!(draft.claims["iat"].as_u64().unwrap() - 2)),
        ("another runner", |draft| draft.claims["aud"] = json!("orgs/acme/edge/edge-2")),
        ("another runner", |draft| draft.claims["aud"] = json!("orgs/globex/edge/edge-1")),
        ("another invocation", |draft| draft.claims["invocationId"] = json!("other")),
        ("another attempt", |draft| draft.claims["attempt"] = json!(2)),
        ("another space", |draft| draft.claims["space"] = json!("orgs/globex")),
        ("another capability", |draft| draft.claims["capability"] = json!("orders.list")),
        ("another subject", |draft| draft.claims["sub"] = json!("user:root")),
        ("another input", |draft| draft.message.input_json = "1200".into()),
    ];
    // A message's signatures are checked together, so each is tried alone and among sound ones.
    for ((words, change), sound) in cases.iter().flat_map(|case| [(case, vec![]), (case, vec![1, 3])]) {
        let mut assignments: Vec<_> = sound.iter().map(|&number| assignment(number, |_| {})).collect();
        assignments.insert(sound.len() / 2, assignment(2, change));
        let (mut handled, errors) = offer(assignments, sound.len() + 1).await;
        handled.sort();
        assert_eq!(handled, sound.iter().map(|number| format!("job-{number}")).collect::<Vec<_>>());
        let error = errors["orgs/acme job-2 1"].as_deref().unwrap();
        assert!(error.contains("refused the job token") && error.contains(words), "{words}: {error}");
    }
}

#[tokio::test]
async fn an_assignment_whose_number_is_not_above_the_last_is_ignored() {
    let (mut handled, _) = offer([2, 2, 1, 3].map(|number| assignment(number, |_| {})).into(), 2).await;
    handled.sort();
    assert_eq!(handled, ["job-2", "job-3"]);
}

#[tokio::test]
async fn a_runner_leaves_a_server_that_answers_no_heartbeat_for_the_next() {
    let ((first, _), (second, mut heard)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let client = Client::new(&[first, second].map(|heard| stand_in(0.1, Vec::new(), heard)), "token", None).unwrap();
    let handler = |_: Job| std::future::ready(Ok(()));
    tokio::spawn(Runner::new(client, "edge-1".parse().unwrap()).run(handler, std::future::pending()));
    assert!(tokio::time::timeout(Duration::from_secs(60), heard.recv()).await.unwrap().unwrap().hello.is_some());
}
