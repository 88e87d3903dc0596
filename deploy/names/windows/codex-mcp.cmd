@"%~dp0agentshim.exe" stdio codex %*
