# yaml-language-server: $schema=../../proto/resource.schema.json
# The story's configuration. story/stage.ts fills in each ${NAME}.
kind: IdentityProvider
name: corp
issuer: https://login.example.com
jwks: ${corpKeys}
audiences: [waybill]
subjects: ["*"]
principalKind: person
groupsClaim: groups
---
kind: IdentityProvider
name: cluster
issuer: https://cluster.example.com
jwks: ${clusterKeys}
audiences: [waybill]
subjects: [triage, incident, nightly]
principalKind: agent
---
kind: Bridge
name: ops
gateway: default
agents:
  - name: triage
    url: ${triageUrl}
    actorIdentity: {iss: "https://cluster.example.com", sub: triage}
  # A model picks its skill from free text, so this agent asks the gateway before each tool.
  - name: incident
    url: ${incidentUrl}
    actorIdentity: {iss: "https://cluster.example.com", sub: incident}
    guarded: true
---
kind: McpServer
name: tickets
gateway: default
url: ${ticketsUrl}
facts:
  - names: ["*_incident"]
    resource: "'incident/' + string(arguments.id)"
---
kind: Policy
name: anyone-asks-triage
subject: {any: true}
actor: {any: true}
target: {accessType: agent, bridge: ops, names: [triage]}
effect: allow
---
kind: Policy
name: anyone-reads
subject: {any: true}
actor: {any: true}
target: {accessType: agent, bridge: ops, names: [incident]}
skills: [read-incident]
resources: ["incident/*"]
effect: allow
---
kind: Policy
name: responders-close-through-triage
subject: {provider: corp, groups: [responders]}
actor: {provider: cluster, subjects: [triage]}
target: {accessType: agent, bridge: ops, names: [incident]}
skills: [close-incident]
resources: ["incident/*"]
effect: allow
---
kind: Policy
name: incident-reads-tickets
subject: {any: true}
actor: {provider: cluster, subjects: [incident]}
target: {accessType: tool, server: tickets, names: [get_incident]}
effect: allow
---
kind: Policy
name: responders-close-tickets
subject: {provider: corp, groups: [responders]}
actor: {provider: cluster, subjects: [incident]}
target: {accessType: tool, server: tickets, names: [close_incident]}
effect: allow
