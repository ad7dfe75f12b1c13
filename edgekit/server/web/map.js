import { get } from "./api.js";
import { address, counted, el, labelOf, pictureOf, whenOf } from "./parts.js";

function tile(record) {
  const [column, row] = record.cell;
  const title = [labelOf(record), record.device, record.source, whenOf(record)].filter(Boolean).join("\n");
  const style = { gridColumn: column + 1, gridRow: row + 1 };
  return el("a.tile", { href: address("search", { like: record.id }), title, style },
    pictureOf(record) ?? el("span", { dir: "auto" }, labelOf(record) || record.kind));
}

export async function mapView(filters) {
  const { records, other_models } = await get("map", filters);
  if (!records.length) return [el("p.empty", {}, "No records with a style code match.")];
  return [
    el("p.summary", {}, `The newest ${counted(records.length, "record")}, with like styles together`,
      !records.some((record) => record.has_picture) && el("span.quiet", {}, "None has a picture here."),
      other_models && el("span.quiet", {}, `${counted(other_models, "code")} of other models left out`)),
    el("div.map", {}, records.map(tile)),
  ];
}
