import { get } from "./api.js";
import { address, clock, counted, duration, el, iso, localTime } from "./parts.js";

const RANGES = [["Hour", 3600], ["Day", 86400], ["Week", 604800], ["Month", 2592000], ["Year", 31536000]];
const TICKS = 5;

function tickLabel(lane, time_s) {
  if (!lane.live) return clock(time_s);
  const length_s = lane.end_s - lane.start_s;
  const format = length_s > 3 * 86400
    ? { month: "short", day: "numeric" }
    : { hour: "2-digit", minute: "2-digit", second: length_s < 600 ? "2-digit" : undefined, hourCycle: "h23" };
  return new Date(time_s * 1000).toLocaleString([], format);
}

function laneOf(lane, filters) {
  const share = (time_s) => 100 * Math.min(1, Math.max(0, (time_s - lane.start_s) / (lane.end_s - lane.start_s || 1)));
  const when = (time_s) => (lane.live ? localTime(time_s * 1000) : clock(time_s));

  function bar(kind, start_s, end_s, title, wanted) {
    const times = lane.live
      ? { since: iso(start_s), until: iso(end_s + 0.001) }
      : { from_s: start_s, to_s: end_s + 0.001 };
    const href = address("search", { ...wanted, device: lane.device, source: lane.source, ...times });
    const style = { left: `${share(start_s)}%`, width: `${share(end_s) - share(start_s)}%` };
    return el(`a.${kind}`, { href, style, title: `${when(start_s)}: ${title}`, tabIndex: kind === "outage" ? 0 : -1 });
  }

  const spans = lane.spans.map(({ kind, start_s, end_s, cause }) => {
    const length = end_s === null ? "still going on" : duration(end_s - start_s);
    const title = [kind, length, cause].filter(Boolean).join(", ");
    return bar(kind, start_s, end_s ?? Date.now() / 1000, title, kind === "outage" ? { kind } : {});
  });
  const captions = lane.captions.map(({ start_s, end_s, count, text }) => {
    const title = count === 1 && text ? text : [counted(count, "caption"), text].filter(Boolean).join(", such as ");
    return bar("caption", start_s, end_s, title, { kind: "caption", text: filters.text });
  });
  const total = lane.captions.reduce((sum, mark) => sum + mark.count, 0);
  const outages = lane.spans.filter((span) => span.kind === "outage").length;
  const ticks = Array.from({ length: TICKS }, (_, n) => lane.start_s + (n * (lane.end_s - lane.start_s)) / (TICKS - 1));
  return el("article.card.lane", {},
    el("h2", {}, el("bdi", {}, lane.device), el("bdi.quiet", {}, lane.source),
      el("span.quiet.end", {}, `${counted(total, "caption")} · ${counted(outages, "outage")}`)),
    el("div.track", {}, spans, captions),
    el("div.ticks.quiet", {}, ticks.map((time_s) => el("span", {}, tickLabel(lane, time_s)))));
}

export async function timelineView(filters) {
  const { lanes, truncated } = await get("timeline", filters);
  const lastOf = (length_s) => address("timeline", { ...filters, since: iso(Date.now() / 1000 - length_s), until: "" });
  const keys = { watched: "watched", caption: "caption", outage: "outage", unwatched: "not watching" };
  return [
    el("p.summary", {},
      RANGES.map(([name, length_s]) => el("a.button", { href: lastOf(length_s) }, name)),
      el("span.legend.end", {}, Object.entries(keys).map(([kind, name]) => el("span", {}, el(`i.${kind}`), name)))),
    ...lanes.map((lane) => laneOf(lane, filters)),
    !lanes.length && el("p.empty", {}, "Nothing was watched in this time."),
    truncated && el("p.empty", {}, "There is more than fits here. Choose a device, a source or a shorter time."),
  ];
}
