use std::collections::BTreeSet;

use futures_util::StreamExt;
use usher_proto::calls::{GetInvocation, ListInvocations, WatchInvocation};
use usher_routing::{Code, Failure, InvocationId};
use usher_scheduler::{State, Summary};
use usher_targets::Owner;

use crate::Error;
use crate::output::{self, Output};
use crate::remote::Remote;
use crate::render::listing::{invocation_row, invocation_table};
use crate::render::table::Table;

const PAGE: u32 = 1000;

fn print(output: &mut Output, table: &mut Table, invocations: &[Summary]) -> Result<(), Error> {
    output.rows(table, invocations, |invocation| invocation, invocation_row)
}

/// With `watch`, until it has finished.
pub fn show_one(remote: &Remote, id: &str, owner: Option<Owner>, watch: bool, mut output: Output) -> Result<(), Error> {
    let (id, mut table): (InvocationId, _) = (id.parse().map_err(Failure::from)?, invocation_table());
    if !watch {
        return print(&mut output, &mut table, &[remote.call(&GetInvocation { id, owner, wait_seconds: 0 })?]);
    }
    remote.runtime.block_on(async {
        let mut changes = remote.client.stream(&WatchInvocation { id, owner }).await?;
        while let Some(invocation) = changes.next().await {
            print(&mut output, &mut table, &[invocation?])?;
        }
        Ok(())
    })
}

pub fn show_all(
    remote: &Remote,
    owner: Option<Owner>,
    state: Option<State>,
    watch: bool,
    mut output: Output,
) -> Result<(), Error> {
    let (mut table, mut is_empty, mut cursor) = (invocation_table(), true, None);
    let mut list = ListInvocations { owner: owner.clone(), state, after: None, limit: Some(PAGE) };
    loop {
        let page = remote.call(&list)?;
        cursor.get_or_insert(page.last_event);
        is_empty &= page.items.is_empty();
        print(&mut output, &mut table, &page.items)?;
        list.after = page.next;
        if list.after.is_none() || output.is_unread() {
            break;
        }
    }
    let Some(mut cursor) = cursor.filter(|_| watch) else {
        if is_empty {
            output::eprint("No invocations found.\n");
        }
        return Ok(());
    };
    while !output.is_unread() {
        let events = super::next_events(remote, owner.clone(), &mut cursor)?.into_iter();
        let touched: BTreeSet<(Owner, InvocationId)> = events
            .filter(|event| ["invocation.", "approval."].iter().any(|family| event.kind.as_str().starts_with(family)))
            .filter_map(|event| Some((event.owner, event.subject.parse().ok()?)))
            .collect();
        for (owner, id) in touched {
            match remote.call(&GetInvocation { id, owner: Some(owner), wait_seconds: 0 }) {
                Ok(found) if state.is_none_or(|state| state == found.state) => {
                    print(&mut output, &mut table, &[found])?
                }
                // A refusal has an event, and no invocation.
                Err(failure) if failure.code != Code::NotFound => return Err(failure.into()),
                _ => {}
            }
        }
    }
    Ok(())
}
