/** @import { Address, Conversation, Page } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { findConversation, Refusal, tool } from "./api.js";
import { changes } from "./changes.js";
import { composer, messageDraft } from "./composer.js";
import { button, confirmDeletion } from "./controls.js";
import { badge, box, card, el, factList, fill, notice, outsideLink, route, view } from "./dom.js";
import { exportConversation } from "./download.js";
import { draftOf } from "./drafts.js";
import { files } from "./files.js";
import { finished, persist, poll } from "./poll.js";
import { failure } from "./problems.js";
import { publishForm } from "./publish.js";
import { keepInView } from "./scroll.js";
import { turnList } from "./turns.js";

const pollMs = 1000;

/** @type {(conversation: Conversation) => HTMLElement} */
function facts({ sources = [], repos = [], directory, origin, published, following, verification }) {
  const pull = published?.url && box("", outsideLink(published.url, `#${published.number}`),
    following && (following === "on" ? ", followed" : ", with following paused"));
  return factList({
    Repository: sources.length > 0 && box("", ...sources.map(({ repo, ref }) => box("", ref ? `${repo}, at ${ref}` : repo))),
    "Begun at": repos.length === 1 && repos[0].commit && el("code", {}, repos[0].commit.slice(0, 10)),
    Folder: directory,
    "Copy of": origin,
    "Pushed to": published && box("", published.branch, " ", el("code", {}, published.commit.slice(0, 10))),
    "Pull request": pull,
    "Last check": verification && box("", badge(verification.passed ? "passed" : "failed"), " ", el("code", {}, verification.command)),
  });
}

/** @type {(page: Page, address: Address) => string} it is empty for the user's own conversation */
const ownerOf = ({ me }, { caller }) => caller && (me.callers?.find(([id]) => id === caller)?.[1] ?? caller);

/** @type {(page: Page, address: Address) => HTMLElement} */
function resetButton(page, address) {
  const owner = ownerOf(page, address);
  const title = `Reset ${owner ? `${owner}'s` : "your"} conversation ${address.context_id} with ${address.agent}?`;
  const reset = async () => {
    await tool("reset_session", address);
    location.hash = route("conversations", { caller: address.caller });
  };
  const explanation = "Its jobs are stopped, and its history and private workspace are deleted for good.";
  return button("Reset", "danger", () => confirmDeletion(title, explanation, "Delete it", reset));
}

/**
 * Makes the part of the page that is about the conversation as a whole.
 * @param {Page} page
 * @param {Address} address
 * @param {() => void} onChange
 */
function sidebar(page, address, onChange) {
  const about = box("");
  const publishing = box("stack");
  const changed = changes(address, 1);
  const workspace = files(address);
  const showFacts = view(about, (/** @type {Conversation} */ now) => [facts(now)]);
  const filesCard = card("Files", workspace.element);
  const fork = route("new", { fork_from: address.context_id, fork_agent: address.agent });
  const element = el("aside", { className: "stack" },
    box("card stack", about, publishing, box("row",
      !address.caller && el("a", { className: "button", href: fork }, "Fork"),
      button("Export", "", () => exportConversation(address)),
      resetButton(page, address))),
    card("All changes", changed.element),
    filesCard);
  /** @type {string | undefined} the revision whose files are shown, if no job was changing them */
  let shown;
  /** @type {string | undefined} */
  let shownFiles;

  /** @param {Conversation} now */
  async function show(now) {
    showFacts(now);
    filesCard.hidden = Boolean(now.directory);
    const mayPublish = page.me.mayPush && !address.caller && now.sources;
    if (mayPublish && !publishing.hasChildNodes()) fill(publishing, publishForm(page, address, now, onChange));
    if (shown === now.revision && !now.jobs) return;
    const isRead = await changed.refresh();
    const versions = now.revision + changed.versions();
    if (now.directory || versions === shownFiles || (await workspace.refresh())) shownFiles = versions;
    shown = isRead && shownFiles === versions && !now.jobs ? now.revision : undefined;
  }
  return { element, show };
}

/**
 * Says that a conversation is not the one that was shown, and leads on with anything that was typed for it.
 * @type {(page: Page, address: Address, text: string, successor: Conversation | undefined) => Child[]}
 */
function goneNotice(page, address, text, successor) {
  const draft = messageDraft(page, address);
  const unsent = !address.caller && draft.read().text;
  function beginAnew() {
    const fresh = draftOf(page.me, "new", "");
    fresh.update({ agent: address.agent, context_id: address.context_id, text: [unsent, fresh.read().text].filter(Boolean).join("\n\n") });
    draft.update({ text: "" });
    location.hash = route("new");
  }
  const showSuccessor = () => dispatchEvent(new HashChangeEvent("hashchange"));
  return [
    notice(text, successor && " A new conversation has its name."),
    unsent && card("Your message, which was not sent", box("text", unsent)),
    successor && box("row", button("Show the new one", "primary", showSuccessor)),
    !successor && !address.caller && box("row", button("Begin a new one", "primary", beginAnew)),
  ];
}

/** @param {Page} page */
export async function conversationPage(page) {
  const { root, query, signal, me } = page;
  const caller = query.get("caller") === me.callerId ? "" : (query.get("caller") ?? "");
  const named = { context_id: query.get("id") ?? "", agent: query.get("agent") ?? "", caller };
  const owner = ownerOf(page, named);
  const heading = box("row", el("h1", {}, named.context_id));
  const first = await persist(signal, () => findConversation(named)).catch((cause) => {
    if (!cause.message.startsWith("session_expired")) throw cause;
    fill(root, heading, failure(cause), box("row", resetButton(page, named)));
    return null;
  });
  if (first === undefined) fill(root, heading, ...goneNotice(page, named, "There is no such conversation. It may have been reset.", first));
  if (!first) return;
  const address = { ...named, agent: first.agent };
  heading.append(el("span", { className: "dim" }, owner ? `${owner}'s conversation with ${address.agent}` : `with ${address.agent}`));

  // The turns stop looking at their jobs once the conversation is gone.
  const gone = new AbortController();
  const living = { ...page, signal: AbortSignal.any([signal, gone.signal]) };
  const onChange = () => polling.now();
  /** Returns the conversation, unless it has been reset. */
  async function find() {
    const now = await findConversation(address);
    if (now?.uid === first?.uid) return now;
    fill(root, heading, ...goneNotice(page, address, "This conversation has been reset, or its first turn could not begin.", now));
    gone.abort();
  }
  async function check() {
    if (!(await persist(signal, find))) throw new Refusal("This conversation has been reset.");
  }
  const form = caller ? undefined : composer(living, address, { check, onSent: onChange });
  const turns = turnList(living, address, { onChange, reuse: (text) => form?.reuse(text) });
  const side = sidebar(living, address, onChange);
  const thread = box("stack", turns.element, form?.element);
  const polling = poll(living.signal, pollMs, async () => {
    const now = await find();
    if (!now) return finished;
    await turns.refresh(now);
    form?.show(turns.jobs());
    if (!thread.isConnected && !living.signal.aborted) {
      fill(root, heading, box("split", thread, side.element));
      keepInView(thread, living.signal);
    }
    await side.show(now);
  });
  await polling.done;
}
