# yaml-language-server: $schema=../../proto/resource.schema.json
# Who vouches for people, and who for agents.
kind: IdentityProvider
name: corp
issuer: https://login.example.com
audiences: [waybill]
subjects: ["*"]
principalKind: person
groupsClaim: groups
---
kind: IdentityProvider
name: cluster
issuer: https://cluster.example.com
audiences: [waybill]
subjects: [triage, incident, nightly]
principalKind: agent
