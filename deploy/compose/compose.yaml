# Three replicas on three etcd members, on one machine. Run ./make-secrets first.
name: usher

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-etcd: &etcd
  <<: *hardened
  build: {context: ../.., dockerfile: deploy/Dockerfile, target: etcd}
  networks: [etcd]
  healthcheck:
    test: [CMD, etcdctl, endpoint, health]
    interval: 2s
    retries: 30

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /data
  ETCD_INITIAL_CLUSTER: etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380
  ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
  ETCD_QUOTA_BACKEND_BYTES: &quota "2147483648"

x-usher: &usher
  <<: *hardened
  image: usher:0.1.0
  networks: [default, etcd]
  secrets: [admin.token, ca.pem, tls.pem, tls.key]
  depends_on:
    etcd-1: {condition: service_healthy}
    etcd-2: {condition: service_healthy}
    etcd-3: {condition: service_healthy}

x-usher-settings: &usher-settings
  USHER_ETCD: http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379
  USHER_ETCD_QUOTA: *quota
  USHER_ADMIN_TOKEN_FILE: /run/secrets/admin.token
  USHER_TLS_CERT: /run/secrets/tls.pem
  USHER_TLS_KEY: /run/secrets/tls.key
  USHER_REPLICA_CA: /run/secrets/ca.pem

services:
  etcd-1:
    <<: *etcd
    volumes: ["etcd-1:/data"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-1
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-1:2380
  etcd-2:
    <<: *etcd
    volumes: ["etcd-2:/data"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-2:2380
  etcd-3:
    <<: *etcd
    volumes: ["etcd-3:/data"]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-3:2380
  usher-1:
    <<: *usher
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    ports: ["127.0.0.1:7421:7420"]
    environment:
      <<: *usher-settings
      USHER_ADVERTISE_URL: https://usher-1:7420
  usher-2:
    <<: *usher
    pull_policy: never
    ports: ["127.0.0.1:7422:7420"]
    environment:
      <<: *usher-settings
      USHER_ADVERTISE_URL: https://usher-2:7420
  usher-3:
    <<: *usher
    pull_policy: never
    ports: ["127.0.0.1:7423:7420"]
    environment:
      <<: *usher-settings
      USHER_ADVERTISE_URL: https://usher-3:7420

networks:
  # etcd has no TLS or users here, so nothing but the replicas may join this network.
  etcd: {internal: true}

volumes:
  etcd-1:
  etcd-2:
  etcd-3:

secrets:
  admin.token: {file: secrets/admin.token}
  ca.pem: {file: secrets/ca.pem}
  tls.pem: {file: secrets/tls.pem}
  tls.key: {file: secrets/tls.key}
