use etcd_client::Permission;
use usher_store::etcd::Tls;

use super::*;

#[test]
fn prefixes_are_separate_stores_with_their_own_leaders() {
    let etcd = Etcd::new();
    let [a, ab] = ["a", "ab"].map(|prefix| lead(Config { prefix: prefix.into(), ..config(&etcd) }));
    ab.commit(vec![put("k", "")]).unwrap();
    assert_eq!((entries(&a, "").len(), entries(&ab, "").len()), (0, 1));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let etcd = Etcd::new();
    let connected_earlier = connect(&etcd);
    meddle(&etcd, async |client| client.put("/usher/format", "2", None).await);
    let (before, newer) = (revision(&etcd), Some(StoreError::NewerFormat { found: 2 }));
    assert_eq!(Cluster::connect(config(&etcd)).err(), newer);
    assert_eq!(connected_earlier.campaign("http://old", PATIENCE).err(), newer);
    assert_eq!(revision(&etcd), before);
}

#[test]
fn settings_that_cannot_work_are_refused_before_connecting() {
    let with = |urls: &[&str]| Config::new(urls.iter().map(|url| url.to_string()).collect());
    let tls_without_https = Config { tls: Tls { ca: Some("ca.pem".into()), identity: None }, ..with(&["http://"]) };
    for config in [with(&[]), with(&["etcd"]), with(&["http://", "https://"]), with(&["http:// "]), tls_without_https] {
        std::assert_matches!(Cluster::connect(config).err(), Some(StoreError::Misconfigured(_)));
    }
}

#[test]
fn a_user_limited_to_the_prefix_works_and_outlasts_its_token() {
    // Unlike etcd's simple tokens, a JWT expires even while it is in use.
    let key = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key, noise(1, 32)).unwrap();
    let tokens = format!("--auth-token=jwt,sign-method=HS256,ttl=2s,priv-key={}", key.path().display());
    let etcd = Etcd::start_with(1, &["--bcrypt-cost=4", &tokens]).unwrap();
    meddle(&etcd, async |client| {
        for name in ["root", "usher"] {
            client.role_add(name).await?;
            client.user_add(name, "secret", None).await?;
            client.user_grant_role(name, name).await?;
        }
        client.role_grant_permission("usher", Permission::read_write("/usher/").with_prefix()).await?;
        client.auth_enable().await
    });
    let with = |password: &str| Config { user: Some(("usher".into(), password.into())), ..config(&etcd) };
    for refused in [config(&etcd), with("wrong"), Config { prefix: "/other/".into(), ..with("secret") }] {
        std::assert_matches!(Cluster::connect(refused).err(), Some(StoreError::Misconfigured(_)));
    }
    let leader = lead(Config { lease: Duration::from_secs(600), ..with("secret") });
    let mut follower = Cluster::connect(with("secret")).unwrap().follow("g/").unwrap();
    leader.commit(generation("g/", LARGE, 1)).unwrap();
    assert_eq!(catch_up(&mut follower), [Event::Reset(entries(&leader, "g/"))]);
    std::thread::sleep(Duration::from_secs(4));
    leader.commit(vec![delete("g/00000")]).unwrap();
    assert_eq!(catch_up(&mut follower), [Event::Commit(vec![delete("g/00000")])]);
}

#[test]
fn tls_checks_both_ends() {
    let folder = tempfile::tempdir().unwrap();
    let [server, client] = ["server", "client"].map(|name| {
        let (certificate, key) = (folder.path().join(format!("{name}.pem")), folder.path().join(format!("{name}.key")));
        let made = Command::new("openssl")
            .args("req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '))
            .args(["-subj", &format!("/CN={name}"), "-addext", "subjectAltName=IP:127.0.0.1"])
            .args(["-addext", "basicConstraints=critical,CA:FALSE", "-out"])
            .args([&certificate, std::path::Path::new("-keyout"), &key])
            .output();
        assert!(made.expect("this test needs openssl on PATH").status.success());
        (certificate, key)
    });
    let flags = [("cert", &server.0), ("key", &server.1), ("trusted-ca", &client.0)];
    let flags = flags.map(|(name, path)| format!("--{name}-file={}", path.display()));
    let etcd = Etcd::start_with(1, &[&flags[0], &flags[1], &flags[2], "--client-cert-auth"]).unwrap();
    let with =
        |ca: &std::path::PathBuf, identity| Config { tls: Tls { ca: Some(ca.clone()), identity }, ..config(&etcd) };
    assert_eq!(lead(with(&server.0, Some(client.clone()))).commit(vec![put("k", "")]), Ok(()));
    let distrusted = Cluster::connect(with(&client.0, Some(client.clone()))).err().unwrap().to_string();
    assert!(distrusted.contains("certificate"), "{distrusted}");
    assert!(Cluster::connect(with(&server.0, None)).is_err());
}
