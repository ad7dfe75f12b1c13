// Signs in, and shows the view that the address names. All filters live in the address, so it can be shared.

import { Refusal, get, token } from "./api.js";
import { devicesView } from "./devices.js";
import { mapView } from "./map.js";
import { address, el } from "./parts.js";
import { dropped, searchView } from "./search.js";
import { timelineView } from "./timeline.js";

const VIEWS = { devices: devicesView, timeline: timelineView, search: searchView, map: mapView };
const REFRESH_MS = 15_000;
const $ = (selector) => document.querySelector(selector);
const fields = [...$("#filters").elements].filter((field) => field.name);
let latestShowing = 0;

function place() {
  const [name, query] = location.hash.slice(1).split("?");
  return [Object.hasOwn(VIEWS, name) ? name : "devices", Object.fromEntries(new URLSearchParams(query))];
}

function go(view, filters) {
  const before = location.hash;
  location.hash = address(view, filters);
  if (location.hash === before) show();
}

/** The address holds UTC, and the fields hold local time. */
function fieldValue(field, value = "") {
  const time = new Date(value);
  if (field.type !== "datetime-local" || isNaN(time)) return value;
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

function typedFilters() {
  const utc = (field) => field.type === "datetime-local" && field.value && new Date(field.value).toISOString();
  return Object.fromEntries(fields.map((field) => [field.name, utc(field) || field.value.trim()]));
}

function signOut(reason = "") {
  token.forget();
  latestShowing++;
  $("#view").replaceChildren();
  $("#signed-in").hidden = true;
  $("#sign-in").hidden = false;
  $("#sign-in .problem").textContent = reason;
  $("#sign-in input").focus();
}

function report(error) {
  const message = error instanceof Refusal ? error.message : `Something went wrong: ${error.message}`;
  if ([401, 403].includes(error.status)) signOut(message);
  else $("#problem").textContent = message;
}

async function show() {
  if (!token.get()) return signOut();
  const showing = ++latestShowing;
  const [name, filters] = place();
  $("#sign-in").hidden = true;
  $("#signed-in").hidden = false;
  $("#filters").hidden = name === "devices";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  for (const label of document.querySelectorAll("[data-views]")) label.hidden = !label.dataset.views.includes(name);
  for (const field of fields) field.value = fieldValue(field, filters[field.name]);
  $("#view").ariaBusy = "true";
  const outcome = await VIEWS[name](filters).catch((error) => error);
  if (showing !== latestShowing) return;
  $("#problem").textContent = "";
  $("#view").replaceChildren(...(outcome instanceof Error ? [] : outcome.filter(Boolean)));
  $("#view").ariaBusy = "false";
  if (outcome instanceof Error) report(outcome);
}

function searchByPicture(file) {
  if (!file || !token.get()) return;
  dropped.file = file;
  go("search", { ...typedFilters(), text: "", like: `picture-${Date.now()}` });
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("#sign-in input").value.trim();
  $("#sign-in").reset();
  if (!/^[!-~]+$/.test(typed)) return signOut("That is not a token; copy it again.");
  token.set(typed);
  show();
};
$("#sign-out").onclick = () => signOut();
$("#filters").onsubmit = (event) => {
  event.preventDefault();
  const [name, { like }] = place();
  go(name, { ...typedFilters(), like });
};
$("[name=device]").addEventListener("focus", async () => {
  const { devices } = await get("devices").catch(() => ({ devices: [] }));
  $("#device-names").replaceChildren(...devices.map(({ name }) => el("option", { value: name })));
});
$("#picture").onchange = ({ target }) => {
  searchByPicture(target.files[0]);
  target.value = "";
};
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (event.dataTransfer.files.length) event.preventDefault();
  searchByPicture(event.dataTransfer.files[0]);
});
addEventListener("problem", ({ detail }) => report(detail));
addEventListener("hashchange", () => (scrollTo(0, 0), show()));
setInterval(() => token.get() && place()[0] === "devices" && !document.hidden && show(), REFRESH_MS);
show();
