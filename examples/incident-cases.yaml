# waybill check -f examples/incident --cases examples/incident-cases.yaml
- name: a responder may close an incident through the incident agent
  subject: &dana {provider: corp, subject: dana, groups: [responders]}
  actor: &incident {provider: cluster, subject: incident}
  target: &close {accessType: tool, server: tickets, name: close_incident}
  arguments: {id: 4711}
  expect: allow
- name: but not directly
  subject: *dana
  target: *close
  arguments: {id: 4711}
  expect: deny
- name: and the nightly agent may not
  subject: {provider: cluster, subject: nightly}
  actor: *incident
  target: *close
  arguments: {id: 4711}
  expect: deny
- name: triage may pass on only the skills that are listed
  subject: *dana
  actor: {provider: cluster, subject: triage}
  target: {accessType: agent, bridge: ops, name: incident}
  message: {data: [{skill: delete-incident, id: 4711}]}
  expect: deny
