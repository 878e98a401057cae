// Searches, sorts and pages the quantities.
(() => {
  const PAGE_SIZE = 50;
  const data = JSON.parse(byId("data").textContent);
  const rows = data.rows.map(([name, mean, sd, median, low, high, error, meanLow, meanHigh, draws, quantileError]) => (
    { name, mean, sd, median, low, high, error, meanLow, meanHigh, draws, quantileError, key: name.toLowerCase(), series: "" }
  ));
  data.series.forEach(([series, places]) => places.forEach((place) => Object.assign(rows[place], { series })));
  const histograms = new Map(data.histograms.map(([name, low, high, heights]) => [name, { low, high, heights }]));
  const headers = [...document.querySelectorAll("th[data-sort]")];
  let sorted = rows;
  let matches = rows;
  let page = 0;

  function tableRow(row) {
    const draws = row.draws && (row.draws < 1e9 ? grouped(Number(row.draws)) : "over 10⁹");
    const posterior = [row.mean, row.sd, row.median, range(row.low, row.high)];
    const noise = [row.error, range(row.meanLow, row.meanHigh), draws, row.quantileError];
    return html("tr", {},
      html("th", { scope: "row" }, row.name),
      ...posterior.map((text) => html("td", {}, text)),
      ...noise.map((text) => html("td", { class: "faint" }, text)));
  }

  function outline({ low, high, heights }, x) {
    const edge = (index) => x(low + ((high - low) * index) / heights.length).toFixed(1);
    const steps = heights.map((height, index) => `V${BASE - ((BASE - TOP) * height) / 100}H${edge(index + 1)}`);
    return `M${edge(0)} ${BASE}${steps.join("")}V${BASE}Z`;
  }

  function plot(row) {
    const [low, median, high] = [row.low, row.median, row.high].map(parseFloat);
    const bins = histograms.get(row.name);
    // A histogram's far tails would squeeze the rest.
    const margin = (high - low) / 2;
    const [from, to] = margin > 0 ? [low - margin, high + margin] : [bins?.low, bins?.high];
    // A probability or a constant has no interval, and its mean says it all.
    if (!(to - from > 0 && to - from < Infinity)) {
      return html("p", {}, html("b", {}, row.mean), "posterior mean");
    }
    const x = (value) => (WIDTH * (value - from)) / (to - from);
    const picture = svg("svg", { viewBox: `0 0 ${WIDTH} 100`, role: "img", "aria-label": range(row.low, row.high) });
    if (bins) picture.append(svg("path", { class: "tails", d: outline(bins, x) }));
    if (bins && margin > 0) {
      const inside = (value) => x(Math.min(Math.max(value, low), high));
      picture.append(svg("path", { class: "centre", d: outline(bins, inside) }));
    }
    picture.append(svg("path", { class: "axis", d: `M0 ${BASE}H${WIDTH}` }));
    if (from < 0 && to > 0) picture.append(svg("path", { class: "zero", d: `M${x(0)} ${TOP}V${BASE}` }));
    if (margin > 0) {
      picture.append(svg("path", { class: "interval", d: `M${x(low)} 78H${x(high)}` }));
      picture.append(svg("circle", { cx: x(median), cy: 78, r: 3.5 }));
    }
    const labels = ticks(from, to).filter((value) => Math.abs(x(value) - WIDTH / 2) < WIDTH / 2 - 3 * `${value}`.length);
    const isCrowded = labels.join("").length > 28;
    for (const value of labels.filter((_, index) => !isCrowded || index % 2 === 0)) {
      picture.append(svg("path", { class: "axis", d: `M${x(value)} ${BASE}v3` }));
      picture.append(svg("text", { x: x(value), y: 96 }, `${value}`));
    }
    return picture;
  }

  function show(wanted) {
    const pages = Math.max(1, Math.ceil(matches.length / PAGE_SIZE));
    page = Math.min(Math.max(Math.floor(wanted) || 0, 0), pages - 1);
    const shown = matches.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
    byId("rows").replaceChildren(...shown.map(tableRow));
    byId("gallery").replaceChildren(
      ...shown.map((row) => html("figure", {}, html("figcaption", { title: row.name }, row.name), plot(row))));
    byId("count").textContent = matches.length < rows.length ? `${grouped(matches.length)} of ${grouped(rows.length)}` : "";
    byId("pager").hidden = pages === 1;
    byId("page").value = page + 1;
    byId("pages").textContent = `of ${grouped(pages)}`;
    byId("previous").disabled = page === 0;
    byId("next").disabled = page === pages - 1;
  }

  // A name matches if it holds every word.
  function search() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    matches = sorted.filter((row) => words.every((word) => row.key.includes(word)));
    show(0);
    showIntervals(matches);
  }

  // Clicks go from ascending to descending, and then back to the model's order. Blanks come last.
  function sort(header) {
    const direction = { ascending: "descending", descending: "none" }[header.getAttribute("aria-sort")] ?? "ascending";
    headers.forEach((other) => other.setAttribute("aria-sort", other === header ? direction : "none"));
    const sign = { ascending: 1, descending: -1, none: 0 }[direction];
    const column = header.dataset.sort;
    const key = (row) => (column === "name" ? row.name : parseFloat(row[column]) || 0);
    const compare = column === "name" ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    const keyed = rows.map((row) => ({ row, key: key(row), blank: row[column] === "" }));
    if (sign) keyed.sort((a, b) => a.blank - b.blank || sign * compare(a.key, b.key));
    sorted = keyed.map(({ row }) => row);
    search();
  }

  headers.forEach((header) => header.addEventListener("click", () => sort(header)));
  byId("search").addEventListener("input", search);
  byId("page").addEventListener("change", () => show(byId("page").value - 1));
  byId("previous").addEventListener("click", () => show(page - 1));
  byId("next").addEventListener("click", () => show(page + 1));
  byId("pair-plot")?.append(pairPlot(data.pairs));
  document.body.classList.add("live");
  search();
})();
