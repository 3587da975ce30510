# One table, split among three parties and trained with noise and on the kernel. See docs/deployment.md.
name: ppsvm

x-member: &member
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The parties open no port. They dial out to `hub`, the coordinator's daemon.
x-daemon: &daemon
  <<: *member
  restart: on-failure
  stop_grace_period: 30s  # Longer than a party's stop_seconds.
  environment:
    no_proxy: hub  # Docker may hand the host's proxy to its containers.
  depends_on:
    split: { condition: service_completed_successfully, restart: true }

x-health: &health
  interval: 10s
  timeout: 20s
  start_period: 2m

services:
  # It acts for the table's one owner, so it alone sees the table and every volume. It has no network.
  split:
    <<: *member
    network_mode: none
    command:
      - ppsvm
      - split
      - /input/table
      - --label=${PPSVM_LABEL:-label}
      - --split=${PPSVM_SPLIT:-horizontal}
      - --parties=3
      - --address=hub:7443
      - --allow=kernel
      - --out=/study
      - --replace
    volumes:
      - type: bind
        source: ${PPSVM_TABLE:-./ppsvm/data/breast_cancer.csv}
        target: /input/table
        read_only: true
        bind: { create_host_path: false }
      - coordinator:/study/coordinator
      - party-1:/study/party-1
      - party-2:/study/party-2
      - party-3:/study/party-3

  hub:
    <<: *daemon
    command: [ppsvm, study, serve, /study/coordinator]
    volumes: ["coordinator:/study/coordinator"]

  party-1:
    <<: *daemon
    command: [ppsvm, party, serve, /study/party-1]
    volumes: ["party-1:/study/party-1"]
    healthcheck:
      <<: *health
      test: [CMD, ppsvm, party, health, /study/party-1]

  party-2:
    <<: *daemon
    command: [ppsvm, party, serve, /study/party-2]
    volumes: ["party-2:/study/party-2"]
    healthcheck:
      <<: *health
      test: [CMD, ppsvm, party, health, /study/party-2]

  party-3:
    <<: *daemon
    command: [ppsvm, party, serve, /study/party-3]
    volumes: ["party-3:/study/party-3"]
    healthcheck:
      <<: *health
      test: [CMD, ppsvm, party, health, /study/party-3]

  coordinator:
    <<: *member
    command:
      - sh
      - -ec
      - |
        ppsvm check /study/coordinator --disclose kernel
        ppsvm train /study/coordinator --disclose model
        ppsvm train /study/coordinator --disclose kernel
    network_mode: service:hub  # A job reaches the parties through that daemon's local sockets.
    volumes: ["coordinator:/study/coordinator"]
    depends_on:
      party-1: { condition: service_healthy }
      party-2: { condition: service_healthy }
      party-3: { condition: service_healthy }

networks:
  default:
    internal: true

volumes:
  coordinator:
  party-1:
  party-2:
  party-3:
