# One table, split among three parties and trained with noise and on the kernel. See docs/deployment.md.
name: ppsvm

x-member: &member
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-party: &party
  <<: *member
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
      - --addresses=party-1:7443,party-2:7443,party-3:7443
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

  party-1:
    <<: *party
    command: [ppsvm, party, serve, /study/party-1]
    volumes: ["party-1:/study/party-1"]
    healthcheck:
      <<: *health
      test: [CMD, ppsvm, party, health, /study/party-1]

  party-2:
    <<: *party
    command: [ppsvm, party, serve, /study/party-2]
    volumes: ["party-2:/study/party-2"]
    healthcheck:
      <<: *health
      test: [CMD, ppsvm, party, health, /study/party-2]

  party-3:
    <<: *party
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
    environment:
      # Docker may hand the host's proxy to its containers.
      no_grpc_proxy: party-1,party-2,party-3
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
