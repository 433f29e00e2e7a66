// The tables of the chosen subscriber, its last verify and its rejects.
import { html } from "./dom.js";
import { badge, count, counted, moment, note, relative, tone } from "./format.js";

// Those that need attention come first.
const urgency = ["stopped", "stale", "loading", "paused", "live", "dropped"];
const alphabet = new Intl.Collator(undefined, { numeric: true });
const most = key => (a, b) => b[key] - a[key];
const columns = {
  Table: (a, b) => alphabet.compare(a.name, b.name),
  State: (a, b) => urgency.indexOf(a.state) - urgency.indexOf(b.state),
  Loaded: most("rows_loaded"), Changes: most("changes"), Rejects: most("rejects"), Reloads: most("reloads"),
};
const pageSize = 12, mostNamed = 8, mostRejects = 50;

export function stateChips({ tables, totals }, choice) {
  const chip = (state, number) => html("button", { class: tone(state), "data-state": state, "aria-pressed": choice.state === state },
    state || "all", html("b", "", count(number)));
  return [chip("", tables.length), urgency.filter(state => totals.states[state] || choice.state === state).map(state => chip(state, totals.states[state] ?? 0))];
}

export function tableList({ tables }, choice) {
  const sought = choice.search.toLowerCase();
  const found = tables
    .filter(table => (!choice.state || table.state === choice.state) && `${table.name} ${table.reason ?? ""}`.toLowerCase().includes(sought))
    .sort((a, b) => columns[choice.order](a, b) || columns.Table(a, b));
  if (found.length === 0) return html("p", "empty", tables.length ? "No table matches." : "This subscriber lists no tables.");
  const pages = Math.ceil(found.length / pageSize), page = Math.min(choice.page, pages - 1), first = page * pageSize;
  const turn = (label, to) => html("button", { "data-page": to, disabled: to < 0 || to >= pages ? "" : undefined }, label);
  return [
    html("div", "scroll", html("table", "",
      html("thead", "", html("tr", "", Object.keys(columns).map(name =>
        html("th", "", html("button", { "data-order": name, "aria-pressed": choice.order === name }, name))))),
      html("tbody", "", found.slice(first, first + pageSize).map(row)))),
    pages > 1 && html("div", "pager chips",
      html("small", "", `${count(first + 1)}–${count(Math.min(first + pageSize, found.length))} of ${count(found.length)}`),
      turn("Previous", page - 1), turn("Next", page + 1)),
  ];
}

function row(table) {
  const number = (value, shade = "") => html("td", value ? shade : "zero", count(value));
  const copying = table.rows_estimated > table.rows_loaded && table.state !== "stopped";
  return html("tr", "",
    html("td", { title: table.target && `At the target: ${table.target}` }, table.name, table.reason && html("small", "reason", table.reason)),
    html("td", "", badge(table.state)),
    copying
      ? html("td", "", count(table.rows_loaded), html("progress", { value: table.rows_loaded, max: table.rows_estimated }))
      : number(table.rows_loaded),
    number(table.changes), number(table.rejects, "warn"), number(table.reloads));
}

const some = names => names.slice(0, mostNamed).join(", ") + (names.length > mostNamed ? ` and ${count(names.length - mostNamed)} more` : "");
const card = (title, aside, ...body) => html("div", "card", html("div", "heading", html("h2", "", title), aside), body);

export function lastVerify({ verified }, now) {
  if (!verified) {
    return card("Last verify", null, html("p", "empty", "None yet. ", html("code", "", "tailrace verify"), " compares SQL targets with their source."));
  }
  const { at, different = [], unchecked = [] } = verified;
  const verdict = different.length ? badge("different", "bad") : unchecked.length ? badge("incomplete", "warn") : badge("equal", "good");
  return card("Last verify", verdict,
    html("p", { class: "empty", title: moment(at) }, `Compared with the source ${relative(at, now)}.`),
    different.length > 0 && note([`Different: ${some(different)}. Run `, html("code", "", "tailrace verify --repair"), "."], "bad"),
    unchecked.length > 0 && note(`Not checked: ${some(unchecked)}.`, "warn"));
}

export function rejectList({ rejects = [], totals }, now) {
  if (rejects.length === 0) return card("Rejects", null, html("p", "empty", "None since the daemon started."));
  return card("Rejects", badge(counted(totals.rejects, "value"), "warn"),
    html("ul", "rejects", rejects.toSorted(most("count")).slice(0, mostRejects).map(reject => html("li", "",
      html("span", "", reject.table, reject.column && [html("i", "", " › "), html("strong", "", reject.column)]),
      html("b", "", count(reject.count)),
      html("small", "", reject.reason),
      reject.last && html("small", "", `Last ${relative(reject.last, now)}`)))),
    rejects.length > mostRejects && html("p", "empty", `And ${count(rejects.length - mostRejects)} more columns.`));
}
