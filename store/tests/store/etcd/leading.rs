use super::*;

#[test]
fn one_replica_leads_and_resigning_hands_over_without_waiting_for_the_lease() {
    let etcd = Etcd::new();
    let (first, second) = (lead_for_long(&etcd), connect(&etcd));
    let url = second.leader_url();
    assert_eq!(url.borrow().as_deref(), Some("http://leader"));
    assert!(second.campaign("http://second", Duration::ZERO).unwrap().is_none());
    first.commit(vec![put("a", "1")]).unwrap();
    first.resign();
    assert!(*first.lost().borrow());
    assert_eq!(first.commit(vec![put("a", "2")]), Err(StoreError::NotLeader));
    let successor = second.campaign("http://second", PATIENCE).unwrap().unwrap();
    assert_eq!(successor.get("a").unwrap().unwrap(), b"1");
    eventually("the new URL is known", || url.borrow().as_deref() == Some("http://second"));
}

#[test]
fn a_deposed_leader_commits_nothing_even_before_it_notices() {
    let etcd = Etcd::new();
    for size in [1, LARGE] {
        let deposed = lead_for_long(&etcd);
        meddle(&etcd, async |client| client.put("/usher/leader", "http://usurper", None).await);
        let before = revision(&etcd);
        assert_eq!(deposed.commit(generation("g/", size, 1)), Err(StoreError::NotLeader));
        assert!(*deposed.lost().borrow());
        assert_eq!(deposed.recover(), Err(StoreError::NotLeader));
        assert_eq!(revision(&etcd), before);
        meddle(&etcd, async |client| client.delete("/usher/leader", None).await);
    }
}

#[test]
fn an_idle_leader_learns_that_its_key_is_gone() {
    let etcd = Etcd::new();
    let leader = lead_for_long(&etcd);
    meddle(&etcd, async |client| client.delete("/usher/leader", None).await);
    eventually("the loss is signalled", || *leader.lost().borrow());
}

#[test]
fn a_leader_cut_off_from_etcd_steps_down_and_can_campaign_again() {
    let etcd = Etcd::new();
    let cluster = connect(&etcd);
    let leader = cluster.campaign("http://a", PATIENCE).unwrap().unwrap();
    etcd.pause(0).unwrap();
    eventually("the loss is signalled", || *leader.lost().borrow());
    etcd.resume(0).unwrap();
    assert_eq!(leader.commit(vec![put("a", "")]), Err(StoreError::NotLeader));
    assert_eq!(cluster.campaign("http://a", PATIENCE).unwrap().unwrap().commit(vec![put("a", "")]), Ok(()));
}

#[test]
fn a_comfortable_commit_is_one_transaction() {
    let etcd = Etcd::new();
    let leader = lead(config(&etcd));
    let before = revision(&etcd);
    leader
        .commit((0..leader.comfortable_batch()).map(|n| put(format!("{}/{n}", n % 7), vec![1; 12_000])).collect())
        .unwrap();
    assert_eq!(revision(&etcd), before + 1);
}

#[test]
fn commits_at_the_size_limits_are_accepted() {
    let etcd = Etcd::new();
    let leader = lead(Config { prefix: "p".repeat(256), ..config(&etcd) });
    let long = |n: usize| format!("{n:0>4094}/k");
    let largest = (0..2).map(|n| put(long(n), vec![1; 1_500_000]));
    leader.commit(largest.chain((2..LARGE).map(|n| put(long(n), vec![1; 16_000]))).collect()).unwrap();
    assert_eq!(entries(&leader, "").len(), LARGE);
    std::assert_matches!(leader.commit(vec![put("k", vec![1; 1_500_001])]), Err(StoreError::TooLarge { .. }));
}

#[test]
fn a_staged_commit_interrupted_at_any_point_is_seen_whole_or_not_at_all() {
    let etcd = Etcd::new();
    let (replica, mut leader) = (connect(&etcd), lead_for_long(&etcd));
    // The padding takes two transactions to stage.
    let batch = |n| [generation("g/", LARGE, n), vec![put("a", vec![1; 900_000]), put("z", vec![1; 900_000])]].concat();
    leader.commit(batch(0)).unwrap();
    let all = keys(entries(&replica, "g/"));
    let mut follower = replica.follow("g/").unwrap();
    catch_up(&mut follower);
    let (mut current, mut rolled_back, mut rolled_forward) = (0, 0, 0);
    for attempt in 1.. {
        leader.interrupt_after((attempt as usize - 1) / 2);
        if leader.commit(batch(attempt)).is_ok() {
            break;
        }
        assert_eq!(leader.commit(vec![put("k", "")]), Err(StoreError::NeedsRecovery));
        assert_eq!(stored_generation(&replica, "g/", LARGE), current);
        assert_eq!(whole_generation(replica.get_many(&all).unwrap().into_iter().flatten(), LARGE), current);
        let mut latecomer = replica.follow("g/").unwrap();
        assert_eq!(latecomer.next_event(), Ok(Event::Reset(entries(&replica, "g/"))));
        let mut delivered = catch_up(&mut follower);

        if attempt % 2 == 0 {
            leader.recover().unwrap();
        } else {
            drop(leader);
            leader = lead_for_long(&etcd);
        }
        let expected = if stored_generation(&replica, "g/", LARGE) == current {
            assert_eq!(rolled_forward, 0, "a published commit was dropped");
            rolled_back += 1;
            Vec::new()
        } else {
            (current, rolled_forward) = (attempt, rolled_forward + 1);
            vec![Event::Commit(generation("g/", LARGE, attempt))]
        };
        delivered.extend(catch_up(&mut follower));
        assert_eq!((&delivered, &catch_up(&mut latecomer)), (&expected, &expected));
        let prefix = Some(etcd_client::GetOptions::new().with_prefix());
        assert_eq!(meddle(&etcd, async |client| client.get("/usher/stage/", prefix).await).count(), 0);
    }
    assert!(rolled_back >= 6 && rolled_forward >= 8, "{rolled_back} rolled back, {rolled_forward} rolled forward");
}

#[test]
fn a_commit_that_timed_out_cannot_land_after_recovery() {
    let etcd = Etcd::start(3).unwrap();
    let leader = lead_for_long(&etcd);
    leader.commit(vec![put("k", "first")]).unwrap();
    let fence = meddle(&etcd, async |client| client.get("/usher/leader", None).await).kvs()[0].mod_revision();
    (0..3).for_each(|member| etcd.pause(member).unwrap());
    std::assert_matches!(leader.commit(vec![put("k", "doubtful")]), Err(StoreError::Unavailable(_)));
    // The commit waits in the socket of the member that was in use, which is normally the first.
    (1..3).for_each(|member| etcd.resume(member).unwrap());
    eventually("the leader recovers", || leader.recover().is_ok());
    let settled = leader.get("k").unwrap();
    etcd.resume(0).unwrap();
    etcd.wait_until_healthy().unwrap();
    assert_eq!(leader.get("k").unwrap(), settled);
    // etcd may have dropped the stale call unread, so also check that its comparison could not pass.
    assert!(meddle(&etcd, async |client| client.get("/usher/leader", None).await).kvs()[0].mod_revision() > fence);
}

#[test]
fn the_leader_and_followers_outlive_the_loss_of_each_member() {
    let mut etcd = Etcd::start(3).unwrap();
    let leader = lead_for_long(&etcd);
    let mut follower = connect(&etcd).follow("g/").unwrap();
    catch_up(&mut follower);
    for member in 0..3 {
        if member == 1 { etcd.pause(member) } else { etcd.kill(member) }.unwrap();
        let key = format!("g/{member}");
        eventually("a commit lands", || leader.recover().and_then(|()| leader.commit(vec![put(&key, "")])).is_ok());
        assert!(catch_up(&mut follower).into_iter().any(|event| match event {
            Event::Reset(entries) => keys(entries).contains(&key),
            event => event == Event::Commit(vec![put(&key, "")]),
        }));
        etcd.restart(member).unwrap();
        etcd.wait_until_healthy().unwrap();
    }
    assert_eq!(keys(entries(&leader, "")), ["g/0", "g/1", "g/2"]);
}
