// Lag and throughput over the last minutes, a line for each subscriber.
import { html, svg } from "./dom.js";
import { isLoading } from "./flows.js";
import { compact, duration, hue } from "./format.js";

const height = 150, margin = { top: 8, right: 6, bottom: 22, left: 52 };

const measures = [
  { key: "lag", title: "Lag", least: 0.01, format: duration, units: [1, 60, 3600, 86400] },
  { key: "changes", title: "Changes per second", least: 10, format: compact, units: [1] },
];
// A load would flatten the changes beside it, so it has a plot of its own while it lasts.
const load = { key: "loaded", title: "Rows loaded per second", least: 10, format: compact, units: [1] };
const gap = 16, cardPadding = 34, leastWidth = 380;

// pointer is where the mouse is over a plot, in pixels from its left edge, or null.
export function plots(state, room, pointer) {
  const shown = state.subscribers.some(isLoading) ? [...measures, load] : measures;
  const across = room >= shown.length * leastWidth ? shown.length : 1;
  const width = Math.floor((room + gap) / across - gap) - cardPadding;
  const now = new Date(state.now).getTime();
  const age = Math.max(...state.subscribers.map(({ trend }) => now - (trend[0]?.at ?? now))) / 1000;
  const span = Math.min(Math.max(2 * Math.ceil(age / 2), 20), 300);
  const inner = width - margin.left - margin.right;
  const x = at => margin.left + inner * (1 - (now - at) / 1000 / span);
  const pointed = pointer === null ? now : now - 1000 * span * (1 - (pointer - margin.left) / inner);
  return shown.map(measure => {
    const lines = state.subscribers.map((subscriber, at) => {
      const points = subscriber.trend.filter(point => x(point.at) >= margin.left);
      const marked = points.findLast(point => point.at <= pointed + 500) ?? points[0];
      return { name: subscriber.name, colour: hue(at), chosen: subscriber.name === state.chosen, points, marked };
    }).filter(line => line.marked);
    const top = ceiling(Math.max(measure.least, ...lines.flatMap(line => line.points.map(point => point[measure.key]))), measure.units);
    const y = value => margin.top + (height - margin.top - margin.bottom) * (1 - value / top);
    return html("figure", "card plot",
      html("figcaption", shown.length > measures.length ? "heading stacked" : "heading", html("h2", "", measure.title), html("span", "legend",
        lines.map(line => html("span", line.colour, line.name, html("b", "", measure.format(line.marked[measure.key])))))),
      svg("svg", { width, height, role: "img", "aria-label": `${measure.title} over the last ${span} seconds` },
        [0, top / 2, top].map(value => [
          svg("line", { class: "grid", x1: margin.left, x2: width - margin.right, y1: y(value), y2: y(value) }),
          svg("text", { x: margin.left - 8, y: y(value) + 4, "text-anchor": "end" }, value ? measure.format(value) : "0"),
        ]),
        [[span, "start"], [span / 2, "middle"], [0, "end"]].map(([ago, anchor]) =>
          svg("text", { x: x(now - 1000 * ago), y: height - 4, "text-anchor": anchor }, ago ? `${duration(ago)} ago` : "now")),
        lines.toSorted((a, b) => a.chosen - b.chosen).map(line => draw(line, point => [x(point.at), y(point[measure.key])], y(0)))));
  });
}

// ceiling is the next round number, in the largest unit that suits it.
function ceiling(value, units) {
  const unit = units.findLast(unit => value > 2 * unit) ?? 1;
  const power = unit * 10 ** Math.floor(Math.log10(value / unit));
  return power * ([1, 2, 4, 6, 8].find(step => step * power >= value) ?? 10);
}

function draw({ colour, chosen, points, marked }, place, floor) {
  const places = points.map(place), [cx, cy] = place(marked);
  const d = "M" + places.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L");
  return svg("g", colour,
    chosen && svg("path", { class: "area", d: `${d}V${floor}H${places[0][0]}Z` }),
    svg("path", { class: "line", d }),
    svg("circle", { cx, cy, r: 3 }));
}
