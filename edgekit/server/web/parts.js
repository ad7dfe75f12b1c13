// What the views are built from. Strings only ever become text nodes and attribute values, never markup.

import { call, queryString } from "./api.js";

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const { style, ...rest } = properties;
  const element = Object.assign(document.createElement(name), rest);
  element.classList.add(...classes);
  Object.assign(element.style, style);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const address = (view, parameters = {}) => `#${view}?${queryString(parameters)}`.replace(/\?$/, "");
export const iso = (utc_s) => new Date(Math.round(utc_s * 1000)).toISOString();
export const localTime = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (number) => String(number % 60).padStart(2, "0");
  return `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60))}:${two(whole)}`;
}

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${+(seconds / size).toFixed(seconds < 10 ? 1 : 0)} ${unit}`;
}

export function image(blob, properties = {}) {
  const release = ({ target }) => URL.revokeObjectURL(target.src);
  const onerror = (event) => (release(event), event.target.remove());
  return el("img", { alt: "", ...properties, src: URL.createObjectURL(blob), onload: release, onerror });
}

const pictureLoaders = new WeakMap();
const inSight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inSight.unobserve(target);
    pictureLoaders.get(target)();
  }
}, { rootMargin: "600px" });

/** A frame that fetches the record's picture once it nears the screen. */
export function pictureOf(record) {
  if (!record.has_picture) return null;
  const frame = el("span.picture");
  pictureLoaders.set(frame, async () => {
    const response = await call(`records/${record.id}/picture`, { device: record.device }).catch(() => null);
    frame.append(response ? image(await response.blob(), { alt: record.text ?? record.kind }) : "");
  });
  inSight.observe(frame);
  return frame;
}

export function labelOf(record) {
  const objects = [...new Set(record.objects?.map((found) => found.label))].join(", ");
  return record.text || objects || (record.kind === "picture" ? record.source.split("/").pop() : "");
}

export function whenOf(record) {
  if (record.kind === "picture") return "";
  const length = record.end_s === null ? "still open" : duration(record.end_s - record.start_s);
  if (record.monotonic_s === null) return `${clock(record.start_s)} · ${length}`;
  return `${localTime(record.utc)}${record.utc_trusted ? "" : " (clock not set)"} · ${length}`;
}

/** Runs a button's action, and shows its failure where the page shows its own. */
export const guarded = (action) => async ({ currentTarget: button }) => {
  button.disabled = true;
  await action().catch((error) => dispatchEvent(new CustomEvent("problem", { detail: error })));
  button.disabled = false;
};
