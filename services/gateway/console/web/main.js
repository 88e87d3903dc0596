/** @import { Overview, Page, Visit } from "./types.js" */
import { read } from "./api.js";
import { button } from "./controls.js";
import { conversationPage } from "./conversation.js";
import { conversationsPage } from "./conversations.js";
import { box, el, empty, fill, route } from "./dom.js";
import { keepFocus } from "./focus.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { newConversationPage } from "./new-conversation.js";
import { overviewPage } from "./overview.js";
import { persist, poll } from "./poll.js";
import { failure } from "./problems.js";
import { redeemTicket, signInPage, signOut } from "./sign-in.js";
import { waitingPage } from "./waiting.js";

/** @type {Record<string, [tab: string, (page: Page) => Promise<unknown>]>} */
const pages = {
  overview: ["Overview", overviewPage],
  waiting: ["Waiting", waitingPage],
  jobs: ["Jobs", jobsPage],
  job: ["Jobs", jobPage],
  conversations: ["Conversations", conversationsPage],
  conversation: ["Conversations", conversationPage],
  new: ["Conversations", newConversationPage],
};

/** Even a page with nothing to refresh notices within this time that its session has ended. */
const sessionPollMs = 5000;
const keptVisits = 50;

const [header] = document.getElementsByTagName("header");
const [main] = document.getElementsByTagName("main");
const { style } = document.documentElement;
let leaving = new AbortController();
/** @type {{key: string, me: Overview, visits: Map<number, Visit>} | undefined} */
let session;

function switchTheme() {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = isDark ? "light" : "dark";
  style.colorScheme = localStorage.theme;
}

/** @type {(tab: string, me: Overview) => void} */
function drawHeader(tab, me) {
  const links = ["Overview", "Waiting", "Jobs", "Conversations"].map((name) =>
    el("a", { href: route(name.toLowerCase()), ariaCurrent: name === tab ? "page" : null }, name));
  fill(header, el("strong", {}, "agentshim"), el("nav", {}, ...links),
    box("row", el("small", {}, me.caller), button("Theme", "link", switchTheme), button("Sign out", "link", () => signOut(me, show))));
  document.title = `${tab} · agentshim`;
}

/** @type {(visits: Map<number, Visit>, signal: AbortSignal) => Visit} */
function currentVisit(visits, signal) {
  if (!history.state) history.replaceState(Math.random(), "");
  const visit = visits.get(history.state) ?? { scrollY: 0 };
  visits.set(history.state, visit);
  if (visits.size > keptVisits) visits.delete([...visits.keys()][0]);
  signal.addEventListener("abort", () => (visit.scrollY = scrollY));
  return visit;
}

/** @type {(signal: AbortSignal, problem?: HTMLElement) => Promise<NonNullable<typeof session>>} */
async function currentSession(signal, problem) {
  if (session && session.key === localStorage.sessionKey) return session;
  fill(header);
  fill(main, empty("Loading…")); // what is shown may be someone else's
  if (!localStorage.sessionKey) await signInPage(main, signal, problem);
  const key = localStorage.sessionKey;
  session = { key, me: await persist(signal, () => read("api/overview?callers")), visits: new Map() };
  return session;
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  try {
    const hasTicket = location.hash.startsWith("#ticket=");
    const problem = await redeemTicket();
    if (hasTicket && signal.aborted) return await show(); // another tab has seen the old session end meanwhile
    signal.throwIfAborted();
    const wasSignedIn = Boolean(localStorage.sessionKey);
    const { me, visits } = await currentSession(signal, problem);
    signal.throwIfAborted();
    const [, name, query] = /^#\/(\w+)\??(.*)/.exec(location.hash) ?? [];
    const [tab, page] = pages[Object.hasOwn(pages, name) ? name : "overview"];
    const root = box("stack", empty("Loading…")); // each page gets a new root, so one that was left cannot draw over the next
    fill(main, wasSignedIn && problem && fill(problem, ...problem.childNodes, `You are still signed in as ${me.caller}.`), root);
    drawHeader(tab, me);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    const shown = page({ root, query: new URLSearchParams(query), signal, me, visit: currentVisit(visits, signal) });
    await Promise.all([shown, poll(signal, sessionPollMs, () => read("whoami")).done]);
  } catch (cause) {
    if (!signal.aborted) fill(main, failure(cause), box("row", el("a", { href: route("overview") }, "Back to the overview")));
  }
}

style.colorScheme = localStorage.theme ?? "";
history.scrollRestoration = "manual";
keepFocus(main);
addEventListener("hashchange", show);
addEventListener("storage", ({ key }) => (key === "sessionKey" || key === null) && show());
show();
