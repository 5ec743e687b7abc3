# The TypeScript half of /buf.gen.clients.yaml, so that building this package needs no Python.
version: v2
inputs:
  - directory: ../../proto
    paths:
      - ../../proto/waybill
plugins:
  - local: protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
    exclude_types: [buf.validate]
