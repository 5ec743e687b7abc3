# The least that an install needs.
image: registry.example.com/waybill:1
gateway:
  url: https://gateway.example.com
  behindTls: true
