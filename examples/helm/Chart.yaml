apiVersion: v2
name: waybill
description: A gateway that authorizes, records and proves calls between AI agents and to their tools
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
