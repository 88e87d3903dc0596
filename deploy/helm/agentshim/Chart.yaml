apiVersion: v2
name: agentshim
description: Claude Code, Codex and Gemini CLI as tools for any MCP or A2A client
type: application
# A release sets both to its own version.
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
