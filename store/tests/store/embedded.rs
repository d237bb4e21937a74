use std::fs;
use std::path::Path;

use tempfile::TempDir;
use usher_store::{Embedded, Store, StoreError};

use crate::suite::{Place, eventually};
use crate::*;

impl Place for TempDir {
    fn new() -> Self {
        tempfile::tempdir().unwrap()
    }

    fn address(&self) -> String {
        self.path().to_str().unwrap().to_owned()
    }

    fn open_at(address: &str) -> Result<Box<dyn Store>, StoreError> {
        // A child that another test is starting holds a copy of the lock until it execs.
        let mut opened = Err(StoreError::NeedsRecovery);
        eventually("the folder is unlocked", || {
            opened = Embedded::open(Path::new(address));
            !matches!(opened, Err(StoreError::Locked { .. }))
        });
        Ok(Box::new(opened?))
    }
}

suite!(TempDir);

#[test]
fn a_second_server_on_the_folder_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let _first = dir.open();
    assert_eq!(Embedded::open(dir.path()).err(), Some(StoreError::Locked { dir: dir.path().to_owned() }));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("store.format"), "2\n").unwrap();
    assert_eq!(Embedded::open(dir.path()).err(), Some(StoreError::NewerFormat { found: 2 }));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn an_interrupted_first_start_is_done_again() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("store.new")).unwrap();
    fs::write(dir.path().join("store.new/0.jnl"), "").unwrap();
    assert_eq!(dir.open().commit(vec![put("a", "")]), Ok(()));
}

#[test]
fn missing_data_is_not_taken_for_a_new_store() {
    let dir = tempfile::tempdir().unwrap();
    drop(dir.open());
    fs::remove_dir_all(dir.path().join("store")).unwrap();
    std::assert_matches!(TempDir::open_at(&dir.address()).err(), Some(StoreError::Corrupt { .. }));
}

/// Fills a small tmpfs, mounted where only a child process sees it.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_loses_nothing_and_recovers_when_space_is_back() {
    let Some(address) = child_argument() else {
        let dir = tempfile::tempdir().unwrap();
        let status = rerun_as_child(&["unshare", "--map-root-user", "--mount"], &dir.address()).status().unwrap();
        return assert!(status.success(), "failed; if `unshare` was refused, allow user namespaces or run as root");
    };
    let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "size=96m", "tmpfs", &address]).status().unwrap();
    assert!(mount.success());
    let (dir, ballast) = (Path::new(&address).join("data"), Path::new(&address).join("ballast"));
    let value = noise(1, 100_000);
    let batch = |n: usize| vec![put(format!("{n:04}/a"), &*value), put(format!("{n:04}/b"), &*value)];
    // The first runs out while writing the journal, and the second while flushing a memtable.
    for free_mib in [4, 12] {
        fs::write(&ballast, vec![1; (96 - free_mib) << 20]).unwrap();
        let store = Embedded::open(&dir).unwrap();
        let (acknowledged, error) = (0..500).find_map(|n| Some((n, store.commit(batch(n)).err()?))).unwrap();
        std::assert_matches!(error, StoreError::Full(_));
        assert_eq!(store.commit(vec![put("z", "")]), Err(StoreError::NeedsRecovery));
        std::assert_matches!(store.recover(), Err(StoreError::Full(_)));
        let snapshot = store.snapshot().unwrap();
        assert_eq!(entries(&*snapshot, "").len(), acknowledged * 2);

        fs::remove_file(&ballast).unwrap();
        store.recover().unwrap();
        assert_eq!(snapshot.get("z"), Err(StoreError::SnapshotExpired));
        let kept = entries(&store, "");
        assert!([acknowledged * 2, acknowledged * 2 + 2].contains(&kept.len()));
        assert!(kept.iter().all(|(_, stored)| *stored == value));
        store.commit(vec![put("z", "")]).unwrap();
        drop(store);
        assert_eq!(entries(&Embedded::open(&dir).unwrap(), "").len(), kept.len() + 1);
        fs::remove_dir_all(&dir).unwrap();
    }
}
