// The scheduled jobs: their last runs, and the plan as the chosen run went.
import { html } from "./dom.js";
import { badge, duration, moment, note, relative, secondsBetween, tone } from "./format.js";
import { planGraph } from "./plan.js";

// chosenRuns has the beginning of a run by the name of its job. Without one, the latest is shown.
export function jobCards(jobs, chosenRuns, now) {
  return jobs.map(job => {
    const runs = job.runs ?? [], run = runs.find(run => run.began === chosenRuns.get(job.name)) ?? runs[0];
    return html("article", "card job",
      html("div", "heading",
        html("span", "title", html("strong", "", job.name), html("small", "", job.description ?? "Job")),
        html("span", "runs", runs.toReversed().map(other => html("button", {
          class: tone(other.state), "data-job": job.name, "data-run": other === runs[0] ? "" : other.began, "aria-pressed": other === run,
          title: `${moment(other.began)}: ${other.state}`,
        }))),
        html("small", { title: moment(job.due) }, `Due ${relative(job.due, now)}`)),
      note(job.problem, "bad"),
      run ? html("p", "run", badge(run.state), moment(run.began), run.ended && `, took ${duration(secondsBetween(run.began, run.ended))}`)
        : html("p", "empty", "It has not run yet."),
      note(run?.error, "bad"),
      job.plan && html("div", "scroll", planGraph(job.plan, run?.steps ?? {})));
  });
}
