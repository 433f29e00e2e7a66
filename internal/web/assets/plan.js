// A job's plan as a graph from left to right, coloured by one run.
import { svg } from "./dom.js";
import { compact, duration, tone } from "./format.js";

const node = { width: 168, height: 48 }, gap = { x: 52, y: 14 }, frame = { side: 12, top: 32 };
const longestName = 19, detour = 16;

export function planGraph(plan, outcomes) {
  const { boxes, width, height } = arrange(plan);
  const margin = 2 * detour;
  return svg("svg", { class: "plan", width: width + 4, height: height + margin, viewBox: `-2 ${-margin + 2} ${width + 4} ${height + margin}`, role: "img", "aria-label": "The job's plan" },
    draw(boxes, "", outcomes));
}

// arrange puts each step in the column after the last that leads to it. Edges only lead forwards.
function arrange(steps) {
  const columns = [], boxes = [];
  for (const step of steps) {
    const column = Math.max(0, ...(step.edges ?? []).map(edge => boxes[edge.From].column + 1));
    const inner = step.steps && arrange(step.steps);
    const size = inner ? { width: inner.width + 2 * frame.side, height: inner.height + frame.top + frame.side } : node;
    boxes.push({ step, column, inner, ...size });
    (columns[column] ??= []).push(boxes.at(-1));
  }
  const heightOf = column => column.reduce((sum, box) => sum + box.height + gap.y, -gap.y);
  const height = Math.max(...columns.map(heightOf));
  let x = 0;
  for (const column of columns) {
    let y = (height - heightOf(column)) / 2;
    for (const box of column) {
      Object.assign(box, { x, y });
      y += box.height + gap.y;
    }
    x += Math.max(...column.map(box => box.width)) + gap.x;
  }
  return { boxes, width: x - gap.x, height };
}

function draw(boxes, prefix, outcomes) {
  return [
    boxes.map(box => (box.step.edges ?? []).map(edge => arrow(boxes[edge.From], box, edge.Kind, boxes))),
    boxes.map(({ step, inner, x, y, width, height }) => {
      const path = prefix + step.name, outcome = Object.hasOwn(outcomes, path) ? outcomes[path] : null;
      const name = step.name.length > longestName ? step.name.slice(0, longestName - 1) + "…" : step.name;
      return svg("g", { class: `${inner ? "group" : "step"} ${tone(outcome?.state)}`, transform: `translate(${x} ${y})` },
        svg("title", "", [step.name, step.description, outcome?.state ?? "not run", outcome?.rejected && `${outcome.rejected} rejected`, outcome?.error].filter(Boolean).join("\n")),
        svg("rect", { width, height, rx: 9 }),
        inner ? [
          svg("text", { x: frame.side, y: 21 }, name, svg("tspan", { class: "detail", dx: 8 }, step.kind)),
          svg("g", { transform: `translate(${frame.side} ${frame.top})` }, draw(inner.boxes, path + "/", outcomes)),
        ] : [
          svg("circle", { cx: 15, cy: 16, r: 4 }),
          svg("text", { x: 26, y: 20.5 }, name),
          svg("text", { class: "detail", x: 11, y: 38 }, `${step.kind} · ${summary(outcome)}`),
        ]);
    }),
  ];
}

function summary(outcome) {
  if (outcome?.state !== "ok") return outcome?.state ?? "not run";
  return duration(outcome.seconds) + (outcome.written ? ` · ${compact(outcome.written)} rows` : "");
}

// arrow passes above the columns that it skips.
function arrow(from, to, kind, boxes) {
  const start = [from.x + from.width, from.y + from.height / 2], end = [to.x - 6, to.y + to.height / 2];
  const curve = ([x1, y1], [x2, y2]) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const skipped = boxes.filter(box => box.column > from.column && box.column < to.column);
  const above = Math.min(...skipped.map(box => box.y)) - detour / 2;
  const route = skipped.length === 0 ? curve(start, end)
    : `${curve(start, [skipped[0].x, above])}H${to.x - gap.x}${curve([to.x - gap.x, above], end)}`;
  return svg("g", `edge ${kind}`,
    svg("title", "", kind === "after" ? "after" : `on_${kind}`),
    svg("path", { d: `M${start.join(" ")}${route}` }),
    svg("polygon", { points: `${end[0] - 1},${end[1] - 4} ${end[0] + 6},${end[1]} ${end[0] - 1},${end[1] + 4}` }));
}
