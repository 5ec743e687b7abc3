# Generates the Python code alone; run it from the repository's root. Never pass --clean:
# the admin client is written beside the SDK's own source.
version: v2
inputs:
  - directory: proto
    paths:
      - proto/waybill
plugins:
  # The messages that the guard reads. They are committed, so that installing needs no buf.
  - local: sdk/python/.venv/bin/protoc-gen-py
    out: sdk/python/src/waybill/_wire
    types: [waybill.v1.Proof, waybill.v1.Entry]
    exclude_types: [waybill.v1.Result, waybill.v1.Change, waybill.v1.Tally, waybill.v1.Pruning, waybill.v1.Answer, waybill.v1.RefusedCall]
  # The admin client, waybill.v1.
  - local: sdk/python/.venv/bin/protoc-gen-py
    out: sdk/python/src
    opt: init_files=false
    exclude_types: [buf.validate]
  - local: sdk/python/.venv/bin/protoc-gen-connectrpc
    out: sdk/python/src
