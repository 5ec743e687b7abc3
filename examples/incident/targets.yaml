# yaml-language-server: $schema=../../proto/resource.schema.json
# What can be called. `facts` name the fields that each one acts on, so that
# policies and receipts can speak of skills and resources.
kind: Bridge
name: ops
gateway: default
agentHost: https://agents.example.com
agents:
  - name: triage
    actorIdentity: {iss: "https://cluster.example.com", sub: triage}
    facts: &facts
      skill: message.data[0].skill
      resource: "'incident/' + string(message.data[0].id)"
  - name: incident
    actorIdentity: {iss: "https://cluster.example.com", sub: incident}
    facts: *facts
---
kind: McpServer
name: tickets
gateway: default
url: https://tickets.example.com/mcp
facts:
  - names: ["*_incident"]
    resource: "'incident/' + string(arguments.id)"
