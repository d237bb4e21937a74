//! What every store must do.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use usher_store::{MAX_KEY_BYTES, Store, StoreError, backup};

use crate::*;

/// Somewhere that a store can be opened, again and again.
pub trait Place {
    fn new() -> Self;
    fn address(&self) -> String;
    fn open_at(address: &str) -> Result<Box<dyn Store>, StoreError>;

    fn open(&self) -> Box<dyn Store> {
        Self::open_at(&self.address()).unwrap()
    }
}

macro_rules! suite {
    ($place:ty) => {
        suite!($place:
            commits_outlast_reopening
            the_last_write_to_a_key_wins
            get_many_answers_in_the_order_asked
            scans_keep_to_their_prefix_and_resume_after_a_key
            pages_of_large_values_are_bounded
            a_snapshot_ignores_later_commits
            readers_never_see_part_of_a_commit
            a_bad_write_refuses_its_batch_and_nothing_else
            used_space_grows_with_the_data
            kill_9_loses_nothing_acknowledged_and_halves_nothing
            a_backup_restores_to_the_same_entries
            an_interrupted_restore_does_not_open
        );
    };
    ($place:ty: $($name:ident)*) => {
        $(#[test] fn $name() { crate::suite::$name::<$place>() })*
    };
}

/// More writes than one etcd transaction takes.
pub const LARGE: usize = 300;

pub fn commits_outlast_reopening<P: Place>() {
    let place = P::new();
    let store = place.open();
    store.commit(vec![put("a", "1"), put("b", "2"), put("empty", "")]).unwrap();
    store.commit(vec![delete("a"), delete("never there")]).unwrap();
    store.commit(Vec::new()).unwrap();
    store.recover().unwrap();
    drop(store);
    assert_eq!(entries(&*place.open(), ""), [("b".into(), b"2".to_vec()), ("empty".into(), Vec::new())]);
}

pub fn the_last_write_to_a_key_wins<P: Place>() {
    let place = P::new();
    let store = place.open();
    store.commit(vec![put("a", "1"), put("b", "1"), delete("c"), put("a", "2"), delete("b"), put("c", "2")]).unwrap();
    assert_eq!(entries(&*store, ""), [("a".into(), b"2".to_vec()), ("c".into(), b"2".to_vec())]);
}

pub fn get_many_answers_in_the_order_asked<P: Place>() {
    let place = P::new();
    let store = place.open();
    store.commit((0..LARGE).step_by(3).map(|n| put(n.to_string(), n.to_string())).collect()).unwrap();
    let asked = || (0..LARGE).rev().chain([3, 3]);
    let expected: Vec<_> = asked().map(|n| (n % 3 == 0).then(|| n.to_string().into_bytes())).collect();
    assert_eq!(store.get_many(&asked().map(|n| n.to_string()).collect::<Vec<_>>()).unwrap(), expected);
    assert_eq!(store.get_many(&[String::new(), "k".repeat(2 << 20)]).unwrap(), [None, None]);
    assert!(store.get_many(&[]).unwrap().is_empty());
}

pub fn scans_keep_to_their_prefix_and_resume_after_a_key<P: Place>() {
    let place = P::new();
    let store = place.open();
    let all = ["a", "b", "b/", "b/1", "b/1\0", "b/2", "b/\u{10ffff}", "b0", "é"];
    store.commit(all.iter().map(|key| put(*key, "")).collect()).unwrap();
    let long = format!("b/1{}", "x".repeat(2 << 20));
    for prefix in ["", "b", "b/", "c", &long] {
        for after in all.into_iter().chain(["", "b/15", "z", &long]).map(Some).chain([None]) {
            for limit in [0, 2, usize::MAX] {
                let wanted = |key: &&str| key.starts_with(prefix) && Some(*key) > after;
                let expected: Vec<_> = all.into_iter().filter(wanted).take(limit).collect();
                assert_eq!(keys(store.scan(prefix, after, limit).unwrap()), expected);
            }
        }
    }
}

pub fn pages_of_large_values_are_bounded<P: Place>() {
    let place = P::new();
    let store = place.open();
    let stored: Vec<_> = (0..10).map(|n| (format!("big/{n}"), vec![n; 1_200_000])).collect();
    store.commit(stored.iter().map(|(key, value)| put(key, &**value)).collect()).unwrap();
    assert!((1..=4).contains(&store.scan("big/", None, 100).unwrap().len()));
    assert!(entries(&*store, "big/") == stored);
    assert!(store.get_many(&keys(stored)).unwrap().iter().all(Option::is_some));
}

pub fn a_snapshot_ignores_later_commits<P: Place>() {
    let place = P::new();
    let store = place.open();
    store.commit(generation("g/", 5000, 1)).unwrap();
    let snapshot = store.snapshot().unwrap();
    store.commit(generation("g/", 5001, 2)).unwrap();
    store.commit(vec![delete("g/00000")]).unwrap();
    assert_eq!(stored_generation(&*snapshot, "g/", 5000), 1);
    assert_eq!(snapshot.get("g/05000").unwrap(), None);
    assert_eq!(stored_generation(&*store, "g/", 5000), 2);
}

pub fn readers_never_see_part_of_a_commit<P: Place>() {
    let place = P::new();
    let store = place.open();
    store.commit(generation("g/", LARGE, 0)).unwrap();
    let all = keys(entries(&*store, "g/"));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (1..=30).for_each(|n| store.commit(generation("g/", LARGE, n)).unwrap()));
        while !writer.is_finished() {
            let earlier = stored_generation(&*store.snapshot().unwrap(), "g/", LARGE);
            assert!(whole_generation(store.get_many(&all).unwrap().into_iter().flatten(), LARGE) >= earlier);
        }
    });
    assert_eq!(stored_generation(&*store, "g/", LARGE), 30);
}

pub fn a_bad_write_refuses_its_batch_and_nothing_else<P: Place>() {
    let place = P::new();
    let store = place.open();
    for key in [String::new(), "\0mine".to_owned(), "k".repeat(MAX_KEY_BYTES + 1)] {
        std::assert_matches!(store.commit(vec![put("a", ""), put(key, "")]), Err(StoreError::InvalidKey(_)));
    }
    let refused = store.commit(vec![put("a", ""), put("huge", vec![0; 65 << 20])]);
    std::assert_matches!(refused, Err(StoreError::TooLarge { .. }));
    store.commit(vec![put("k".repeat(MAX_KEY_BYTES), "")]).unwrap();
    assert_eq!(keys(entries(&*store, "")), ["k".repeat(MAX_KEY_BYTES)]);
}

pub fn used_space_grows_with_the_data<P: Place>() {
    let place = P::new();
    let store = place.open();
    let before = store.space().unwrap().used;
    store.commit(vec![put("a", noise(1, 1 << 20))]).unwrap();
    eventually("the value is counted", || store.space().unwrap().used >= before + 1_000_000);
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..1500 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("gave up waiting until {what}");
}

pub fn kill_9_loses_nothing_acknowledged_and_halves_nothing<P: Place>() {
    if let Some(address) = child_argument() {
        let store = P::open_at(&address).unwrap();
        for number in (stored_generation(&*store, "g/", LARGE) + 1..).take(10_000) {
            store.commit(generation("g/", LARGE, number)).unwrap();
            println!("acknowledged {number}");
        }
        return;
    }
    let place = P::new();
    place.open().commit(generation("g/", LARGE, 0)).unwrap();
    for round in 0..4 {
        let mut child = rerun_as_child(&[], &place.address()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut numbers = lines.filter_map(|line| line.unwrap().strip_prefix("acknowledged ")?.parse::<u64>().ok());
        let third = numbers.nth(2).unwrap();
        std::thread::sleep(Duration::from_millis(round * 7));
        child.kill().unwrap();
        child.wait().unwrap();
        let acknowledged = numbers.last().unwrap_or(third);
        let stored = stored_generation(&*place.open(), "g/", LARGE);
        assert!((acknowledged..=acknowledged + 1).contains(&stored), "{acknowledged} acknowledged, {stored} stored");
    }
}

pub fn a_backup_restores_to_the_same_entries<P: Place>() {
    let (from, to) = (P::new(), P::new());
    let (source, target) = (from.open(), to.open());
    source.commit([generation("g/", LARGE, 1), vec![put("big", noise(1, 1_200_000)), put("e", "")]].concat()).unwrap();
    let mut file = Vec::new();
    assert_eq!(backup::write(&*source.snapshot().unwrap(), &mut file), Ok(302));
    let restore = |file: &[u8]| backup::restore(file, &*target, &mut |entry| Ok(Some(entry)));
    std::assert_matches!(restore(&file[..file.len() - 1]), Err(StoreError::BadBackup(_)));
    assert_eq!(restore(&file), Ok(302));
    assert_eq!(restore(&file), Err(StoreError::NotEmpty));
    drop(target);
    assert!(entries(&*to.open(), "") == entries(&*source, ""));
}

pub fn an_interrupted_restore_does_not_open<P: Place>() {
    let place = P::new();
    let store = place.open();
    let file = crate::backup::file_of(generation("g/", 5000, 1));
    // Unwinding skips the restore's own clean-up, as a kill would.
    let mut crash = |entry: Entry| if entry.0 == "g/04999" { panic!("interrupted") } else { Ok(Some(entry)) };
    std::thread::scope(|scope| scope.spawn(|| backup::restore(&*file, &*store, &mut crash)).join()).unwrap_err();
    assert!(store.get("g/00000").unwrap().is_some());
    drop(store);
    assert_eq!(P::open_at(&place.address()).err(), Some(StoreError::UnfinishedRestore));
}
