// Each source, its log, and the subscribers that it flows to.
import { html, svg } from "./dom.js";
import { badge, bytes, compact, count, counted, duration, figure, hue, note } from "./format.js";

const engines = {
  postgres: "PostgreSQL", mysql: "MySQL", sqlserver: "SQL Server", sqlite: "SQLite", duckdb: "DuckDB",
  clickhouse: "ClickHouse", kafka: "Kafka", parquet: "Parquet",
};

export const lagsBadly = ({ lag_seconds }) => lag_seconds >= 60;

// rate is the mean of the last seconds, since batches come unevenly.
function rate({ trend }, key, seconds = 3) {
  const recent = trend.slice(-seconds);
  return recent.reduce((sum, point) => sum + point[key] / recent.length, 0);
}

export const isLoading = ({ state, totals }) => state === "streaming" && (totals.states.loading > 0 || totals.expected > 0);

export function flows(state) {
  return state.sources.map(source => {
    const subscribers = state.subscribers.filter(subscriber => subscriber.source === source.name);
    const colour = subscriber => hue(state.subscribers.indexOf(subscriber));
    return html("div", "flow",
      sourceCard(source),
      html("div", "streams", svg("svg", { viewBox: `0 0 100 ${100 * subscribers.length}`, preserveAspectRatio: "none", "aria-hidden": true },
        subscribers.map((subscriber, at) => stream(subscriber, colour(subscriber), 50 * subscribers.length, 100 * at + 50)))),
      html("div", "subscribers", subscribers.map(subscriber => subscriberCard(subscriber, colour(subscriber), subscriber.name === state.chosen))));
  });
}

function stream(subscriber, colour, from, to) {
  const d = `M0 ${from} C55 ${from} 45 ${to} 100 ${to}`;
  const motion = subscriber.state !== "streaming" ? "cut" : rate(subscriber, "changes") + rate(subscriber, "loaded", 15) > 0 ? "moving" : "still";
  return svg("g", `${colour} ${motion}`, svg("path", { class: "bed", d }), svg("path", { class: "water", d }));
}

const title = ({ name, engine }) => html("span", "title", html("strong", "", name), html("small", "", engines[engine] ?? engine));

function sourceCard(source) {
  return html("article", "card source",
    html("div", "heading", title(source), badge(source.state)),
    html("div", "figures",
      source.state !== "standby" && figure("capture lag", source.lag_seconds > 0 ? duration(source.lag_seconds) : "< 3 s", lagsBadly(source) ? "warn" : ""),
      "lag_bytes" in source && figure("unread", bytes(source.lag_bytes)),
      "retained_bytes" in source && figure("WAL retained", bytes(source.retained_bytes))),
    html("div", "gauge",
      html("small", "", "Log"), html("small", "", `${bytes(source.log_bytes)} of ${bytes(source.log_limit)}`),
      html("progress", { value: source.log_bytes, max: source.log_limit, "aria-label": "Size of the log" })),
    note(source.waiting, "busy"), note(source.warning, "warn"), note(source.last_error, "bad"));
}

function subscriberCard(subscriber, colour, chosen) {
  const { states, copied, expected, changes } = subscriber.totals;
  const tables = Object.values(states).reduce((sum, more) => sum + more, 0) - (states.dropped ?? 0);
  const loading = isLoading(subscriber), pace = rate(subscriber, "loaded", 15);
  return html("a", { class: `card subscriber ${colour}`, href: `#${encodeURIComponent(subscriber.name)}`, "aria-current": chosen },
    html("div", "summary",
      title(subscriber),
      figure(subscriber.lag_bytes >= 1000 ? `lag, ${bytes(subscriber.lag_bytes)}` : "lag", duration(subscriber.lag_seconds), lagsBadly(subscriber) ? "warn" : ""),
      figure("changes/s", compact(Math.round(rate(subscriber, "changes")))),
      figure("changes", compact(changes)),
      figure("tables live", `${count(states.live ?? 0)} / ${count(tables)}`, states.stopped ? "bad" : states.stale ? "warn" : ""),
      badge(loading ? "loading" : subscriber.state)),
    loading && html("div", "gauge",
      html("small", "", `${count(copied)} of about ${counted(expected, "row")}`),
      html("small", "", pace > 0 && expected > copied && `${duration(Math.ceil((expected - copied) / pace))} left`),
      html("progress", { value: copied, max: Math.max(expected, 1), "aria-label": "Progress of the load" })),
    note(subscriber.last_error, "bad"));
}
