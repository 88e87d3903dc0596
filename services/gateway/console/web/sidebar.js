/** @import { Address, Conversation, Page } from "./types.js" */
import { tool } from "./api.js";
import { changes } from "./changes.js";
import { button, confirmDeletion } from "./controls.js";
import { badge, box, card, el, factList, fill, outsideLink, route, view } from "./dom.js";
import { exportConversation } from "./download.js";
import { files } from "./files.js";
import { publishForm } from "./publish.js";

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
export const ownerOf = ({ me }, { caller }) => caller && (me.callers?.find(([id]) => id === caller)?.[1] ?? caller);

/** @type {(page: Page, address: Address) => HTMLElement} */
export function resetButton(page, address) {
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
export function sidebar(page, address, onChange) {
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
  /** @type {string | undefined} the revision whose changes are shown, unless a job was adding to them */
  let shownRevision;
  /** @type {string | undefined} the revision and the changes for which the files are shown */
  let shownFiles;
  let isReading = false;

  /** @param {Conversation} now */
  async function readFiles(now) {
    if (!(await changed.refresh())) return;
    const state = now.revision + changed.versions();
    const areFilesStale = !now.directory && state !== shownFiles;
    if (areFilesStale && !(await workspace.refresh())) return;
    shownFiles = state;
    shownRevision = now.jobs ? undefined : now.revision;
  }

  /** @param {Conversation} now it does not wait for the files, so that a slow one holds up no turn */
  function show(now) {
    showFacts(now);
    filesCard.hidden = Boolean(now.directory);
    const mayPublish = page.me.mayPush && !address.caller && now.sources;
    if (mayPublish && !publishing.hasChildNodes()) fill(publishing, publishForm(page, address, now, onChange));
    if (isReading || (shownRevision === now.revision && !now.jobs)) return;
    isReading = true;
    readFiles(now).finally(() => (isReading = false));
  }
  return { element, show };
}
