# On every call: check the ES256 token, from a cache once it is verified; check its
# subject and the path; and write a log line. As Envoy's advice on benchmarks says,
# circuit breaking, request ids and statistics are off.
stats_config:
  stats_matcher: {reject_all: true}
static_resources:
  listeners:
    - address:
        socket_address: {address: 127.0.0.1, port_value: {{.Port}}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: gateway
                generate_request_id: false
                access_log:
                  - typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
                      path: {{.Dir}}/envoy-access.log
                      log_format:
                        text_format_source:
                          inline_string: "%START_TIME% %RESPONSE_CODE% %DYNAMIC_METADATA(envoy.filters.http.jwt_authn:token:sub)% %REQ(:PATH)%\n"
                route_config:
                  virtual_hosts:
                    - name: agents
                      domains: ["*"]
                      routes:
                        - {match: {prefix: /}, route: {cluster: agents, timeout: 0s}}
                http_filters:
                  - name: envoy.filters.http.jwt_authn
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                      providers:
                        gateway:
                          local_jwks: {filename: {{.Dir}}/gateway.jwks}
                          payload_in_metadata: token
                          forward: true
                          jwt_cache_config: {jwt_cache_size: 10000}
                      rules:
                        - {match: {prefix: /}, requires: {provider_name: gateway}}
                  - name: envoy.filters.http.rbac
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                      rules:
                        action: ALLOW
                        policies:
                          callers:
                            permissions:
                              - url_path: {path: {exact: "{{.Path}}"}}
                            principals:
                              - sourced_metadata:
                                  metadata_matcher:
                                    filter: envoy.filters.http.jwt_authn
                                    path: [{key: token}, {key: sub}]
                                    value: {string_match: {prefix: caller-}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
          {{- if .Certificate}}
          transport_socket:
            name: tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              common_tls_context:
                tls_certificates:
                  - {certificate_chain: {filename: {{.Certificate}}}, private_key: {filename: {{.Certificate}}}}
          {{- end}}
  clusters:
    - name: agents
      circuit_breakers:
        thresholds:
          - {max_connections: 1000000000, max_pending_requests: 1000000000, max_requests: 1000000000}
      {{- if .GRPC}}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      {{- end}}
      load_assignment:
        cluster_name: agents
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: {{.UpstreamPort}}}
