use std::io::copy;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, RwLock};

use super::*;

#[test]
fn a_follower_gets_a_snapshot_and_then_its_part_of_each_commit_in_order() {
    let etcd = Etcd::new();
    let leader = lead(config(&etcd));
    leader.commit(vec![put("f/x/1", "1"), put("other/1", "")]).unwrap();
    let mut follower = connect(&etcd).follow("f/x/").unwrap();
    assert_eq!(catch_up(&mut follower), [Event::Reset(vec![("f/x/1".into(), b"1".to_vec())])]);
    leader.commit(vec![put("e/1", ""), delete("f/x/1"), put("f/x/2", "2"), put("f/y", "")]).unwrap();
    leader.commit(vec![put("f/y", ""), put("other/2", "")]).unwrap();
    leader.commit([generation("f/x/", LARGE, 1), generation("other/", LARGE, 1)].concat()).unwrap();
    let expected = [vec![delete("f/x/1"), put("f/x/2", "2")], generation("f/x/", LARGE, 1)];
    assert_eq!(catch_up(&mut follower), expected.map(Event::Commit));
}

#[test]
fn an_idle_follower_stays_fresh_through_compaction_and_without_a_leader() {
    let etcd = Etcd::new();
    let leader = lead(config(&etcd));
    let mut follower = connect(&etcd).follow("f/").unwrap();
    catch_up(&mut follower);
    leader.commit(generation("other/", LARGE, 1)).unwrap();
    drop(leader);
    compact(&etcd, revision(&etcd));
    assert_eq!(catch_up(&mut follower), []);
}

#[test]
fn a_follower_claims_no_freshness_while_etcd_is_down_and_reloads_after() {
    let mut etcd = Etcd::new();
    lead(config(&etcd)).commit(vec![put("f/1", "")]).unwrap();
    let mut follower = connect(&etcd).follow("f/").unwrap();
    let loaded = catch_up(&mut follower);
    etcd.kill(0).unwrap();
    std::assert_matches!(follower.next_event(), Err(StoreError::Unavailable(_)));
    etcd.restart(0).unwrap();
    assert_eq!(catch_up(&mut follower), loaded);
}

/// Relays one connection to etcd. While the returned lock is held for writing, it holds back the start of a watch.
fn relay(etcd: &Etcd) -> (String, Arc<RwLock<()>>) {
    use std::io::{Read, Write};
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, gate) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(RwLock::new(())));
    let (mut upstream, held) = (TcpStream::connect(&etcd.address()["http://".len()..]).unwrap(), gate.clone());
    std::thread::spawn(move || -> std::io::Result<()> {
        let (mut client, _) = listener.accept()?;
        let (mut from, mut to) = (upstream.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || copy(&mut from, &mut to));
        let mut buffer = [0; 65536];
        while let length @ 1.. = client.read(&mut buffer)? {
            // Only a watch's range ends at the successor of the prefix.
            if buffer[..length].windows(7).any(|bytes| bytes == b"data/f0") {
                drop(held.read());
            }
            upstream.write_all(&buffer[..length])?;
        }
        Ok(())
    });
    (url, gate)
}

#[test]
fn compaction_under_a_lagging_follower_loses_no_deletion() {
    // Compacting past the deletion cancels the watch. Compacting exactly at it makes etcd 3.4 drop the event silently.
    for later_commits in [0, 1] {
        let etcd = Etcd::new();
        let leader = lead_for_long(&etcd);
        leader.commit(vec![put("f/1", ""), put("f/2", "")]).unwrap();
        let (url, gate) = relay(&etcd);
        let mut follower = Cluster::connect(Config::new(vec![url])).unwrap().follow("f/").unwrap();
        let held = gate.write().unwrap();
        let lagging = std::thread::spawn(move || (catch_up(&mut follower), follower));
        std::thread::sleep(Duration::from_millis(300));
        leader.commit(vec![delete("f/1")]).unwrap();
        (0..later_commits).for_each(|_| leader.commit(vec![put("other", "")]).unwrap());
        compact(&etcd, revision(&etcd));
        drop(held);
        let (mut events, mut follower) = lagging.join().unwrap();
        events.extend(catch_up(&mut follower));
        assert_eq!(events.last(), Some(&Event::Reset(vec![("f/2".into(), Vec::new())])));
    }
}
