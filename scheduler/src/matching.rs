//! Giving waiting work to free runners.
//!
//! After every command, no free runner passes the hard steps of any waiting invocation whose org may run more. So
//! only what a command stirred needs a look: a runner that became free, or a class that is new.

use std::sync::Arc;

use usher_registry::{DocumentId, Kind};
use usher_routing::{Constraints, DecisionKind, Placement, Preferences};
use usher_targets::{Filter, Owner, RunnerId, TargetId};

use crate::queues::ClassId;
use crate::session::Job;
use crate::{Assignment, Attempt, Detail, Effect, Ending, EventKind, Invocation, Key, Scheduler, State, Ticket};

impl Scheduler {
    /// Restores the invariant above.
    pub(crate) fn settle(&mut self) {
        loop {
            if let Some(runner) = self.stirred.pop_first() {
                self.withdraw_unfit(&runner);
                while let Some(key) = self.work_for(&runner) {
                    self.start(&key, &runner);
                }
                self.touch(&runner);
            } else if let Some((_, class)) = self.queues.stirred.pop_first() {
                let Some((key, runner)) = self.runner_for(class) else { continue };
                // Rank orders one org's work only. With other classes stirred too, fairness says who is first.
                let is_contested = runner.owner.is_system() && !self.queues.stirred.is_empty();
                let key = is_contested.then(|| self.work_for(&runner)).flatten().unwrap_or(key);
                self.start(&key, &runner);
                self.touch(&runner);
                let next = self.queues.classes.get(&class).and_then(|class| class.waiting.keys().next());
                self.queues.stirred.extend(next.map(|&rank| (rank, class)));
            } else {
                return;
            }
        }
    }

    /// Takes back assignments that are still to be sent, or sent again, to a runner that no longer qualifies.
    fn withdraw_unfit(&mut self, runner: &RunnerId) {
        let fleet = self.registry.fleet();
        let (Some(session), Some(member)) = (self.sessions.get_mut(runner), fleet.runner(runner)) else { return };
        if !std::mem::take(&mut session.must_recheck) {
            return;
        }
        let is_unfit = |ticket: &&Ticket| {
            let live = self.live.get(&ticket.key);
            live.is_some_and(|live| !live.invocation.constraints().matches(&fleet.view(&ticket.key.owner), &member))
        };
        let mut unfit = Vec::new();
        for ticket in session.unsent.iter().filter(is_unfit).cloned().collect::<Vec<_>>() {
            // A copy that was sent before may yet have arrived, so it counts as an attempt.
            let was_sent = session.jobs.get(&ticket).is_some_and(|job| job.number <= session.last_sent);
            session.release(&ticket);
            unfit.push((ticket, if was_sent { Ending::Lost } else { Ending::Returned }));
        }
        for (ticket, ending) in unfit {
            self.give_up(&ticket, ending, "it stopped qualifying before it confirmed the assignment");
        }
    }

    /// Brings a runner's place in the index up to date. In the writer's copy, a free slot means that it can be
    /// given work right now.
    fn touch(&mut self, runner: &RunnerId) {
        let (Some(session), Some(member)) = (self.sessions.get(runner), self.registry.fleet().runner(runner)) else {
            return;
        };
        let busy = if session.can_take_more(member.runner.slots) { 0 } else { member.runner.slots };
        if busy != member.busy {
            self.registry.set_busy(runner, busy);
        }
        self.touched.insert(runner.clone());
    }

    /// Looks again at whatever a changed document can affect.
    pub(crate) fn reconsider(&mut self, id: &DocumentId) {
        let mut runners: Vec<RunnerId> = id.runner().into_iter().collect();
        if let Some(target) = id.target() {
            // An org's target hides, or stops hiding, the shared one with its slug.
            let shared = TargetId { owner: Owner::system(), slug: target.slug.clone() };
            runners.extend(
                [target, shared].iter().flat_map(|target| self.registry.connected_on(target)).map(|(id, _)| id.clone()),
            );
        }
        for runner in runners {
            if let Some(session) = self.sessions.get_mut(&runner) {
                session.forget_classes();
                self.stirred.insert(runner);
            }
        }
        match id.kind {
            Kind::Quota => self.queues.stir_org(&id.owner.owner()),
            Kind::Target | Kind::Runner => self.upkeep.fleet_changed = true,
            _ => {}
        }
    }

    pub(crate) fn is_at_running_quota(&self, owner: &Owner) -> bool {
        let most = self.registry.quota(owner).and_then(|quota| quota.max_running);
        most.is_some_and(|most| self.queues.orgs.get(owner).map_or(0, |org| org.running) >= most)
    }

    /// The invocation that a free runner should take. It costs a look at each class that the runner could serve, and
    /// one test of each class that is new to it; work that it cannot run costs nothing after that.
    ///
    /// The org with the fewest shared slots for its weight goes first. With weights 3 and 1 and 5 and 2 slots held,
    /// 5/3 is less than 2/1, so the first org gets the slot. Between equals it is the one served longest ago, so
    /// that two orgs take turns on a single slot.
    fn work_for(&mut self, runner: &RunnerId) -> Option<Key> {
        let (fleet, classes) = (self.registry.fleet(), &self.queues.classes);
        let (session, member) = (self.sessions.get_mut(runner)?, fleet.runner(runner)?);
        if classes.is_empty() || !session.can_take_more(member.runner.slots) || !member.passes(&Filter::Available) {
            return None;
        }
        let new = classes.range(session.classes_seen + 1..);
        let passed =
            new.filter(|(_, class)| class.constraints.matches(&fleet.view(class.constraints.owner()), &member));
        session.eligible.retain(|id| classes.contains_key(id));
        session.eligible.extend(passed.map(|(id, _)| *id));
        session.classes_seen = self.queues.last_class;

        let heads =
            self.sessions.get(runner)?.eligible.iter().filter_map(|id| classes.get(id)?.waiting.first_key_value());
        let standing = |owner: &Owner| {
            let org = self.queues.orgs.get(owner).filter(|_| !self.is_at_running_quota(owner))?;
            let weight = self.registry.quota(owner).and_then(|quota| quota.weight).unwrap_or(1).max(1);
            Some(((u64::from(org.running_on_shared) << 32) / u64::from(weight), org.last_served))
        };
        let mut last = None;
        let offers = heads.filter_map(|(rank, key)| {
            last.take_if(|(owner, _)| *owner != &key.owner);
            Some((last.get_or_insert_with(|| (&key.owner, standing(&key.owner))).1?, &key.owner, rank, key))
        });
        offers.min().map(|(.., key)| key.clone())
    }

    /// The first invocation of a class, and the free runner that it prefers.
    fn runner_for(&self, class: ClassId) -> Option<(Key, RunnerId)> {
        let class = self.queues.classes.get(&class)?;
        let key = class.waiting.values().next()?;
        Some((key.clone(), self.free_runner(&class.constraints, &self.live.get(key)?.invocation)?))
    }

    fn free_runner(&self, constraints: &Constraints, invocation: &Invocation) -> Option<RunnerId> {
        if self.is_at_running_quota(constraints.owner()) {
            return None;
        }
        let view = self.registry.fleet().view(constraints.owner());
        let mut free = constraints.candidates(&view);
        view.narrow(&mut free, &Filter::FreeSlot);
        let preferences =
            Preferences { hints: &invocation.decision.route_hints, tie_key: invocation.request.tie_key() };
        Some(preferences.choose(&view, free)?.runner.id())
    }

    /// Queues a new invocation. By the invariant nothing that waits can use a runner that is free for it, so it takes
    /// one at once, and is spared being filed and unfiled.
    pub(crate) fn enqueue_or_start(&mut self, constraints: &Constraints, mut invocation: Arc<Invocation>) {
        self.mark_queued(&mut invocation);
        let joins_others = self.queues.has_class(constraints);
        match (!joins_others).then(|| self.free_runner(constraints, &invocation)).flatten() {
            Some(runner) => {
                self.start_unfiled(invocation, &runner);
                self.touch(&runner);
            }
            None => self.file(invocation),
        }
        self.settle();
    }

    fn start(&mut self, key: &Key, runner: &RunnerId) {
        if let Some(invocation) = self.unfile(key) {
            self.start_unfiled(invocation, runner);
        }
    }

    /// Assigns a queued invocation to a runner that passes its hard steps, unless policy now says otherwise.
    fn start_unfiled(&mut self, mut invocation: Arc<Invocation>, runner: &RunnerId) {
        let (before, classification) = (invocation.decision.clone(), invocation.context().data_classification);
        if let Some(request) = self.rule_on_execution(&mut invocation) {
            let has_tightened =
                before != invocation.decision || classification != invocation.context().data_classification;
            let left_behind = match invocation.decision.kind {
                DecisionKind::Deny => return drop(self.deny(invocation)),
                DecisionKind::NeedsApproval => self.suspend(invocation, request),
                // This runner was chosen under the old terms.
                DecisionKind::Allow if has_tightened => self.admit(invocation),
                DecisionKind::Allow => return self.assign(invocation, runner),
            };
            return self.audit(&left_behind);
        }
        self.assign(invocation, runner);
    }

    fn assign(&mut self, mut invocation: Arc<Invocation>, runner: &RunnerId) {
        let key = invocation.key();
        let (Some(session), Some(member)) = (self.sessions.get_mut(runner), self.registry.fleet().runner(runner))
        else {
            return self.file(invocation);
        };
        let record = Arc::make_mut(&mut invocation);
        let candidates = record.placement.as_ref().map_or(1, |placed| placed.candidates);
        let placement = Placement::new(&member, record.request.placement.queue.clone().unwrap_or_default(), candidates);
        let waited_on = record.placement.as_ref().map(|placed| &placed.queue);
        session.last_number += 1;
        let attempt = Attempt {
            runner: runner.clone(),
            enrollment: session.key.enrollment.clone(),
            session: session.key.session.clone(),
            number: session.last_number,
            started_at: self.now,
            moved_from: waited_on.filter(|queue| **queue != placement.queue).cloned().map(Box::new),
            ending: None,
            cost_usd: None,
        };
        // The process may still hold this very ticket from an earlier use of the id, whose retention has ended.
        let mut ticket = Ticket { key: key.clone(), attempt: record.attempts.len() as u32 + 1 };
        while session.jobs.contains_key(&ticket) {
            record.attempts.push(Attempt { ending: Some(Ending::Returned), ..attempt.clone() });
            ticket.attempt += 1;
        }
        record.attempts.push(attempt);
        record.placement = Some(placement);
        session.jobs.insert(ticket.clone(), Job { number: session.last_number, stopped: false });
        session.unsent.push_back(ticket);
        self.enter(&mut invocation, State::Running);
        self.record(
            EventKind::Started,
            &key.owner,
            &key.id,
            Detail { runner: Some(runner.to_string()), ..Detail::default() },
        );
        self.file(invocation);
        if runner.owner.is_system() {
            self.queues.note_served(key.owner);
        }
    }

    /// Empties a runner's outbox onto its link, as far as its credits go.
    pub(crate) fn deliver(&mut self, runner: &RunnerId) {
        let Some(session) = self.sessions.get_mut(runner) else { return };
        let Some(link) = &mut session.link else { return };
        let count = session.unsent.len().min(link.credits as usize);
        if count == 0 && session.unsent_cancels.is_empty() {
            return;
        }
        link.credits -= count as u32;
        let assignments = session.unsent.drain(..count).filter_map(|ticket| {
            Some(Assignment {
                number: session.jobs.get(&ticket)?.number,
                invocation: self.live.get(&ticket.key)?.invocation.clone(),
            })
        });
        let (assignments, cancel) = (assignments.collect::<Vec<_>>(), std::mem::take(&mut session.unsent_cancels));
        session.last_sent = assignments.last().map_or(0, |last| last.number).max(session.last_sent);
        self.effects.push(Effect::Deliver { link: link.id, assignments, cancel });
        if !link.is_stream {
            session.link = None;
            self.touch(runner);
        }
    }
}
