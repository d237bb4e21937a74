//! `usher enroll`.

use serde::Serialize;
use usher_client::Client;
use usher_proto::calls::{Apply, CreateToken, CreatedToken};
use usher_proto::pb::apply_request::File;
use usher_routing::Failure;
use usher_scheduler::Verb;
use usher_targets::{
    Enrollment, Environment, Glob, LabelKey, Labels, Locality, Name, Owner, Queue, RunnerId, RunnerKind, Slug,
    TrustTier,
};

use crate::output::{self, Output, OutputArgs};
use crate::remote::ServerArgs;
use crate::{Error, Exit, render, units};

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Run it again for a further token. The flags given then replace the ceilings.")]
pub struct Args {
    /// The enrollment's name
    name: Name,
    /// `system` or `orgs/NAME`
    #[arg(long)]
    owner: Owner,
    /// The target that its runners join
    #[arg(long, value_name = "SLUG")]
    target: Slug,
    /// The kinds that a runner may claim. One that claims none has the first
    #[arg(long, required = true, num_args = 1.., value_delimiter = ',')]
    kind: Vec<RunnerKind>,
    /// The localities that it may claim [default: each kind's own]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    locality: Option<Vec<Locality>>,
    /// The highest tier that it may claim
    #[arg(long, value_name = "TIER", default_value_t)]
    max_trust_tier: TrustTier,
    /// The environments that it may serve [default: any]
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    environment: Option<Vec<Environment>>,
    /// The capabilities that it may serve [default: any]
    #[arg(long, value_name = "GLOB", num_args = 1.., value_delimiter = ',')]
    capability: Option<Vec<Glob>>,
    /// The queues that it may serve [default: all of the target's]
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    queue: Option<Vec<Queue>>,
    /// Labels that every one of its runners has
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., value_parser = units::label)]
    label: Vec<(String, String)>,
    /// The label keys that a runner may set for itself; with no value, none [default: any]
    #[arg(long, value_name = "KEY", num_args = 0.., value_delimiter = ',')]
    label_key: Option<Vec<LabelKey>>,
    /// The most slots that one runner may have
    #[arg(long, value_name = "N")]
    max_slots: Option<u32>,
    /// Your word that these runners enforce egress lists
    #[arg(long)]
    enforces_egress: bool,
    /// How long the token lasts [default: until it is revoked]
    #[arg(long, value_name = "DURATION", value_parser = super::token::seconds)]
    ttl: Option<u32>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Serialize)]
pub struct Enrolled {
    #[serde(flatten)]
    pub created: CreatedToken,
    pub change: Verb,
    /// Runners that the new ceilings cut off.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evicted: Vec<RunnerId>,
}

/// Writes the enrollment, then makes a token for it.
pub async fn enroll(client: &Client, enrollment: Enrollment, ttl_seconds: Option<u32>) -> Result<Enrolled, Failure> {
    const FILE: &str = "enrollment.json";
    let (owner, name) = (Some(enrollment.owner.clone()), Some(enrollment.name.clone()));
    let mut document = serde_json::json!(enrollment);
    document["kind"] = "Enrollment".into();
    let file = File { name: FILE.into(), text: document.to_string() };
    let applied = client.call(&Apply { files: vec![file], ..Apply::default() }).await.map_err(|mut failure| {
        // The user wrote no such file, so a place in it would only mislead.
        if let Some((_, cause)) = failure.message.strip_prefix(FILE).and_then(|rest| rest.split_once(": ")) {
            failure.message = cause.to_owned();
        }
        failure
    })?;
    let created = client.call(&CreateToken { owner, enrollment: name, ttl_seconds, ..CreateToken::default() }).await?;
    let change = applied.documents.first().map_or(Verb::Unchanged, |document| document.change);
    Ok(Enrolled { created, change, evicted: applied.evicted })
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let enrollment = Enrollment {
        owner: args.owner,
        name: args.name.clone(),
        target: args.target,
        kinds: args.kind,
        localities: args.locality,
        max_trust_tier: args.max_trust_tier,
        environments: args.environment,
        capabilities: args.capability,
        queues: args.queue,
        labels: Labels::parse(args.label).map_err(|invalid| Failure::from(invalid.under("label")))?,
        label_keys: args.label_key,
        max_slots: args.max_slots,
        enforces_egress: args.enforces_egress,
    };
    let remote = args.server.connect()?;
    let enrolled = remote.runtime.block_on(enroll(&remote.client, enrollment, args.ttl))?;
    // Standard output has the token alone, so that `$(usher enroll …)` can take it.
    if args.output.format == output::Format::Text {
        let note = format!("enrollment {} {}; its new token is shown only this once", args.name, enrolled.change);
        let cut_off = enrolled.evicted.iter().map(|runner| format!("{runner} no longer fits, and is cut off"));
        [note].into_iter().chain(cut_off).for_each(|line| output::eprint(&(render::paint(render::DIM, line) + "\n")));
    }
    Output::new(args.output).finish(&enrolled, || render::paint(render::PLAIN, &enrolled.created.token) + "\n")
}
