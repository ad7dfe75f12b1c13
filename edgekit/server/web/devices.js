import { get } from "./api.js";
import { address, counted, duration, el, localTime } from "./parts.js";

const HOT_C = 80; // a Raspberry Pi slows itself down from here
const LITTLE_SPACE_BYTES = 200e6;

function card({ name, state, seen, health, refused, records }) {
  const ago = seen && `${duration(Math.max(0, Math.round((Date.now() - new Date(seen)) / 1000)))} ago`;
  const facts = [
    ["Last heard", ago ?? "never", seen && localTime(seen)],
    ["Records", records.toLocaleString()],
    ["Backlog", health?.backlog.toLocaleString()],
    ["Frame rate", health?.frame_rate != null && `${health.frame_rate.toFixed(1)} fps`],
    ["Temperature", health?.temperature_c != null && `${health.temperature_c.toFixed(0)} °C`],
    ["Free space", health && `${(health.free_bytes / 1e9).toFixed(1)} GB`],
    ["Version", health?.version],
  ];
  const warnings = [
    health?.paused && `Writes are paused: ${health.paused}`,
    health?.lost && `${counted(health.lost, "record")} lost for want of space`,
    refused && `${counted(refused, "record")} refused by the server`,
    health?.temperature_c >= HOT_C && "Running hot",
    health?.free_bytes < LITTLE_SPACE_BYTES && "Little space is left",
  ].filter(Boolean);
  return el("article.card.device", {},
    el("h2", {}, el("bdi", {}, name), el(`span.badge.${state}`, {}, state)),
    el("dl", {}, facts.flatMap(([label, value, title]) => [
      el("dt", {}, label), el("dd", { title: title || "" }, value || "–"),
    ])),
    warnings.map((warning) => el("p.problem", {}, warning)),
    el("footer", {},
      el("a", { href: address("timeline", { device: name }) }, "Timeline"),
      el("a", { href: address("search", { device: name }) }, "Records")));
}

export async function devicesView() {
  const { devices } = await get("devices");
  if (!devices.length) {
    const command = el("code", {}, "edgekit token add NAME --role device");
    return [el("p.empty", {}, "No devices yet. Give one a token from ", command)];
  }
  const records = devices.reduce((sum, device) => sum + device.records, 0);
  const online = devices.filter((device) => device.state === "online").length;
  const order = ["silent", "stopped", "online", "new", "revoked"];
  devices.sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  return [
    el("p.summary", {}, `${online} of ${counted(devices.length, "device")} online · ${counted(records, "record")}`),
    el("div.cards", {}, devices.map(card)),
  ];
}
