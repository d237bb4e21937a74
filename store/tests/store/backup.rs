use tempfile::TempDir;
use usher_store::{StoreError, backup};

use crate::suite::Place;
use crate::*;

pub fn file_of(writes: Vec<Write>) -> Vec<u8> {
    let place = <TempDir as Place>::new();
    let (store, mut file) = (place.open(), Vec::new());
    store.commit(writes).unwrap();
    backup::write(&*store, &mut file).unwrap();
    file
}

#[test]
fn any_cut_flipped_bit_or_extra_byte_is_refused_and_leaves_the_store_empty() {
    let file = file_of(vec![put("a", "1"), put("b", "2")]);
    let cuts = (0..file.len()).map(|end| file[..end].to_vec());
    let flips = (0..file.len()).map(|at| [&file[..at], &[file[at] ^ 1], &file[at + 1..]].concat());
    let place = <TempDir as Place>::new();
    let store = place.open();
    for damaged in cuts.chain(flips).chain([[&file[..], b"x"].concat()]) {
        let refused = backup::restore(&*damaged, &*store, &mut |entry| Ok(Some(entry)));
        std::assert_matches!(refused, Err(StoreError::BadBackup(_) | StoreError::NewerFormat { .. }));
        assert_eq!(entries(&*store, ""), []);
    }
}

#[test]
fn a_newer_backup_is_refused() {
    let place = <TempDir as Place>::new();
    let refused = backup::restore(&b"usher-backup\n\x02\0\0\0"[..], &*place.open(), &mut |entry| Ok(Some(entry)));
    assert_eq!(refused, Err(StoreError::NewerFormat { found: 2 }));
}

#[test]
fn the_transform_changes_and_drops_entries() {
    let file = file_of(vec![put("a", "1"), put("b", "2")]);
    let place = <TempDir as Place>::new();
    let store = place.open();
    let mut transform = |(key, value): Entry| Ok((key == "b").then(|| ("c".to_owned(), value)));
    assert_eq!(backup::restore(&*file, &*store, &mut transform), Ok(1));
    assert_eq!(entries(&*store, ""), [("c".into(), b"2".to_vec())]);
}
