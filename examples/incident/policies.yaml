# yaml-language-server: $schema=../../proto/resource.schema.json
# Who may call what. The subject began the chain, and the actor calls now.
kind: Policy
name: responders-ask-triage
subject: {provider: corp, groups: [responders]}
actor: {principalKind: person}
target: {accessType: agent, bridge: ops, names: [triage]}
effect: allow
---
kind: Policy
name: nightly-asks-triage
subject: {provider: cluster, subjects: [nightly]}
actor: {provider: cluster, subjects: [nightly]}
target: {accessType: agent, bridge: ops, names: [triage]}
effect: allow
---
kind: Policy
name: triage-asks-incident
subject: {any: true}
actor: {provider: cluster, subjects: [triage]}
target: {accessType: agent, bridge: ops, names: [incident]}
skills: [read-incident, close-incident]
resources: ["incident/*"]
effect: allow
---
kind: Policy
name: anyone-reads
subject: {any: true}
actor: {provider: cluster, subjects: [incident]}
target: {accessType: tool, server: tickets, names: ["get_*"]}
effect: allow
---
# The incident agent may close an incident only in a chain that a responder began.
kind: Policy
name: responders-close
subject: {provider: corp, groups: [responders]}
actor: {provider: cluster, subjects: [incident]}
target: {accessType: tool, server: tickets, names: [close_incident]}
resources: ["incident/*"]
effect: allow
