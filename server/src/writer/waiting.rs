//! The order in which waiting commands reach the scheduler. Runners get half of the writer's time if they want it, so
//! that leases hold under any load of calls, and on either side orgs get equal shares.

use std::collections::BTreeMap;

use foldhash::HashMap;
use usher_targets::Owner;

/// Whose time a command takes. Commands of one line keep their order.
#[derive(Debug, Clone)]
pub(super) enum Line {
    Callers(Owner),
    Runners(Owner),
}

/// Self-clocked fair queueing: a command is due when its org would be through with it, were all served at one pace.
struct FairQueue<T> {
    /// By when each is due, and then by arrival.
    waiting: BTreeMap<(u64, u64), (Owner, usize, T)>,
    /// When each org's last waiting command is due.
    ends: HashMap<Owner, u64>,
    clock: u64,
    arrivals: u64,
    weight: usize,
}

impl<T> FairQueue<T> {
    fn new() -> Self {
        Self { waiting: BTreeMap::new(), ends: HashMap::default(), clock: 0, arrivals: 0, weight: 0 }
    }

    fn push(&mut self, owner: Owner, weight: usize, command: T) {
        let end = self.ends.entry(owner.clone()).or_insert(self.clock);
        *end += weight as u64;
        self.arrivals += 1;
        self.weight += weight;
        self.waiting.insert((*end, self.arrivals), (owner, weight, command));
    }

    fn pop(&mut self, room: usize) -> Option<(usize, T)> {
        let first = self.waiting.first_entry().filter(|first| first.get().1 <= room)?;
        let ((due, _), (owner, weight, command)) = first.remove_entry();
        self.clock = due;
        self.weight -= weight;
        if self.ends.get(&owner) == Some(&due) {
            self.ends.remove(&owner);
        }
        Some((weight, command))
    }
}

pub(super) struct Waiting<T> {
    callers: FairQueue<T>,
    runners: FairQueue<T>,
    /// How much more the runners have had than the callers, while both were waiting.
    runners_lead: isize,
}

impl<T> Waiting<T> {
    pub(super) fn new() -> Self {
        Self { callers: FairQueue::new(), runners: FairQueue::new(), runners_lead: 0 }
    }

    pub(super) fn weight(&self) -> usize {
        self.callers.weight + self.runners.weight
    }

    pub(super) fn push(&mut self, line: Line, weight: usize, command: T) {
        match line {
            Line::Callers(owner) => self.callers.push(owner, weight.max(1), command),
            Line::Runners(owner) => self.runners.push(owner, weight.max(1), command),
        }
    }

    /// The next commands, as far as their weights fit in `room`; but always one, if any is waiting.
    pub(super) fn take(&mut self, mut room: usize) -> Vec<T> {
        let mut taken = Vec::new();
        while let Some((weight, command)) = self.pop(if taken.is_empty() { usize::MAX } else { room }) {
            room = room.saturating_sub(weight);
            taken.push(command);
        }
        taken
    }

    fn pop(&mut self, room: usize) -> Option<(usize, T)> {
        match (self.callers.waiting.is_empty(), self.runners.waiting.is_empty()) {
            (true, _) => self.runners.pop(room),
            (_, true) => self.callers.pop(room),
            _ if self.runners_lead > 0 => {
                self.callers.pop(room).inspect(|(weight, _)| self.runners_lead -= weight.cast_signed())
            }
            _ => self.runners.pop(room).inspect(|(weight, _)| self.runners_lead += weight.cast_signed()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn org(name: &str) -> Owner {
        format!("orgs/{name}").parse().unwrap()
    }

    #[test]
    fn an_org_that_comes_after_a_flood_gets_as_much_time_as_the_flood() {
        let mut waiting = Waiting::new();
        (0..100).for_each(|number| waiting.push(Line::Callers(org("flood")), 4, format!("flood {number}")));
        assert_eq!(waiting.take(9), ["flood 0", "flood 1"]);
        (0..5).for_each(|number| waiting.push(Line::Callers(org("calm")), 1, format!("calm {number}")));
        assert_eq!(waiting.take(13), ["calm 0", "calm 1", "calm 2", "flood 2", "calm 3", "calm 4", "flood 3"]);
    }

    #[test]
    fn runners_get_half_however_many_orgs_are_calling_and_no_more() {
        let mut waiting = Waiting::new();
        (0..1000).for_each(|number| waiting.push(Line::Callers(org(&format!("o{number}"))), 32, 0));
        (0..10_000).for_each(|_| waiting.push(Line::Runners(org("pool")), 1, 1));
        assert_eq!(waiting.take(640).iter().sum::<usize>(), 320);
    }

    #[test]
    fn a_command_heavier_than_the_room_goes_alone_and_nothing_is_kept_of_an_org_that_is_through() {
        let mut waiting = Waiting::new();
        [50, 1].into_iter().for_each(|weight| waiting.push(Line::Callers(org("acme")), weight, weight));
        assert_eq!([waiting.take(10), waiting.take(10)], [[50], [1]]);
        assert!(waiting.weight() == 0 && waiting.callers.ends.is_empty());
    }
}
