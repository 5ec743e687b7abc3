# A call is by dana, to the tool tickets/get_incident, unless it says otherwise.
# "applied" lists the policies, with "?" on one that applied through an unknown.
policies:
  - {name: read, effect: allow, subject: {principalKind: person}, actor: {any: true}, target: {accessType: tool, server: tickets, names: ["get_*"]}, when: "arguments.id > 0"}
  - {name: close, effect: allow, subject: {provider: corp, groups: [responders]}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: [incident]}, skills: [close], resources: ["incident/*"]}
  - {name: no-interns, effect: deny, subject: {provider: corp, groups: [interns]}, actor: {any: true}, target: {accessType: tool}}
  - {name: major, effect: review, subject: {any: true}, actor: {any: true}, target: {accessType: agent}, resources: [incident/1]}
cases:
  - {name: allow, arguments: '{"id":1}', reason: allowed, applied: read}
  - {name: false condition, arguments: '{"id":0}', reason: no_matching_policy, nearest: "read [when] []"}
  - {name: failed condition, arguments: '{}', reason: no_matching_policy, nearest: "read [] [when]"}
  - {name: absent input, reason: no_matching_policy, needsInput: true, nearest: "read [] [when]"}
  - {name: absent input under a deny, groups: [interns], reason: denied_by_policy, applied: no-interns, nearest: "read [] [when]"}
  - {name: unknown groups, groups: null, arguments: '{"id":1}', reason: denied_by_policy, applied: "no-interns? read"}
  - {name: no groups, groups: [], arguments: '{"id":1}', reason: allowed, applied: read}
  - {name: reach ignores when, ask: reach, reason: allowed, applied: read}
  - {name: reach to a server, ask: reach, target: {accessType: server, server: tickets}, reason: allowed, applied: read}
  - {name: reach to a denied server, ask: reach, groups: [interns], target: {accessType: server, server: tickets}, reason: denied_by_policy, applied: no-interns read}
  - {name: in scope, target: &agent {accessType: agent, bridge: ops, name: incident}, facts: {skill: close, resource: incident/7}, reason: allowed, applied: close}
  - {name: review, target: *agent, facts: {skill: close, resource: incident/1}, reason: review_required, applied: major close}
  - {name: review needs an allow, target: *agent, facts: {skill: open}, reason: no_matching_policy, applied: "major?", nearest: "close [skills] [resources]"}
  - {name: admit, ask: admit, target: *agent, reason: allowed, applied: close}
  - {name: admit a stranger, ask: admit, groups: [], target: *agent, reason: no_matching_policy, nearest: "close [subject.groups] []"}
