version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    - proto/buf
breaking:
  use:
    - FILE
  ignore:
    - proto/buf
