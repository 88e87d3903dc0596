@"%~dp0agentshim.exe" stdio gemini %*
