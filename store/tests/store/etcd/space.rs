use super::*;

const QUOTA: u64 = 16 << 20;

fn small_etcd() -> (Etcd, Config) {
    let etcd = Etcd::start_with(1, &[&format!("--quota-backend-bytes={QUOTA}")]).unwrap();
    let config = Config { quota: QUOTA, lease: Duration::from_secs(600), ..config(&etcd) };
    (etcd, config)
}

/// Commits until refused, and returns how many were acknowledged.
fn fill(leader: &Leader, key: impl Fn(usize) -> String) -> usize {
    let refusal = |n| {
        // etcd only measures its file when it flushes, every 100 ms.
        std::thread::sleep(Duration::from_millis(10));
        Some((n, leader.commit(vec![put(key(n), vec![1; 200_000])]).err()?))
    };
    let (acknowledged, error) = (0..1000).find_map(refusal).unwrap();
    std::assert_matches!(error, StoreError::Full(_));
    acknowledged
}

#[test]
fn a_store_full_of_history_is_reclaimed_by_its_leader_or_by_the_next() {
    let (_etcd, config) = small_etcd();
    let leader = lead(config.clone());
    assert_eq!(leader.space().unwrap().quota, Some(QUOTA));
    fill(&leader, |_| "k".into());
    eventually("the leader recovers", || leader.recover().is_ok());
    assert!(fill(&leader, |_| "k".into()) > 20);
    drop(leader);
    let cluster = Cluster::connect(config).unwrap();
    eventually("a successor commits", || match cluster.campaign("http://next", PATIENCE) {
        Ok(successor) => successor.unwrap().commit(vec![put("k", "")]).is_ok(),
        Err(_) => false,
    });
}

#[test]
fn a_store_full_of_records_keeps_them_readable_and_recovers_when_space_is_back() {
    let (etcd, config) = small_etcd();
    let leader = lead(config);
    leader.commit(vec![put("f/kept", "1")]).unwrap();
    let acknowledged = fill(&leader, |n| format!("big/{n}"));
    std::assert_matches!(leader.recover(), Err(StoreError::Full(_)));
    assert!(entries(&leader, "big/").len() >= acknowledged);
    assert_eq!(leader.get_many(&["f/kept".into(), "f/not".into()]).unwrap(), [Some(b"1".to_vec()), None]);
    assert_eq!(catch_up(&mut connect(&etcd).follow("f/").unwrap()).len(), 1);

    let prefix = Some(etcd_client::DeleteOptions::new().with_prefix());
    meddle(&etcd, async |client| client.delete("/usher/data/big/", prefix).await);
    eventually("the leader recovers", || leader.recover().is_ok());
    assert_eq!(leader.commit(vec![put("k", vec![1; 1_000_000])]), Ok(()));
}

#[test]
fn a_staged_commit_that_could_not_be_finished_is_not_begun() {
    let (etcd, config) = small_etcd();
    let leader = lead(config);
    let before = revision(&etcd);
    let refused = leader.commit((0..9).map(|n| put(n.to_string(), vec![1; 1_000_000])).collect());
    std::assert_matches!(refused, Err(StoreError::Full(_)));
    assert_eq!(revision(&etcd), before);
}

#[test]
fn the_leader_compacts_old_history_but_not_its_own_snapshots() {
    let etcd = Etcd::new();
    let leader = lead(Config { history: Some(Duration::from_millis(100)), ..config(&etcd) });
    leader.commit(vec![put("k", "1")]).unwrap();
    let elsewhere = connect(&etcd).snapshot().unwrap();
    leader.commit(vec![put("k", "2")]).unwrap();
    let own = leader.snapshot().unwrap();
    leader.commit(vec![put("k", "3")]).unwrap();
    eventually("history is compacted", || elsewhere.get("k") == Err(StoreError::SnapshotExpired));
    // Time for further rounds, which would pass the snapshot if it did not hold them back.
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(own.get("k").unwrap().unwrap(), b"2");
}

#[test]
fn used_space_falls_after_deletions_with_no_further_commit() {
    let (_etcd, config) = small_etcd();
    let leader = lead(Config { history: Some(Duration::from_secs(1)), ..config });
    (0..10).for_each(|n| leader.commit(vec![put(n.to_string(), vec![1; 1_000_000])]).unwrap());
    eventually("the records are counted", || leader.space().unwrap().used > 10_000_000);
    leader.commit((0..10).map(|n| delete(&n.to_string())).collect()).unwrap();
    eventually("the space is free", || leader.space().unwrap().used < 2_000_000);
}
