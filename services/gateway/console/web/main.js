/** @import { Overview, Page } from "./types.js" */
import { json, persist } from "./api.js";
import { conversationPage } from "./conversation.js";
import { conversationsPage } from "./conversations.js";
import { box, button, el, empty, failure, fill, route } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { signInPage, signOut } from "./sign-in.js";
import { waitingPage } from "./waiting.js";

/** @type {Record<string, [tab: string, (page: Page) => Promise<unknown>]>} */
const pages = {
  overview: ["Overview", overviewPage],
  waiting: ["Waiting", waitingPage],
  jobs: ["Jobs", jobsPage],
  job: ["Jobs", jobPage],
  conversations: ["Conversations", conversationsPage],
  conversation: ["Conversations", conversationPage],
};
const [header] = document.getElementsByTagName("header");
const [main] = document.getElementsByTagName("main");
const { style } = document.documentElement;
let leaving = new AbortController();
/** @type {Overview | undefined} */
let me;

function switchTheme() {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = isDark ? "light" : "dark";
  style.colorScheme = localStorage.theme;
}

/** @type {(tab: string, caller: string) => void} */
function drawHeader(tab, caller) {
  const links = ["Overview", "Waiting", "Jobs", "Conversations"].map((name) =>
    el("a", { href: route(name.toLowerCase()), ariaCurrent: name === tab ? "page" : null }, name));
  fill(header, el("strong", {}, "agentshim"), el("nav", {}, ...links),
    box("row", el("small", {}, caller), button("Theme", "link", switchTheme), button("Sign out", "link", () => signOut().then(show))));
  document.title = `${tab} · agentshim`;
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [, name, query] = /^#\/(\w+)\??(.*)/.exec(location.hash) ?? [];
  const [tab, page] = pages[Object.hasOwn(pages, name) ? name : "overview"];
  try {
    if (!localStorage.sessionKey || location.hash.startsWith("#ticket=")) {
      me = undefined;
      fill(header);
      await signInPage(main, signal);
    }
    const root = box("stack", empty("Loading…")); // each page gets a new root, so one that was left cannot draw over the next
    fill(main, root);
    me ??= /** @type {Overview} */ (await persist(signal, () => json("api/overview?callers")));
    drawHeader(tab, me.caller);
    main.focus({ preventScroll: true });
    await page({ root, query: new URLSearchParams(query), signal, me });
  } catch (cause) {
    if (!signal.aborted) fill(main, failure(cause), el("a", { href: route("overview") }, "Back to the overview"));
  }
}

style.colorScheme = localStorage.theme ?? "";
addEventListener("hashchange", show);
show();
