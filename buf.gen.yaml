version: v2
inputs:
  - directory: proto
    paths:
      - proto/waybill
managed:
  enabled: true
  disable:
    - path: buf/validate
  override:
    - file_option: go_package_prefix
      value: github.com/waybill-gateway/waybill/gen
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-connect-go]
    out: gen
    opt: paths=source_relative
