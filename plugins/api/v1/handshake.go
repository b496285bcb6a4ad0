// Package pluginv1 is version 1 of the wire contract between upgraded and its plugins.
// Authors in Go use package plugins instead.
package pluginv1

import "github.com/hashicorp/go-plugin"

//go:generate protoc -I ../../.. --go_out=../../.. --go_opt=paths=source_relative --go-grpc_out=../../.. --go-grpc_opt=paths=source_relative plugins/api/v1/plugin.proto

// Handshake tells a plugin of this version from any other program. It is not a secret.
var Handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "UPGRADED_PLUGIN", MagicCookieValue: "check"}

const (
	// PluginName is the one entry in go-plugin's plugin set.
	PluginName = "checks"
	// MaxMessageBytes limits a request or a result. API answers come in pieces and are not bound by it.
	MaxMessageBytes = 64 << 20
)
