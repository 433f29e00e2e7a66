// Asks the daemon once a second while the page is visible, and draws what it says.
import { show } from "./dom.js";
import { flows, lagsBadly } from "./flows.js";
import { badge, counted, duration, secondsBetween } from "./format.js";
import { jobCards } from "./jobs.js";
import { plots } from "./plots.js";
import { lastVerify, rejectList, stateChips, tableList } from "./tables.js";

const pollEvery = 1000, patience = 5000, jobsEvery = 3;
const choice = { state: "", search: "", order: "State", page: 0, runs: new Map(), pointer: null };
const byID = id => document.getElementById(id);
let state, jobs = [];

async function ask(path) {
  // An address that was typed with a password may not be fetched.
  const response = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function refresh(withJobs) {
  try {
    [state, jobs] = await Promise.all([ask(`api/state?subscriber=${location.hash.slice(1)}`), withJobs ? ask("api/jobs") : jobs]);
  } catch {
    document.body.classList.add("lost");
    announce("The daemon does not answer", "bad");
    return;
  }
  document.body.classList.remove("lost");
  state.sources ??= [];
  state.subscribers ??= [];
  for (const subscriber of state.subscribers) {
    subscriber.trend ??= [];
    subscriber.tables ??= [];
  }
  announce(...verdict());
  draw();
}

function announce(text, shade) {
  show("verdict", badge(text, shade));
  document.title = `${text} · Tailrace`;
}

// verdict names the worst that is going on.
function verdict() {
  const all = [...state.sources, ...state.subscribers];
  const tables = kind => state.subscribers.reduce((sum, { totals }) => sum + (totals.states[kind] ?? 0), 0);
  const first = (list, test, words, shade) => list.filter(test).map(({ name }) => [`${name} ${words}`, shade])[0];
  const inState = (kind, shade) => first(all, ({ state }) => state === kind, `is ${kind}`, shade);
  const tablesIn = (kind, shade) => tables(kind) > 0 && [`${counted(tables(kind), "table")} ${kind}`, shade];
  return inState("stopped", "bad") || tablesIn("stopped", "bad")
    || first(state.subscribers, ({ verified }) => verified?.different, "differs from its source", "bad")
    || inState("retrying", "warn") || first(jobs, job => job.problem || job.runs?.[0].state === "failed", "has failed", "warn")
    || inState("paused", "quiet") || first(all, lagsBadly, "is lagging", "warn") || tablesIn("stale", "warn")
    || inState("starting", "busy") || tablesIn("loading", "busy") || tablesIn("paused", "quiet") || inState("standby", "quiet")
    || [all.length ? "All streaming" : "Running", "good"];
}

function draw() {
  if (!state) return;
  const chosen = state.subscribers.find(({ name }) => name === state.chosen);
  show("uptime", `Up ${duration(Math.max(secondsBetween(state.began, state.now), 1))}`);
  show("flows", flows(state));
  show("jobs", jobCards(jobs, choice.runs, state.now));
  byID("plots").hidden = byID("detail").hidden = !chosen;
  if (!chosen) return;
  drawPlots();
  show("tables-title", `Tables of ${chosen.name}`);
  show("states", stateChips(chosen, choice));
  show("tables", tableList(chosen, choice));
  show("findings", lastVerify(chosen, state.now), rejectList(chosen, state.now));
}

function drawPlots() {
  show("plots", plots(state, byID("plots").clientWidth, choice.pointer));
}

function choose(changes) {
  Object.assign(choice, { page: 0 }, changes);
  draw();
}

function point(event) {
  const plot = event.type === "pointermove" && event.target.closest("svg");
  choice.pointer = plot ? event.clientX - plot.getBoundingClientRect().left : null;
  drawPlots();
}

addEventListener("click", event => {
  const { job, run, page, ...rest } = event.target.closest("button")?.dataset ?? {};
  if (job) choose({ page: choice.page, runs: choice.runs.set(job, run) });
  else if (page) choose({ page: Number(page) });
  else if (Object.keys(rest).length > 0) choose(rest);
});
byID("search").addEventListener("input", event => choose({ search: event.target.value }));
byID("plots").addEventListener("pointermove", point);
byID("plots").addEventListener("pointerleave", point);
addEventListener("resize", draw);
addEventListener("hashchange", () => {
  Object.assign(choice, { page: 0, state: "" });
  refresh(false);
});

for (let turn = 0; ; turn++) {
  if (!document.hidden || !state) await refresh(turn % jobsEvery === 0).catch(reportError);
  await new Promise(resolve => setTimeout(resolve, pollEvery));
}
