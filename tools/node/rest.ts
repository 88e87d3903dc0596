// Uses the REST front through the types that openapi-typescript has generated from its document.
// The test copies this beside them, and compiles both. Arguments: the gateway's URL and a token.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./openapi.js";

const [baseUrl, token] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });

const context_id = "a/b c?";
const sent = await client.POST("/v1/messages", {
  body: { agent: "codex", context_id, text: "[[shell echo new > file]] [[say Done.]]", verify: "test -e file", wait_s: 0 },
});
assert.equal(sent.data?.state, "running");
const job_id = sent.data.jobId ?? "";

const { data: turn } = await client.GET("/v1/jobs/{job_id}/result", { params: { path: { job_id }, query: { wait_s: 60 } } });
assert.deepEqual([turn?.state, turn?.output, turn?.verification?.passed, turn?.changedFiles], ["completed", "Done.", true, ["file"]]);

const diff = await client.GET("/v1/jobs/{job_id}/text", { params: { path: { job_id }, query: { part: "diff" } } });
assert.match(diff.data?.text ?? "", /\+new/);
const file = await client.GET("/v1/conversations/{context_id}/file", { params: { path: { context_id }, query: { path: "file" } } });
assert.equal(file.data?.text, "new\n");
const listed = await client.GET("/v1/jobs", { params: { query: { context_id, limit: 1 } } });
assert.equal(listed.data?.jobs?.[0].jobId, job_id);

const task = await client.POST("/v1/tasks", { body: { agent: "codex", prompt: "[[say Once.]]" } });
assert.equal(task.data?.output, "Once.");
const best = await client.POST("/v1/best-of", { body: { agents: ["codex", "codex"], text: "[[say Twice.]]" } });
const again = await client.GET("/v1/best-of/{job_id}", { params: { path: { job_id: best.data?.jobId ?? "" } } });
assert.equal(again.data?.winner?.output, "Twice.");

const reset = await client.DELETE("/v1/conversations/{context_id}", { params: { path: { context_id } } });
assert.equal(reset.data?.removed, true);
const gone = await client.GET("/v1/jobs/{job_id}", { params: { path: { job_id } } });
assert.deepEqual([gone.response.status, gone.error?.error], [404, `job not found: ${job_id}`]);
