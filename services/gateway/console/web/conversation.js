/** @import { Address, Conversation, Page } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { findConversation, Refusal } from "./api.js";
import { composer, messageDraft } from "./composer.js";
import { button } from "./controls.js";
import { box, card, el, fill, notice, route } from "./dom.js";
import { draftOf, joinTexts } from "./drafts.js";
import { finished, persist, poll } from "./poll.js";
import { failure } from "./problems.js";
import { keepInView } from "./scroll.js";
import { ownerOf, resetButton, sidebar } from "./sidebar.js";
import { turnList } from "./turns.js";

const pollMs = 1000;

/**
 * Says that a conversation is not the one that was shown, and leads on with anything that was typed for it.
 * @type {(page: Page, address: Address, text: string, successor: Conversation | undefined) => Child[]}
 */
function goneNotice(page, address, text, successor) {
  const draft = messageDraft(page, address);
  const unsent = address.caller ? "" : draft.read().text;
  function beginAnew() {
    const fresh = draftOf(page.me, "new", "");
    fresh.update({ agent: address.agent, context_id: address.context_id, text: joinTexts(unsent, fresh.read().text) });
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
  let first;
  try {
    first = await persist(signal, () => findConversation(named));
  } catch (cause) {
    if (!String(cause).includes("session_expired")) throw cause;
    fill(root, heading, failure(cause), box("row", resetButton(page, named)));
    return;
  }
  if (!first) {
    fill(root, heading, ...goneNotice(page, named, "There is no such conversation. It may have been reset.", undefined));
    return;
  }
  const { uid } = first;
  const address = { ...named, agent: first.agent };
  heading.append(el("span", { className: "dim" }, owner ? `${owner}'s conversation with ${address.agent}` : `with ${address.agent}`));

  // The turns stop looking at their jobs once the conversation is gone.
  const gone = new AbortController();
  const living = { ...page, signal: AbortSignal.any([signal, gone.signal]) };
  const onChange = () => polling.now();
  async function findOrSayGone() {
    const now = await findConversation(address);
    if (now?.uid === uid) return now;
    fill(root, heading, ...goneNotice(page, address, "This conversation has been reset, or its first turn could not begin.", now));
    gone.abort();
  }
  async function check() {
    if (!(await persist(signal, findOrSayGone))) throw new Refusal("This conversation has been reset.");
  }
  const form = caller ? undefined : composer(living, address, { check, onSent: onChange });
  const turns = turnList(living, address, { onChange, reuse: (text) => form?.reuse(text) });
  const side = sidebar(living, address, onChange);
  const thread = box("stack", turns.element, form?.element);
  const polling = poll(living.signal, pollMs, async () => {
    const now = await findOrSayGone();
    if (!now) return finished;
    await turns.refresh(now);
    form?.show(turns.jobs());
    if (!thread.isConnected && !living.signal.aborted) {
      fill(root, heading, box("split", thread, side.element));
      keepInView(thread, living.signal);
    }
    side.show(now);
  });
  await polling.done;
}
