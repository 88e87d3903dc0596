// Drives the official JavaScript A2A client through each operation, on two gateways in turn.
// Arguments: the transport, and each gateway's URL for the agent. The context "shared" has been begun over MCP.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { CancelTaskRequest, GetTaskRequest, ListTasksRequest, SendMessageRequest, SubscribeToTaskRequest, Task, TaskState } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import * as old from "a2a-sdk-0.3/client";

const [transport, ...urls] = process.argv.slice(2);
/** @type {typeof fetch} */
const fetchImpl = (url, init) => fetch(url, { ...init, headers: [...new Headers(init?.headers), ["Authorization", `Bearer ${process.env.TOKEN}`]] });
const Factory = transport === "rest" ? RestTransportFactory : JsonRpcTransportFactory;
const [one, two] = await Promise.all(urls.map((url) => new ClientFactory({ transports: [new Factory({ fetchImpl })] }).createFromUrl(url)));

const request = (text, { configuration, ...more } = {}) =>
  SendMessageRequest.fromJSON({ configuration, message: { messageId: randomUUID(), role: "ROLE_USER", contextId: "shared", parts: [{ text }], ...more } });
const artifact = (task, id) => Task.toJSON(task).artifacts.find((each) => each.artifactId === id).parts[0];

const message = request("[[note a2a]] [[shell echo new > file]] [[recall]]");
const task = await one.sendMessage(message);
assert.equal(task.status.state, TaskState.TASK_STATE_COMPLETED);
assert.equal(artifact(task, "answer").text, "You told me: mcp, a2a");
assert.match(artifact(task, "diff").text, /\+new/);
assert.equal((await two.sendMessage(message)).id, task.id);
assert.deepEqual((await two.getTask(GetTaskRequest.fromJSON({ id: task.id }))).artifacts, task.artifacts);

const events = [];
for await (const { payload } of two.sendMessageStream(request("[[shell sleep 0.5]] [[say streamed]]"))) events.push(payload);
assert.equal(events[0].$case, "task");
assert.match(JSON.stringify(events), /sleep 0.5.*streamed/);
assert.equal(events.at(-1).value.status.state, TaskState.TASK_STATE_COMPLETED);

const slow = await one.sendMessage(request("[[say so far]] [[stall]]", { configuration: { returnImmediately: true } }));
let last;
for await (const { payload } of two.resubscribeTask(SubscribeToTaskRequest.fromJSON({ id: slow.id }))) {
  if ((last = payload).$case === "artifactUpdate" && !payload.value.lastChunk) {
    assert.equal((await one.cancelTask(CancelTaskRequest.fromJSON({ id: slow.id }))).status.state, TaskState.TASK_STATE_CANCELED);
  }
}
assert.equal(last.value.status.state, TaskState.TASK_STATE_CANCELED);
await assert.rejects(two.cancelTask(CancelTaskRequest.fromJSON({ id: task.id })), /cancel/i);
await assert.rejects(two.getTask(GetTaskRequest.fromJSON({ id: "00000000" })), /not found/i);

const page = await one.listTasks(ListTasksRequest.fromJSON({ contextId: "shared", pageSize: 3 }));
const rest = await two.listTasks(ListTasksRequest.fromJSON({ contextId: "shared", pageToken: page.nextPageToken }));
assert.deepEqual([page.totalSize, page.tasks[0].id, page.tasks[2].id, rest.tasks.length], [4, slow.id, task.id, 1]);

// Some clients number their messages anew in each conversation.
const numbered = (contextId) => one.sendMessage(request(`[[say ${contextId}]]`, { messageId: "1", contextId }));
assert.deepEqual([(await numbered("first")).contextId, (await numbered("second")).contextId], ["first", "second"]);

const structured = await one.sendMessage(request('[[say {"n": 1}]]', { metadata: { output_schema: { required: ["n"] } } }));
assert.deepEqual(artifact(structured, "answer").data, { n: 1 });

const oldClient = await new old.ClientFactory({ transports: [new old.JsonRpcTransportFactory({ fetchImpl })] }).createFromUrl(`${urls[0]}v0.3/`);
const oldMessage = (text) => ({ message: { kind: "message", messageId: randomUUID(), role: "user", contextId: "shared", parts: [{ kind: "text", text }] } });
assert.equal((await oldClient.sendMessage(oldMessage("[[note old]] [[recall]]"))).artifacts[0].parts[0].text, "You told me: mcp, a2a, old");
for await (const event of oldClient.sendMessageStream(oldMessage("[[wait 200ms]]"))) last = event;
assert.deepEqual([last.status.state, last.final], ["completed", true]);
