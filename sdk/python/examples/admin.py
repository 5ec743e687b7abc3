"""Adds a bridge and lists the newest receipts: admin.py CONTROLLER_URL ADMIN_TOKEN_FILE."""

import sys
from pathlib import Path
from typing import Literal

from protobuf import Oneof

from waybill.admin import connect
from waybill.v1.bridge_pb import Bridge
from waybill.v1.receipt_service_connect import ReceiptServiceClientSync
from waybill.v1.receipt_service_pb import ListReceiptsRequest
from waybill.v1.resource_pb import Resource
from waybill.v1.resource_service_connect import ResourceServiceClientSync
from waybill.v1.resource_service_pb import ApplyResourcesRequest

controller, token_file = sys.argv[1:]
token = Path(token_file).read_text()

bridge = Bridge(name="example", gateway="default", agent_host="https://agents.internal")
kind: Oneof[Literal["bridge"], Bridge] = Oneof("bridge", bridge)
with connect(ResourceServiceClientSync, controller, token) as resources:
    request = ApplyResourcesRequest(resources=[Resource(kind=kind)])
    for difference in resources.apply_resources(request).differences:
        print("bridge", bridge.name, difference.action)

with connect(ReceiptServiceClientSync, controller, token) as receipts:
    for decision in receipts.list_receipts(ListReceiptsRequest(page_size=10)).decisions:
        if receipt := decision.receipt:
            print(receipt.id, receipt.outcome, receipt.reason)
