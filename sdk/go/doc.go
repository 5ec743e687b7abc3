// Package waybill is an agent's side of a Waybill gateway.
//
// A [Guard] lets a request in only if the gateway allowed and logged that exact
// request. Behind it, [HopFrom] says who calls and [Authorize] asks before a skill.
// An [Actor] carries a caller's chain on to other agents and tools, and a
// [TokenSource] begins one.
//
// The packages waybilla2a, waybillmcp and waybillgrpc fit these to a2a-go, the MCP
// Go SDK and grpc-go.
package waybill
