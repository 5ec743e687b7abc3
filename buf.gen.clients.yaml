# Generates the TypeScript and Python clients. From the repository's root:
#
#   npm ci --prefix sdk/typescript && sdk/python/install && go run ./internal/cmd/validateproto
#   sdk/typescript/node_modules/.bin/buf generate --template buf.gen.clients.yaml
#
# Never pass --clean: the Python client is written beside the SDK's own source.
version: v2
inputs:
  - directory: proto
    paths:
      - proto/waybill
plugins:
  - local: sdk/typescript/node_modules/.bin/protoc-gen-es
    out: sdk/typescript/src/gen
    opt: [target=ts, import_extension=js]
    exclude_types: [buf.validate]
  - local: sdk/python/.venv/bin/protoc-gen-py
    out: sdk/python/src
    opt: init_files=false
    exclude_types: [buf.validate]
  - local: sdk/python/.venv/bin/protoc-gen-connectrpc
    out: sdk/python/src
