import { call, get } from "./api.js";
import { address, counted, el, guarded, image, labelOf, pictureOf, whenOf } from "./parts.js";

const PAGE_RECORDS = 48;

/** The file behind `like=picture-N`, which an address cannot hold. */
export const dropped = { file: null };

function card(record) {
  const label = labelOf(record);
  return el("article.card.record", {},
    pictureOf(record),
    el(label ? "p.words" : "p.quiet", { dir: "auto" }, label || (record.unread ? "unreadable" : "no text")),
    el("p.quiet", {}, el("bdi", {}, record.device), " · ", el("bdi", {}, record.source)),
    el("p.quiet", {}, whenOf(record)),
    el("footer", {},
      el("span.badge", { title: record.id }, record.role ?? record.kind),
      "distance" in record && el("span.quiet", {}, `distance ${record.distance.toFixed(0)}`),
      record.code && el("a.end", { href: address("search", { like: record.id }) }, "More like this")));
}

function exportButton(name, format, filters) {
  const onclick = guarded(async () => {
    const href = URL.createObjectURL(await (await call("export", { ...filters, format })).blob());
    el("a", { href, download: `edgekit.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  return el("button", { onclick }, name);
}

export async function searchView({ like, ...filters }) {
  const file = like?.startsWith("picture") ? dropped.file : undefined;
  if (file === null) return [el("p.empty", {}, "Drop the picture here again.")];
  const fetchPage = (cursor) =>
    get(like ? "search" : "records", { ...filters, like: !file && like, limit: PAGE_RECORDS, cursor }, file);

  const cards = el("div.cards");
  const more = el("button.more", { onclick: guarded(async () => show(await fetchPage(page.next))) }, "Show more");
  let page;
  function show(fetched) {
    page = fetched;
    cards.append(...page.records.map(card));
    more.hidden = !page.next;
  }
  show(await fetchPage());

  const heading = like
    ? [file && image(file), `Nearest in style to ${file?.name ?? like}`,
      el("a", { href: address("search", filters) }, "Clear"),
      page.other_models && el("span.quiet", {}, `${counted(page.other_models, "code")} of other models left out`)]
    : ["Newest first", el("span.end", {}, "Export"),
      exportButton("CSV", "csv", filters), exportButton("JSON Lines", "jsonl", filters)];
  return [el("p.summary", {}, heading), cards, more, !page.records.length && el("p.empty", {}, "No records match.")];
}
