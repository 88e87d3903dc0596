# An example agents file (SHIM_AGENTS_FILE), which docs/agents.md explains. It adds two ACP programs as agents.
# Both work with any API that is compatible with OpenAI's Chat Completions.
# On the worker, set OPENAI_API_KEY, OPENAI_BASE_URL (such as https://api.openai.com/v1) and OPENAI_MODEL.
agents:
  opencode: # npm install -g opencode-ai
    command: [opencode, acp]
    key_env: OPENAI_API_KEY
    url_env: OPENAI_BASE_URL
    pass_env: [OPENAI_MODEL]
    state_dir: .local/share/opencode
    state_files: [opencode.db, opencode.db-wal]
    after_move: opencode db "UPDATE session SET directory = '$PWD'"
    instructions_file: .config/opencode/AGENTS.md
    memory_mb: 600
    env:
      OPENCODE_DISABLE_MODELS_FETCH: "1"
      OPENCODE_DISABLE_PROJECT_CONFIG: "1"
      OPENCODE_CONFIG_CONTENT: |
        {"model": "api/{env:OPENAI_MODEL}", "autoupdate": false, "share": "disabled", "snapshot": false,
         "provider": {"api": {"npm": "@ai-sdk/openai-compatible", "models": {"{env:OPENAI_MODEL}": {}},
                              "options": {"baseURL": "{env:OPENAI_BASE_URL}", "apiKey": "{env:OPENAI_API_KEY}"}}}}

  qwen: # npm install -g @qwen-code/qwen-code
    command: [qwen, --acp, --auth-type, openai]
    key_env: OPENAI_API_KEY
    url_env: OPENAI_BASE_URL
    pass_env: [OPENAI_MODEL]
    state_dir: .qwen/projects/{cwd}/chats
    after_move: sed -i "s#\"cwd\":\"[^\"]*\"#\"cwd\":\"$PWD\"#" ~/.qwen/projects/*/chats/*.jsonl
    instructions_file: .qwen/QWEN.md
    memory_mb: 600
    files:
      .qwen/settings.json: |
        {"privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false},
         "tools": {"shell": {"enableInteractiveShell": false}}}
    # Qwen Code ignores NO_PROXY, so an HTTP proxy would keep it from reaching the worker's key proxy on loopback.
    env:
      { HTTPS_PROXY: "", https_proxy: "", HTTP_PROXY: "", http_proxy: "" }
